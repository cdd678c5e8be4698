"""Resample a test split in blocks of windows, one block around each attack episode."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from benchmark.datasets.schema import Ints
from benchmark.metrics import average_precision
from benchmark.ranking import Ranking
from benchmark.score_sheet import ScoreSheet
from benchmark.splits import RECENT

DRAWS = 500
LEVELS = 200
"""Score levels kept for resampling and for curves. The scores themselves are always exact."""


@dataclass(frozen=True, eq=False)
class Blocks:
    members: csr_array
    """[blocks, windows] 1 where the window lies in the block."""
    positives: Ints
    """[blocks]"""
    draws: np.ndarray
    """[1 + draws, blocks] how often each block is taken. The first row takes each once."""

    @classmethod
    def of(cls, sheet: ScoreSheet, view: str) -> Self:
        attacked, positives = (sheet.rankings[name].positives.sum(1) for name in (view.partition("_")[0], view))
        return cls.around_episodes(sheet.clock, attacked > 0, positives)

    @classmethod
    def around_episodes(cls, clock: Ints, attacked: np.ndarray, positives: Ints, draws: int = DRAWS) -> Self:
        """By window, `attacked` marks the episodes and `positives` counts what is scored, such as onsets alone.

        An episode that holds nothing to score is no evidence, so its windows join its neighbours' blocks.
        """
        times = clock[attacked]
        first = times[np.diff(times, prepend=-np.inf) > RECENT]
        last = times[np.diff(times, append=np.inf) > RECENT]
        scored = np.unique(np.searchsorted(last, clock[positives > 0]))
        block = np.searchsorted((last[scored][:-1] + first[scored][1:]) / 2, clock)
        members = csr_array(block == np.arange(len(scored))[:, None], dtype=float)
        # Taking n - 1 of n blocks undoes the bootstrap's underestimate of variance (Rao and Wu, 1988).
        taken = np.random.default_rng(0).integers(max(len(scored), 1), size=(draws, max(len(scored) - 1, 0)))
        counts = np.zeros((1 + draws, len(scored)))
        counts[0] = 1
        np.add.at(counts, (np.arange(1, 1 + draws)[:, None], taken), 1)
        return cls(members, (members @ positives).astype(np.int64), counts)

    def __len__(self) -> int:
        return len(self.positives)

    @property
    def effective(self) -> float:
        """How many equal episodes would tell as much as these (Kish). One huge episode makes it near 1."""
        return float(self.positives.sum() ** 2 / (self.positives**2).sum()) if len(self) else 0.0

    def resampled_ap(self, ranking: Ranking) -> np.ndarray:
        """[1 + draws] AP in each draw."""
        coarse = coarsened(ranking)
        positives, negatives = (self.draws @ (self.members @ c).toarray() for c in (coarse.positives, coarse.negatives))
        return average_precision(positives, negatives)


def condensed(sheet: ScoreSheet) -> ScoreSheet:
    """With each block's negatives counted in its first window: all that a report needs, in far less memory."""

    def condense(view: str, ranking: Ranking) -> Ranking:
        members = Blocks.of(sheet, view).members
        to_first = csr_array(
            (np.ones(members.nnz, np.int64), (members.indices[members.indptr[members.tocoo().row]], members.indices)),
            shape=(len(sheet.clock),) * 2,
        )
        return replace(ranking, negatives=to_first @ ranking.negatives)

    return replace(sheet, rankings={view: condense(view, ranking) for view, ranking in sheet.rankings.items()})


def coarsened(ranking: Ranking) -> Ranking:
    """Ties neighbouring levels until at most `LEVELS` remain, sparing the top, where precision is decided."""
    count = len(ranking.levels)
    if count <= LEVELS:
        return ranking
    positives, negatives = ranking.pooled()
    from_top = np.cumsum((positives + negatives[1::2] + negatives[2::2])[::-1])[::-1]
    found = np.cumsum(positives[::-1])[::-1]
    # A band is narrow both in rank and in recall, so precision hardly changes within it.
    depth = np.log(from_top) / np.log(from_top[0]) + found / found[0]
    _, starts, band = np.unique(-np.ceil(depth * LEVELS / 2), return_index=True, return_inverse=True)
    column = np.empty(2 * count + 1, np.int64)
    column[1::2] = 2 * band + 1
    column[0:-1:2] = 2 * band + 1 - (np.diff(band, prepend=-1) > 0)
    column[-1] = 2 * len(starts)
    return Ranking(ranking.levels[starts], ranking.positives @ _merging(band), ranking.negatives @ _merging(column))


def _merging(target: Ints) -> csr_array:
    return csr_array((np.ones(len(target), np.int64), (np.arange(len(target)), target)))
