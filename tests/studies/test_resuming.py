import importlib
import shutil
import sys
import threading
from pathlib import Path

import psutil
import pytest

from benchmark.datasets.errors import UserError
from tests.studies.support import STEPS_PER_EPOCH, has_ended, scores, wait_until, write_log

RUN = "run --models tiny --seeds 1 --epochs 4 --jobs 1"
IN_EPOCH_3 = 2 * STEPS_PER_EPOCH + 4


@pytest.mark.parametrize("action", ["ctrl-c", "terminate", "fill disk"])
def test_an_interrupted_run_loses_one_epoch_and_reaches_the_same_numbers(lab, action):
    lab.trap(action, step=IN_EPOCH_3)
    if action != "fill disk":
        assert lab.invoke(RUN).exit_code == 130
    elif Path("/dev/full").exists():
        with pytest.raises(UserError, match="is full"):
            lab.invoke(RUN)
        next(lab.workspace.glob("checkpoints/*/*.partial")).unlink()
    else:
        pytest.skip("no device that is always full")
    assert lab.statuses() == ["KILLED"]

    before = lab.steps
    (resumed,) = lab.json(RUN)
    assert lab.steps - before == 2 * STEPS_PER_EPOCH
    assert lab.statuses() == ["FINISHED"]
    curve = lab.store.client.get_metric_history(resumed["run_id"], "epoch/train_loss")
    assert [point.step for point in curve] == [1, 2, 3, 4]
    assert not list(lab.workspace.glob("checkpoints/*"))

    (whole,) = lab.json(f"{RUN} --force")
    assert scores(resumed) == scores(whole)
    assert [point.value for point in lab.store.client.get_metric_history(whole["run_id"], "epoch/train_loss")] == [
        point.value for point in curve
    ]


def test_a_study_killed_midway_ends_as_an_uninterrupted_one(lab, start):
    tune = "study tune --models tiny --trials 7 --epochs 6 --seeds 1"
    whole = lab.json(f"{tune} --jobs 1 --workspace {shutil.copytree(lab.workspace, lab.folder / 'other')}")
    (name,) = whole["details"]["optuna"]["studies"]
    fifth_trial = next(run for run in whole["runs"] if run["factors"].get("trial") == 5)
    other = type(lab.store)(lab.folder / "other")
    rate = float(other.client.get_run(fifth_trial["run_id"]).data.params["model.learning_rate"])
    steps_of_the_whole = lab.steps

    lab.trap("hang", step=IN_EPOCH_3, learning_rate=rate)
    # No `if __name__ == "__main__"`: workers must not run the script again.
    (lab.folder / "script.py").write_text("from benchmark.cli.main import main\nmain()\n")
    command = start("script.py", *lab.arguments(f"{tune} --jobs 2"))
    worker = lab.hanging_process(command)
    assert worker.ppid() == command.pid
    workers = psutil.Process(command.pid).children()
    wait_until(lambda: lab.statuses() == ["FINISHED"] * 5 + ["RUNNING"])

    # A second command in the workspace leaves the first one's run open.
    assert lab.json("run --models persistence --seeds 1")[0]["status"] == "finished"
    assert "RUNNING" in lab.statuses()
    command.kill()
    wait_until(lambda: all(map(has_ended, workers)), seconds=20)

    resumed = lab.json(f"{tune} --jobs 1")
    assert lab.statuses() == ["FINISHED"] * 9
    assert lab.steps - steps_of_the_whole == steps_of_the_whole + IN_EPOCH_3 % STEPS_PER_EPOCH
    assert resumed["tables"] == whole["tables"]
    assert scores(resumed["runs"][-1]) == scores(whole["runs"][-1])
    facts = [(trial.state, trial.params, trial.value, trial.intermediate_values) for trial in lab.trials(name)]
    shutil.copy(lab.folder / "other" / "studies" / "optuna.db", lab.workspace / "studies")
    assert facts == [(trial.state, trial.params, trial.value, trial.intermediate_values) for trial in lab.trials(name)]
    assert len(facts) == 7


def test_a_command_does_its_other_runs_while_another_holds_one(lab):
    (first,) = lab.json("run --models persistence --seeds 1")
    store = lab.store
    key = store.client.get_run(first["run_id"]).data.tags["key"]
    store.client.update_run(first["run_id"], "RUNNING")
    is_held = threading.Event()

    def other_command():
        with store.lock(key):
            is_held.set()
            wait_until(lambda: "FINISHED" in lab.statuses())
            store.client.set_terminated(first["run_id"])

    thread = threading.Thread(target=other_command)
    thread.start()
    is_held.wait()
    runs = lab.json("run --models persistence --seeds 2")
    thread.join()
    assert [run["status"] for run in runs] == ["reused", "finished"]
    assert runs[0]["run_id"] == first["run_id"]
    assert next(store.runs(role="parent")).data.metrics["seeds"] == 2


def test_a_run_that_diverges_or_exhausts_memory_fails_alone(lab):
    lab.trap("diverge", seed=0)
    lab.trap("exhaust memory", seed=1)
    diverged, exhausted, fine = lab.json(f"{RUN} --seeds 3 --epochs 1", exit_code=1)
    assert "loss is nan" in diverged["error"]
    assert exhausted["error"].startswith("Out of memory")
    assert fine["status"] == "finished"
    assert lab.store.client.get_run(diverged["run_id"]).data.tags["error"] == diverged["error"]
    assert lab.statuses() == ["FAILED", "FAILED", "FINISHED"]


def test_a_worker_that_dies_has_its_run_retried_until_the_run_is_to_blame(lab):
    (lab.folder / "doomed.py").write_text(
        "import os\nfrom benchmark.models.model import Model\n"
        "class Doomed(Model):\n    def score(self, past, candidates):\n        os.kill(os.getpid(), 9)\n"
    )
    lab.trap("die", step=IN_EPOCH_3)
    survivor, doomed = lab.json(f"{RUN} --jobs 2 --plugin {lab.folder / 'doomed.py'} --models tiny,doomed", exit_code=1)
    assert "lack of memory" in doomed["error"]
    assert lab.steps == 4 * STEPS_PER_EPOCH + IN_EPOCH_3 % STEPS_PER_EPOCH
    assert lab.statuses() == ["FAILED", "FINISHED"]
    assert scores(survivor) == pytest.approx(scores(lab.json(f"{RUN} --force")[0]))
    assert not [child for child in psutil.Process().children() if "benchmark.worker" in " ".join(child.cmdline())]


def test_a_change_reruns_only_what_it_touches(lab):
    both = "run --models tiny,persistence --seeds 1 --epochs 1"

    def to_do(more=""):
        return [run["model"] for run in lab.json(f"{both} --dry-run {more}") if run["status"] == "to do"]

    assert to_do() == ["tiny", "persistence"]
    assert lab.statuses() == []
    lab.json(both)
    assert to_do() == []
    assert "2 runs: 2 done, 0 to do" in lab.invoke(f"{both} --dry-run").stdout
    assert "Time estimate" in lab.invoke(f"{both} --dry-run --seeds 2").stdout
    assert to_do("--force") == ["tiny", "persistence"]
    assert to_do("--epochs 2") == to_do("--set tiny.hidden=5") == ["tiny"]
    assert to_do("--set tiny.hidden=4") == []
    assert to_do(f"--data {shutil.copy(lab.folder / 'log.csv', lab.folder / 'moved.csv')}") == []
    assert to_do(f"--data {write_log(lab.folder / 'new.csv', seed=1)}") == ["tiny", "persistence"]

    model = lab.folder / "tiny.py"
    code = model.read_text()
    model.write_text(code.replace("mean(0)", "sum(0)"))
    assert to_do() == ["tiny"]
    model.write_text(code)
    (lab.folder / "tiny_helper.py").write_text("def squash(x):\n    return x.sigmoid()\n")
    assert to_do() == [], "this process still runs the old helper"
    importlib.reload(sys.modules["tiny_helper"])
    assert to_do() == ["tiny"]


def test_a_worker_with_other_code_stops_the_command(lab):
    lab.json(f"{RUN} --dry-run")
    (lab.folder / "tiny_helper.py").write_text("def squash(x):\n    return x.sigmoid()\n")
    with pytest.raises(UserError, match="code behind tiny differs"):
        lab.invoke(f"{RUN} --jobs 2")
    assert lab.statuses() == []


def test_a_parent_that_a_kill_left_behind_catches_up(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("benchmark.dispatch.summarise_seeds", lambda *_: None)
        runs = lab.json("run --models random --seeds 2")
    lab.json("run --models random --seeds 2")
    parent = next(lab.store.runs(role="parent")).data.metrics
    assert parent["node_ap"] == pytest.approx((runs[0]["metrics"]["node_ap"] + runs[1]["metrics"]["node_ap"]) / 2)
