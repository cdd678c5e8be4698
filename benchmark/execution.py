"""Carry out one run: fit, test and record."""

import math
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from benchmark import saved_model, score_sheet
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.datasets.rules import Task
from benchmark.devices import PeakMemory
from benchmark.evaluation import evaluate, forecasts, validation_metrics
from benchmark.identity import Identity
from benchmark.models.candidate_leak import CandidateLeak
from benchmark.models.model import Model, ModelSettings
from benchmark.models.neural import NeuralModel
from benchmark.plugins import MODELS
from benchmark.problem import Problem
from benchmark.results import RunResult
from benchmark.specs import RunSpec
from benchmark.store import Store
from benchmark.tracking import TrackedRun, experiment_name
from benchmark.training import Schedule, train

OnStep = Callable[[float], None]
"""Told how many epochs are done, in fractions."""


class Executor:
    """Runs one after another on one device. Runs under the same conditions share their samples."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._problem: tuple[str, Problem] | None = None
        self._leak_metrics: dict[str, dict[str, float]] = {}

    def execute(self, spec: RunSpec, identity: Identity, dataset: Dataset, on_step: OnStep, force: bool) -> RunResult:
        """A failure of the model is recorded and returned. An interruption is recorded and raised."""
        store = self._store
        checkpoint = store.workspace / "checkpoints" / f"{identity.key}.safetensors"
        with store.lock(identity.key):
            earlier = list(store.runs(store.experiment(experiment_name(dataset)), key=identity.key))
            finished = [run for run in earlier if run.info.status == "FINISHED"]
            if force:
                checkpoint.unlink(missing_ok=True)
            elif finished:
                return RunResult.reused(spec, finished[0])
            resumable = earlier and earlier[0].info.status in ("RUNNING", "KILLED") and not force
            run = TrackedRun(store, spec, identity, dataset, earlier[0] if resumable else None)
            try:
                metrics = self._fit_and_test(spec, identity, dataset, run, checkpoint, on_step)
            except Exception as error:
                reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                # A full disk stops MLflow too. The next command then closes the run.
                with suppress(Exception):
                    run.fail(reason, traceback.format_exc())
                return RunResult(spec, "failed", run.id, error=reason)
            except BaseException:
                run.interrupt()
                raise
            checkpoint.unlink(missing_ok=True)
            return RunResult(spec, "finished", run.id, metrics)

    def _fit_and_test(
        self, spec: RunSpec, identity: Identity, dataset: Dataset, run: TrackedRun, checkpoint: Path, on_step: OnStep
    ) -> dict[str, float]:
        started = time.perf_counter()
        with PeakMemory(self._device) as memory, tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            files, problem = Path(folder), self._problem_for(spec, identity, dataset)
            model = make_model(spec, problem)
            tasks = judged_tasks(model, dataset)
            metrics = _fit(model, problem, tasks, spec, run, checkpoint, on_step)
            if spec.test:
                fitted = time.perf_counter()
                sheet = evaluate(problem, "test", forecasts(model, problem, "test"), tasks)
                metrics |= {"test_seconds": time.perf_counter() - fitted, **sheet.metrics()}
                metrics |= self._candidate_leak(identity, problem)
                sheet.save(files / score_sheet.FILE_NAME)
            given = spec.data.parsed_settings().model_dump(mode="json", exclude_defaults=True)
            saved = saved_model.SavedModel(spec.model, model, problem.scaler, problem.label_delay, dataset.name, given)
            saved.save(files / saved_model.FOLDER_NAME)
            metrics |= {"seconds": time.perf_counter() - started, **memory.metrics()}
            metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
            tags = {"device": str(self._device), "threads": str(torch.get_num_threads())}
            run.log(metrics, {"candidate_fingerprint": problem.candidate_fingerprint}, tags)
            run.finish(files)
        return metrics

    def _problem_for(self, spec: RunSpec, identity: Identity, dataset: Dataset) -> Problem:
        if self._problem is None or self._problem[0] != identity.conditions:
            self._problem = identity.conditions, Problem(dataset, spec.label_delay, self._device)
        return self._problem[1]

    def _candidate_leak(self, identity: Identity, problem: Problem) -> dict[str, float]:
        """What a rule with no training scores where the candidates hold the target's positives."""
        if problem.dataset.rules.candidates != "recent-and-target":
            return {}
        if identity.conditions not in self._leak_metrics:
            rule = CandidateLeak(problem.roster.schema, ModelSettings())
            metrics = evaluate(problem, "test", forecasts(rule, problem, "test"), ["edge"]).metrics()
            names = ("ap", "auc", "hits_at_10")
            self._leak_metrics[identity.conditions] = {f"edge_leak_rule_{n}": metrics[f"edge_{n}"] for n in names}
        return self._leak_metrics[identity.conditions]


def make_model(spec: RunSpec, problem: Problem) -> Model:
    torch.manual_seed(spec.seed)
    model = MODELS.load(spec.model)(problem.roster.schema, spec.parsed_settings())
    return model.to(problem.device) if isinstance(model, NeuralModel) else model


def judged_tasks(model: Model, dataset: Dataset) -> list[Task]:
    tasks = [task for task in dataset.rules.tasks if task in model.tasks]
    if not tasks:
        raise UserError(f"The model learns only the {model.tasks[0]} task, which {dataset.name} does not have.")
    return tasks


def _fit(
    model: Model, problem: Problem, tasks: list[Task], spec: RunSpec, run: TrackedRun, checkpoint: Path, on_step: OnStep
) -> dict[str, float]:
    """Returns the fitted model's validation metrics and what fitting cost."""
    if not isinstance(model, NeuralModel):
        started, history = time.perf_counter(), model.settings.history
        model.fit(problem.examples("train", history, spec.seed), problem.examples("validation", history))
        return {"train_seconds": time.perf_counter() - started, **validation_metrics(model, problem, tasks)}
    schedule = Schedule(spec.seed, spec.epochs, spec.patience)
    state = train(model, problem, tasks, schedule, checkpoint, on_step, lambda state: run.log_curves(state.epochs))
    run.log_curves(state.epochs, at_once=True)
    train_seconds = sum(epoch.metrics["train_seconds"] for epoch in state.epochs)
    return state.epochs[state.best_epoch - 1].metrics | {
        "best_epoch": state.best_epoch,
        "epochs_trained": len(state.epochs),
        "train_seconds": train_seconds,
        "seconds_per_epoch": train_seconds / len(state.epochs),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
