"""One window's traffic, and the attack labels, which are kept apart from it so that they can be held back."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.schema import Floats, Ints, Roster, Schema

NODE_LABEL_FEATURES = ("attacks_in", "attacks_out", "benign_events")
EDGE_LABEL_FEATURES = ("attacks", "attack_ratio", "benign_events")


@dataclass(frozen=True, eq=False)
class Window:
    """Unscaled features of the active nodes and the edges. Edges are sorted by destination, source and relation."""

    nodes: NDArray[np.int32]
    """[n] sorted ids, which include both ends of every edge."""
    node_features: Floats
    """[n, len(schema.node_features)]"""
    source: NDArray[np.int32]
    """[m] node ids."""
    destination: NDArray[np.int32]
    relation: NDArray[np.uint8]
    """[m] positions in `schema.relations`."""
    edge_features: Floats
    """[m, len(schema.edge_features)]"""

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        ids = np.empty(0, np.int32)
        node_features = np.empty((0, len(schema.node_features)), np.float32)
        edge_features = np.empty((0, len(schema.edge_features)), np.float32)
        return cls(ids, node_features, ids, ids, np.empty(0, np.uint8), edge_features)


@dataclass(frozen=True, eq=False)
class Attacks:
    """One row for each window and edge with attack events, sorted by window."""

    window: Ints
    """Positions in the data set."""
    source: Ints
    destination: Ints
    relation: Ints
    count: Ints

    def __len__(self) -> int:
        return len(self.window)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | Ints) -> "Attacks":
        return Attacks(*(getattr(self, column.name)[rows] for column in fields(self)))

    def between(self, first: int, end: int) -> "Attacks":
        """The rows of windows `first` to `end - 1`."""
        return self[slice(*np.searchsorted(self.window, [first, end]))]


def with_label_features(window: Window, attacks: Attacks, roster: Roster) -> Window:
    """The window with the label features appended, given those of its attacks that are known."""
    nodes, node_features = window.nodes, window.node_features
    edge_attacks = np.zeros(len(window.source))
    received: np.ndarray = np.zeros(len(nodes))
    sent: np.ndarray = np.zeros(len(nodes))
    if len(attacks):
        nodes = np.union1d(nodes, [attacks.source, attacks.destination]).astype(np.int32)
        node_features = np.zeros((len(nodes), node_features.shape[1]), np.float32)
        node_features[np.searchsorted(nodes, window.nodes)] = window.node_features
        counted_once = ~np.array([relation.repeats for relation in roster.schema.relations])[attacks.relation]
        received = np.bincount(np.searchsorted(nodes, attacks.destination), attacks.count, len(nodes))
        sent = np.bincount(np.searchsorted(nodes, attacks.source), attacks.count * counted_once, len(nodes))

        relations = len(roster.schema.relations)
        edge_keys = roster.pair_keys(window.destination, window.source) * relations + window.relation
        attack_keys = roster.pair_keys(attacks.destination, attacks.source) * relations + attacks.relation
        _, edges, rows = np.intersect1d(edge_keys, attack_keys, assume_unique=True, return_indices=True)
        edge_attacks[edges] = attacks.count[rows]

    node_benign = np.maximum(node_features[:, 0] + node_features[:, 1] - received - sent, 0)
    events = np.maximum(window.edge_features[:, 0], edge_attacks)
    edge_labels = edge_attacks, edge_attacks / np.maximum(events, 1), events - edge_attacks
    return Window(
        nodes,
        np.hstack([node_features, np.column_stack([received, sent, node_benign])], dtype=np.float32),
        window.source,
        window.destination,
        window.relation,
        np.hstack([window.edge_features, np.column_stack(edge_labels)], dtype=np.float32),
    )
