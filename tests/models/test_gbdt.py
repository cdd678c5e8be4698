from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from benchmark.models import gbdt
from benchmark.models.forest import Part
from benchmark.models.gbdt import GBDT, GBDTSettings, boost, export, grow
from benchmark.models.gbdt_features import Features, Rows, rising_columns, sample_rows
from benchmark.problem import Problem
from benchmark.toy import toy_dataset


def rows_of(features, rng):
    labels = features[:, 1] * features[:, 3] + features[:, -1] + rng.normal(size=len(features)) > 1
    return Rows(features.astype(np.float32), labels, np.where(labels, 1.0, 3.0))


@pytest.mark.parametrize("leaves", [2, 32])
def test_exported_trees_score_as_scikit_learn_does(leaves):
    rng = np.random.default_rng(0)
    parts = [Part(rng.integers(-4, 5, (2, 50)).astype(np.float32), rng.integers(50, size=2000)) for _ in range(3)]
    shared = rng.integers(-4, 5, (2000, 1))
    rows = rows_of(np.hstack([shared, *(part.columns[:, part.row_of].T for part in parts)]), rng)
    booster = boost(rows, None, GBDTSettings(trees=12, leaves=leaves, feature_share=1), seed=0)
    for value in (-3, 2):
        rows.features[:, 0] = value
        logits = export(booster, 12).logits(np.array([value], np.float32), parts)
        np.testing.assert_array_equal(logits, booster.decision_function(rows.features).astype(np.float32))


def test_the_kept_trees_score_raw_features_as_the_best_validation_round_scored_bins(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    train, validation = (rows_of(np.c_[np.ones(300), rng.normal(size=(300, 5))], rng) for _ in range(2))
    monkeypatch.setattr(gbdt, "PATIENCE", 5)
    monkeypatch.setattr(gbdt, "boost", lambda *given: calls.append((given[1], boost(*given))) or calls[0][1])
    forest = grow(train, validation, GBDTSettings(learning_rate=0.5), seed=0)
    ((binned, booster),) = calls
    rounds = list(booster.staged_decision_function(binned.features))
    scores = [average_precision_score(binned.labels, each, sample_weight=binned.weights) for each in rounds]
    assert len(forest.value) == np.argmax(scores) + 1 < len(rounds)
    logits = forest.logits(np.empty(0, np.float32), [Part(validation.features.T, np.arange(300))])
    np.testing.assert_array_equal(logits, rounds[np.argmax(scores)].astype(np.float32))


def test_sampled_rows_stand_for_the_whole_window():
    problem, rng = Problem(toy_dataset("hosts", hosts=30, edges=60)), np.random.default_rng(0)
    whole, totals = problem.example(20, 6), []
    for _ in range(60):
        rows = sample_rows(problem.training_example(20, 6, rng), 2, rng)
        totals.append([each.weights[each.labels == label].sum() for each in rows.values() for label in (True, False)])
    assert len(rows["edge"].labels) < 40
    counts = [int((labels == label).sum()) for labels in whole.labels[:2] for label in (1, 0)]
    np.testing.assert_allclose(np.mean(totals, 0), counts, rtol=0.15)


def fitted(data, seed=0):
    torch.manual_seed(seed)
    problem, model = Problem(data), GBDT(data.schema, GBDTSettings(trees=3, rows=300))
    model.fit(problem.examples("train", 6), problem.examples("validation", 6))
    return model, problem.example(len(data) - 1, 6)[:2]


def test_scoring_by_parts_equals_scoring_the_rows_that_training_sees():
    model, (past, candidates) = fitted(toy_dataset(windows=24))
    features = Features(past)
    table = features.table(features.of_pairs(candidates.source, candidates.destination))
    whole = model._forests["edge"].logits(np.empty(0, np.float32), [Part(table.T, np.arange(len(table)))])
    assert len(set(whole)) > 3
    np.testing.assert_array_equal(model.score(past, candidates).edges, whole)


@pytest.mark.parametrize("attacks", [0, 1])
def test_it_fits_with_hardly_any_attacks_and_none_in_validation(attacks):
    data = toy_dataset(windows=24)
    model, sample = fitted(replace(data, attacks=data.attacks.between(8, 12)[:attacks]))
    for scores in model.score(*sample):
        assert scores.isfinite().all()
        assert scores.max() < 0
        assert attacks or len(scores.unique()) == 1


def test_the_constrained_columns_are_the_items_own_attacks():
    past, candidates, _ = Problem(toy_dataset()).example(20, 6)
    features, ends = Features(past), (candidates.source, candidates.destination)
    hosts, pairs = features.table(features.of_hosts(np.arange(12))), features.table(features.of_pairs(*ends))
    np.testing.assert_allclose(
        hosts[:, rising_columns("node")], past.memory.nodes().attacks[:12].flatten(1).log1p(), 1e-6
    )
    np.testing.assert_allclose(pairs[:, rising_columns("edge")], past.memory.pairs(*ends).attacks.log1p(), 1e-6)


def test_bolder_trees_win_where_the_constraint_is_wrong():
    features = np.random.default_rng(0).normal(size=(200, 1)).astype(np.float32)
    rows, schema = Rows(features, features[:, 0] < -1, np.ones(200)), toy_dataset().schema
    for rival in (True, False):
        forest = GBDT(schema, GBDTSettings(trees=5, rival=rival))._best_forest(rows, rows, [0])
        logits = forest.logits(np.empty(0, np.float32), [Part(features.T, np.arange(200))])
        assert (average_precision_score(rows.labels, logits) > 0.9) == rival


def test_damaged_weights_are_refused():
    model, sample = fitted(toy_dataset(windows=24))
    model.load_weights(model.weights() | {"edge.value": torch.zeros(1, 2, dtype=torch.float64)})
    with pytest.raises(ValueError, match="differ in shape"):
        model.score(*sample)
