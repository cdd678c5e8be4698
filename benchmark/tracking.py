"""Write one run to MLflow, under a parent that holds the means over its seeds."""

import json
import math
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from benchmark import __version__
from benchmark.checkpoint import Epoch
from benchmark.code_fingerprint import digest
from benchmark.datasets.dataset import Dataset
from benchmark.formats import RUN_FORMAT
from benchmark.jobs import Outcome
from benchmark.planning import PlannedRun
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec
from benchmark.splits import describe_split, split_targets
from benchmark.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

SECONDS_BETWEEN_CURVE_UPDATES = 10
SUMMARY_METRICS = ("node_ap", "node_auc", "node_hits_at_10", "edge_ap", "edge_auc", "edge_hits_at_10")
LONGEST_TAG = 4000

Point = tuple[Mapping[str, float], float, int]
"""Metrics with their Unix time and step."""


def experiment_name(dataset: Dataset) -> str:
    return f"{dataset.name} · {dataset.rules.protocol}" + (" · simulated" if dataset.origin == "simulated" else "")


class TrackedRun:
    """Opens the run, or takes up again the one that was interrupted. The caller holds the lock of its key."""

    def __init__(self, store: Store, planned: PlannedRun, interrupted: str | None = None) -> None:
        self._store, self._client, self._planned = store, store.client, planned
        self._experiment = store.experiment(experiment_name(planned.dataset))
        self._epochs_logged, self._logged_at = 0, time.monotonic()
        spec, identity = planned.spec, planned.identity
        given = {f"dataset.{name}": value for name, value in spec.data.changed_settings().items()}
        parameters = identity.parameters | given
        if interrupted:
            self.id = interrupted
            self._client.update_run(self.id, "RUNNING")
            known = self._client.get_run(self.id).data.params
            _log(store, self.id, [], {name: parameters[name] for name in parameters.keys() - known.keys()}, spec.tags)
        else:
            tags = _shared_tags(planned) | {"workspace": store.workspace_id}
            own = {"role": "run", "key": identity.key, "mlflow.parentRunId": self._find_or_make_parent(tags)}
            self.id = self._create(_run_name(spec), {**spec.tags, **tags, **own, **_versions()})
            _log(store, self.id, [], parameters)
        self._log_input(self.id)

    def log_curves(self, epochs: Sequence[Epoch]) -> None:
        if time.monotonic() - self._logged_at > SECONDS_BETWEEN_CURVE_UPDATES and len(epochs) > self._epochs_logged:
            _log(self._store, self.id, self._new_points(epochs))
            self._epochs_logged, self._logged_at = len(epochs), time.monotonic()

    def finish(self, outcome: Outcome, files: Path) -> None:
        points = [*self._new_points(outcome.epochs), (outcome.metrics, time.time(), 0)]
        _log(self._store, self.id, points, outcome.parameters, outcome.tags)
        if any(files.iterdir()):
            self._client.log_artifacts(self.id, str(files))
        self._client.set_terminated(self.id, "FINISHED")

    def fail(self, outcome: Outcome) -> None:
        tags = {"error": str(outcome.error)[:LONGEST_TAG], "traceback": outcome.traceback[-LONGEST_TAG:]}
        _log(self._store, self.id, self._new_points(outcome.epochs), tags=tags)
        self._client.set_terminated(self.id, "FAILED")

    def _new_points(self, epochs: Sequence[Epoch]) -> list[Point]:
        """Points keep their own time, so MLflow drops those that a resumed run sends again."""
        return [
            ({f"epoch/{name}": value for name, value in epoch.metrics.items()}, epoch.ended, step)
            for step, epoch in enumerate(epochs[self._epochs_logged :], self._epochs_logged + 1)
        ]

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        run_id: str = self._client.create_run(self._experiment, tags=dict(tags), run_name=name).info.run_id
        return run_id

    def _find_or_make_parent(self, tags: Mapping[str, str]) -> str:
        spec, identity = self._planned.spec, self._planned.identity
        with self._store.lock(identity.group):
            if parent := next(
                self._store.runs(self._experiment, "FINISHED", role="parent", group=identity.group), None
            ):
                return str(parent.info.run_id)
            run_id = self._create(_run_name(spec).replace(f" seed {spec.seed}", "", 1), {**tags, "role": "parent"})
            _log(
                self._store, run_id, [], {name: value for name, value in identity.parameters.items() if name != "seed"}
            )
            self._log_input(run_id)
            # It holds results and does no work, so it must never look as if it were running.
            self._client.set_terminated(run_id, "FINISHED")
            return run_id

    def _log_input(self, run_id: str) -> None:
        from mlflow import entities

        dataset = self._planned.dataset
        source = json.dumps({"uri": dataset.name})
        profile = json.dumps({"events": dataset.reading.events, "hosts": dataset.roster.hosts, "windows": len(dataset)})
        data = entities.Dataset(dataset.name, dataset.fingerprint[:16], "local", source, profile=profile)
        context = entities.InputTag("mlflow.data.context", dataset.origin)
        with self._store.lock("inputs"):
            self._client.log_inputs(run_id, [entities.DatasetInput(data, [context])])


def add_tags(store: Store, run: "Run", tags: Mapping[str, str]) -> None:
    if missing := {name: value for name, value in tags.items() if run.data.tags.get(name) != value}:
        _log(store, run.info.run_id, [], tags=missing)


def summarise_seeds(store: Store, planned: PlannedRun) -> None:
    """Give the run's parent the means over all its finished seeds."""
    group, experiment = planned.identity.group, store.experiment(experiment_name(planned.dataset))
    with store.lock(group):
        family = list(store.runs(experiment, "FINISHED", group=group))
        parent = next((run for run in family if run.data.tags["role"] == "parent"), None)
        seeds = [run.data.metrics for run in _seeds(family)]
        if not parent or not seeds:
            return
        names = [name for name in seeds[0] if "/" not in name and all(name in seed for seed in seeds)]
        summary = {name: fmean(seed[name] for seed in seeds) for name in names} | {"seeds": len(seeds)}
        if len(seeds) > 1:
            summary |= {f"{name}_std": stdev(seed[name] for seed in seeds) for name in SUMMARY_METRICS if name in names}
        _log(store, parent.info.run_id, [(summary, time.time(), 0)], tags={"summary_of": _summary_digest(family)})


def is_summarised(family: Sequence["Run"]) -> bool:
    """Whether the parent among the finished runs of one group is up to date with the others."""
    return _summary_digest(family) in (run.data.tags.get("summary_of") for run in family)


def close_abandoned_runs(store: Store) -> None:
    """A run whose lock is free has lost its command."""
    for run in list(store.runs(status="RUNNING", workspace=store.workspace_id)):
        tags = run.data.tags
        with suppress(Timeout), store.lock(tags.get("key") or tags.get("group") or tags["study"]).acquire(0):
            if store.client.get_run(run.info.run_id).info.status == "RUNNING":
                store.client.set_terminated(run.info.run_id, "KILLED")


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


def _run_name(spec: RunSpec) -> str:
    return spec.label + (f" ({spec.purpose})" if spec.purpose in ("tuning", "efficiency") else "")


def _shared_tags(planned: PlannedRun) -> dict[str, str]:
    spec, identity, dataset = planned.spec, planned.identity, planned.dataset
    return {
        "run_format": str(RUN_FORMAT),
        "group": identity.group,
        "conditions": identity.conditions,
        "purpose": spec.purpose,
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


def _seeds(family: Sequence["Run"]) -> list["Run"]:
    """The newest run of each seed, given newest first."""
    return list({run.data.tags["key"]: run for run in reversed(family) if run.data.tags["role"] == "run"}.values())


def _summary_digest(family: Sequence["Run"]) -> str:
    return digest(sorted(run.info.run_id for run in _seeds(family)))


def _log(
    store: Store,
    run_id: str,
    points: Iterable[Point],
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
    store.client.log_batch(run_id, metrics, params, [RunTag(name, value) for name, value in (tags or {}).items()])


@cache
def _versions() -> dict[str, str]:
    libraries = {f"version.{name}": version(name) for name in ("torch", "dgl", "numpy", "scikit-learn", "mlflow")}
    return {"version.benchmark": __version__, "version.python": platform.python_version(), **libraries}
