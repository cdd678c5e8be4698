"""The measurements of bench_training.py. Each runs in a fresh process and imports only what its side needs."""

import resource
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from benchmark.plugins import MODELS as REGISTRY
from benchmark.specs import DataSpec

if TYPE_CHECKING:
    from benchmark.datasets.dataset import Dataset
    from benchmark.problem import Problem

MODELS = ("ac-ode", "gcn-gru", "sage-gru", "gat-gru", "evolvegcn", "dysat", "tgat", "graph-ode")


@dataclass(frozen=True)
class Data:
    name: str = "random graphs"
    path: Path | None = None
    toy: dict[str, int] | None = None

    @property
    def label(self) -> str:
        return f"{self.name}, {self.toy or self.path or 'simulated'}"

    def open(self, workspace: Path) -> "Dataset":
        if not self.toy:
            return DataSpec(self.name, self.path).open(workspace)
        from dataclasses import replace

        from benchmark.toy import toy_dataset

        dataset = toy_dataset("hosts", **self.toy)
        # As in LANL, attacks are rare and the candidates are the recent pairs.
        rules = replace(dataset.rules, candidates="recent", negatives_per_positive=10)
        return replace(dataset, rules=rules, attacks=dataset.attacks[:: max(len(dataset.attacks) // 8, 1)])

    def prepare(self, workspace: Path) -> None:
        self.open(workspace)


@dataclass(frozen=True)
class Job:
    data: Data
    workspace: Path
    models: tuple[str, ...]
    samples: int
    same_allocator: bool
    repeats: int = 1


class Cost(NamedTuple):
    train: float
    """Seconds a sample, with its graphs built for the first time."""
    evaluate: float
    """Seconds a validation sample, with its graphs, candidates and metrics."""
    peak: int
    """The most bytes that the process has held so far."""
    growth: int


def per_sample(job: Job, reference: bool) -> dict[str, Cost]:
    dataset, costs = job.data.open(job.workspace), {}
    _model(job, job.models[0], dataset, reference)
    at_rest = psutil.Process().memory_info().rss
    for name in job.models:
        model, optimizer = _model(job, name, dataset, reference)
        # The first pass loads kernels and libraries, which a real run does once in thousands of steps.
        _pass(model, optimizer, _problem(dataset, 1))
        passes = [_pass(model, optimizer, _problem(dataset, job.samples)) for _ in range(job.repeats)]
        train, evaluate = map(median, zip(*passes, strict=True))
        costs[name] = Cost(train, evaluate, _peak(), _peak() - at_rest)
    return costs


def plain_loop(job: Job, seeds: int, epochs: int) -> None:
    """Every reference and seed in turn: train, keep the best epoch, and test. Nothing is logged or saved."""
    from benchmark.evaluation import evaluate, forecasts, validation_metrics
    from benchmark.problem import Problem
    from benchmark.training import train_epoch

    dataset = job.data.open(job.workspace)
    problem, tasks = Problem(dataset), dataset.rules.tasks
    for name in job.models:
        for seed in range(seeds):
            (model, optimizer), kept = _model(job, name, dataset, True, seed), []
            for epoch in range(epochs):
                train_epoch(model, optimizer, problem, tasks, seed, epoch)
                weights = {key: value.clone() for key, value in model.state_dict().items()}
                kept.append((validation_metrics(model, problem, tasks)["val_score"], weights))
            model.load_state_dict(max(kept, key=lambda each: each[0])[1])
            evaluate(problem, "test", forecasts(model, problem, "test"), tasks).metrics()


def many_candidates(job: Job, count: int) -> dict[str, tuple[float, int]]:
    import torch

    from benchmark.models.past import Candidates

    dataset, costs = job.data.open(job.workspace), {}
    problem, ends = _problem(dataset, 1), torch.randint(dataset.roster.hosts, (2, count))
    candidates = Candidates(ends[0], ends[1], torch.from_numpy(dataset.roster.relation_of(*ends.numpy())))
    for name in job.models:
        model, _ = _model(job, name, dataset, False)
        for target in (len(dataset) - 1, len(dataset)):
            started = time.perf_counter()
            model.score(problem.past(target, model.settings.history), candidates)
        costs[name] = time.perf_counter() - started, _peak()
    return costs


def _pass(model: Any, optimizer: Any, problem: "Problem") -> tuple[float, float]:
    from benchmark.evaluation import validation_metrics
    from benchmark.training import train_epoch

    tasks, started = problem.dataset.rules.tasks, time.perf_counter()
    train_epoch(model, optimizer, problem, tasks, seed=0, epoch=0)
    trained = time.perf_counter()
    validation_metrics(model, problem, tasks)
    ended, targets = time.perf_counter(), problem.targets
    return (trained - started) / len(targets["train"]), (ended - trained) / len(targets["validation"])


def _problem(dataset: "Dataset", samples: int) -> "Problem":
    from benchmark.problem import Problem

    problem = Problem(dataset)
    problem.targets = {split: targets[:samples] for split, targets in problem.targets.items()}
    return problem


def _model(job: Job, name: str, dataset: "Dataset", reference: bool, seed: int = 0) -> tuple[Any, Any]:
    import torch

    from benchmark.models.blocks.cpu import keep_freed_memory
    from benchmark.training import make_optimizer

    torch.manual_seed(seed)
    kind: Any = REGISTRY.load(name)
    settings = kind.Settings()
    if not reference:
        model = kind(dataset.schema, settings)
        return model, make_optimizer(model)

    from tests.reference import REFERENCES

    if job.same_allocator:
        keep_freed_memory()
    model = REFERENCES[name](dataset.schema, settings)
    return model, torch.optim.AdamW(model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
