"""Compute runs on this machine: in the command's own process, or in several others."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, LifoQueue, SimpleQueue

import torch

from benchmark.execution import Executor
from benchmark.jobs import Job, Outcome, Receive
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

    def __init__(self, device: torch.device) -> None:
        self._executor = Executor(device)
        self._job: Job | None = None

    def submit(self, job: Job) -> None:
        self._job = job

    def deliver(self, receive: Receive) -> None:
        job, self._job = self._job, None
        if job:
            receive(job.identity.key, self._executor.perform(job, lambda step: receive(job.identity.key, step)))
        else:
            time.sleep(WAIT_SECONDS)

    def close(self) -> None:
        self._job = None


class LocalWorkers:
    """A worker's process starts when it gets its first job, or earlier with `warm_up`."""

    def __init__(self, setup: Setup, processes: int, threads: int) -> None:
        self.room = processes
        self._workers = [Worker(setup, index, threads) for index in range(processes)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(processes)
        self._inbox: Inbox = SimpleQueue()

    def warm_up(self, processes: int) -> None:
        for worker in self._workers[:processes]:
            worker.start()

    def submit(self, job: Job) -> None:
        self._threads.submit(self._perform, job.identity.key, pickle.dumps(job))

    def deliver(self, receive: Receive) -> None:
        deliver_next(self._inbox, receive)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown(cancel_futures=True)

    def _perform(self, key: str, job: bytes) -> None:
        worker = self._idle.get()
        try:
            outcome = worker.perform(job, lambda step: self._inbox.put((key, step)))
        except Exception as error:
            outcome = pickle.dumps(Outcome(error=f"Its process cannot start: {error}"))
        self._idle.put(worker)
        self._inbox.put((key, outcome))
