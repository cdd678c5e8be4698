from dataclasses import replace

import pytest
import torch

from benchmark.evaluation import Diverged, validation_metrics
from benchmark.models.sage_gru import SAGEGRU
from benchmark.problem import Problem
from benchmark.toy import toy_dataset
from benchmark.training import Schedule, make_optimizer, train, train_epoch

TASKS = ("node", "edge")


def new_model(problem, **settings):
    torch.manual_seed(0)
    return SAGEGRU(problem.roster.schema, SAGEGRU.Settings(**{"hidden": 8, "learning_rate": 0.02, **settings}))


def test_it_stops_early_and_restores_the_best_epoch():
    problem = Problem(toy_dataset())
    model = new_model(problem)
    state = train(model, problem, TASKS, Schedule(epochs=50, patience=3))
    scores = [epoch.metrics["val_score"] for epoch in state.epochs]
    assert len(scores) == scores.index(max(scores)) + 1 + 3 < 50
    assert validation_metrics(model, problem, TASKS)["val_score"] == pytest.approx(max(scores))
    assert max(scores) != pytest.approx(scores[-1])


def test_an_interrupted_run_reaches_the_same_weights(tmp_path):
    problem, checkpoint = Problem(toy_dataset()), tmp_path / "checkpoint.safetensors"
    whole = train(new_model(problem), problem, TASKS, Schedule(epochs=4))

    def interrupt(epochs_done):
        if epochs_done > 2.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(new_model(problem), problem, TASKS, Schedule(epochs=4), checkpoint, interrupt)
    steps = []
    resumed = train(new_model(problem), problem, TASKS, Schedule(epochs=4), checkpoint, steps.append)
    assert min(steps) > 2
    assert [e.metrics["train_loss"] for e in resumed.epochs] == [e.metrics["train_loss"] for e in whole.epochs]
    torch.testing.assert_close(resumed.best_weights, whole.best_weights, rtol=0, atol=0)


def test_a_validation_split_without_positives_selects_by_loss():
    dataset = toy_dataset()
    problem = Problem(replace(dataset, attacks=dataset.attacks.between(0, 24)))
    model = new_model(problem)
    state = train(model, problem, TASKS, Schedule(epochs=3))
    examples = problem.examples("validation", 6)
    losses = [float(model.loss(model.score(past, candidates), labels, TASKS)) for past, candidates, labels in examples]
    assert sum(losses) / len(losses) == pytest.approx(min(e.metrics["val_loss"] for e in state.epochs), rel=1e-4)


def test_a_single_task_selects_on_that_task():
    problem = Problem(toy_dataset())
    metrics = train(new_model(problem, edge_weight=0), problem, ["node"], Schedule(epochs=1)).epochs[0].metrics
    assert metrics["val_score"] == metrics["val_node_ap"]
    assert "val_edge_ap" not in metrics


def test_the_optimizer_is_torchs_adamw():
    problem = Problem(toy_dataset())
    ours, theirs = (new_model(problem, weight_decay=0.1, edge_weight=0) for _ in range(2))
    train_epoch(ours, make_optimizer(ours), problem, ["node"], seed=0, epoch=0)
    train_epoch(theirs, torch.optim.AdamW(theirs.parameters(), 0.02, weight_decay=0.1), problem, ["node"], 0, 0)
    torch.testing.assert_close(ours.weights(), theirs.weights(), rtol=1e-4, atol=1e-4)


def test_divergence_is_named():
    problem = Problem(toy_dataset())
    with pytest.raises(Diverged, match="learning_rate"):
        train(new_model(problem, learning_rate=1e30), problem, TASKS, Schedule(epochs=3))
