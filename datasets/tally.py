"""Events as integers, with equal ones counted together, and their wait on disk until the whole log is read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np

from benchmark.datasets.grouping import Column, run_starts, sort_order
from benchmark.datasets.schema import Ints

ROWS_AT_ONCE = 250_000


@dataclass(frozen=True, eq=False)
class Tally:
    keys: dict[str, Column]
    """The first is `window`."""
    totals: dict[str, Column]
    """The first is `events`."""

    def __len__(self) -> int:
        return len(self.keys["window"])

    def __getitem__(self, rows: Column) -> "Tally":
        return Tally(*({name: column[rows] for name, column in part.items()} for part in (self.keys, self.totals)))

    @classmethod
    def joined(cls, tallies: Sequence[Self]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        return Tally(
            {name: np.concatenate([tally.keys[name] for tally in tallies]) for name in tallies[0].keys},
            {name: np.concatenate([tally.totals[name] for tally in tallies]) for name in tallies[0].totals},
        )

    def merged(self) -> "Tally":
        """Sorted by the keys, with one row for each."""
        order = sort_order(list(self.keys.values()))
        keys = {name: column[order] for name, column in self.keys.items()}
        starts = run_starts(list(keys.values()))
        return Tally(
            {name: column[starts] for name, column in keys.items()},
            {name: np.add.reduceat(column[order], starts) for name, column in self.totals.items()},
        )


class Spill:
    """Takes tallies in any order and gives them back a few whole windows at a time, so that memory stays flat."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._rows = 0
        self._runs: list[tuple[Ints, Ints]] = []
        """For each tally: its windows, and the rows of the file where they start and the last one ends."""

    def add(self, tally: Tally) -> None:
        """The tally must be sorted by window."""
        columns = tally.keys | tally.totals
        self._key_names, self._total_names = list(tally.keys), list(tally.totals)
        self._row_type = np.dtype([(name, column.dtype) for name, column in columns.items()])
        self._file.write(np.rec.fromarrays(list(columns.values()), self._row_type).data)
        starts = run_starts([columns["window"]])
        self._runs.append((columns["window"][starts], self._rows + np.append(starts, len(tally))))
        self._rows += len(tally)

    def windows(self) -> Ints:
        """Those with events."""
        return np.unique(np.concatenate([windows for windows, _ in self._runs]))

    def __iter__(self) -> Iterator[Tally]:
        windows = self.windows()
        sizes = np.zeros(len(windows), np.int64)
        for present, bounds in self._runs:
            sizes[np.searchsorted(windows, present)] += np.diff(bounds)
        edges = np.append(windows[run_starts([np.cumsum(sizes) // ROWS_AT_ONCE])], windows[-1] + 1)
        bounds = np.array([bounds[np.searchsorted(present, edges)] for present, bounds in self._runs])
        for starts, ends in zip(bounds.T[:-1], bounds.T[1:], strict=True):
            yield self._read(starts[starts < ends].tolist(), ends[starts < ends].tolist())

    def _read(self, starts: list[int], ends: list[int]) -> Tally:
        done: list[Tally] = []
        waiting = bytearray()
        for start, end in zip(starts, ends, strict=True):
            # One window of a shuffled log can fill far more rows than it has different events.
            if len(waiting) // self._row_type.itemsize > max(4 * ROWS_AT_ONCE, sum(map(len, done))):
                done, waiting = [Tally.joined([*done, self._tally(waiting)]).merged()], bytearray()
            self._file.seek(start * self._row_type.itemsize, os.SEEK_SET)
            waiting += self._file.read((end - start) * self._row_type.itemsize)
        return Tally.joined([*done, self._tally(waiting)])

    def _tally(self, data: bytearray) -> Tally:
        rows = np.frombuffer(data, self._row_type)
        return Tally(*({name: rows[name].copy() for name in names} for names in (self._key_names, self._total_names)))
