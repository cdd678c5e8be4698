"""A split's scores, reduced to the counts that fix every metric exactly, window by window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmark.datasets.schema import Floats, Ints

NOT_A_CANDIDATE = -np.inf
"""The score of a positive that was not among the candidates."""


class Tally(NamedTuple):
    """One window's scores. A split's tallies are all held at once, so they are small, and views share their arrays."""

    positives: Floats
    negatives: Floats
    """Distinct and ascending."""
    negative_counts: NDArray[np.integer]
    taken_out: Floats = np.empty(0, np.float32)
    """The scores of items that were counted among the negatives and are none."""

    @classmethod
    def of(cls, positives: Floats, negatives: Floats) -> Self:
        values, counts = np.unique(negatives, return_counts=True)
        return cls(positives, values, counts.astype(np.min_scalar_type(counts.max(initial=0))))


@dataclass(frozen=True, eq=False)
class Ranking:
    levels: Floats
    """[P] the distinct scores of the split's positives, ascending."""
    positives: csr_array
    """[windows, P] positives at each level."""
    negatives: csr_array
    """[windows, 2P + 1] negatives below level 0, tied with it, between it and level 1, and so on up."""

    @classmethod
    def of(cls, windows: Sequence[Tally]) -> Self:
        levels = np.unique(np.concatenate([window.positives for window in windows]))
        padded = np.append(levels, np.float32(np.inf))
        positives, negatives = [], []
        for window in windows:
            positives.append((np.searchsorted(levels, window.positives), np.ones(len(window.positives), np.int64)))
            scores = np.append(window.negatives, window.taken_out)
            counts = np.append(window.negative_counts, np.full(len(window.taken_out), -1))
            level = np.searchsorted(levels, scores)
            bins = 2 * level + (padded[level] == scores)
            starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1])[: len(bins)])
            negatives.append((bins[starts], np.add.reduceat(counts, starts)))
        return cls(levels, _rows(positives, len(levels)), _rows(negatives, 2 * len(levels) + 1))

    def pooled(self) -> tuple[Ints, Ints]:
        """The counts of positives and negatives over all windows."""
        return self.positives.sum(0), self.negatives.sum(0)

    @property
    def covered(self) -> np.ndarray:
        """[P] whether each level holds candidates."""
        return self.levels > NOT_A_CANDIDATE

    def at_chance(self) -> "Ranking":
        """The ranking of a constant score."""
        found, missed = (
            self.positives @ self.covered.astype(np.int64),
            self.positives @ (~self.covered).astype(np.int64),
        )
        negatives = np.zeros((len(found), 5), np.int64)
        negatives[:, 3] = self.negatives.sum(1)
        levels = np.array([NOT_A_CANDIDATE, 0], np.float32)
        return Ranking(levels, csr_array(np.column_stack([missed, found])), csr_array(negatives))


def _rows(rows: list[tuple[Ints, Ints]], width: int) -> csr_array:
    columns, counts = map(np.concatenate, zip(*rows, strict=True))
    matrix = csr_array((counts, columns, np.cumsum([0, *(len(row[0]) for row in rows)])), shape=(len(rows), width))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
