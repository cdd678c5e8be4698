"""A prepared data set: a sequence of windows over one roster of nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from benchmark.datasets.rules import Rules
from benchmark.datasets.schema import Ints, Roster, Schema
from benchmark.datasets.window import EDGE_LABEL_FEATURES, NODE_LABEL_FEATURES, Attacks, Window, with_label_features

if TYPE_CHECKING:
    from benchmark.datasets.dgl_setup import dgl

Origin = Literal["whole", "partial", "simulated", "own"]
"""A whole public release, a part of one, the simulator's output, or the user's own log."""


@dataclass(frozen=True)
class Reading:
    """What became of the log's rows."""

    events: int
    attack_events: int
    labelled: bool = True
    skipped: Mapping[str, int] = field(default_factory=dict)
    """Rows left out, by reason."""
    unmatched_labels: int = 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """`dataset[i]` is window i as a DGL heterograph. `dataset.windows[i]` is the same as memory-mapped arrays."""

    name: str
    roster: Roster
    windows: Sequence[Window]
    clock: Ints
    """[windows] increasing: each window's start in seconds, divided by the window length."""
    captures: tuple[range, ...]
    """Unbroken stretches of windows, such as the days of CICIDS2017. Together they hold every position."""
    attacks: Attacks
    rules: Rules
    reading: Reading
    origin: Origin
    fingerprint: str
    """A digest of the graphs and labels: the same for the same content, wherever the files lie."""

    @property
    def schema(self) -> Schema:
        return self.roster.schema

    def __len__(self) -> int:
        return len(self.windows)

    def __iter__(self) -> Iterator["dgl.DGLGraph"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> "dgl.DGLGraph":
        """Every feature is unscaled and under its own name, label features included."""
        import torch

        from benchmark.datasets.heterograph import heterograph

        index = range(len(self))[index]
        window = with_label_features(self.windows[index], self.attacks.between(index, index + 1), self.roster)
        node_features = np.zeros((len(self.roster), window.node_features.shape[1]), np.float32)
        node_features[window.nodes] = window.node_features
        source, destination, relation = (
            torch.from_numpy(column.astype(np.int64)) for column in (window.source, window.destination, window.relation)
        )
        node_columns, edge_columns = torch.from_numpy(node_features.T.copy()), torch.from_numpy(window.edge_features.T)
        node_data = dict(zip(self.schema.node_features + NODE_LABEL_FEATURES, node_columns, strict=True))
        edge_data = dict(zip(self.schema.edge_features + EDGE_LABEL_FEATURES, edge_columns, strict=True))
        return heterograph(self.roster, source, destination, relation, node_data, edge_data)
