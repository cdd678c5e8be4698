"""Names get codes in the order they are met. At the end, sorting them gives ids that no order can change."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmark.datasets.errors import UserError
from benchmark.datasets.grouping import Column
from benchmark.datasets.layout import Layout
from benchmark.datasets.limits import MOST_HOSTS, MOST_KINDS, MOST_RELATIONS
from benchmark.datasets.schema import HOST, Ints, Kind, Relation, Roster, Schema


class Codes:
    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        # Polars forgets the categories when no series uses them.
        self._keeper = pl.Series(dtype=pl.Categorical(self._categories))

    def of(self, values: pl.Series) -> NDArray[np.int32]:
        """-1 for null."""
        codes = values.cast(pl.String).cast(self._keeper.dtype).to_physical()
        return codes.cast(pl.Int32).fill_null(-1).to_numpy()

    def names(self, upper_case: bool = False) -> list[str]:
        """By code."""
        names = self._categories.to_series().fill_null("").str.normalize("NFC")
        return (names.str.to_uppercase() if upper_case else names).to_list()


@dataclass(frozen=True, eq=False)
class Numbering:
    """From codes to positions in the roster and its schema."""

    roster: Roster
    node_of: Ints
    """[node types, codes] an id, or for the owned type the distance from the owner's first node."""
    first_owned: Ints
    """[hosts]"""
    relation_of: Ints
    """[codes]"""

    def edges(self, source: Column, destination: Column, relation: Column, owned: str | None) -> tuple[Ints, ...]:
        schema = self.roster.schema
        source, relation = self.node_of[0][source], self.relation_of[relation]
        types = np.array([schema.node_types.index(kind.destination) for kind in schema.relations])[relation]
        destination = self.node_of[types, destination]
        if owned in schema.node_types:
            destination += self.first_owned[source] * (types == schema.node_types.index(owned))
        for index, kind in enumerate(schema.relations):
            if kind.loops:
                relation[source == destination] = index
        return source, destination, relation


class Census:
    """The nodes and relations that a log has named so far."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.nodes, self.relations = Codes(), Codes()
        self._declared = {relation.name: relation for relation in layout.relations}
        self._seen: defaultdict[str, Column] = defaultdict(lambda: np.zeros(0, bool))
        """For each node type, and for `_OWNERS`, which codes have occurred."""

    def relations_by_code(self) -> list[Relation]:
        names = self.relations.names()
        _check(len(names), MOST_RELATIONS, "edge types")
        return [self._declared.get(name, Relation(HOST, name, HOST)) for name in names]

    def add(self, source: Column, destination: Column, relation: Column) -> None:
        self._mark(HOST, source)
        types = np.array([kind.destination for kind in self.relations_by_code()])
        for node_type in set(types.tolist()):
            rows = (types == node_type)[relation]
            self._mark(node_type, destination[rows])
            if node_type == self.layout.owned:
                self._mark(_OWNERS, source[rows])

    def numbering(self, window_seconds: int) -> Numbering:
        layout = self.layout
        spelled = self.nodes.names()
        host_spelled = self.nodes.names(layout.upper_case)
        hosts = sorted(self._named(HOST, host_spelled))
        kinds, names, kind_of, owners = [Kind(HOST, HOST)], list(hosts), [0] * len(hosts), [-1] * len(hosts)
        node_of, first_owned = [_positions(hosts, host_spelled)], np.zeros(len(hosts), np.int64)
        node_types = [kind.node_type for kind in layout.kinds] + [kind.destination for kind in layout.relations]
        for node_type in dict.fromkeys(node_type for node_type in node_types if node_type != HOST):
            members = [kind.name for kind in layout.kinds if kind.node_type == node_type]
            members += sorted(self._named(node_type, spelled) - set(members))
            if not members:
                continue
            owned = node_type == layout.owned
            node_of.append(_positions(members, spelled) + (0 if owned else len(names)))
            for owner in _positions(hosts, sorted(self._named(_OWNERS, host_spelled))).tolist() if owned else [-1]:
                if owned:
                    first_owned[owner] = len(names)
                names += [f"{hosts[owner]}/{member}" for member in members] if owned else members
                kind_of += range(len(kinds), len(kinds) + len(members))
                owners += [owner] * len(members)
            kinds += [Kind(node_type, member) for member in members]
        if len({kind.name for kind in kinds}) < len(kinds):
            raise UserError("Two node types share the name of a service or behaviour. Give each its own.")
        relations = self._schema_relations({kind.node_type for kind in kinds})
        schema = Schema(tuple(kinds), relations, layout.node_features, layout.edge_features, window_seconds)
        roster = Roster(schema, tuple(names), np.array(kind_of, np.int64), np.array(owners, np.int64))
        relation_of = _positions([relation.name for relation in relations], self.relations.names())
        return Numbering(roster, np.array(node_of), first_owned, relation_of)

    def _schema_relations(self, node_types: set[str]) -> tuple[Relation, ...]:
        layout = self.layout
        found = set(self.relations_by_code()) - set(layout.relations)
        relations = [*sorted(found, key=lambda relation: relation.name), *layout.relations]
        if layout.owned and layout.transitions:
            relations.append(Relation(layout.owned, layout.transitions, layout.owned, forecast=False))
        return tuple(relation for relation in relations if relation.destination in node_types)

    def _mark(self, group: str, codes: Column) -> None:
        seen = self._seen[group]
        seen = self._seen[group] = np.pad(seen, (0, max(0, int(codes.max(initial=-1)) + 1 - len(seen))))
        seen[codes] = True
        limit, what = (MOST_HOSTS, "hosts") if group in (HOST, _OWNERS) else (MOST_KINDS, f"kinds of {group}")
        _check(int(np.count_nonzero(seen)), limit, what)

    def _named(self, group: str, spelled: list[str]) -> set[str]:
        return {spelled[code] for code in np.flatnonzero(self._seen[group]).tolist()}


_OWNERS = "hosts with owned nodes"


def _positions(members: list[str], names: Iterable[str]) -> Ints:
    position = {member: index for index, member in enumerate(members)}
    return np.array([position.get(name, 0) for name in names], np.int64)


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(
            f"The log names more than {limit:,} {what}, which is the limit. "
            "Check that the right columns are read, or read a part of it with dataset.start and dataset.end."
        )
