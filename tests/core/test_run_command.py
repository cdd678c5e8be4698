"""`benchmark run`, with a real MLflow store."""

import json
import os
import subprocess
import sys

import pytest

from benchmark.score_sheet import ScoreSheet
from benchmark.store import Store
from tests.core.support import BUILT_IN, command, event_table

FAILING = """
from benchmark.models.model import Model

class Failing(Model):
    def score(self, past, candidates):
        raise RuntimeError("out of ideas")
"""


@pytest.fixture(scope="module")
def run(workspace, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "events.csv"
    event_table(seed=5).to_csv(log, index=False)
    common = "run", "--dataset", "table", "--data", log, "--epochs", 2, "--jobs", 1, "--workspace", workspace
    return lambda *arguments: command(*common, *arguments)


@pytest.fixture(scope="module")
def first_results(run):
    return json.loads(run("--models", "all", "--seeds", 1, "--json").stdout)


def test_every_model_finishes(first_results):
    assert [(row["model"], row["status"]) for row in first_results] == [(name, "finished") for name in BUILT_IN]
    for row in first_results:
        assert (row["dataset"], row["protocol"], row["seed"]) == ("table", "strict", 0)
        assert all(0 < row["metrics"][f"{task}_{name}"] < 1 for task in ("node", "edge") for name in ("ap", "auc"))


def test_mlflow_holds_the_whole_run(first_results, workspace, tmp_path):
    store, row = Store(workspace), next(row for row in first_results if row["model"] == "ac-ode")
    logged = store.client.get_run(row["run_id"])
    parameters, metrics = logged.data.params, logged.data.metrics
    assert logged.info.status == "FINISHED"
    assert (parameters["model.steps"], parameters["epochs"], parameters["seed"]) == ("4", "2", "0")
    assert all(parameters[f"{name}_fingerprint"] for name in ("data", "candidate", "code"))
    assert logged.data.tags["version.torch"]
    assert min(metrics["seconds"], metrics["peak_memory_mb"], metrics["parameters"]) > 0
    assert [point.step for point in store.client.get_metric_history(row["run_id"], "epoch/train_loss")] == [1, 2]
    sheet = ScoreSheet.load(store.download(row["run_id"], "scores.npz", tmp_path))
    assert sheet.metrics()["edge_ap"] == pytest.approx(metrics["edge_ap"]) == row["metrics"]["edge_ap"]
    assert (store.download(row["run_id"], "model", tmp_path) / "weights.safetensors").stat().st_size > 400_000


def test_finished_runs_are_reused_and_the_same_seed_gives_the_same_numbers(run, first_results):
    reused = json.loads(run("--models", "all", "--seeds", 1, "--json").stdout)
    assert [(row["run_id"], row["status"]) for row in reused] == [(row["run_id"], "reused") for row in first_results]
    forced = json.loads(run("--models", "all", "--seeds", 1, "--json", "--force").stdout)
    for before, again in zip(first_results, forced, strict=True):
        assert before["run_id"] != again["run_id"]
        assert all(before["metrics"][name] == again["metrics"][name] for name in ("node_ap", "edge_ap", "edge_auc"))


def test_the_table_and_the_parent_give_the_mean_over_seeds(run, workspace):
    rows = json.loads(run("--models", "random", "--seeds", 2, "--json").stdout)
    one, other = (row["metrics"]["node_ap"] for row in rows)
    assert (
        f"{(one + other) / 2:.3f} ± {abs(one - other) / 2**0.5:.3f}" in run("--models", "random", "--seeds", 2).stdout
    )
    best = max(rows, key=lambda row: row["metrics"]["val_score"])
    assert f"predict --run {best['run_id'][:8]}" in run("--models", "random", "--seeds", 2).stdout
    client = Store(workspace).client
    parent = client.get_run(client.get_run(rows[0]["run_id"]).data.tags["mlflow.parentRunId"])
    assert parent.data.metrics["node_ap"] == pytest.approx((one + other) / 2)


def test_a_single_task_run_reports_only_its_task(run):
    (row,) = json.loads(run("--models", "gcn-gru", "--seeds", 1, "--set", "model.edge_weight=0", "--json").stdout)
    assert row["metrics"]["edge_ap"] is None
    assert row["metrics"]["node_ap"] > 0


def test_a_failing_model_is_recorded_and_the_others_go_on(run, workspace, tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    result = run("--models", "failing,persistence", "--plugin", tmp_path / "failing.py", "--seeds", 1, "--json")
    failed, other = json.loads(result.stdout)
    assert (result.exit_code, failed["status"], failed["metrics"]["edge_ap"]) == (1, "failed", None)
    assert other["metrics"]["edge_ap"] > 0
    logged = Store(workspace).client.get_run(failed["run_id"])
    assert (logged.info.status, logged.data.tags["error"]) == ("FAILED", "RuntimeError: out of ideas")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dataset", "lanl"], "benchmark data fetch lanl"),
        (["--dataset", "lanl", "--data", "nowhere"], "nowhere"),
        (["--dataset", "demo", "--device", "gpu"], "auto, cpu, cuda"),
    ],
)
def test_a_mistake_is_one_line_without_a_traceback(arguments, message, tmp_path):
    line = [sys.executable, "-m", "benchmark", "run", "--models", "random", *arguments]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_help_loads_no_heavy_library(tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "benchmark", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "mlflow", "polars", "pydantic"}


def test_nothing_is_written_outside_the_workspace(tmp_path):
    home, temporary, here = (tmp_path / name for name in ("home", "tmp", "here"))
    for folder in (home, temporary, here):
        folder.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(temporary), "OMP_NUM_THREADS": "1"}
    line = [
        sys.executable,
        "-m",
        "benchmark",
        "run",
        "--dataset",
        "demo",
        "--models",
        "gcn-gru",
        "--epochs",
        "1",
        "--seeds",
        "1",
    ]
    done = subprocess.run(line, cwd=here, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "simulated" in done.stdout
    assert [path.name for folder in (home, temporary, here) for path in folder.iterdir()] == ["workspace"]
