"""Attacks that a separate file lists by key, to be found among a log's events."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files
from benchmark.datasets.source import Data


def label_files(setting: str, data: Data) -> list[LogFile]:
    """The files that `dataset.labels` names: by a path, or by a name beside the log. `none` names none."""
    if setting.lower() == "none":
        return []
    places = [Path(setting).expanduser()]
    if isinstance(data, Path):
        places.append((data if data.is_dir() else data.parent) / setting)
    for place in places:
        if place.exists() and (files := find_files(place)):
            return files
    raise UserError(f"dataset.labels names no file: there is none at {' or '.join(map(str, dict.fromkeys(places)))}.")


class ListedAttacks:
    def __init__(self, keys: Iterable[pl.Series]) -> None:
        """Keys are text. Letter case and repeats do not matter."""
        self._keys = pl.concat([pl.Series(dtype=pl.String), *keys]).str.to_lowercase().unique().sort().rechunk()
        self._found = np.zeros(len(self._keys), bool)
        # A join would hash the whole list again for each batch. This rules out nearly all events at one look.
        self._sieve = np.zeros(64 * len(self._keys) + 1, bool)
        self._sieve[self._slots(self._keys)] = True

    def match(self, keys: pl.Series) -> pl.Series:
        """Which of these events are listed."""
        keys = keys.str.to_lowercase()
        listed = self._sieve[self._slots(keys)]
        if listed.any():
            suspects = keys.filter(listed)
            nearest = self._keys.search_sorted(suspects).clip(upper_bound=len(self._keys) - 1)
            same = self._keys.gather(nearest) == suspects
            self._found[nearest.filter(same).to_numpy()] = True
            listed[np.flatnonzero(listed)] = same.to_numpy()
        return pl.Series(listed)

    def _slots(self, keys: pl.Series) -> NDArray[np.uint64]:
        return (keys.hash() % len(self._sieve)).to_numpy()

    @property
    def unmatched(self) -> int:
        return int(np.count_nonzero(~self._found))
