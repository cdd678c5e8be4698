"""A batch of events, to a tally of integers."""

import numpy as np
import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.grouping import Column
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
        layout, census = self.layout, self.census
        for column in ("source", "destination", "relation"):
            if column in events and events[column].has_nulls():
                raise UserError(f"An event has no {column}.")
        time = events["time"].to_numpy()
        whole_seconds = time if time.dtype.kind == "i" else np.floor(time)
        keys: dict[str, Column] = {
            "window": whole_seconds.astype(np.int64, copy=False) // self.window_seconds,
            "source": census.nodes.of(events["source"]),
            "destination": census.nodes.of(events["destination"]),
            "relation": self._relations(events.get_column("relation", default=None), self._default.name, len(events)),
            "flags": self._flags(events),
        }
        for index, (name, codes) in enumerate(zip(layout.distinct, self.distinct, strict=True)):
            keys[f"distinct{index}"] = codes.of(events[name])
        if layout.transitions:
            ordered = np.array([relation.destination == layout.owned for relation in census.relations_by_code()])
            micros = np.rint((time - keys["window"] * self.window_seconds) * 1e6).astype(np.int64)
            keys["tick"] = micros * ordered[keys["relation"]]
        tallies = [Tally(keys, self._totals(events))]
        for relation in layout.relations:
            if relation.repeats and relation.destination in events:
                destination = census.nodes.of(events[relation.destination])
                again = {"destination": destination, "relation": self._relations(None, relation.name, len(events))}
                tallies.append(Tally(keys | again, tallies[0].totals)[destination >= 0])
        tally = Tally.joined(tallies).merged()
        census.add(tally.keys["source"], tally.keys["destination"], tally.keys["relation"])
        return tally

    def _relations(self, names: pl.Series | None, default: str, rows: int) -> Column:
        codes = self.census.relations.of(pl.Series([default]) if names is None else names)
        return np.broadcast_to(codes.astype(np.uint8), rows)

    def _flags(self, events: pl.DataFrame) -> Column:
        names = ("attack", *self.layout.counts, *self.layout.edge_counts)
        flags = np.zeros(len(events), np.min_scalar_type((1 << len(names)) - 1))
        for bit, name in enumerate(names):
            if bit or name in events:
                flags |= events[name].cast(pl.Boolean).fill_null(False).to_numpy() * flags.dtype.type(1 << bit)
        return flags

    def _totals(self, events: pl.DataFrame) -> dict[str, Column]:
        totals: dict[str, Column] = {"events": np.ones(len(events), np.int64)}
        for index, name in enumerate(self.layout.sums):
            values = np.nan_to_num(events[name].cast(pl.Float64).to_numpy(), posinf=0, neginf=0)
            whole = totals[f"whole{index}"] = np.floor(values)
            totals[f"fraction{index}"] = np.rint((values - whole) * FRACTION_STEPS).astype(np.int64)
        return totals
