"""Finished runs, read back: all as a table, or one as a trained model."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from benchmark.datasets.errors import UserError, unknown
from benchmark.identity import model_code
from benchmark.saved_model import FOLDER_NAME, SavedModel
from benchmark.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

SHORTEST_ID, WHOLE_ID = 4, 32


def finished_runs(store: Store) -> pd.DataFrame:
    """A row for each run. Of a run that was forced to run again, only the newest is listed."""
    rows: dict[str, dict[str, Any]] = {}
    for run in store.runs(status="FINISHED", role="run"):
        tags, parameters = run.data.tags, run.data.params
        row = {
            **{name: parameters[name] for name in ("model", "dataset", "protocol", "label_delay", "origin")},
            **{name: tags[name] for name in ("variant", "conditions", "group")},
            "seed": int(parameters["seed"]),
            "run_id": run.info.run_id,
            **{name: value for name, value in sorted(run.data.metrics.items()) if "/" not in name},
        }
        rows.setdefault(tags["key"], row)
    return pd.DataFrame(list(rows.values()))


def load_model(store: Store, run_id: str) -> SavedModel:
    """`run_id` may be the start of an id. A parent run stands for its seed with the best validation score."""
    run = _find(store, run_id.strip().lower())
    if run.data.tags["role"] == "parent":
        seeds = store.runs(run.info.experiment_id, "FINISHED", role="run", group=run.data.tags["group"])
        run = max(seeds, key=lambda seed: seed.data.metrics["val_score"], default=run)
    if run.info.status != "FINISHED" or "val_score" not in run.data.metrics:
        raise UserError(f"The run {run.info.run_id} ({run.info.run_name}) has no trained model: it did not finish one.")
    if run.data.tags["purpose"] == "tuning":
        raise UserError(f"The run {run.info.run_id} is a tuning trial, which keeps no weights. Run its settings first.")
    with tempfile.TemporaryDirectory(dir=store.scratch) as scratch:
        saved = SavedModel.load(store.download(run.info.run_id, FOLDER_NAME, Path(scratch)))
    if model_code(saved.name) == run.data.params["code_fingerprint"]:
        return saved
    note = f"The code of {saved.name} has changed since this run, so its weights may no longer suit it. Train it again."
    return replace(saved, notes=(note,))


def _find(store: Store, start: str) -> "Run":
    from mlflow.exceptions import MlflowException

    if len(start) == WHOLE_ID and start.isalnum():
        with suppress(MlflowException):
            if "run_format" in (run := store.client.get_run(start)).data.tags:
                return run
    runs = list(store.runs())
    found = [run for run in runs if run.info.run_id.startswith(start) and len(start) >= SHORTEST_ID]
    if len(found) == 1:
        return found[0]
    if not runs:
        raise UserError(f"There are no runs in {store.address}. Train with `benchmark run`, or name the --workspace.")
    if found:
        raise UserError(f"{len(found)} runs have an id that starts with {start!r}. Give more of it.")
    trained = [run for run in runs if run.data.tags["role"] == "run" and run.info.status == "FINISHED"]
    raise unknown("run", start, [f"{run.info.run_id[:8]} ({run.info.run_name})" for run in trained[:8]])
