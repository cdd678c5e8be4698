"""Hand runs to a pool, and record what comes back."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from filelock import BaseFileLock, Timeout

from benchmark.datasets.errors import UserError
from benchmark.identity import protocol_code
from benchmark.jobs import Job, Outcome, Pool, Step
from benchmark.planning import PlannedRun
from benchmark.progress import RunProgress
from benchmark.results import RunResult
from benchmark.store import Store
from benchmark.tracking import TrackedRun, add_tags, experiment_name, summarise_seeds


@dataclass
class _Active:
    planned: PlannedRun
    job: Job
    lock: BaseFileLock
    interrupted: str | None
    """The id of the MLflow run to take up again."""
    tracked: TrackedRun | None = None


class Dispatch:
    """A run's lock is held from its start until MLflow has its end, so no other command repeats or closes it."""

    def __init__(self, store: Store, pool: Pool, progress: RunProgress, force: bool) -> None:
        self._store, self._pool, self._progress, self._force = store, pool, progress, force
        self._active: dict[str, _Active] = {}
        self._results: dict[str, RunResult] = {}
        self._left_in_group: Counter[str] = Counter()

    def run(self, runs: Sequence[PlannedRun]) -> dict[str, RunResult]:
        """Results by key. The longest runs start first, so that no worker is left alone with one at the end."""
        waiting = sorted(runs, key=lambda run: -run.seconds)
        self._left_in_group.update(run.identity.group for run in runs)
        try:
            while waiting or self._active:
                waiting = [run for run in waiting if len(self._active) >= self._pool.room or not self._take(run)]
                if waiting and not self._active:
                    self._progress.say_once("Waiting for runs that another command is working on.")
                if waiting or self._active:
                    self._pool.deliver(self._receive)
        except BaseException:
            self._pool.close()
            raise
        finally:
            for active in self._active.values():
                active.lock.release()
        return self._results

    def _take(self, planned: PlannedRun) -> bool:
        """False if another command has the run."""
        store, key = self._store, planned.identity.key
        lock = store.lock(key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        active = self._active[key] = _Active(planned, self._job(planned), lock, None)
        if self._force:
            shutil.rmtree(active.job.folder, ignore_errors=True)
        earlier = [] if self._force else list(store.runs(store.experiment(experiment_name(planned.dataset)), key=key))
        if finished := next((run for run in earlier if run.info.status == "FINISHED"), None):
            add_tags(store, finished, planned.spec.tags)
            self._end(active, RunResult.reused(planned.spec, finished))
            return True
        # On a shared server, an open run of another workspace may well be alive.
        latest = next((run for run in earlier if run.data.tags.get("workspace") == store.workspace_id), None)
        if latest and latest.info.status in ("RUNNING", "KILLED"):
            active.interrupted = latest.info.run_id
        self._pool.submit(active.job)
        return True

    def _job(self, planned: PlannedRun) -> Job:
        spec = planned.spec
        given = (spec.trained_on or spec.data).changed_settings()
        # The log may be a large DataFrame, and workers have its graphs.
        source = spec.trained_on and replace(spec.trained_on, data=None)
        light = replace(spec, data=replace(spec.data, data=None), trained_on=source)
        folder = self._store.workspace / "checkpoints" / planned.identity.key
        lock = self._store.lock(f"{planned.identity.key}-checkpoint").lock_file
        return Job(light, planned.identity, protocol_code(spec), planned.dataset, planned.source, given, folder, lock)

    def _receive(self, key: str, message: Step | Outcome) -> None:
        # On a cluster, a step can arrive after its run's outcome.
        if (active := self._active.get(key)) is None:
            return
        if isinstance(message, Outcome) and message.halts:
            raise UserError(message.error)
        spec = active.planned.spec
        run = active.tracked = active.tracked or TrackedRun(self._store, active.planned, active.interrupted)
        if isinstance(message, Step):
            self._progress.step(active.planned, message.epochs_done)
            run.log_curves(message.epochs)
        elif message.error:
            run.fail(message)
            self._end(active, RunResult(spec, "failed", run.id, error=message.error))
        else:
            run.finish(message, active.job.files)
            shutil.rmtree(active.job.folder, ignore_errors=True)
            self._end(active, RunResult(spec, "finished", run.id, message.metrics))

    def _end(self, active: _Active, result: RunResult) -> None:
        planned, identity = active.planned, active.planned.identity
        self._results[identity.key] = result
        del self._active[identity.key]
        active.lock.release()
        self._progress.ended(planned, result)
        self._left_in_group[identity.group] -= 1
        if not self._left_in_group[identity.group]:
            summarise_seeds(self._store, planned)
