"""What a model costs in time and memory, measured as in section 4.7 of the paper."""

import copy
import hashlib
import os
import platform
import time
import tracemalloc
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch

from benchmark.datasets.rules import Task
from benchmark.devices import MEGABYTE
from benchmark.models.model import Model
from benchmark.models.neural import NeuralModel
from benchmark.problem import Problem
from benchmark.training import make_optimizer, train_epoch

TIMED_SAMPLES = 32


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    # A digest tells machines apart without putting their names in a report that is passed on.
    machine = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
    return f"{platform.machine()} CPU (machine {machine}), threads: {torch.get_num_threads()}"


def measure_efficiency(
    make_model: Callable[[], Model],
    problem: Problem,
    tasks: Sequence[Task],
    epochs: int,
    on_step: Callable[[float], None],
) -> dict[str, float]:
    """One untimed pass comes first, so that no model pays for the graphs or compiled code that the next one finds."""
    model, device = make_model(), problem.device
    history = model.settings.history
    if isinstance(model, NeuralModel):
        optimizer = make_optimizer(model)

        def train(epoch: int) -> None:
            train_epoch(model, optimizer, problem, tasks, 0, epoch, lambda done: on_step(done * epochs / (epochs + 1)))

        train(0)
        seconds = fmean(_seconds(device, train, epoch) for epoch in range(1, epochs + 1))
        metrics = {"parameters": float(sum(parameter.numel() for parameter in model.parameters()))}
        metrics["train_memory_mb"] = _peak_megabytes(device, lambda: _two_steps(make_model(), problem, tasks))
    else:
        examples = problem.examples("train", history), problem.examples("validation", history)
        model.fit(*examples)
        seconds = _seconds(device, make_model().fit, *examples)
        metrics = {"train_memory_mb": _peak_megabytes(device, lambda: make_model().fit(*examples))}

    def score_twice(target: int) -> float:
        sample = problem.past(target, history), problem.candidates(target)
        model.score(*sample)
        return _seconds(device, model.score, *sample)

    targets = problem.targets["test"]
    spread = targets[np.linspace(0, len(targets) - 1, min(len(targets), TIMED_SAMPLES)).round().astype(int)]
    metrics |= {"seconds_per_epoch": seconds, "inference_ms": 1000 * fmean(map(score_twice, spread.tolist()))}
    largest = problem.example(_largest(problem, targets, history), history)
    model.score(largest.past, largest.candidates)
    weights = sum(tensor.nbytes for tensor in model.weights().values()) / MEGABYTE
    working = _peak_megabytes(device, lambda: model.score(largest.past, largest.candidates))
    return metrics | {"inference_memory_mb": weights + working}


def _two_steps(model: Model, problem: Problem, tasks: Sequence[Task]) -> None:
    """On the largest sample. The second step runs with the optimiser's state in place."""
    assert isinstance(model, NeuralModel)
    narrowed = copy.copy(problem)
    narrowed.targets = {"train": np.repeat(_largest(problem, problem.targets["train"], model.settings.history), 2)}
    train_epoch(model, make_optimizer(model), narrowed, tasks, 0, 0)


def _largest(problem: Problem, targets: np.ndarray, history: int) -> int:
    edges_so_far = np.cumsum([0, *(len(window.source) for window in problem.dataset.windows)])
    return int(targets[np.argmax(edges_so_far[targets] - edges_so_far[(targets - history).clip(0)])])


def _seconds(device: torch.device, work: Callable[..., object], *arguments: object) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    started = now()
    work(*arguments)
    return now() - started


def _peak_megabytes(device: torch.device, work: Callable[[], object]) -> float:
    """The most that the work holds at once. Resident memory would mostly show what the process did before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / MEGABYTE
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler announces each start and stop.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        try:
            work()
            outside_torch = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    changes = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return float(np.cumsum([0, *(size for _, size in changes)]).max() + outside_torch) / MEGABYTE
