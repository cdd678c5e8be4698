"""Write one run to MLflow, under a parent that holds the means over its seeds."""

import json
import math
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from benchmark import __version__
from benchmark.checkpoint import Epoch
from benchmark.datasets.dataset import Dataset
from benchmark.formats import RUN_FORMAT
from benchmark.identity import Identity
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec
from benchmark.splits import describe_split, split_targets
from benchmark.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

SECONDS_BETWEEN_CURVE_UPDATES = 10
SUMMARY_METRICS = ("node_ap", "node_auc", "node_hits_at_10", "edge_ap", "edge_auc", "edge_hits_at_10")
LONGEST_TAG = 4000


def experiment_name(dataset: Dataset) -> str:
    return f"{dataset.name} · {dataset.rules.protocol}" + (" · simulated" if dataset.origin == "simulated" else "")


class TrackedRun:
    """Opens the run, or takes up again the one that was interrupted. The caller holds the lock of its key."""

    def __init__(
        self, store: Store, spec: RunSpec, identity: Identity, dataset: Dataset, interrupted: "Run | None" = None
    ) -> None:
        self._store, self._client, self._group = store, store.client, identity.group
        self._experiment = store.experiment(experiment_name(dataset))
        self._epochs_logged, self._logged_at = 0, time.monotonic()
        tags = _shared_tags(spec, identity, dataset)
        self._parent = self._find_or_make_parent(tags, identity)
        if interrupted:
            self.id: str = interrupted.info.run_id
            self._client.update_run(self.id, "RUNNING")
        else:
            tags |= {"role": "run", "key": identity.key, "mlflow.parentRunId": self._parent, **_versions()}
            tags["workspace"] = store.workspace_id
            self.id = self._create(f"{spec.variant} seed {spec.seed}", tags)
        given = spec.data.parsed_settings().model_dump(mode="json", exclude_defaults=True)
        self._parameters = identity.parameters | {f"dataset.{name}": value for name, value in given.items()}
        known = interrupted.data.params if interrupted else {}
        self.log(parameters={name: value for name, value in self._parameters.items() if name not in known})
        self._log_input(dataset)

    def log(
        self,
        metrics: Mapping[str, float] | None = None,
        parameters: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        self._log(self.id, [(metrics or {}, time.time(), 0)], parameters, tags)

    def log_curves(self, epochs: Sequence[Epoch], at_once: bool = False) -> None:
        """Points keep their own time, so MLflow drops those that a resumed run sends again."""
        if at_once or time.monotonic() - self._logged_at > SECONDS_BETWEEN_CURVE_UPDATES:
            points = [
                ({f"epoch/{name}": value for name, value in epoch.metrics.items()}, epoch.ended, step)
                for step, epoch in enumerate(epochs[self._epochs_logged :], self._epochs_logged + 1)
            ]
            self._log(self.id, points)
            self._epochs_logged, self._logged_at = len(epochs), time.monotonic()

    def finish(self, files: Path) -> None:
        self._client.log_artifacts(self.id, str(files))
        # The parent is brought up to date first: once the run counts as finished, nothing would do it.
        with self._store.lock(self._group):
            self._update_parent()
            self._client.set_terminated(self.id, "FINISHED")

    def fail(self, reason: str, details: str) -> None:
        self.log(tags={"error": reason[:LONGEST_TAG], "traceback": details[-LONGEST_TAG:]})
        self._client.set_terminated(self.id, "FAILED")

    def interrupt(self) -> None:
        self._client.set_terminated(self.id, "KILLED")

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        run_id: str = self._client.create_run(self._experiment, tags=dict(tags), run_name=name).info.run_id
        return run_id

    def _find_or_make_parent(self, tags: Mapping[str, str], identity: Identity) -> str:
        with self._store.lock(self._group):
            if parent := next(self._store.runs(self._experiment, role="parent", group=self._group), None):
                return str(parent.info.run_id)
            run_id = self._create(tags["variant"], {**tags, "role": "parent", "workspace": self._store.workspace_id})
            self._log(run_id, [], {name: value for name, value in identity.parameters.items() if name != "seed"})
            # It holds results and does no work, so it must never look as if it were running.
            self._client.set_terminated(run_id, "FINISHED")
            return run_id

    def _update_parent(self) -> None:
        by_key: dict[str, dict[str, float]] = {}
        for run in self._store.runs(self._experiment, role="run", group=self._group):
            if run.info.status == "FINISHED" or run.info.run_id == self.id:
                by_key.setdefault(run.data.tags["key"], run.data.metrics)
        seeds = list(by_key.values())
        names = [name for name in seeds[0] if "/" not in name and all(name in seed for seed in seeds)]
        summary = {name: fmean(seed[name] for seed in seeds) for name in names} | {"seeds": len(seeds)}
        if len(seeds) > 1:
            summary |= {f"{name}_std": stdev(seed[name] for seed in seeds) for name in SUMMARY_METRICS if name in names}
        self._log(self._parent, [(summary, time.time(), 0)])

    def _log_input(self, dataset: Dataset) -> None:
        from mlflow import entities

        source = json.dumps({"uri": dataset.name})
        profile = json.dumps({"events": dataset.reading.events, "hosts": dataset.roster.hosts, "windows": len(dataset)})
        data = entities.Dataset(dataset.name, dataset.fingerprint[:16], "local", source, profile=profile)
        context = entities.InputTag("mlflow.data.context", dataset.origin)
        with self._store.lock("inputs"):
            for run_id in (self.id, self._parent):
                self._client.log_inputs(run_id, [entities.DatasetInput(data, [context])])

    def _log(
        self,
        run_id: str,
        points: Iterable[tuple[Mapping[str, float], float, int]],
        parameters: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """One batch. An undefined metric is left out."""
        from mlflow.entities import Metric, Param, RunTag

        metrics = [
            Metric(name, float(value), int(moment * 1000), step)
            for values, moment, step in points
            for name, value in values.items()
            if math.isfinite(value)
        ]
        params = [Param(name, str(value)) for name, value in (parameters or {}).items()]
        self._client.log_batch(run_id, metrics, params, [RunTag(name, value) for name, value in (tags or {}).items()])


def data_card(dataset: Dataset) -> dict[str, Any]:
    """What a report says about the data, so that it needs the runs alone."""
    return {
        "events": dataset.reading.events,
        "attack_events": dataset.reading.attack_events,
        "hosts": dataset.roster.hosts,
        "windows": len(dataset),
        "window_seconds": dataset.schema.window_seconds,
        "candidates": dataset.rules.candidates,
        "splits": {split: describe_split(dataset, targets) for split, targets in split_targets(dataset).items()},
    }


def _shared_tags(spec: RunSpec, identity: Identity, dataset: Dataset) -> dict[str, str]:
    return {
        "run_format": str(RUN_FORMAT),
        "group": identity.group,
        "conditions": identity.conditions,
        "variant": spec.variant,
        "floor": str(MODELS.load(spec.model).floor).lower(),
        "origin": dataset.origin,
        "fallback_cuts": str(dataset.rules.fallback_cuts).lower(),
        "data_card": json.dumps(data_card(dataset)),
        "mlflow.note.content": "\n\n".join(notes_on(dataset))[:LONGEST_TAG],
    }


def notes_on(dataset: Dataset) -> list[str]:
    origin = {
        "simulated": "The data is simulated: these are no results on a real network.",
        "partial": f"The data is a part of the {dataset.name} release: these are no results on the whole of it.",
    }
    return [*([origin[dataset.origin]] if dataset.origin in origin else []), *dataset.rules.notes]


@cache
def _versions() -> dict[str, str]:
    libraries = {f"version.{name}": version(name) for name in ("torch", "dgl", "numpy", "scikit-learn", "mlflow")}
    return {"version.benchmark": __version__, "version.python": platform.python_version(), **libraries}
