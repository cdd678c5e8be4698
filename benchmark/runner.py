"""Take a list of runs to their results, doing only what is not done yet."""

import logging
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from benchmark.cluster import Cluster
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.devices import devices_for
from benchmark.dispatch import Dispatch
from benchmark.identity import identify
from benchmark.jobs import Pool
from benchmark.planning import Layout, PlannedRun, choose_layout
from benchmark.plugins import plugin_files
from benchmark.pools import LocalWorkers, OwnProcess
from benchmark.progress import RunProgress
from benchmark.results import RunResult
from benchmark.run_data import RunData, cautions_for
from benchmark.specs import DataSpec, RunSpec
from benchmark.store import Store
from benchmark.tracking import add_tags, close_abandoned_runs, is_summarised, summarise_seeds
from benchmark.worker import Setup

if TYPE_CHECKING:
    from mlflow.entities import Run


class Runner:
    """Inside `with runner:`, workers and their samples are kept from one `run` to the next."""

    def __init__(
        self,
        workspace: Path,
        device: str = "auto",
        force: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UserError(f"jobs must be at least 1, not {jobs}.")
        if jobs and scheduler:
            raise UserError("Give --jobs or --scheduler, not both: the cluster decides how many runs go at once.")
        self.workspace, self.force, self.jobs, self.scheduler = workspace.absolute(), force, jobs, scheduler
        # The GPUs of a cluster need not be on this machine.
        self._device, self.devices = device, devices_for("auto" if scheduler and device.startswith("cuda") else device)
        self.data = RunData(self.workspace)
        self._store: Store | None = None
        self._pool: Pool | None = None
        self._users = 0
        self._said: set[str] = set()
        self._done_here: dict[str, float] = {}
        """The seconds that each run took, by key. `force` repeats none of them."""

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._users -= 1
        if failure or not self._users:
            self._close_pool()

    @property
    def store(self) -> Store:
        """Opened late, so that a mistake in the request is told at once."""
        self._store = self._store or Store(self.workspace)
        return self._store

    def dataset(self, spec: DataSpec) -> Dataset:
        return self.data.whole(spec)

    def identify(self, specs: Sequence[RunSpec]) -> list[PlannedRun]:
        """Check everything and read the data, without opening MLflow."""
        return [
            PlannedRun(spec, *data, identify(spec, *data, self.devices[0]))
            for spec in specs
            for data in [self.data.of(spec)]
        ]

    def plan(self, specs: Sequence[RunSpec]) -> list[PlannedRun]:
        """The runs, each with its result if it is finished already."""
        runs = self.identify(specs)
        return self._matched(runs, self._finished(runs))

    def layout(self, runs: Sequence[PlannedRun]) -> Layout | None:
        """How these runs would be spread over this machine. None if they go to a cluster."""
        if self.scheduler and not any(run.spec.efficiency for run in runs):
            return None
        return choose_layout(runs, self.jobs, self.devices, sum(self._done_here.values()))

    def run(self, specs: Sequence[RunSpec]) -> list[RunResult]:
        """Results in the order of `specs`. A run that fails does not stop the others."""
        runs = self.identify(specs)
        with self, _terminate_as_interrupt():
            self._warm_up(runs)
            with self._recording():
                finished = self._finished(runs)
                plan = self._matched(runs, finished)
                results = self._reuse(plan, finished)
                results |= self._compute(plan, len(results))
        return [replace(results[run.identity.key], spec=run.spec) for run in plan]

    def _finished(self, runs: Sequence[PlannedRun]) -> list["Run"]:
        """With their parents, newest first within each group."""
        places = dict.fromkeys((run.identity.conditions, run.spec.purpose) for run in runs)
        return [
            found
            for conditions, purpose in places
            for found in self.store.runs(None, "FINISHED", conditions=conditions, purpose=purpose)
        ]

    def _matched(self, runs: Sequence[PlannedRun], finished: Sequence["Run"]) -> list[PlannedRun]:
        by_key, alike = _newest_by_key(finished), defaultdict(list)
        for found in by_key.values():
            alike[found.data.tags["conditions"], found.data.params["model"]].append(found)
        return [
            replace(run, done=done, alike=alike[run.identity.conditions, run.spec.model])
            for run in runs
            for key in [run.identity.key]
            for is_reusable in [key in by_key and (not self.force or key in self._done_here)]
            for done in [RunResult.reused(run.spec, by_key[key]) if is_reusable else None]
        ]

    def _reuse(self, plan: Sequence[PlannedRun], finished: Sequence["Run"]) -> dict[str, RunResult]:
        by_key, by_group = _newest_by_key(finished), defaultdict(list)
        for found in finished:
            by_group[found.data.tags["group"]].append(found)
        for run in plan:
            if run.done:
                add_tags(self.store, by_key[run.identity.key], run.spec.tags)
        # A command that was killed may have left a parent behind its seeds.
        for run in {run.identity.group: run for run in plan if run.done}.values():
            if not is_summarised(by_group[run.identity.group]):
                summarise_seeds(self.store, run)
        return {run.identity.key: run.done for run in plan if run.done}

    def _compute(self, plan: Sequence[PlannedRun], reused: int) -> dict[str, RunResult]:
        to_do = list({run.identity.key: run for run in plan if not run.done}.values())
        with RunProgress(to_do, self._said) as progress:
            for run in {(run.dataset, run.source, run.spec.purpose): run for run in plan}.values():
                for caution in cautions_for(run):
                    progress.say_once(f"Note: {caution}")
            if reused:
                progress.say(f"Reusing {reused} finished runs. --force runs them again.")
            if not to_do:
                return {}
            pool = self._pool_for(to_do)
            if isinstance(pool, Cluster) and not pool.threads:
                progress.say_once("The cluster has no workers yet. The runs wait for them.")
            if pool.room < min(self.jobs or 0, len(to_do)) and not to_do[0].spec.efficiency:
                progress.say_once(f"Using {pool.room} of {self.jobs} jobs: cores and free memory allow no more.")
            results = Dispatch(self.store, pool, progress, self.force).run(to_do)
        self._done_here |= {key: result.metrics.get("seconds", 0) for key, result in results.items()}
        return results

    def _warm_up(self, runs: Sequence[PlannedRun]) -> None:
        """Workers import torch on the other cores while this process opens MLflow."""
        if self._store is None and not self.scheduler and isinstance(pool := self._pool_for(runs), LocalWorkers):
            pool.warm_up(pool.room - 1)

    def _pool_for(self, runs: Sequence[PlannedRun]) -> Pool:
        layout, pool = self.layout(runs), self._pool
        setup = Setup(self.workspace, self._device, plugin_files(), tuple({run.spec.model for run in runs}))
        if layout is None:
            if not isinstance(pool, Cluster):
                pool = Cluster(str(self.scheduler), setup, self.store.workspace_id)
        elif not layout.processes:
            if not isinstance(pool, OwnProcess) or pool.threads != layout.threads:
                pool = OwnProcess(self.devices[0], layout.threads)
        elif isinstance(pool, LocalWorkers) and pool.threads == layout.threads:
            pool.room = layout.processes
        else:
            pool = LocalWorkers(setup, *layout)
        if pool is not self._pool:
            self._close_pool()
        self._pool = pool
        return pool

    def _close_pool(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()

    @contextmanager
    def _recording(self) -> Iterator[None]:
        store = self.store
        from mlflow.exceptions import MlflowException

        # It would print a traceback for each error that it then raises.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
        try:
            close_abandoned_runs(store)
            yield
        except MlflowException as error:
            reason = error.message.replace(store.uri, store.address).partition("\n")[0]
            raise UserError(f"MLflow at {store.address} cannot record: {reason}\nThe same command resumes.") from error
        except BaseException:
            # A full disk stops MLflow too. The next command then closes the runs.
            with suppress(Exception):
                close_abandoned_runs(store)
            raise


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """`kill` and a batch system's time limit then close the runs as Ctrl-C does."""
    is_free = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_free:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if is_free:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _newest_by_key(finished: Sequence["Run"]) -> dict[str, "Run"]:
    return {run.data.tags["key"]: run for run in reversed(finished) if "key" in run.data.tags}
