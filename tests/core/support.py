"""Small logs, and a model fitted without the runner."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from benchmark.cli.main import app
from benchmark.execution import make_model
from benchmark.models.neural import NeuralModel
from benchmark.plugins import MODELS
from benchmark.specs import DataSpec, RunSpec
from benchmark.training import Schedule, train

BUILT_IN = [name for name in MODELS.names() if MODELS.origin(name) == "attack-forecast-benchmark"]
LEARNED = [name for name in BUILT_IN if name not in ("random", "persistence")]
START = 1_700_000_100


def fitted(name, problem, seed=0, epochs=1, **settings):
    model = make_model(RunSpec(DataSpec("demo"), name, settings, seed), problem)
    if isinstance(model, NeuralModel):
        train(model, problem, problem.dataset.rules.tasks, Schedule(seed, epochs))
    else:
        history = model.settings.history
        model.fit(problem.examples("train", history, seed), problem.examples("validation", history))
    return model


def event_table(seed=0, hosts=15, windows=40, per_window=25):
    """Random events in 300 s windows, of which every tenth or so is an attack."""
    rng, rows = np.random.default_rng(seed), windows * per_window
    names = np.array([f"H{host:03}" for host in range(hosts)])
    return pd.DataFrame(
        {
            "time": START + np.arange(rows) * 300 // per_window,
            "source": names[rng.integers(hosts, size=rows)],
            "destination": names[rng.integers(hosts, size=rows)],
            "bytes": rng.integers(40, 9000, rows),
            "label": np.where(rng.random(rows) < 0.1, "attack", "benign"),
        }
    )


def command(*arguments):
    """The command line, in this process. A UserError is raised and not printed."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
