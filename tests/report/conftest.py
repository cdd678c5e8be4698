import json

import numpy as np
import pandas as pd
import pytest

from tests.core.support import START, command

ATTACKER = "<b>=evil&"
WINDOWS = 240


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """Random traffic, and in every eighth window an attack by one host on the same two victims."""
    rng = np.random.default_rng(0)
    benign = [(START + 50 * row, *(f"H{n}" for n in rng.permutation(9)[:2]), "benign") for row in range(6 * WINDOWS)]
    attacks = [(START + 300 * w, ATTACKER, victim, "attack") for w in range(3, WINDOWS, 8) for victim in ("H0", "H1")]
    path = tmp_path_factory.mktemp("log") / "log.csv"
    pd.DataFrame(sorted(benign + attacks), columns=["time", "source", "destination", "label"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "work space"


@pytest.fixture(scope="session")
def runs(log, workspace):
    options = "--dataset", "table", "--data", log, "--seeds", 2, "--jobs", 1, "--workspace", workspace, "--json"
    return json.loads(command("run", "--models", "random,persistence", *options).stdout)


@pytest.fixture(scope="session")
def report(runs, workspace):
    return json.loads(command("report", "--workspace", workspace, "--json").stdout)
