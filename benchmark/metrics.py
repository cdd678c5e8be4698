"""Metrics of a ranking. Ties count at their expected value under random order; without positives a metric is NaN.

`average_precision` and `area_under_roc` take counts in the layout of `Ranking`, with any leading dimensions, so a
bootstrap can pass many weighted sums of windows at once.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from benchmark.ranking import Ranking, Tally

VIEWS = ("node", "node_onset", "node_destination", "node_destination_onset", "edge", "edge_onset")
HITS_AT = (1, 10)
ALERTS = (10, 100)


def average_precision(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    tied = positives + negatives[..., 1::2]
    positives_above = _above(positives)
    above = positives_above + _above(negatives)[..., 1::2]
    # The j-th of the tied places holds a positive with chance positives/tied, and its precision is then
    # (positives_above + 1 + (j - 1) * share) / (above + j). The sum over j is a difference of harmonic numbers.
    share = (positives - 1) / np.maximum(tied - 1, 1)
    harmonic = digamma(above + tied + 1) - digamma(above + 1)
    precisions = share * tied + (positives_above + 1 - share * (above + 1)) * harmonic
    return _ratio((positives / np.maximum(tied, 1) * precisions).sum(-1), positives.sum(-1))


def area_under_roc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    beaten = np.cumsum(negatives, -1)[..., 1::2] - negatives[..., 1::2] / 2
    return _ratio((positives * beaten).sum(-1), positives.sum(-1) * negatives.sum(-1).astype(float))


class TopOfWindows(NamedTuple):
    """What the k highest candidates of each window hold."""

    hit: np.ndarray
    """[windows] the chance of at least one positive; NaN where the window has none."""
    found: np.ndarray
    """[windows] the expected number of positives."""
    alerts: np.ndarray
    """[windows] k, or all the candidates if they are fewer."""


def top_of_windows(ranking: Ranking, k: int) -> TopOfWindows:
    cells, negatives = ranking.positives.tocoo(), ranking.negatives.tocoo()
    windows, width = negatives.shape
    covered = ranking.covered[cells.col]
    window, level, positives = cells.row[covered].astype(np.int64), cells.col[covered], cells.data[covered]

    negative_cells = negatives.row.astype(np.int64) * width + negatives.col
    negatives_so_far = np.append(0, np.cumsum(negatives.data))
    below, through, window_end = (
        negatives_so_far[np.searchsorted(negative_cells, window * width + column)]
        for column in (2 * level + 1, 2 * level + 2, width)
    )
    positives_so_far = np.cumsum(positives)
    positives_above = positives_so_far[np.searchsorted(window, window, "right") - 1] - positives_so_far
    tied = positives + through - below
    places = np.clip(k - positives_above - (window_end - through), 0, tied)

    best, draw = positives_above == 0, np.arange(k)
    left = tied[best, None] - draw
    misses = np.where(draw < places[best, None], (left - positives[best, None]).clip(0) / left.clip(1), 1)
    hit = np.where(ranking.positives.sum(1) > 0, 0.0, np.nan)
    hit[window[best]] = 1 - misses.prod(1)
    candidates = ranking.negatives.sum(1) + np.bincount(window, positives, windows)
    return TopOfWindows(hit, np.bincount(window, positives * places / tied, windows), np.minimum(candidates, k))


def measure(ranking: Ranking) -> dict[str, float]:
    """Every metric by name, each chance level beside it."""
    metrics = _of_order(ranking) | {f"chance_{name}": value for name, value in _of_order(ranking.at_chance()).items()}
    positives, negatives = ranking.pooled()
    return metrics | {
        "positives": float(positives.sum()),
        "coverage": float(_ratio((positives * ranking.covered).sum(), positives.sum())),
        "covered_ap": float(average_precision(positives * ranking.covered, negatives)),
    }


@cache
def metric_names() -> tuple[str, ...]:
    """The name of every test metric, defined for a run or not."""
    nothing = np.empty(0, np.float32)
    return tuple(f"{view}_{name}" for view in VIEWS for name in measure(Ranking.of([Tally.of(nothing, nothing)])))


def _of_order(ranking: Ranking) -> dict[str, float]:
    positives, negatives = ranking.pooled()
    metrics = {"ap": average_precision(positives, negatives), "auc": area_under_roc(positives, negatives)}
    tops = {k: top_of_windows(ranking, k) for k in {*HITS_AT, *ALERTS}}
    for k in HITS_AT:
        metrics[f"hits_at_{k}"] = _ratio(np.nansum(tops[k].hit), np.isfinite(tops[k].hit).sum())
    for k in ALERTS:
        metrics[f"precision_at_{k}"] = _ratio(tops[k].found.sum(), tops[k].alerts.sum() * positives.any())
        metrics[f"recall_at_{k}"] = _ratio(tops[k].found.sum(), positives.sum())
    return {name: float(value) for name, value in metrics.items()}


def _above(counts: np.ndarray) -> np.ndarray:
    above: np.ndarray = counts.sum(-1, keepdims=True) - np.cumsum(counts, -1)
    return above


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    ratio: np.ndarray = part / np.where(whole > 0, whole, np.nan)
    return ratio
