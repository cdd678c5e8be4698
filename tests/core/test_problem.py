"""Samples and candidates follow the protocol."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark.models.snapshot import edge_inputs, node_inputs
from benchmark.problem import Problem
from benchmark.splits import count_episodes, split_targets
from benchmark.toy import toy_dataset


def with_rules(dataset, **rules):
    return replace(dataset, rules=replace(dataset.rules, **rules))


def pairs(source, destination):
    return set(zip(source.tolist(), destination.tolist(), strict=True))


def candidate_pairs(problem, target):
    candidates = problem.candidates(target)
    return pairs(candidates.source, candidates.destination)


def seen_before(dataset, target):
    return set().union(*(pairs(w.source, w.destination) for w in dataset.windows[target - 6 : target]))


@pytest.mark.parametrize(("delay", "known_before"), [(0, 20), (15, 5), ("never", 0)])
def test_strict_candidates_come_from_the_known_past(delay, known_before):
    dataset = with_rules(toy_dataset("hosts", hosts=60), candidates="recent")
    known = dataset.attacks[dataset.attacks.window < known_before]
    expected = seen_before(dataset, 20) | {(source, host) for source in known.source.tolist() for host in range(60)}
    assert candidate_pairs(Problem(dataset, delay), 20) == expected


def test_the_papers_candidates_hold_the_targets_positives_and_do_not_change():
    dataset = with_rules(toy_dataset("hosts", hosts=2000, edges=100), candidates="recent-and-target")
    attacks, chosen = dataset.attacks.between(20, 21), candidate_pairs(Problem(dataset), 20)
    fixed = seen_before(dataset, 20) | pairs(attacks.source, attacks.destination)
    assert fixed <= chosen
    assert 9900 < len(chosen - fixed) <= 10_000
    assert chosen == candidate_pairs(Problem(dataset, "never"), 20)


def test_a_candidates_type_follows_from_its_ends():
    hosts = Problem(toy_dataset("hosts")).candidates(20)
    assert torch.equal(hosts.relation == 1, hosts.source == hosts.destination)
    services = Problem(toy_dataset("services")).candidates(20)
    assert len(services) == 12 * 15
    assert torch.equal(services.relation == 1, services.destination >= 12)
    assert candidate_pairs(Problem(toy_dataset("behaviors")), 20) == {(b // 3, 12 + b) for b in range(36)}


def test_training_keeps_all_positives_and_samples_negatives():
    problem, rng = Problem(toy_dataset(hosts=40)), np.random.default_rng(0)
    sizes = set()
    for target in range(24):
        _, candidates, labels = problem.training_example(target, 6, rng)
        attacks, positive = problem.attacks(target), labels.edges.bool()
        expected = pairs(attacks.source, attacks.destination)
        negatives = pairs(candidates.source[~positive], candidates.destination[~positive])
        assert pairs(candidates.source[positive], candidates.destination[positive]) == expected
        assert len(negatives - expected) == len(candidates) - len(expected) == (5 * len(expected) or 1024)
        assert set(labels.hosts.nonzero().flatten().tolist()) == {end for pair in expected for end in pair if end < 40}
        sizes.add(len(negatives))
    assert {5, 1024} <= sizes


@pytest.mark.parametrize(("delay", "shown"), [(0, 6), (2, 4), (48, 0), ("never", 0)])
def test_label_delay_holds_back_the_newest_labels(delay, shown):
    dataset = toy_dataset(edges=200, windows=20)
    past = Problem(dataset, delay).past(15, 6)
    column, edge_column = node_inputs(dataset.schema).index("attacks_in"), edge_inputs(dataset.schema).index("attacks")
    expected = [True] * shown + [False] * (6 - shown)
    assert [bool(snapshot.x[:, column].any()) for snapshot in past.snapshots] == expected
    assert [bool(snapshot.e[:, edge_column].any()) for snapshot in past.snapshots] == expected
    assert past.attacks.clock.max(initial=0) == (past.clock - 7 + shown if shown else 0)


def test_hidden_labels_leave_no_trace_in_the_input():
    dataset = toy_dataset()
    one, other = (
        Problem(each, "never").past(30, 6) for each in (dataset, replace(dataset, attacks=dataset.attacks[:0]))
    )
    for first, second in zip(one.snapshots, other.snapshots, strict=True):
        assert torch.equal(first.x, second.x)
        assert torch.equal(first.e, second.e)


def test_each_capture_is_its_own_sequence():
    dataset = replace(toy_dataset(), captures=(range(20), range(20, 40)))
    assert split_targets(dataset)["train"].tolist() == list(range(6, 20))
    assert split_targets(dataset)["validation"].tolist() == list(range(26, 32))
    assert [len(snapshot.source) > 0 for snapshot in Problem(dataset).past(26, 9).snapshots] == [False] * 3 + [True] * 6


def test_the_scaler_sees_training_windows_only():
    dataset = toy_dataset()
    louder = [
        replace(w, node_features=w.node_features * 99, edge_features=w.edge_features * 99) for w in dataset.windows
    ]
    scaler = Problem(dataset).scaler
    later = Problem(replace(dataset, windows=dataset.windows[:24] + louder[24:])).scaler
    earlier = Problem(replace(dataset, windows=dataset.windows[:23] + louder[23:])).scaler
    assert np.array_equal(scaler.node_scale, later.node_scale)
    assert np.array_equal(scaler.edge_scale, later.edge_scale)
    assert not np.array_equal(scaler.edge_scale, earlier.edge_scale)


def test_episodes_are_six_quiet_windows_apart():
    assert [count_episodes(np.array(clock)) for clock in ([], [4], [4, 10], [4, 11], [4, 4, 5, 30, 37])] == [
        0,
        1,
        1,
        2,
        3,
    ]
