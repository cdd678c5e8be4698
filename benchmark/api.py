"""The Python API. Each function is also `benchmark.NAME`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from benchmark.config import RunSettings, gather
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError, unknown
from benchmark.datasets.rules import Protocol, Task
from benchmark.environment import confine_libraries, default_workspace
from benchmark.outside_scores import judge
from benchmark.plugins import load_plugin_file
from benchmark.prediction import Prediction, predict_with
from benchmark.problem import Problem
from benchmark.runner import Runner
from benchmark.specs import DataSpec, LabelDelay
from benchmark.splits import SPLITS, Split, split_targets
from benchmark.store import Store
from benchmark.stored_runs import finished_runs, load_model

_SPECS: WeakKeyDictionary[Dataset, tuple[DataSpec, Path]] = WeakKeyDictionary()


def load_dataset(
    name: str,
    data: str | Path | pd.DataFrame | None = None,
    *,
    protocol: Protocol = "strict",
    workspace: str | Path | None = None,
    **settings: Any,
) -> Dataset:
    """A data set, whose item i is window i as a DGL heterograph. `settings` are those of `--set dataset.KEY=VALUE`."""
    prefixed = {f"dataset.{key}": value for key, value in settings.items()}
    log = None if data is None else _log(data)
    spec, folder = gather(None, None, dataset=name, data=log, protocol=protocol, **prefixed).data, _workspace(workspace)
    dataset = spec.open(folder)
    _SPECS[dataset] = spec, folder
    return dataset


def run(
    models: str | Sequence[str],
    dataset: str | Dataset,
    *,
    seeds: int | None = None,
    epochs: int | None = None,
    label_delay: LabelDelay | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    force: bool = False,
    workspace: str | Path | None = None,
) -> pd.DataFrame:
    """Train and test as `benchmark run` does, and return a row for each run. `settings` are the keys of `--set`."""
    flags: dict[str, Any] = {"dataset": dataset}
    if isinstance(dataset, Dataset):
        if dataset not in _SPECS:
            raise UserError("Only a data set from `load_dataset` can be run. To bring your own, write a plugin.")
        spec, folder = _SPECS[dataset]
        flags = {"dataset": {"name": spec.name, **spec.settings}, "data": spec.data, "protocol": spec.protocol}
        workspace = workspace or folder
    named = {"models": models, "seeds": seeds, "epochs": epochs, "label_delay": label_delay}
    flags |= dict(settings or {}) | {name: value for name, value in named.items() if value is not None}
    runner = Runner(_workspace(workspace), device, force, jobs=jobs)
    rows = [result.as_json() for result in runner.run(gather(None, None, **flags).runs())]
    metrics = pd.DataFrame([row.pop("metrics") for row in rows], dtype=float)
    return pd.concat([pd.DataFrame(rows), metrics], axis=1)


def load_results(workspace: str | Path | None = None) -> pd.DataFrame:
    """Every finished run. Average only rows of one `group`, and compare only rows with the same `conditions`."""
    return finished_runs(Store(_workspace(workspace)))


def load_plugin(path: str | Path) -> None:
    """Make a file's models and data sets available, as `--plugin` does. Call it again after changing the file."""
    load_plugin_file(Path(path))


def predict(
    run_id: str,
    data: str | Path | pd.DataFrame,
    *,
    top: int | None = 10,
    settings: Mapping[str, Any] | None = None,
    workspace: str | Path | None = None,
) -> Prediction:
    """The hosts and links most at risk in the window after the log ends. `top=None` ranks them all.

    `settings`, such as `{"dataset.end": "2027-01-04"}`, say how to read this log.
    """
    folder, log = _workspace(workspace), _log(data)
    reading = {name.removeprefix("dataset."): value for name, value in (settings or {}).items()}
    return predict_with(load_model(Store(folder), run_id), log, folder, top, reading)


def targets(dataset: Dataset, split: Split = "test") -> list[int]:
    """The windows that a split forecasts. For window t, use nothing from `dataset[t]` onwards."""
    return list(split_targets(dataset)[_checked(split)].tolist())


def candidate_links(dataset: Dataset, window: int, label_delay: LabelDelay = 0) -> pd.DataFrame:
    """The links that the protocol scores in a window, as the columns `window`, `source` and `destination`."""
    if not 0 <= window <= len(dataset):
        raise UserError(f"The data set has {len(dataset)} windows, so there is no window {window}.")
    source, destination = dataset.roster.pair_ends(_problem(dataset, label_delay).candidate_keys(window))
    names = np.array(dataset.roster.names, object)
    return pd.DataFrame({"window": window, "source": names[source], "destination": names[destination]})


def score_predictions(
    dataset: Dataset,
    hosts: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
    *,
    split: Split = "test",
    label_delay: LabelDelay = 0,
) -> dict[str, float]:
    """The metrics of a run, for scores made by other code. An undefined metric is NaN.

    `hosts` has the columns `window`, `host` and `score`, and `links` has `window`, `source`, `destination` and `score`.
    """
    given: dict[Task, pd.DataFrame | None] = {"node": hosts, "edge": links}
    predictions = {task: frame for task, frame in given.items() if frame is not None}
    if not predictions:
        raise UserError("Give predictions for hosts, for links or for both.")
    return judge(_problem(dataset, label_delay), _checked(split), predictions)


def _log(data: object) -> Path | pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        # `run` reads the frame again, and must not see what the caller has done to it since.
        return data.copy()
    if not isinstance(data, str | PathLike):
        raise UserError(f"A log is a path or a pandas DataFrame, not a {type(data).__module__}.{type(data).__name__}.")
    return Path(data).expanduser()


def _problem(dataset: Dataset, label_delay: LabelDelay) -> Problem:
    return Problem(dataset, RunSettings.parse({"label_delay": label_delay}).label_delay)


def _checked(split: Split) -> Split:
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    return split


def _workspace(workspace: str | Path | None) -> Path:
    folder = Path(workspace or default_workspace()).expanduser().absolute()
    confine_libraries(folder)
    return folder
