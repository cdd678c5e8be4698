"""What a data set's graphs are made of: types, features and nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]

HOST = "host"


@dataclass(frozen=True)
class Relation:
    """One edge type of the heterograph."""

    source: str
    name: str
    destination: str
    forecast: bool = True
    """Whether pairs of these node types are candidates. Only such relations carry attacks."""
    loops: bool = False
    """Whether this relation is the one for edges from a node to itself."""
    repeats: bool = False
    """Whether it restates events that another relation holds, as host-to-service does for flows."""


@dataclass(frozen=True)
class Kind:
    """A class of nodes that look alike while idle: all hosts, one service, or one behaviour on every host."""

    node_type: str
    name: str


@dataclass(frozen=True)
class Schema:
    """All that a model's weights may depend on. It names no host, so weights carry over to other networks."""

    kinds: tuple[Kind, ...]
    """Hosts first, and grouped by node type."""
    relations: tuple[Relation, ...]
    node_features: tuple[str, ...]
    """Shared by all node types and free of labels. The first two are `events_in` and `events_out`."""
    edge_features: tuple[str, ...]
    """Shared by all relations and free of labels. The first is `events`."""
    window_seconds: int

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(
            tuple(Kind(**kind) for kind in saved["kinds"]),
            tuple(Relation(**relation) for relation in saved["relations"]),
            tuple(saved["node_features"]),
            tuple(saved["edge_features"]),
            saved["window_seconds"],
        )

    @property
    def node_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(kind.node_type for kind in self.kinds))


@dataclass(frozen=True, eq=False)
class Roster:
    """Every node of a data set. A node's id is its position: hosts come first, then each other node type."""

    schema: Schema
    names: tuple[str, ...]
    kinds: Ints
    """[nodes] positions in `schema.kinds`."""
    owners: Ints
    """[nodes] the host that a node belongs to, as a behaviour does; -1 for hosts and for shared nodes."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def types(self) -> Ints:
        """[nodes] positions in `schema.node_types`."""
        node_types = self.schema.node_types
        return np.array([node_types.index(kind.node_type) for kind in self.schema.kinds])[self.kinds]

    @cached_property
    def ids(self) -> dict[str, range]:
        """The ids of each node type."""
        bounds = np.searchsorted(self.types, np.arange(len(self.schema.node_types) + 1)).tolist()
        return {name: range(bounds[i], bounds[i + 1]) for i, name in enumerate(self.schema.node_types)}

    @property
    def hosts(self) -> int:
        return len(self.ids[HOST])

    def pair_keys(self, source: NDArray[np.integer], destination: NDArray[np.integer]) -> Ints:
        """One number for each directed pair, which sorts by source and then destination."""
        return source.astype(np.int64) * len(self) + destination

    def pair_ends(self, keys: Ints) -> tuple[Ints, Ints]:
        source = keys // len(self)
        return source, keys - source * len(self)

    def relation_of(self, source: Ints, destination: Ints) -> Ints:
        """The type of candidate edges. It follows from their ends alone, never from what happens later."""
        relation: Ints = self._relation_by_ends[
            self.types[source], self.types[destination], (source == destination).view(np.int8)
        ]
        return relation

    @cached_property
    def _relation_by_ends(self) -> Ints:
        node_types = self.schema.node_types
        table = np.zeros((len(node_types), len(node_types), 2), np.int64)
        # Later writes win: the first relation between two types, and for a self-loop the one made for it.
        for index, relation in sorted(enumerate(self.schema.relations), key=lambda item: (item[1].loops, -item[0])):
            if relation.forecast:
                ends = node_types.index(relation.source), node_types.index(relation.destination)
                table[ends][int(relation.loops) :] = index
        return table
