import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close

from benchmark.datasets.window import Attacks
from benchmark.evaluation import validation_metrics
from benchmark.models.hawkes import ABLATIONS, Hawkes
from benchmark.models.long_inputs import live_pairs
from benchmark.models.past import Candidates
from benchmark.models.random_scores import RandomScores
from benchmark.problem import Problem
from benchmark.specs import DataSpec
from benchmark.toy import toy_dataset
from benchmark.training import Schedule, make_optimizer, train, train_epoch


def make(problem, **settings):
    torch.manual_seed(0)
    return Hawkes(problem.roster.schema, Hawkes.Settings(**settings))


@pytest.mark.parametrize("shape", ["hosts", "services", "behaviors"])
def test_the_likelihood_alone_reaches_every_parameter(shape):
    problem = Problem(toy_dataset(shape))
    model, (past, candidates, labels) = make(problem, penalty=0), problem.example(20, 6)
    model.loss(model(past, candidates), labels, problem.dataset.rules.tasks).backward()
    assert [name for name, each in model.named_parameters() if each.grad is None or not each.grad.any()] == []


def test_the_oldest_snapshot_affects_the_scores():
    problem = Problem(toy_dataset())
    model, (past, candidates, _) = make(problem), problem.example(20, 6)
    other = replace(past, snapshots=(*problem.past(30, 1).snapshots, *past.snapshots[1:]))
    for one, another in zip(model.score(past, candidates), model.score(other, candidates), strict=True):
        assert (one - another).abs().max() > 1e-5


@pytest.mark.parametrize(("settings", "remembers"), [({}, True), (ABLATIONS["no-long-attacks"], False)])
def test_an_attack_long_ago_raises_its_pair_and_its_hosts(settings, remembers):
    data = toy_dataset("hosts", windows=100)
    scores = []
    for count in (0, 1):
        problem = Problem(replace(data, attacks=Attacks(*np.array([[5], [2], [7], [0], [1]]))[:count]))
        hosts, edges = make(problem, **settings).score(problem.past(99, 6), Candidates(*torch.tensor([[2], [7], [0]])))
        scores.append(torch.cat([hosts[[2, 7]], edges]))
    assert (scores[1] - scores[0] > 0.1).tolist() == [remembers] * 3


@pytest.mark.parametrize(("variant", "stands_out"), [(None, True), ("no-time-of-day", False), ("no-excitation", False)])
def test_a_pair_attacked_at_the_same_time_each_day_stands_out_at_that_time(variant, stands_out):
    data = toy_dataset("hosts", windows=100)
    data = replace(data, roster=replace(data.roster, schema=replace(data.roster.schema, window_seconds=3600)))
    problem = Problem(replace(data, attacks=Attacks(*np.array([[day * 24, 2, 7, 0, 1] for day in range(4)]).T)))
    model, pair = make(problem, **ABLATIONS.get(variant, {})), Candidates(*torch.tensor([[2], [7], [0]]))
    early, due, late = (model.score(problem.past(target, 6), pair).edges for target in (95, 96, 97))
    assert bool(due > max(early, late) + 0.5) == stands_out


@pytest.mark.parametrize("live_negatives", [True, False])
def test_the_loss_on_a_sample_is_on_average_the_likelihood_of_all_candidates(live_negatives):
    problem = Problem(toy_dataset("hosts", hosts=20, edges=40))
    model, whole = make(problem, penalty=0, live_negatives=live_negatives), problem.example(20, 6)
    logits = model.score(whole.past, whole.candidates).edges
    samples = [problem.training_example(20, 6, np.random.default_rng(seed)) for seed in range(200)]
    assert samples[0].labels.negative_weight > 5
    with torch.no_grad():
        losses = torch.stack([model.loss(model(past, sampled), labels, ["edge"]) for past, sampled, labels in samples])
    expected = binary_cross_entropy_with_logits(logits, whole.labels.edges, reduction="sum")
    assert abs(losses.mean() - expected) < 3 * losses.std() / math.sqrt(len(samples)) < 0.02 * expected


def test_the_loss_covers_each_live_pair_once_whether_it_is_sampled_or_not():
    problem = Problem(toy_dataset("hosts", hosts=20, edges=40))
    model, whole = make(problem, penalty=0, sampling_correction=False), problem.example(20, 6)
    past, sampled, labels = problem.training_example(20, 6, np.random.default_rng(0))
    assert labels.negative_weight * (labels.edges == 0).sum() == pytest.approx((whole.labels.edges == 0).sum())

    def listed(source, destination):
        return problem.roster.pair_keys(source.numpy(), destination.numpy())

    keys, logits = problem.candidate_keys(20), model.score(past, whole.candidates).edges
    live, kept = np.isin(keys, listed(*live_pairs(past))), np.isin(keys, listed(sampled.source, sampled.destination))
    assert all(each.any() for each in (live & kept, live & ~kept, kept & ~live))
    expected = binary_cross_entropy_with_logits(logits[live | kept], whole.labels.edges[live | kept], reduction="sum")
    assert_close(model.loss(model(past, sampled), labels, ["edge"]), expected)


def test_each_ablation_is_another_model():
    problem = Problem(toy_dataset())
    past, candidates, labels = problem.training_example(20, 6, np.random.default_rng(0))
    models = [make(problem, penalty=0, **settings) for settings in ({}, *ABLATIONS.values())]
    losses = {model.loss(model(past, candidates), labels, model.tasks).item() for model in models}
    assert len(losses) == len(models) == 9


def test_a_resumed_run_keeps_the_averaged_weights(tmp_path):
    problem = Problem(toy_dataset(windows=16))
    straight, resumed = make(problem), make(problem)
    train(straight, problem, straight.tasks, Schedule(epochs=2), tmp_path / "straight")
    train(make(problem), problem, straight.tasks, Schedule(epochs=1), tmp_path / "resumed")
    train(resumed, problem, straight.tasks, Schedule(epochs=2), tmp_path / "resumed")
    assert (tmp_path / "resumed").exists()
    assert not torch.equal(straight.average, make(problem).average)
    assert_close(resumed.weights(), straight.weights(), rtol=0, atol=0)


def test_it_beats_random_scores_on_the_demo_with_labels_hidden(tmp_path):
    problem = Problem(DataSpec("demo").open(tmp_path), "never")
    model, chance = make(problem), RandomScores(problem.roster.schema, RandomScores.Settings())
    train_epoch(model, make_optimizer(model), problem, model.tasks, seed=0, epoch=0)
    ours, theirs = (validation_metrics(each, problem, model.tasks) for each in (model, chance))
    assert ours["val_node_ap"] > 3 * theirs["val_node_ap"]
    assert ours["val_edge_ap"] > 20 * theirs["val_edge_ap"]
