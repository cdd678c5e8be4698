"""Views of the truth, and the stored scores, against a plain table of every item."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmark.datasets.errors import UserError
from benchmark.evaluation import Diverged, evaluate, forecasts
from benchmark.models.persistence import Persistence
from benchmark.problem import Problem
from benchmark.score_sheet import ScoreSheet
from benchmark.toy import toy_dataset


@pytest.fixture(scope="module")
def scored():
    problem, rng = Problem(toy_dataset(hosts=30, windows=60, edges=30)), np.random.default_rng(1)
    targets = problem.targets["test"]
    distinct = rng.permutation(len(targets) * (30 + 30 * 33)).reshape(len(targets), -1).astype(np.float32)
    return problem, [(row[:30], row[30:]) for row in distinct]


def table_of(problem, scores, view):
    attacks, rows = problem.dataset.attacks, []
    attacked = list(zip(attacks.window, attacks.source, attacks.destination, strict=True))
    cells = {(w, (s, d)) for w, s, d in attacked} if view == "edge" else {(w, (d,)) for w, _, d in attacked}
    cells |= {(w, (s,)) for w, s, _ in attacked if view == "node"}
    items = [(s, d) for s in range(30) for d in range(33)] if view == "edge" else [(host,) for host in range(30)]
    for target, forecast in zip(problem.targets["test"], scores, strict=True):
        for item, score in zip(items, forecast[view == "edge"], strict=True):
            lately = any((target - age, item) in cells for age in range(1, 7))
            rows.append((target, item, score, (target, item) in cells, lately))
    return pd.DataFrame(rows, columns=["window", "item", "score", "label", "lately"])


@pytest.mark.parametrize("view", ["node", "node_destination", "edge"])
def test_each_view_and_its_onsets(scored, view):
    metrics, table = evaluate(scored[0], "test", scored[1], ["node", "edge"]).metrics(), table_of(*scored, view)
    assert table.lately.any()
    for name, rows in ((view, table), (f"{view}_onset", table[~table.lately])):
        assert metrics[f"{name}_ap"] == pytest.approx(average_precision_score(rows.label, rows.score))
        assert metrics[f"{name}_auc"] == pytest.approx(roc_auc_score(rows.label, rows.score))
        hits = [window.nlargest(10, "score").label.any() for _, window in rows.groupby("window") if window.label.any()]
        assert metrics[f"{name}_hits_at_10"] == pytest.approx(np.mean(hits))


def test_only_judged_hosts_and_their_edges_count(scored):
    metrics = evaluate(scored[0], "test", scored[1], ["node", "edge"], judged=np.arange(33) < 10).metrics()
    for view in ("node", "edge"):
        table = table_of(*scored, view)
        rows = table[table.item.map(min) < 10]
        assert metrics[f"{view}_ap"] == pytest.approx(average_precision_score(rows.label, rows.score))


def test_a_stored_sheet_gives_the_same_metrics_and_the_top_hundred(scored, tmp_path):
    sheet = evaluate(scored[0], "test", scored[1], ["node", "edge"])
    sheet.save(tmp_path / "scores.npz")
    loaded = ScoreSheet.load(tmp_path / "scores.npz")
    assert loaded.metrics() == pytest.approx(sheet.metrics(), nan_ok=True)
    table, top = table_of(*scored, "edge"), loaded.top["edge"]
    expected = table[table.window == table.window.min()].nlargest(100, "score")
    assert list(zip(top.source[:100], top.destination[:100], strict=True)) == expected.item.tolist()
    assert top.score[:100].tolist() == expected.score.tolist()


def test_scores_of_a_later_format_are_refused(tmp_path):
    np.savez(tmp_path / "scores.npz", format=99)
    with pytest.raises(UserError, match="format 99"):
        ScoreSheet.load(tmp_path / "scores.npz")


def test_scores_that_are_not_finite_are_no_result(scored):
    with pytest.raises(Diverged):
        evaluate(scored[0], "test", [(hosts * np.nan, edges) for hosts, edges in scored[1]], ["node"])


@pytest.mark.parametrize("delay", [0, 2])
def test_persistence_is_the_sum_of_inverse_ages(delay):
    dataset = toy_dataset()
    dataset = replace(dataset, rules=replace(dataset.rules, cuts=(20, 39, 40)))
    attacks, model = dataset.attacks, Persistence(dataset.schema, Persistence.Settings())
    hosts, edges = next(forecasts(model, Problem(dataset, delay), "test"))

    def expected(rows):
        return sum(1 / (39 - window) for window in set(attacks.window[rows]) if window < 39 - delay)

    assert np.exp(hosts) == pytest.approx(
        [expected((attacks.source == host) | (attacks.destination == host)) for host in range(12)], abs=1e-5
    )
    assert np.exp(edges) == pytest.approx(
        [expected((attacks.source == s) & (attacks.destination == d)) for s in range(12) for d in range(15)], abs=1e-5
    )


def test_a_long_split_is_held_in_a_few_bytes_for_each_score():
    problem, rng = Problem(toy_dataset(hosts=100, windows=1000, edges=10)), np.random.default_rng(0)
    windows, pairs = len(problem.targets["test"]), len(problem.candidate_keys(0))
    scores = ((np.zeros(100, np.float32), rng.random(pairs, np.float32)) for _ in range(windows))
    tracemalloc.start()
    try:
        evaluate(problem, "test", scores, ["edge"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / (windows * pairs) < 8
