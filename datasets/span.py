"""The stretch of time that a log covers, and the windows that make it up."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.limits import LONGEST_SILENCE_YEARS, MOST_WINDOWS
from benchmark.datasets.schema import Ints
from benchmark.datasets.times import show_time

_YEAR = 365 * 86_400
_CURE = "mend or remove its row, or name the period with dataset.start and dataset.end"


@dataclass(frozen=True, order=True)
class _Moment:
    second: float
    place: str = ""


def _stretch(first: _Moment, last: _Moment) -> str:
    return f"from {show_time(first.second, last.second)}{first.place} to {show_time(last.second)}{last.place}"


class Span:
    def __init__(self, window_seconds: int, start: float | None, end: float | None) -> None:
        self.window_seconds = window_seconds
        self.start, self.end = -math.inf if start is None else start, math.inf if end is None else end
        if self.start >= self.end:
            raise UserError("dataset.start must come before dataset.end.")
        self._first, self._last = _Moment(math.inf), _Moment(-math.inf)
        self._first_kept, self._last_kept = self._first, self._last

    def keep(self, events: pl.DataFrame) -> pl.DataFrame:
        """The events inside the period. Stops as soon as they span too many windows."""
        first, last = _extremes(events)
        self._first, self._last = min(self._first, first), max(self._last, last)
        if first.second < self.start or last.second >= self.end:
            events = events.filter(pl.col("time").is_between(self.start, self.end, closed="left"))
            if events.is_empty():
                return events
            first, last = _extremes(events)
        self._first_kept, self._last_kept = min(self._first_kept, first), max(self._last_kept, last)
        self._check_length(self._first_kept, self._last_kept)
        return events

    def check_not_empty(self, what: object) -> None:
        if math.isinf(self._first.second):
            raise UserError(f"{what} holds no events. Check that it is the log itself, and whole.")
        if math.isinf(self._first_kept.second):
            raise UserError(
                f"{what} runs {_stretch(self._first, self._last)}, and has no event in the period that is read. "
                "Change dataset.start and dataset.end."
            )

    def windows(self, busy: Ints, capture_gap: int | None) -> tuple[Ints, tuple[range, ...]]:
        """The clock and the captures, given the windows that have events."""
        silences = (np.diff(busy) - 1) * self.window_seconds
        if silences.max(initial=0) > LONGEST_SILENCE_YEARS * _YEAR:
            raise UserError(
                f"The log runs {_stretch(self._first_kept, self._last_kept)}, with a silence of more than "
                f"{LONGEST_SILENCE_YEARS} years. If one of these times is a stray, {_CURE}."
            )
        if capture_gap is None:
            # Where the log goes on beyond the period, the period's quiet first and last windows count too.
            first = max(self._first, _Moment(self.start))
            last = min(self._last, _Moment(math.nextafter(self.end, -math.inf)))
            self._check_length(first, last)
            bounds = [(int(first.second // self.window_seconds), int(last.second // self.window_seconds))]
        else:
            bounds = [(part[0], part[-1]) for part in np.split(busy, np.flatnonzero(silences >= capture_gap) + 1)]
        clocks = [np.arange(first, last + 1, dtype=np.int64) for first, last in bounds]
        ends = np.cumsum([0, *map(len, clocks)]).tolist()
        return np.concatenate(clocks), tuple(range(*pair) for pair in pairwise(ends))

    def _check_length(self, first: _Moment, last: _Moment) -> None:
        windows = last.second // self.window_seconds - first.second // self.window_seconds + 1
        if windows > MOST_WINDOWS:
            raise UserError(
                f"The log runs {_stretch(first, last)}: {windows:,.0f} windows of {self.window_seconds:,} s, "
                f"and the limit is {MOST_WINDOWS:,}. If one of these times is a stray, {_CURE}. "
                "Otherwise raise dataset.window."
            )


def _extremes(events: pl.DataFrame) -> tuple[_Moment, _Moment]:
    times = events["time"].to_numpy()
    if not np.isfinite(times).all():
        raise UserError("An event has no time: the column 'time' must hold finite seconds.")
    first, last = (events.row(int(row), named=True) for row in (times.argmin(), times.argmax()))
    return _moment(first), _moment(last)


def _moment(event: dict[str, float]) -> _Moment:
    return _Moment(event["time"], f" ({event['_file']} {event['_line']:,})" if "_line" in event else "")
