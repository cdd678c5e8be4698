"""Long memory against sums taken one window at a time."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmark.models import memory_index
from benchmark.models.long_inputs import live_pairs, pair_columns, pair_table
from benchmark.models.memory import HALF_LIVES, Archive
from benchmark.problem import Problem
from benchmark.toy import toy_dataset

CPU = torch.device("cpu")


def two_captures(shape):
    """70 windows of two hours, with a gap of 30 after the first 25."""
    data = toy_dataset(shape, hosts=5, windows=70, edges=6)
    data = replace(data, roster=replace(data.roster, schema=replace(data.roster.schema, window_seconds=7200)))
    return replace(data, clock=data.clock + 30 * (np.arange(70) >= 25), captures=(range(25), range(25, 70)))


def everything(memory, nodes):
    ends = torch.cartesian_prod(torch.arange(nodes), torch.arange(nodes)).T
    return [*memory.nodes(), memory.new_peers(), *memory.pairs(*ends), *memory.network(), memory.knows(*ends)]


def amounts_by_window(data):
    """Events, attacked pairs and new pairs of each window, by item."""
    events, attacks, new, seen = [], [], [], set()
    for position, window in enumerate(data.windows):
        pairs = list(zip(window.source.tolist(), window.destination.tolist(), strict=True))
        counts = Counter(network=window.edge_features[:, 0].sum())
        for pair, count in zip(pairs, window.edge_features[:, 0], strict=True):
            counts[pair] += count
        for node, (received, sent, _) in zip(window.nodes.tolist(), window.node_features, strict=True):
            counts[node, "source"], counts[node, "destination"] = sent, received
        events.append(counts)
        now = data.attacks.between(position, position + 1)
        for series, found in ((attacks, set(zip(now.source, now.destination, strict=True))), (new, set(pairs) - seen)):
            series.append(Counter(i for u, v in found for i in ((u, v), (u, "source"), (v, "destination"), "network")))
        seen |= set(pairs)
    return events, attacks, new


def naive_attacks(amounts, ages):
    sums = [sum(x * 0.5 ** ((age - 1) / life) for x, age in zip(amounts, ages, strict=False)) for life in HALF_LIVES]
    daily = sum(x for x, age in zip(amounts, ages, strict=False) if age % 12 == 0 and age <= 7 * 12) / 7
    return [*sums, 1 / min((age for x, age in zip(amounts, ages, strict=False) if x), default=math.inf), daily]


def naive_traffic(amounts, network, ages):
    x, network, ages = (np.array(each, float) for each in (amounts, network, ages))

    def mean(values, chosen):
        return values[chosen].mean() if chosen.any() else 0

    def surprise(age):
        load = min((network[ages == age].sum() + 1) / (mean(network, ages > 2) + 1), 4)
        expected = mean(x, ages > 2) * load
        return max(x[ages == age].sum() - expected, 0) / math.sqrt(expected + 1)

    seen = ages[x > 0] if x.any() else [math.inf]
    means = [mean(x, ages <= span) for span in (6, 48, math.inf)] + [mean(x > 0, ages <= s) for s in (48, math.inf)]
    return [x[ages == 1].sum(), x[ages == 2].sum(), *means, 1 / min(seen), 1 / max(seen), surprise(1), surprise(2)]


@pytest.mark.parametrize("shape", ["hosts", "services", "behaviors"])
def test_features_equal_naive_sums(shape, monkeypatch):
    monkeypatch.setattr(memory_index, "PAIRS_AT_ONCE", 10)
    data = two_captures(shape)
    nodes, archive, series = len(data.roster), Archive(data, CPU), amounts_by_window(data)
    roles = [(node, role) for node in range(nodes) for role in ("source", "destination")]
    pairs = [(u, v) for u in range(nodes) for v in range(nodes)]
    for target, labels_end in ((70, 70), (0, 0), (26, 25), (1, 1), (25, 0), (61, 57), (55, 40)):
        ages = (np.append(data.clock, data.clock[-1] + 1)[target] - data.clock[:target]).tolist()
        events, attacks, new = series[0][:target], series[1][:labels_end], series[2][:target]
        network = [window["network"] for window in events]

        def of(items, windows, naive, *rest):
            return [naive([window[item] for window in windows], *rest) for item in items]

        expected = [
            of(roles, attacks, naive_attacks, ages),
            of(roles, events, naive_traffic, network, ages),
            [row[:3] for row in of(roles, new, naive_traffic, network, ages)],
            of(pairs, attacks, naive_attacks, ages),
            of(pairs, events, naive_traffic, network, ages),
            of(["network"], attacks, naive_attacks, ages),
            of(["network"], events, naive_traffic, network, ages),
            [any(window[pair] for window in events + attacks) for pair in pairs],
        ]
        for found, wanted in zip(everything(archive.before(target, labels_end), nodes), expected, strict=True):
            assert_close(found, torch.tensor(wanted, dtype=found.dtype).view_as(found), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("delay", [0, 3, "never"])
def test_rewriting_the_future_and_the_held_back_labels_changes_nothing(delay):
    data, other = toy_dataset(hosts=20), toy_dataset(hosts=20, edges=60, seed=1)
    known = 0 if delay == "never" else 30 - delay
    parts = vars(data.attacks.between(0, known)).values(), vars(other.attacks.between(known, 40)).values()
    attacks = type(data.attacks)(*map(np.concatenate, zip(*parts, strict=True)))
    rewritten = replace(data, windows=[*data.windows[:30], *other.windows[30:]], attacks=attacks)

    def recalled(dataset, target):
        return everything(Problem(dataset, delay).past(target, 6).memory, len(data.roster))

    assert_close(recalled(data, 30), recalled(rewritten, 30), rtol=0, atol=0)
    assert not torch.equal(recalled(data, 31)[1], recalled(rewritten, 31)[1])


def test_the_index_is_built_on_first_use_and_results_are_copies(monkeypatch):
    built, build = [], memory_index.MemoryIndex
    monkeypatch.setattr(memory_index, "MemoryIndex", lambda *given: built.append(1) or build(*given))
    problem = Problem(toy_dataset())
    memory = problem.past(20, 6).memory
    assert not built
    memory.nodes().traffic.zero_()
    assert memory.nodes().traffic.any()
    problem.past(30, 6).memory.network()
    assert built == [1]


def test_a_log_without_attacks_recalls_none():
    data = toy_dataset()
    nodes = Archive(replace(data, attacks=data.attacks[:0]), CPU).before(20, 20).nodes()
    assert nodes.traffic.any()
    assert not nodes.attacks.any()


def test_lagged_pair_features_are_those_of_the_snapshots():
    problem = Problem(toy_dataset("behaviors", hosts=6, edges=9))
    past, candidates = problem.past(8, 6), problem.candidates(8)
    values, row_of = pair_table(past, candidates.source, candidates.destination)
    events = torch.zeros(6, len(past.roster), len(past.roster))
    for lag, each in enumerate(past.snapshots):
        events[lag, each.nodes[each.source], each.nodes[each.destination]] = each.e[:, 0]
    events, columns = events[:, candidates.source, candidates.destination], pair_columns(past.roster.schema)
    for name, expected in (("last", events[-1]), ("before_last", events[-2]), ("mean", events.mean(0))):
        assert_close(values[row_of, columns.index(f"{name}:events")], expected)
    assert_close(values[row_of, columns.index("last:is_does")], (events[-1] > 0).float())
    assert not values[row_of, columns.index("last:is_flow")].any()

    live = set(past.roster.pair_keys(*(end.numpy() for end in live_pairs(past))))
    attacked = past.roster.pair_keys(past.attacks.source, past.attacks.destination)
    assert live == {*problem.candidate_keys(8)[events[-1].numpy() > 0], *attacked}
