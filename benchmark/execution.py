"""Compute one run: fit, test, and leave its files in the job's folder."""

import errno
import math
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from statistics import median_low

import torch
from filelock import FileLock

from benchmark import saved_model, score_sheet, transfer
from benchmark.checkpoint import Epoch, TrainingState
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.datasets.rules import Task
from benchmark.devices import PeakMemory
from benchmark.efficiency import measure_efficiency
from benchmark.evaluation import evaluate, forecasts, validation_metrics
from benchmark.identity import model_code, protocol_code
from benchmark.jobs import Job, Outcome, Step
from benchmark.models.candidate_leak import CandidateLeak
from benchmark.models.model import Model, ModelSettings
from benchmark.models.neural import NeuralModel
from benchmark.plugins import MODELS
from benchmark.problem import Problem
from benchmark.specs import RunSpec
from benchmark.training import Schedule, train
from benchmark.transfer import Problems

SECONDS_BETWEEN_STEPS = 0.5
OTHER_CODE = (
    "The code behind {model} differs between the command and its worker. If a file was edited, start the command or "
    "the Python session again: finished runs are kept. On a cluster, install the same version everywhere."
)


@dataclass(frozen=True)
class PrunedSchedule(Schedule):
    prune_below: tuple[float, ...] = ()

    def is_over(self, state: TrainingState) -> bool:
        return super().is_over(state) or self.prunes(state)

    def prunes(self, state: TrainingState) -> bool:
        if not 0 < len(state.epochs) <= len(self.prune_below) or super().is_over(state):
            return False
        return state.epochs[state.best_epoch - 1].metrics["val_score"] < self.prune_below[len(state.epochs) - 1]


class _Reporter:
    def __init__(self, send: Callable[[Step], None]) -> None:
        self._send, self._sent_at = send, time.monotonic()
        self.epochs: list[Epoch] = []

    def on_epoch(self, state: TrainingState) -> None:
        self.epochs = state.epochs

    def on_step(self, epochs_done: float) -> None:
        if time.monotonic() - self._sent_at > SECONDS_BETWEEN_STEPS:
            self._send(Step(epochs_done, self.epochs))
            self._sent_at = time.monotonic()


class Executor:
    """Runs one after another on one device. Runs under the same conditions share their samples."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._problems: tuple[str, Problems] | None = None
        self._leak_metrics: dict[str, dict[str, float]] = {}

    def perform(self, job: Job, send: Callable[[Step], None]) -> Outcome:
        planned = job.identity.parameters["code_fingerprint"], job.protocol_code
        if (model_code(job.spec.model), protocol_code(job.spec)) != planned:
            return Outcome(error=OTHER_CODE.format(model=job.spec.model), halts=True)
        send(Step())
        reporter = _Reporter(send)
        try:
            # The worker of a killed command may still hold the checkpoint. What a model prints is no result.
            with FileLock(job.lock), redirect_stdout(sys.stderr):
                return self._compute(job, reporter)
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                full = f"The disk of {job.folder.parent} is full. Free some space, and the same command resumes."
                return Outcome(error=full, halts=True)
            return Outcome(epochs=reporter.epochs, error=_reason(error), traceback=traceback.format_exc())

    def _compute(self, job: Job, reporter: _Reporter) -> Outcome:
        spec, started = job.spec, time.perf_counter()
        shutil.rmtree(job.files, ignore_errors=True)
        job.files.mkdir(parents=True)
        with PeakMemory(self._device) as memory:
            problems = self._problems_for(job)
            model = make_model(spec, problems.fit)
            tasks = judged_tasks(model, job.dataset)
            if spec.efficiency:
                metrics = measure_efficiency(
                    lambda: make_model(spec, problems.fit), problems.fit, tasks, spec.epochs, reporter.on_step
                )
            else:
                metrics = _fit(model, problems.fit, tasks, job, reporter)
                metrics |= self._test_and_save(model, problems, tasks, job) if spec.test else {}
            parameters = {"candidate_fingerprint": problems.test.candidate_fingerprint} if spec.test else {}
            metrics |= {"seconds": time.perf_counter() - started, **memory.metrics()}
        tags = {"device": str(self._device), "threads": str(torch.get_num_threads())}
        tags |= {"pruned": "true"} if "pruned" in metrics else {}
        defined = {name: value for name, value in metrics.items() if math.isfinite(value)}
        return Outcome(defined, parameters, tags, reporter.epochs)

    def _test_and_save(self, model: Model, problems: Problems, tasks: list[Task], job: Job) -> dict[str, float]:
        started, problem = time.perf_counter(), problems.test
        sheet = evaluate(problem, "test", forecasts(model, problem, "test"), tasks, problems.judged)
        metrics = {"test_seconds": time.perf_counter() - started, **sheet.metrics()}
        sheet.save(job.files / score_sheet.FILE_NAME)
        trained_on = problems.fit.dataset.name
        saved = saved_model.SavedModel(
            job.spec.model, model, problem.scaler, problem.label_delay, trained_on, job.dataset_settings
        )
        saved.save(job.files / saved_model.FOLDER_NAME)
        return metrics | self._candidate_leak(job.identity.conditions, problems)

    def _problems_for(self, job: Job) -> Problems:
        if self._problems is None or self._problems[0] != job.identity.conditions:
            self._problems = None
            delay, mask = job.spec.label_delay, job.spec.hidden_mask
            if mask is not None:
                problems = transfer.cross_host(job.dataset, mask, delay, self._device)
            elif job.source:
                problems = transfer.cross_scenario(job.source, job.dataset, delay, self._device)
            else:
                problem = Problem(job.dataset, delay, self._device)
                problems = Problems(problem, problem)
            self._problems = job.identity.conditions, problems
        return self._problems[1]

    def _candidate_leak(self, conditions: str, problems: Problems) -> dict[str, float]:
        """What a rule with no training scores where the candidates hold the target's positives."""
        problem = problems.test
        if problem.dataset.rules.candidates != "recent-and-target":
            return {}
        if conditions not in self._leak_metrics:
            rule = CandidateLeak(problem.roster.schema, ModelSettings())
            metrics = evaluate(problem, "test", forecasts(rule, problem, "test"), ["edge"], problems.judged).metrics()
            names = ("ap", "auc", "hits_at_10")
            self._leak_metrics[conditions] = {f"edge_leak_rule_{name}": metrics[f"edge_{name}"] for name in names}
        return self._leak_metrics[conditions]


def make_model(spec: RunSpec, problem: Problem) -> Model:
    torch.manual_seed(spec.seed)
    model = MODELS.load(spec.model)(problem.roster.schema, spec.parsed_settings())
    return model.to(problem.device) if isinstance(model, NeuralModel) else model


def judged_tasks(model: Model, dataset: Dataset) -> list[Task]:
    tasks = [task for task in dataset.rules.tasks if task in model.tasks]
    if not tasks:
        raise UserError(f"The model learns only the {model.tasks[0]} task, which {dataset.name} does not have.")
    return tasks


def _fit(model: Model, problem: Problem, tasks: list[Task], job: Job, reporter: _Reporter) -> dict[str, float]:
    """Returns the fitted model's validation metrics and what fitting cost."""
    spec = job.spec
    if not isinstance(model, NeuralModel):
        started, history = time.perf_counter(), model.settings.history
        model.fit(problem.examples("train", history, spec.seed), problem.examples("validation", history))
        return {"train_seconds": time.perf_counter() - started, **validation_metrics(model, problem, tasks)}
    schedule = PrunedSchedule(spec.seed, spec.epochs, spec.patience, spec.prune_below)
    checkpoint = job.folder / "checkpoint.safetensors"
    state = train(model, problem, tasks, schedule, checkpoint, reporter.on_step, reporter.on_epoch)
    reporter.on_epoch(state)
    seconds = [epoch.metrics["train_seconds"] for epoch in state.epochs]
    return state.epochs[state.best_epoch - 1].metrics | {
        "best_epoch": state.best_epoch,
        "epochs_trained": len(state.epochs),
        "train_seconds": sum(seconds),
        # Not the mean, as a first epoch builds the graphs and may compile the kernels.
        "seconds_per_epoch": median_low(seconds),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        **({"pruned": 1} if schedule.prunes(state) else {}),
    }


def _reason(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    # torch's allocator for the CPU raises a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
        return f"Out of memory. {error}".strip()
    return f"{type(error).__name__}: {error}"
