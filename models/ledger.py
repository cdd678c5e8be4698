# mypy: disable-error-code="untyped-decorator"
"""Amounts by item and window, indexed so that an item's past can be summed up at any window in a few steps."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from benchmark.datasets.schema import Floats, Ints

NEGLIGIBLE = 2.0**-30
"""Smaller sums count as 0, because denormal numbers slow every later product down."""
BUSIEST_LOAD = 4.0
"""A flood must not explain itself away by raising the whole network's load."""


class Entries(NamedTuple):
    """In time order. Entries for the same item and window add up."""

    position: Ints
    item: Ints
    amount: NDArray[np.float64]


class Ledger:
    """Each item's windows lie side by side, with a running total: 8 bytes an entry."""

    def __init__(
        self, items: int, clock: Ints, half_lives: Iterable[float], read: Callable[[], Iterable[Entries]]
    ) -> None:
        """`read` is called twice, so that the entries never have to be in memory at once."""
        self._clock, self._half_lives = clock, np.array(list(half_lives), np.float64)
        sizes = np.zeros(items, np.int64)
        for entries in read():
            np.add.at(sizes, entries.item, 1)
        starts, rows, totals = np.cumsum(sizes) - sizes, sizes.sum(), np.zeros(items)
        self._table = starts, starts.copy(), np.zeros(rows, np.int32), np.zeros(rows, np.float32)
        for entries in read():
            _append(*self._table, totals, *entries)

    def first_windows(self, items: Ints) -> Ints:
        """The position of each item's first entry, or one past every window."""
        starts, ends, position, _ = self._table
        first, has_entries = np.full(len(items), len(self._clock)), ends[items] > starts[items]
        first[has_entries] = position[starts[items[has_entries]]]
        return first

    def activity(self, items: Ints, target: int, spans: tuple[int, int], whole: int) -> Floats:
        """[items, 11] the columns of `memory.TRAFFIC`. The item `whole` is the whole network."""
        bounds = np.searchsorted(self._clock, self._clock[target] - np.array([0, 1, 2, *spans]))
        features: Floats = _activity(*self._table, self._clock, bounds, items, whole)
        return features

    def fading_sums(self, items: Ints, end: int, target: int, ages: Ints) -> Floats:
        """[items, half-lives + 2] of the windows before `end`, as seen from `target`.

        A sum for each half-life, 1 / the last age, and the mean amount at `ages`.
        """
        now = self._clock[target]
        at_ages = np.searchsorted(self._clock, now - ages)
        at_ages[self._clock[at_ages] != now - ages] = end
        sums: Floats = _fade(*self._table, self._sums, self._clock, self._half_lives, items, end, now, at_ages)
        return sums

    @cached_property
    def _sums(self) -> Floats:
        sums: Floats = _running_sums(*self._table, self._clock, self._half_lives)
        return sums


Positions = NDArray[np.int32]
Doubles = NDArray[np.float64]


@njit(cache=True)
def _append(
    starts: Ints,
    ends: Ints,
    position: Positions,
    total: Floats,
    totals: Doubles,
    at: Ints,
    items: Ints,
    amount: Doubles,
) -> None:
    for entry, item in enumerate(items):
        if ends[item] == starts[item] or position[ends[item] - 1] != at[entry]:
            ends[item] += 1
        totals[item] += amount[entry]
        position[ends[item] - 1], total[ends[item] - 1] = at[entry], totals[item]


@njit(cache=True, inline="always")
def _first_from(position: Positions, low: int, high: int, bound: int) -> int:
    """The first row from `low` to `high` whose window is `bound` or later."""
    if low == high or position[high - 1] < bound:
        return high
    while low < high:
        middle = (low + high) >> 1
        if position[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low


@njit(cache=True, error_model="numpy")
def _activity(
    starts: Ints, ends: Ints, position: Positions, total: Floats, clock: Ints, bounds: Ints, items: Ints, whole: int
) -> Floats:
    features = np.zeros((len(items) + 1, 11), np.float32)
    target, rows, before = bounds[0], np.empty(5, np.int64), np.empty(5)
    last_load = earlier_load = 1.0
    for index in range(len(features)):
        item = items[index - 1] if index else whole
        start = starts[item]
        row = _first_from(position, start, ends[item], target)
        if row == start:
            continue
        for span in range(5):
            # An item has at most one row in a window, which bounds the search however long the past is.
            row = _first_from(position, max(start, row - (target - bounds[span])), row, bounds[span])
            rows[span], before[span] = row, total[row - 1] if row > start else 0.0
        last, earlier, usual = before[0] - before[1], before[1] - before[2], before[2] / max(bounds[2], 1)
        if not index:
            last_load = min((last + 1) / (usual + 1), BUSIEST_LOAD)
            earlier_load = min((earlier + 1) / (usual + 1), BUSIEST_LOAD)
        features[index, 0] = last
        features[index, 1] = earlier
        features[index, 2] = (before[0] - before[3]) / max(target - bounds[3], 1)
        features[index, 3] = (before[0] - before[4]) / max(target - bounds[4], 1)
        features[index, 4] = before[0] / target
        features[index, 5] = (rows[0] - rows[4]) / max(target - bounds[4], 1)
        features[index, 6] = (rows[0] - start) / target
        features[index, 7] = 1 / (clock[target] - clock[position[rows[0] - 1]])
        features[index, 8] = 1 / (clock[target] - clock[position[start]])
        features[index, 9] = max(last - usual * last_load, 0.0) / np.sqrt(usual * last_load + 1)
        features[index, 10] = max(earlier - usual * earlier_load, 0.0) / np.sqrt(usual * earlier_load + 1)
    return features[1:]


@njit(cache=True)
def _running_sums(starts: Ints, ends: Ints, position: Positions, total: Floats, clock: Ints, lives: Doubles) -> Floats:
    sums = np.zeros((len(position), len(lives)), np.float32)
    for item, start in enumerate(starts):
        for row in range(start, ends[item]):
            for scale, life in enumerate(lives):
                if row == start:
                    sums[row, scale] = total[row]
                else:
                    kept = np.exp2((clock[position[row - 1]] - clock[position[row]]) / life)
                    sums[row, scale] = sums[row - 1, scale] * kept + (total[row] - total[row - 1])
    return sums


@njit(cache=True)
def _fade(
    starts: Ints,
    ends: Ints,
    position: Positions,
    total: Floats,
    sums: Floats,
    clock: Ints,
    lives: Doubles,
    items: Ints,
    end: int,
    now: int,
    at_ages: Ints,
) -> Floats:
    features = np.zeros((len(items), len(lives) + 2), np.float32)
    for index, item in enumerate(items):
        row = _first_from(position, starts[item], ends[item], end) - 1
        if row >= starts[item]:
            age = now - clock[position[row]]
            for scale, life in enumerate(lives):
                faded = sums[row, scale] * np.exp2((1 - age) / life)
                features[index, scale] = faded if faded > NEGLIGIBLE else 0.0
            features[index, -2] = 1 / age
            for window in at_ages:
                found = _first_from(position, starts[item], row + 1, window)
                if found <= row and position[found] == window:
                    amount = total[found] - (total[found - 1] if found > starts[item] else 0)
                    features[index, -1] += amount / len(at_ages)
    return features
