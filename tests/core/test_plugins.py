"""A plugin's way from `models new` to a result, and the checks on the way."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchmark
from benchmark.conformance import check_model
from benchmark.datasets.errors import UserError
from benchmark.identity import model_code
from benchmark.plugins import MODELS
from tests.core.support import BUILT_IN, command, event_table

ROOT = Path(__file__).parents[2]
LAST_LINE = '        return torch.einsum("l,lrd->rd", weights / weights.sum(), encoded)'
FIRST_LINE = "        neighbours = "


def failures(plugin, **settings):
    return {outcome.check: outcome for outcome in check_model(plugin, settings) if outcome.problem}


@pytest.fixture
def new_file(tmp_path):
    command("models", "new", "my-idea", "--out", tmp_path)
    return tmp_path / "my_idea.py"


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_models_conform(name):
    assert failures(MODELS.load(name)) == {}


def test_a_new_model_is_short_conforms_runs_and_predicts(new_file, workspace, tmp_path):
    assert len(new_file.read_text().splitlines()) < 50
    assert command("models", "check", "my-idea", "--plugin", new_file).exit_code == 0
    assert "my-idea" in [
        row["name"] for row in json.loads(command("models", "list", "--plugin", new_file, "--json").stdout)
    ]
    event_table().to_csv(tmp_path / "log.csv", index=False)
    common = "--data", tmp_path / "log.csv", "--plugin", new_file, "--workspace", workspace, "--json"
    line = "run", "--models", "my-idea", "--dataset", "table", "--seeds", 1, "--epochs", 1, *common
    (row,) = json.loads(command(*line).stdout)
    predicted = command("predict", "--run", row["run_id"], "--top", 3, *common)
    assert len(json.loads(predicted.stdout)["links"]) == 3
    assert "has changed" not in predicted.stderr

    new_file.write_text(new_file.read_text().replace("torch.relu", "torch.tanh"))
    (changed,) = json.loads(command(*line).stdout)
    assert changed["status"] == "finished"
    assert changed["metrics"]["edge_ap"] != row["metrics"]["edge_ap"]
    assert "The code of my-idea has changed" in command("predict", "--run", row["run_id"], *common).stderr


def test_new_overwrites_nothing(new_file):
    with pytest.raises(UserError, match="exists already"):
        command("models", "new", "my-idea", "--out", new_file.parent)
    with pytest.raises(UserError, match="taken"):
        command("models", "new", "tgat", "--out", new_file.parent)


@pytest.mark.parametrize(
    ("check", "old", "new"),
    [
        ("shapes", LAST_LINE, LAST_LINE + "[:, :3]"),
        ("empty snapshots", FIRST_LINE, "        snapshot.e.max()\n" + FIRST_LINE),
        (
            "isolated nodes",
            "snapshot.mean_weights)",
            "snapshot.mean_weights); neighbours = neighbours / neighbours.sum(1, True)",
        ),
        ("other networks", FIRST_LINE, "        assert snapshot.roster.hosts == 12\n" + FIRST_LINE),
        ("any history length", "len(encoded) - 1", "5"),
        ("gradients", "        self.layer =", "        self.spare = nn.Linear(2, 2)\n        self.layer ="),
        ("repeatability", LAST_LINE, LAST_LINE + " + __import__('random').random()"),
        (
            "save and load",
            "        self.layer =",
            "        self.dropout.forward = torch.randn(64).mul\n        self.layer =",
        ),
        (
            "no state between samples",
            LAST_LINE,
            "        self.n = getattr(self, 'n', 0) + 1\n" + LAST_LINE + " * self.n",
        ),
        (
            "independent candidates",
            LAST_LINE,
            LAST_LINE + "\n    def edge_logits(self, *a): return super().edge_logits(*a).softmax(0)",
        ),
        ("input unchanged", FIRST_LINE, "        snapshot.e.add_(1)\n" + FIRST_LINE),
        ("search space", '"decay": Between', '"decy": Between'),
    ],
)
def test_each_fault_is_caught_with_its_cure(new_file, check, old, new):
    assert old in new_file.read_text()
    new_file.write_text(new_file.read_text().replace(old, new))
    benchmark.load_plugin(new_file)
    outcome = next(outcome for outcome in check_model(MODELS.load("my-idea")) if outcome.check == check)
    assert outcome.problem
    assert outcome.cure


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch\n", "import no_such_module\n", "no_such_module"),
        ('"my-idea"', '"tgat"', "called 'tgat'"),
        ("def node_states", "def states", "node_states"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_go_on(new_file, old, new, message):
    new_file.write_text(new_file.read_text().replace(old, new))
    with pytest.raises(UserError, match=rf"my_idea\.py.*{message}"):
        benchmark.load_plugin(new_file)
    listed = command("models", "list", "--plugin", new_file, "--json")
    assert [row["name"] for row in json.loads(listed.stdout) if not row["error"]] == BUILT_IN
    assert "my_idea.py" in listed.stderr


def test_the_example_package_works_once_installed_even_beside_a_broken_one(tmp_path, workspace):
    site = tmp_path / "site"
    package = shutil.copytree(ROOT / "examples" / "plugin_package", tmp_path / "package")
    install = "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, package
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    (info := site / "faulty-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[benchmark.models]\nbroken = missing:Model\nrandom = missing:Model\n")
    lines = [
        f"2027-01-04T{row.Index // 300:02}:{row.Index // 5 % 60:02}:00+00:00 {row.destination} sshd[7]: "
        f"Accepted password for {'mallory' if row.label == 'attack' else 'backup'} from {row.source} port 4022 ssh2"
        for row in event_table().itertuples()
    ]
    (tmp_path / "auth.log").write_text("\n".join([*lines, "2027-01-04T01:00:00+00:00 H001 cron[1]: tick"]))

    def cli(*arguments):
        line = [sys.executable, "-m", "benchmark", *map(str, arguments), "--workspace", str(workspace)]
        return subprocess.run(
            line, env={**os.environ, "PYTHONPATH": str(site)}, capture_output=True, text=True, cwd=tmp_path
        )

    done = cli("run", "--models", "all", "--dataset", "sshd", "--data", "auth.log", "--set", "dataset.stolen=mallory",
               "--seeds", 1, "--epochs", 1, "--jobs", 1, "--json")  # fmt: skip
    assert {row["model"]: row["status"] for row in json.loads(done.stdout)} == dict.fromkeys(
        [*BUILT_IN, "hetero-sage"], "finished"
    )
    assert "'broken' of faulty fails to load" in done.stderr
    assert "and faulty both have a model 'random'" in done.stderr
    checked = cli("models", "check", "hetero-sage")
    assert checked.returncode == 0, checked.stdout


def test_a_run_is_keyed_on_the_code_that_was_loaded(new_file):
    benchmark.load_plugin(new_file)
    new_file.write_text(new_file.read_text().replace("torch.relu", "torch.tanh"))
    before_reloading = model_code("my-idea")
    benchmark.load_plugin(new_file)
    assert model_code("my-idea") != before_reloading
