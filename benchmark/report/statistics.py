"""Intervals and paired tests for mean AP, over test windows and seeds. docs/report.md gives the method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, expit, logit, stdtr, stdtrit

from benchmark.datasets.errors import UserError
from benchmark.metrics import average_precision
from benchmark.ranking import Ranking
from benchmark.report.bootstrap import Blocks
from benchmark.score_sheet import ScoreSheet
from benchmark.splits import EPISODES_FOR_A_VERDICT

ALPHA = 0.05
SEED_VARIANCE_CONFIDENCE = 0.75

Verdict = Literal[
    "better", "worse", "no clear difference", "ahead on one seed", "behind on one seed", "not enough data"
]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Comparison:
    """One model against another. Without enough episodes there is only the difference."""

    against: str
    difference: float
    verdict: Verdict
    interval: Interval | None = None
    p: float | None = None
    p_holm: float | None = None

    def seen_from(self, other: str) -> "Comparison":
        opposite: dict[Verdict, Verdict] = {"better": "worse", "ahead on one seed": "behind on one seed"}
        opposite |= {second: first for first, second in opposite.items()}
        return replace(
            self,
            against=other,
            difference=-self.difference,
            verdict=opposite.get(self.verdict, self.verdict),
            interval=self.interval and (-self.interval[1], -self.interval[0]),
        )


@dataclass(frozen=True)
class Judgement:
    episodes: int
    effective_episodes: float
    by_seed: dict[str, list[float]]
    """Each model's AP for each seed, best mean first."""
    intervals: dict[str, Interval]
    """Empty without enough episodes."""
    comparisons: dict[tuple[str, str], Comparison]
    """By (model, the model it is held against), both ways round."""

    @property
    def leader(self) -> str:
        return next(iter(self.by_seed))

    def mean(self, name: str) -> float:
        return float(np.mean(self.by_seed[name]))


def judge(sheets: Mapping[str, Sequence[ScoreSheet]], view: str, reference: str | None = None) -> Judgement | None:
    """Compare models, each with one sheet a seed from the same test windows, on a view such as `edge_onset`.

    Holm's correction covers every pair, so a leader or best floor may be picked afterwards. With a `reference` that
    was fixed beforehand it covers the pairs with that one. None if the view has no positives.
    """
    sheets = {name: seeds for name, seeds in sheets.items() if view in seeds[0].rankings}
    if not sheets:
        return None
    first, *rest = (sheet for seeds in sheets.values() for sheet in seeds)
    if not all(np.array_equal(*(s.rankings[view].positives.sum(1) for s in (first, other))) for other in rest):
        raise UserError("These runs were tested on different windows or labels, so they cannot be compared.")
    blocks = Blocks.of(first, view)
    if not len(blocks):
        return None
    rankings = {name: [sheet.rankings[view] for sheet in seeds] for name, seeds in sheets.items()}
    return judge_rankings(rankings, blocks, reference)


def judge_rankings(
    rankings: Mapping[str, Sequence[Ranking]], blocks: Blocks, reference: str | None = None
) -> Judgement:
    scores = {name: [float(average_precision(*seed.pooled())) for seed in seeds] for name, seeds in rankings.items()}
    scores = dict(sorted(scores.items(), key=lambda item: -np.mean(item[1])))
    gaps = {
        (a, b): float(np.mean(scores[a]) - np.mean(scores[b]))
        for a, b in combinations(scores, 2)
        if reference in (None, a, b)
    }
    if len(blocks) < EPISODES_FOR_A_VERDICT:
        intervals, tests = {}, {(a, b): Comparison(b, gap, "not enough data") for (a, b), gap in gaps.items()}
    else:
        resampled = {name: np.mean([blocks.resampled_ap(seed) for seed in rankings[name]], 0) for name in scores}
        intervals = {name: _interval(scores[name], resampled[name], blocks) for name in scores}
        spreads = {name: _Spread.of(scores[name], resampled[name], _angle) for name in scores}
        raw = [_paired_test(spreads[a], spreads[b], blocks) for a, b in gaps]
        tests = {
            (a, b): Comparison(b, gaps[a, b], _verdict(adjusted, scores[a], scores[b]), interval, p, adjusted)
            for (a, b), (interval, p), adjusted in zip(gaps, raw, holm([p for _, p in raw]), strict=True)
        }
    mirrored = {(b, a): test.seen_from(a) for (a, b), test in tests.items()}
    return Judgement(len(blocks), blocks.effective, scores, intervals, tests | mirrored)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return [float(p) for p in adjusted]


class _Spread(NamedTuple):
    """A model's mean AP on some scale."""

    centre: float
    shifts: np.ndarray
    """[draws] how far each resampling of the windows moves it."""
    seed_variance: float
    seeds: int

    @classmethod
    def of(cls, scores: list[float], resampled: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]) -> "_Spread":
        # What resampling the seeds would give, in closed form.
        variance = scale(np.array(scores)).var(ddof=1) / len(scores) if len(scores) > 1 else 0
        shifts = scale(resampled[1:]) - scale(resampled[0])
        return cls(float(scale(np.array(scores).mean())), shifts, float(variance), len(scores))


def _error(shifts: np.ndarray, models: Sequence[_Spread], blocks: Blocks) -> tuple[float, float]:
    """The standard error from windows and seeds together, and its degrees of freedom (Satterthwaite)."""
    variances = np.array([np.mean(shifts**2), *(model.seed_variance for model in models)]) + 1e-20
    freedoms = np.array([blocks.effective - 1, *(model.seeds - 1 for model in models)]).clip(1)
    # A few seeds that agree by luck would pass for many degrees of freedom, so their upper bound is tried too.
    upper = variances * np.append(1, freedoms[1:] / chdtri(freedoms[1:], SEED_VARIANCE_CONFIDENCE))
    freedom = min(parts.sum() ** 2 / (parts**2 / freedoms).sum() for parts in (variances, upper))
    return float(np.sqrt(variances.sum())), float(freedom)


def _interval(scores: list[float], resampled: np.ndarray, blocks: Blocks) -> Interval:
    model, mean = _Spread.of(scores, resampled, _log_odds), float(np.mean(scores))
    error, freedom = _error(model.shifts, [model], blocks)
    margin = stdtrit(freedom, 1 - ALPHA / 2) * error
    return min(float(expit(model.centre - margin)), mean), max(float(expit(model.centre + margin)), mean)


def _paired_test(a: _Spread, b: _Spread, blocks: Blocks) -> tuple[Interval, float]:
    error, freedom = _error(a.shifts - b.shifts, [a, b], blocks)
    half = stdtrit(freedom, 1 - ALPHA / 2) * error / 2
    interval = _ap(a.centre - half) - _ap(b.centre + half), _ap(a.centre + half) - _ap(b.centre - half)
    return interval, float(2 * stdtr(freedom, -abs(a.centre - b.centre) / error))


def _verdict(p_holm: float, ahead: list[float], behind: list[float]) -> Verdict:
    if p_holm >= ALPHA:
        return "no clear difference"
    return "better" if min(len(ahead), len(behind)) > 1 else "ahead on one seed"


def _log_odds(ap: np.ndarray) -> np.ndarray:
    """The scale of intervals, which follows the skew of a small AP."""
    log_odds: np.ndarray = logit(np.clip(ap, 1e-12, 1 - 1e-4))
    return log_odds


def _angle(ap: np.ndarray) -> np.ndarray:
    """The scale of tests. On log odds, equal models with a small AP are called different too often."""
    angle: np.ndarray = np.arcsin(np.sqrt(np.clip(ap, 0, 1)))
    return angle


def _ap(angle: float) -> float:
    return float(np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)
