"""A tiny log, and commands on it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import psutil
from typer.testing import CliRunner

from benchmark.cli.main import app
from benchmark.store import Store

WINDOW = 300
STEPS_PER_EPOCH = 9
"""Of 25 windows, 15 are for training, and the first six of those are history only."""


def write_log(path, seed=0, windows=25, hosts=10):
    """Random flows, and one attacker that returns to three victims in bursts."""
    rng, rows = np.random.default_rng(seed), []
    for window in range(windows):
        pairs = [(*rng.choice(hosts, 2, replace=False), 0) for _ in range(rng.integers(8, 16))]
        pairs += [(0, victim, 1) for victim in (1, 2, 3) if window % 5 < 3 and rng.random() < 0.7]
        rows += [(window * WINDOW + rng.integers(WINDOW), f"h{a}", f"h{b}", label) for a, b, label in pairs]
    pd.DataFrame(rows, columns=["time", "source", "destination", "label"]).sort_values("time").to_csv(path, index=False)
    return path


@dataclass
class Lab:
    """A workspace, a log, and a copy of the plugin `tiny`."""

    folder: Path

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def store(self):
        return Store(self.workspace)

    @property
    def steps(self):
        return (self.folder / "steps").stat().st_size

    def arguments(self, command):
        common = ["--dataset", "table", "--data", self.folder / "log.csv", "--workspace", self.workspace]
        common += ["--plugin", self.folder / "tiny.py", "--set", f"tiny.folder={self.folder}"]
        words = command.split()
        split = 2 if words[0] == "study" else 1
        return list(map(str, [*words[:split], *common, *words[split:]]))

    def invoke(self, command):
        return invoke(*self.arguments(command))

    def json(self, command, exit_code=0):
        result = self.invoke(f"{command} --json")
        assert result.exit_code == exit_code, result.stderr
        return json.loads(result.stdout)

    def trap(self, action, once=True, **when):
        (self.folder / "traps").mkdir(exist_ok=True)
        (self.folder / "traps" / action).write_text(json.dumps({"action": action, "once": once, "when": when}))

    def hanging_process(self, owner):
        """The process that has fallen into the trap `hang`."""
        path = self.folder / "pid"
        wait_until(lambda: owner.poll() is not None or (path.exists() and path.read_text()))
        return psutil.Process(int(path.read_text()))

    def statuses(self):
        return sorted(run.info.status for run in self.store.runs(role="run"))

    def trials(self, name):
        return optuna.load_study(study_name=name, storage=f"sqlite:///{self.workspace}/studies/optuna.db").trials


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def scores(run):
    """The metrics that do not depend on the machine."""
    return {name: value for name, value in run["metrics"].items() if "seconds" not in name and "memory" not in name}


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
