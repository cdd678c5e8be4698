"""Metrics against scikit-learn and against every order of the tied items."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmark.metrics import measure, top_of_windows
from benchmark.ranking import NOT_A_CANDIDATE, Ranking, Tally


def ranking_of(windows):
    """Each window is a list of (score, is_positive)."""
    return Ranking.of(
        [
            Tally.of(
                *(np.array([s for s, positive in items if positive == side], np.float32) for side in (True, False))
            )
            for items in windows
        ]
    )


def every_order(items):
    """The labels, best score first, for each way of breaking the ties."""
    return [[label for _, label in sorted(order, key=lambda item: -item[0])] for order in itertools.permutations(items)]


tied_items = st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=6)


@given(st.integers(0, 1000))
def test_without_ties_ap_and_auc_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.permutation(200).astype(float), rng.random(200) < 0.2
    items = list(zip(scores, labels, strict=True))
    metrics = measure(ranking_of([items[:70], items[70:75], [], items[75:]]))
    assert metrics["ap"] == pytest.approx(average_precision_score(labels, scores))
    assert metrics["auc"] == pytest.approx(roc_auc_score(labels, scores))


@given(tied_items.filter(lambda items: any(label for _, label in items)))
def test_ties_count_at_their_mean_over_all_orders(items):
    orders = np.array(every_order(items), float)
    precisions = orders.cumsum(1) / np.arange(1, len(items) + 1)
    metrics = measure(ranking_of([items]))
    assert metrics["ap"] == pytest.approx(((precisions * orders).sum(1) / orders.sum(1)).mean())
    if not all(label for _, label in items):
        scores, labels = zip(*items, strict=True)
        assert metrics["auc"] == pytest.approx(roc_auc_score(labels, scores))


@given(st.lists(tied_items, min_size=1, max_size=3), st.integers(1, 7))
def test_the_top_of_each_window_is_its_mean_over_all_orders(windows, k):
    top = top_of_windows(ranking_of(windows), k)
    for index, items in enumerate(windows):
        found = np.array(every_order(items))[:, :k].sum(1)
        expected_hit = (found > 0).mean() if any(label for _, label in items) else math.nan
        assert top.hit[index] == pytest.approx(expected_hit, nan_ok=True)
        assert top.found[index] == pytest.approx(found.mean())
        assert top.alerts[index] == min(k, len(items))


def test_a_constant_score_earns_chance_on_every_metric():
    labels = np.random.default_rng(0).random((30, 170)) < 0.02
    metrics = measure(ranking_of([[(0.5, label) for label in window] for window in labels]))
    chances = {name.removeprefix("chance_"): value for name, value in metrics.items() if name.startswith("chance_")}
    assert {"ap", "auc", "hits_at_1", "hits_at_10", "precision_at_10", "recall_at_100"} <= set(chances)
    assert {name: metrics[name] for name in chances} == pytest.approx(chances)
    counts = [count for count in labels.sum(1) if count]
    assert metrics["auc"] == 0.5
    assert metrics["ap"] == pytest.approx(labels.mean(), abs=0.002)
    assert metrics["hits_at_10"] == pytest.approx(
        np.mean([1 - math.comb(170 - c, 10) / math.comb(170, 10) for c in counts])
    )
    assert metrics["precision_at_10"] == pytest.approx(labels.mean())


def test_a_positive_that_is_no_candidate_ranks_last_and_is_never_a_hit():
    metrics = measure(ranking_of([[(3, True), (1, False)], [(NOT_A_CANDIDATE, True), (-1e30, False)]]))
    assert metrics["ap"] == pytest.approx((1 + 2 / 4) / 2)
    assert (metrics["auc"], metrics["hits_at_10"], metrics["coverage"], metrics["recall_at_100"]) == (0.5,) * 4
    assert metrics["covered_ap"] == pytest.approx(1)


def test_without_positives_every_metric_is_undefined():
    metrics = measure(ranking_of([[(1, False), (2, False)]]))
    assert metrics.pop("positives") == 0
    assert all(math.isnan(value) for value in metrics.values())


def test_large_logits_keep_their_order():
    assert measure(ranking_of([[(30, True), (25, False), (20, False)]]))["ap"] == pytest.approx(1)
