"""Compute runs on a Dask cluster. Each thread of a Dask worker owns a process, as the threads of `--jobs` do.

Runs seed torch's one generator, so two cannot share a process, and a run that exhausts memory spares the Dask worker.
"""

import os
import pickle
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from benchmark.code_fingerprint import code_fingerprint, digest, files_of_plugin
from benchmark.datasets.errors import UserError
from benchmark.jobs import Job, Outcome, Receive
from benchmark.plugins import MODELS
from benchmark.worker import Setup, Worker

if TYPE_CHECKING:
    from distributed import Future

    from benchmark.pools import Inbox

CONNECT_SECONDS = 10
WORKSPACE_ID = Path("locks", "workspace-id")

_workers: dict[int, tuple[str, Worker]] = {}
"""On a Dask worker: for each thread, the command that it last served, and its process."""


class Cluster:
    room = 200
    """More than there are workers, so that an adaptive cluster sees the demand."""

    def __init__(self, address: str, setup: Setup, workspace_id: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UserError("--scheduler needs Dask: pip install 'attack-forecast-benchmark[cluster]'") from None
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._command, self._workspace_id = address, uuid.uuid4().hex, workspace_id
        copies = tuple(_copy_plugins(setup))
        self._setup = replace(setup, plugins=copies, first_on_path=tuple(copy.parent for copy in copies))
        self._futures: dict[str, Future[bytes]] = {}
        self._inbox: Inbox = SimpleQueue()
        self._client.subscribe_topic(self._command, lambda event: self._inbox.put(tuple(event[1])))

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def submit(self, job: Job) -> None:
        key = job.identity.key
        arguments = self._command, self._setup, self._workspace_id, key, pickle.dumps(job)
        self._futures[key] = self._client.submit(_perform, *arguments, key=f"{job.spec.model}-{uuid.uuid4().hex}")

    def deliver(self, receive: Receive) -> None:
        from benchmark.pools import deliver_next

        deliver_next(self._inbox, receive)
        if self._client.status != "running":
            raise self._lost()
        for key in [key for key, future in self._futures.items() if future.done()]:
            receive(key, self._outcome(self._futures.pop(key)))

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(self._futures.values()))
                self._client.run(_stop_processes, self._command, on_error="ignore")
        self._client.close()

    def _outcome(self, future: "Future[bytes]") -> Outcome:
        from distributed import KilledWorker

        if future.cancelled():
            raise self._lost()
        try:
            outcome: Outcome = pickle.loads(future.result())
        except KilledWorker as error:
            return Outcome(error=f"It was on {error.allowed_failures + 1} Dask workers when they died.")
        except Exception as error:
            return Outcome(error=f"A Dask worker cannot take up runs: {error}", halts=True)
        return outcome

    def _lost(self) -> UserError:
        return UserError(f"The Dask scheduler at {self._address} has gone. The same command resumes the runs.")


def _copy_plugins(setup: Setup) -> Iterator[Path]:
    """Copy the files of models into the workspace, which workers can reach, with their helpers beside them."""
    origins = {Path(MODELS.origin(name)): name for name in MODELS.names()}
    modules = {file: MODELS.load(origins[file]).__module__ for file in setup.plugins if file in origins}
    for file, module in modules.items():
        folder = setup.workspace / "cache" / "plugins" / digest([str(file), code_fingerprint(module)])
        for path in files_of_plugin(module):
            if path.is_relative_to(file.parent) and not (copy := folder / path.relative_to(file.parent)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copyfile(path, copy.with_suffix(f".{uuid.uuid4().hex}"))).replace(copy)
        yield folder / file.name


def _perform(command: str, setup: Setup, workspace_id: str, key: str, job: bytes) -> bytes:
    """The Dask task."""
    from distributed import get_worker

    dask_worker: Any = get_worker()
    marker = setup.workspace / WORKSPACE_ID
    if not marker.exists() or marker.read_text() != workspace_id:
        raise UserError(f"{dask_worker.address} does not see the workspace {setup.workspace}. Put it on a shared disk.")
    worker, task = _worker_for(command, setup), dask_worker.state.tasks[dask_worker.get_current_task()]

    def on_step(step: bytes) -> None:
        # Dask cannot stop a thread, so the task of a killed command has to notice for itself.
        if task.state == "cancelled":
            worker.stop()
        dask_worker.log_event(command, (key, step))

    return worker.perform(job, on_step)


def _worker_for(command: str, setup: Setup) -> Worker:
    thread = threading.get_ident()
    served, worker = _workers.setdefault(thread, ("", Worker(setup, 0, 1)))
    if served != command or worker.is_stopped:
        worker.stop()
        worker = Worker(setup, list(_workers).index(thread), int(os.environ.get("OMP_NUM_THREADS", "1")))
        _workers[thread] = command, worker
    return worker


def _stop_processes(command: str) -> None:
    for served, worker in list(_workers.values()):
        if served == command:
            worker.stop()
