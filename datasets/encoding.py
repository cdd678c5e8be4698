"""A batch of events, to a tally of integers."""

import numpy as np
import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.grouping import Column, runs_of_hashes, sort_order
from benchmark.datasets.layout import CONNECTS, Layout
from benchmark.datasets.names import Census, Codes
from benchmark.datasets.tally import Tally

FRACTION_STEPS = 2.0**30
"""A number is added up as a whole part and a fraction in these steps. Both sums are exact, and so free of row order."""


class Encoder:
    """The keys are `window`, `source`, `destination`, `relation`, `flags`, `distinct0`... and perhaps `tick`. Bit 0 of
    `flags` is the attack, and the layout's counts follow. The totals are `events`, `whole0`, `fraction0`..."""

    def __init__(self, layout: Layout, window_seconds: int) -> None:
        self.layout, self.window_seconds = layout, window_seconds
        self.census = Census(layout)
        self.distinct = [Codes() for _ in layout.distinct]
        self._default = next((relation for relation in layout.relations if not relation.repeats), CONNECTS)

    def tally(self, events: pl.DataFrame) -> Tally:
        """Sorted by window."""
        layout, census = self.layout, self.census
        for column in ("source", "destination", "relation"):
            if column in events and events[column].has_nulls():
                raise UserError(f"An event has no {column}.")
        again = [relation for relation in layout.relations if relation.repeats and relation.destination in events]
        texts = ["source", "destination", "relation", *layout.distinct, *(relation.destination for relation in again)]
        text = events.select(name for name in texts if name in events)
        numbers = self._numbers(events)

        # Looking a name up is slow, so it is done for one event of each set of equal ones.
        order, starts = runs_of_hashes(text.with_columns(**numbers).hash_rows().to_numpy())
        firsts = order[starts]
        text = text[firsts]
        totals = {"events": np.diff(starts, append=len(order))}
        totals |= {name: np.add.reduceat(column[order], starts) for name, column in self._sums(events).items()}
        keys = {name.removeprefix("_"): column[firsts] for name, column in numbers.items()} | {
            "source": census.nodes.of(text["source"]),
            "destination": census.nodes.of(text["destination"]),
            "relation": self._relations(text.get_column("relation", default=None), self._default.name, len(text)),
            **{f"distinct{i}": self.distinct[i].of(text[name]) for i, name in enumerate(layout.distinct)},
        }
        if layout.transitions:
            ordered = np.array([relation.destination == layout.owned for relation in census.relations_by_code()])
            keys["tick"] *= ordered[keys["relation"]]
        tallies = [Tally(keys, totals)]
        for relation in again:
            destination = census.nodes.of(text[relation.destination])
            restated = {"destination": destination, "relation": self._relations(None, relation.name, len(text))}
            tallies.append(Tally(keys | restated, totals)[destination >= 0])
        tally = Tally.joined(tallies)
        census.add(tally.keys["source"], tally.keys["destination"], tally.keys["relation"])
        return tally[sort_order([tally.keys["window"]])]

    def _numbers(self, events: pl.DataFrame) -> dict[str, Column]:
        """The keys that are not names."""
        time = events["time"].to_numpy()
        window = (time if time.dtype.kind == "i" else np.floor(time)).astype(
            np.int64, copy=False
        ) // self.window_seconds
        numbers = {"_window": window, "_flags": self._flags(events)}
        if self.layout.transitions:
            numbers["_tick"] = np.rint((time - window * self.window_seconds) * 1e6).astype(np.int64)
        return numbers

    def _relations(self, names: pl.Series | None, default: str, rows: int) -> Column:
        codes = self.census.relations.of(pl.Series([default]) if names is None else names)
        return np.broadcast_to(codes.astype(np.uint8), rows)

    def _flags(self, events: pl.DataFrame) -> Column:
        names = ("attack", *self.layout.counts, *self.layout.edge_counts)
        flags = np.zeros(len(events), np.min_scalar_type((1 << len(names)) - 1))
        for bit, name in enumerate(names):
            if bit or name in events:
                flags |= _booleans(events[name]) * flags.dtype.type(1 << bit)
        return flags

    def _sums(self, events: pl.DataFrame) -> dict[str, Column]:
        totals: dict[str, Column] = {}
        for index, name in enumerate(self.layout.sums):
            values = np.nan_to_num(events[name].cast(pl.Float64).to_numpy(), posinf=0, neginf=0)
            whole = totals[f"whole{index}"] = np.floor(values)
            totals[f"fraction{index}"] = np.rint((values - whole) * FRACTION_STEPS).astype(np.int64)
        return totals


def _booleans(values: pl.Series) -> Column:
    """As `to_numpy`, which takes ten times as long to unpack the bits."""
    bits = values.cast(pl.Boolean).fill_null(False).rechunk().to_arrow()
    unpacked = np.unpackbits(np.frombuffer(bits.buffers()[1], np.uint8), bitorder="little")
    return unpacked[bits.offset : bits.offset + len(values)]
