"""The tally of some whole windows, to their tables of nodes, edges and attacks."""

from dataclasses import dataclass

import numpy as np

from benchmark.datasets.encoding import FRACTION_STEPS, Encoder
from benchmark.datasets.grouping import Column, count_distinct, group, sort_order
from benchmark.datasets.schema import Floats, Ints
from benchmark.datasets.tally import ROWS_AT_ONCE, Tally
from benchmark.datasets.window import Attacks, Window


@dataclass(frozen=True, eq=False)
class Tables:
    """Several windows, end to end. Windows are positions in the data set."""

    rows: Window
    node_windows: Ints
    edge_windows: Ints
    attacks: Attacks


class Tabulator:
    def __init__(self, encoder: Encoder, clock: Ints) -> None:
        self.layout, self.clock = encoder.layout, clock
        self.numbering = encoder.census.numbering(encoder.window_seconds)
        self.roster = self.numbering.roster
        self._repeats = np.array([relation.repeats for relation in self.roster.schema.relations])
        # The last entry is for the code -1.
        self._distinct = [
            np.append(np.unique(np.array(codes.names(self.layout.upper_case), object), return_inverse=True)[1], -1)
            for codes in encoder.distinct
        ]

    def tables(self, tally: Tally) -> Tables:
        layout = self.layout
        tally, steps = self._folded(tally) if layout.transitions and layout.owned in self.roster.ids else (tally, [])
        keys, logged = tally.keys, len(tally)
        *columns, counts = (
            np.concatenate(parts) if steps else parts[0]
            for parts in zip((*self._edges(tally), tally.totals["events"]), *steps, strict=True)
        )
        firsts, edge_of = group(columns)
        window, destination, source, relation = (column[firsts] for column in columns)
        edges, logged_edge_of = len(firsts), edge_of[:logged]

        def flagged(bit: int) -> Column:
            return np.bincount(logged_edge_of, counts[:logged] * (keys["flags"] >> bit & 1), edges)

        def summed(index: int) -> Column:
            whole, fraction = (
                np.bincount(logged_edge_of, tally.totals[f"{part}{index}"], edges) for part in ("whole", "fraction")
            )
            return whole + fraction / FRACTION_STEPS

        flags = [flagged(bit) for bit in range(1 + len(layout.counts) + len(layout.edge_counts))]
        additive = [*flags[1 : 1 + len(layout.counts)], *map(summed, range(len(layout.sums)))]
        values = [table[keys[f"distinct{index}"]] for index, table in enumerate(self._distinct)]
        edge_features = [
            np.bincount(edge_of, counts, edges),
            *additive,
            *(count_distinct(logged_edge_of, value, edges) for value in values),
            *flags[1 + len(layout.counts) :],
        ]

        node_windows, ids = np.tile(window, 2), np.concatenate([destination, source])
        firsts, node_of = group([node_windows, ids])
        nodes, events = len(firsts), np.bincount(logged_edge_of, counts[:logged], edges)
        sides = []
        # A repeated event reaches its second destination, but left its source only once.
        for node, peer, counted in (
            (node_of[:edges], source, np.ones(edges, bool)),
            (node_of[edges:], destination, ~self._repeats[relation]),
        ):
            sides.append(
                [
                    *(np.bincount(node, column * counted, nodes) for column in (events, *additive)),
                    *(count_distinct(node[logged_edge_of], value, nodes) for value in values),
                    count_distinct(node, np.where(counted & (source != destination), peer, -1), nodes),
                ]
            )
        node_features = [column for pair in zip(*sides, strict=True) for column in pair]

        rows = Window(
            ids[firsts].astype(np.int32),
            _matrix(node_features),
            source.astype(np.int32),
            destination.astype(np.int32),
            relation.astype(np.uint8),
            _matrix(edge_features),
        )
        forecast = np.array([kind.forecast for kind in self.roster.schema.relations])[relation]
        attacks = Attacks(window, source, destination, relation, flags[0].astype(np.int64))[(flags[0] > 0) & forecast]
        return Tables(rows, node_windows[firsts], window, attacks)

    def _edges(self, tally: Tally) -> tuple[Ints, ...]:
        """The window, destination, source and relation of each row."""
        keys = tally.keys
        source, destination, relation = self.numbering.edges(
            keys["source"], keys["destination"], keys["relation"], self.layout.owned
        )
        return np.searchsorted(self.clock, keys["window"]), destination, source, relation

    def _folded(self, tally: Tally) -> tuple[Tally, list[tuple[Column, ...]]]:
        """The tally without its ticks, and its transitions: a few hosts at a time, as a window can hold millions."""
        parts = min(len(tally) // ROWS_AT_ONCE + 1, 255)
        part_of = (self.numbering.node_of[0] % parts).astype(np.uint8)[tally.keys["source"]]
        untimed, steps = [], []
        for part in np.unique(part_of):
            some = tally[np.flatnonzero(part_of == part)]
            window, node, _, _ = self._edges(some)
            *columns, taken = self._transitions(window, node, some.keys.pop("tick"), some.totals["events"])
            untimed.append(some.merged())
            if len(taken):
                firsts, step_of = group(columns)
                steps.append((*(column[firsts] for column in columns), np.bincount(step_of, taken)))
        return Tally.joined(untimed), steps

    def _transitions(self, window: Ints, node: Ints, tick: Ints, events: Ints) -> tuple[Ints, ...]:
        """The window, destination, source, relation and count of each step between a host's consecutive events."""
        owners = self.roster.owners
        rows = np.flatnonzero(owners[node] >= 0)
        rows = rows[sort_order([window[rows], owners[node[rows]], tick[rows], node[rows]])]
        window, node, events = window[rows], node[rows], events[rows]
        follows = np.flatnonzero((window[1:] == window[:-1]) & (owners[node[1:]] == owners[node[:-1]]))
        again = np.flatnonzero(events > 1)
        before, after = np.concatenate([follows, again]), np.concatenate([follows + 1, again])
        relation = np.full(len(before), len(self.roster.schema.relations) - 1)
        return window[before], node[after], node[before], relation, np.append(np.ones_like(follows), events[again] - 1)


def _matrix(columns: list[Column]) -> Floats:
    largest = np.finfo(np.float32).max
    matrix = np.empty((len(columns), len(columns[0])), np.float32)
    for row, column in zip(matrix, columns, strict=True):
        np.clip(column, -largest, largest, out=row, casting="unsafe")
    return np.ascontiguousarray(matrix.T)
