"""Compute runs on this machine: in the command's own process, or in several others."""

import pickle
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import torch

from benchmark.execution import Executor
from benchmark.jobs import Job, Outcome, Receive, Step
from benchmark.worker import Setup, Worker

WAIT_SECONDS = 0.2

Inbox = SimpleQueue[tuple[str, bytes]]
"""The keys of runs with their pickled messages."""


def deliver_next(inbox: Inbox, receive: Receive) -> None:
    try:
        key, message = inbox.get(timeout=WAIT_SECONDS)
    except Empty:
        return
    receive(key, pickle.loads(message))


class OwnProcess:
    room = 1

    def __init__(self, device: torch.device, threads: int) -> None:
        self._executor, self.threads = Executor(device), threads
        self._job: Job | None = None

    def submit(self, job: Job) -> None:
        self._job = job

    def deliver(self, receive: Receive) -> None:
        job, self._job = self._job, None
        if job is None:
            time.sleep(WAIT_SECONDS)
            return

        def send(step: Step) -> None:
            # An error of MLflow must not pass for the model's. If it lasts, it comes again with the outcome.
            with suppress(Exception):
                receive(job.identity.key, step)

        callers_threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            outcome = self._executor.perform(job, send)
        finally:
            torch.set_num_threads(callers_threads)
        receive(job.identity.key, outcome)

    def close(self) -> None:
        self._job = None


class LocalWorkers:
    """A worker's process starts when it gets its first job, or earlier with `warm_up`. `room` may be changed."""

    def __init__(self, setup: Setup, processes: int, threads: int) -> None:
        self.room, self.threads, self._setup = processes, threads, setup
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._inbox: Inbox = SimpleQueue()

    def warm_up(self, processes: int) -> None:
        self._idle += [self._new_worker() for _ in range(processes)]
        for worker in self._idle:
            worker.start()

    def submit(self, job: Job) -> None:
        worker = self._idle.pop() if self._idle else self._new_worker()
        threading.Thread(target=self._perform, args=(worker, job.identity.key, pickle.dumps(job)), daemon=True).start()

    def deliver(self, receive: Receive) -> None:
        deliver_next(self._inbox, receive)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _new_worker(self) -> Worker:
        self._workers.append(Worker(self._setup, len(self._workers), self.threads))
        return self._workers[-1]

    def _perform(self, worker: Worker, key: str, job: bytes) -> None:
        try:
            outcome = worker.perform(job, lambda step: self._inbox.put((key, step)))
        except OSError as error:
            outcome = pickle.dumps(Outcome(error=f"A worker cannot start: {error}", halts=True))
        self._idle.append(worker)
        self._inbox.put((key, outcome))
