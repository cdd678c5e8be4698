"""Models find the signal in `demo`, and find none where there is none."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import benchmark
from benchmark.datasets.window import Attacks
from benchmark.evaluation import evaluate, forecasts
from benchmark.problem import Problem
from tests.core.support import LEARNED, fitted


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return benchmark.load_dataset("demo", workspace=tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="module", params=[0, "never"])
def problem(request, demo):
    return Problem(demo, request.param)


@pytest.fixture(scope="module")
def permuted_problems(demo):
    """Within each split, the labels are dealt out afresh over all windows and pairs."""
    problems, hosts, bounds = [], demo.roster.hosts, (0, *demo.rules.cuts)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        cells = [
            first * hosts**2
            + rng.choice((end - first) * hosts**2, len(demo.attacks.between(first, end)), replace=False)
            for first, end in pairwise(bounds)
        ]
        window, source, destination = np.unravel_index(np.sort(np.concatenate(cells)), (len(demo), hosts, hosts))
        attacks = Attacks(window, source, destination, demo.roster.relation_of(source, destination), demo.attacks.count)
        problems.append(Problem(replace(demo, attacks=attacks)))
    return problems


def on_test(name, problem, **options):
    model = fitted(name, problem, **options)
    return evaluate(problem, "test", forecasts(model, problem, "test"), ["node", "edge"]).metrics()


@pytest.mark.parametrize("name", LEARNED)
def test_it_clearly_beats_random_with_and_without_labels(name, problem):
    learned, random = on_test(name, problem, epochs=4), on_test("random", problem)
    for task in ("node", "edge"):
        assert learned[f"{task}_auc"] > max(0.65, random[f"{task}_auc"] + 0.1)
        assert learned[f"{task}_ap"] > 1.5 * random[f"{task}_ap"]


@pytest.mark.parametrize("name", LEARNED)
def test_permuted_labels_leave_it_at_chance(name, permuted_problems):
    runs = [on_test(name, problem, seed=seed) for seed, problem in enumerate(permuted_problems)]
    for metric in ("node_auc", "edge_auc"):
        assert 0.45 < np.mean([run[metric] for run in runs]) < 0.55
