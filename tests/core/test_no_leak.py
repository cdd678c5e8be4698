"""Under `strict`, nothing from a test window onwards reaches its scores or its candidates."""

import pandas as pd
import pytest
import torch

import benchmark
from benchmark.problem import Problem
from tests.core.support import BUILT_IN, START, event_table, fitted

FIRST_TEST_WINDOW = 32


def lanl_problem(events, folder):
    folder.mkdir()
    rows = events.assign(time=(events.time - START) * 6, user="U" + (events.bytes % 7).astype(str) + "@DOM1")
    auth = rows.assign(kind="NTLM", logon="Network", way="LogOn", outcome="Success")
    columns = ["time", "user", "user", "source", "destination", "kind", "logon", "way", "outcome"]
    auth[columns].to_csv(folder / "auth.txt", header=False, index=False)
    attacks = rows[rows.label == "attack"][["time", "user", "source", "destination"]]
    attacks.to_csv(folder / "redteam.txt", header=False, index=False)
    return Problem(benchmark.load_dataset("lanl", folder, workspace=folder.parent / "workspace"))


@pytest.fixture(scope="module", params=[FIRST_TEST_WINDOW, FIRST_TEST_WINDOW + 4])
def two_futures(request, tmp_path_factory):
    folder, moment = tmp_path_factory.mktemp("logs"), START + 300 * request.param
    events, other = event_table(hosts=60), event_table(seed=1, hosts=60, per_window=75)
    rewritten = pd.concat([events[events.time < moment], other[other.time >= moment]])
    return request.param, lanl_problem(events, folder / "one"), lanl_problem(rewritten, folder / "other")


def test_the_candidates_stay_and_later_ones_change(two_futures):
    target, one, other = two_futures
    assert one.targets["test"][0] == FIRST_TEST_WINDOW
    assert one.candidate_keys(target).tolist() == other.candidate_keys(target).tolist()
    assert one.candidate_keys(target + 1).tolist() != other.candidate_keys(target + 1).tolist()


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_scores_stay(name, two_futures):
    target, *problems = two_futures
    scores = []
    for problem in problems:
        model = fitted(name, problem)
        scores.append(model.score(problem.past(target, model.settings.history), problem.candidates(target)))
    torch.testing.assert_close(scores[0], scores[1], rtol=0, atol=0)
