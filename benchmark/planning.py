"""Runs with their data, their keys and what they are likely to cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import joblib
import numpy as np
import psutil
import torch

from benchmark.candidates import MOST_SOURCE_PAIRS
from benchmark.datasets.dataset import Dataset
from benchmark.identity import Identity, is_neural
from benchmark.models.model import Model
from benchmark.plugins import MODELS
from benchmark.problem import CACHE_SHARE_OF_MEMORY
from benchmark.results import RunResult
from benchmark.specs import RunSpec
from benchmark.splits import RECENT

if TYPE_CHECKING:
    from mlflow.entities import Run

# Rough costs on one core. They order runs and size the pool until a finished run gives a measurement.
SECONDS_PER_SAMPLE, SECONDS_PER_EDGE = 0.003, 6e-6
BYTES_PER_PROCESS, WORKING_BYTES_PER_EDGE, CACHED_BYTES_PER_EDGE = 700 << 20, 20_000, 150
EPOCHS_LIKE_ONE_FIT = 10
BYTES_PER_TEST_SCORE = 8
SECONDS_WORTH_WORKERS = 20
SMALL_GRAPH_EDGES = 5000
"""Below this many edges in a window, Python's overhead rules and a second thread gains nothing."""
THREADS_FOR_A_LARGE_GRAPH = 8
PROCESSES_PER_GPU_FOR_SMALL_GRAPHS = 4


@dataclass(frozen=True, eq=False)
class PlannedRun:
    spec: RunSpec
    dataset: Dataset
    source: Dataset | None
    """The data set of `spec.trained_on`."""
    identity: Identity
    done: RunResult | None = None
    alike: Sequence["Run"] = ()
    """Finished runs of the same model under the same conditions."""

    @cached_property
    def edges(self) -> float:
        """In an average window of the data trained on."""
        windows = (self.source or self.dataset).windows
        return fmean(len(windows[int(position)].source) for position in np.linspace(0, len(windows) - 1, 32))

    @cached_property
    def seconds(self) -> float:
        spec = self.spec
        # Early stopping usually ends a run after a few times its patience.
        epochs = min(spec.epochs, 3 * (spec.patience or spec.epochs))
        if not is_neural(spec.model):
            epochs = 1 if MODELS.load(spec.model).fit is Model.fit else EPOCHS_LIKE_ONE_FIT
        if self.alike:
            return epochs * fmean(_seconds_per_epoch(run.data.metrics, epochs) for run in self.alike)
        samples = (self.source or self.dataset).rules.cuts[1]
        return epochs * samples * (SECONDS_PER_SAMPLE + SECONDS_PER_EDGE * self.edges)

    @cached_property
    def memory(self) -> float:
        cached = CACHED_BYTES_PER_EDGE * self.edges * len(self.dataset)
        most_cached = CACHE_SHARE_OF_MEMORY * psutil.virtual_memory().total
        guess = BYTES_PER_PROCESS + WORKING_BYTES_PER_EDGE * self.edges + min(cached, most_cached)
        if self.spec.test:
            guess += BYTES_PER_TEST_SCORE * _test_scores(self.dataset, self.edges)
        return max([guess, *(run.data.metrics["peak_memory_mb"] * (1 << 20) for run in self.alike)])


class Layout(NamedTuple):
    """Worker processes, and the threads of each. With no workers, the command computes in its own process."""

    processes: int
    threads: int


def choose_layout(
    runs: Sequence[PlannedRun], jobs: int | None, devices: Sequence[torch.device], spent: float = 0
) -> Layout:
    """`jobs` is what the user asked for. It is lowered to what the cores and the free memory allow.

    The seconds `spent` on earlier runs count too: a study that sends its runs in small batches is still a long job.
    """
    if not runs or any(run.spec.efficiency for run in runs):
        return Layout(0, torch.get_num_threads())
    cores, is_small = joblib.cpu_count(), max(run.edges for run in runs) < SMALL_GRAPH_EDGES
    # A small graph gets one thread wherever it runs, so that not even rounding depends on the number of workers.
    own_process = Layout(0, 1 if is_small else torch.get_num_threads())
    if jobs == 1 or (jobs is None and spent + sum(run.seconds for run in runs) < SECONDS_WORTH_WORKERS):
        return own_process
    if devices[0].type == "cuda":
        wanted = len(devices) * (PROCESSES_PER_GPU_FOR_SMALL_GRAPHS if is_small else 1)
    else:
        wanted = cores if is_small else cores // THREADS_FOR_A_LARGE_GRAPH
    fitting = int(psutil.virtual_memory().available // max(run.memory for run in runs))
    processes = max(1, min(jobs or wanted, cores, fitting, len(runs)))
    if is_small:
        return own_process if jobs is None and processes == 1 else Layout(processes, 1)
    # Even one large run gets a worker, so that the command outlives it if it exhausts memory.
    return Layout(processes, min(cores // processes, torch.get_num_threads()))


def _test_scores(dataset: Dataset, edges: float) -> float:
    """At most about this many edge scores are held until the test split ends."""
    rules, roster = dataset.rules, dataset.roster
    from_attackers = min(len(np.unique(dataset.attacks.source)) * len(roster), MOST_SOURCE_PAIRS)
    all_pairs = roster.hosts * (roster.hosts + len(roster.schema.kinds))
    candidates = all_pairs if rules.candidates == "all" else RECENT * edges + from_attackers
    return candidates * (rules.cuts[2] - rules.cuts[1])


def _seconds_per_epoch(metrics: dict[str, float], otherwise: int) -> float:
    # A resumed run's `seconds` cover only its last start.
    return max(metrics["seconds"], metrics.get("train_seconds", 0)) / metrics.get("epochs_trained", otherwise)
