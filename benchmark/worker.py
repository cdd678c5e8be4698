"""A process that computes jobs, and its owner's handle on it. They talk by pickles over the process's own pipes.

It is a fresh interpreter: a fork is unsafe once torch, Polars or CUDA have threads, and `multiprocessing` would run an
unguarded script a second time.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO

from benchmark.environment import confine_libraries
from benchmark.jobs import ATTEMPTS, Outcome

if TYPE_CHECKING:
    from benchmark.execution import Executor

THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Setup:
    workspace: Path
    device: str
    plugins: tuple[Path, ...]
    models: tuple[str, ...]
    """Loaded at the start, so that an edit during a long command does not reach its later runs."""
    first_on_path: tuple[Path, ...] = ()


class Worker:
    """Jobs and messages stay pickled here, so that a Dask worker passes them on without importing torch."""

    def __init__(self, setup: Setup, index: int, threads: int) -> None:
        self._setup, self._index, self._threads = setup, index, threads
        self._process: subprocess.Popen[bytes] | None = None
        self.is_stopped, self._guard = False, threading.Lock()

    def start(self) -> "subprocess.Popen[bytes]":
        with self._guard:
            if self.is_stopped:
                raise InterruptedError("The worker has been stopped.")
            if self._process is None:
                environment = os.environ | dict.fromkeys(THREAD_LIMITS, str(self._threads))
                folders = [*self._setup.first_on_path, *map(Path, sys.path)]
                environment["PYTHONPATH"] = os.pathsep.join(str(folder.absolute()) for folder in folders)
                command = [sys.executable, "-P", "-c", "from benchmark.worker import serve; serve()"]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
                )
                _write(self._process.stdin, pickle.dumps((self._setup, self._index)))
            return self._process

    def perform(self, job: bytes, on_step: Callable[[bytes], None]) -> bytes:
        """The job's outcome. If the process dies, another takes the job up from its checkpoint."""
        for _ in range(ATTEMPTS):
            process = self.start()
            assert process.stdout
            try:
                _write(process.stdin, job)
                while True:
                    is_last, message = pickle.load(process.stdout)
                    if is_last:
                        return bytes(message)
                    on_step(message)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                self._end_process()
        code = process.returncode
        cause = "was killed, most likely for lack of memory," if code == -9 else f"died with exit status {code}"
        return pickle.dumps(Outcome(error=f"Its process {cause} in each of {ATTEMPTS} attempts."))

    def stop(self) -> None:
        self.is_stopped = True
        self._end_process()

    def _end_process(self) -> None:
        with self._guard:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
            process.wait()


def serve() -> None:
    """The process's whole life."""
    # Ctrl-C reaches every process of the terminal. The owner records it and then ends this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_until_owner_is_gone, args=(requests, inbox), daemon=True).start()
    setup, index = pickle.loads(inbox.get())
    confine_libraries(setup.workspace)

    try:
        executor = _make_executor(setup, index)
        while True:
            job = pickle.loads(inbox.get())
            outcome = executor.perform(job, lambda step: _write(replies, (False, pickle.dumps(step))))
            _write(replies, (True, pickle.dumps(outcome)))
    except Exception as error:
        _write(replies, (True, pickle.dumps(Outcome(error=f"A worker cannot take up runs: {error}", halts=True))))
        threading.Event().wait()


def _make_executor(setup: Setup, index: int) -> "Executor":
    from benchmark.code_fingerprint import code_fingerprint
    from benchmark.devices import devices_for
    from benchmark.execution import Executor
    from benchmark.identity import model_code
    from benchmark.plugins import load_plugin_files

    code_fingerprint(Executor.__module__)
    load_plugin_files(setup.plugins)
    for model in setup.models:
        model_code(model)
    devices = devices_for(setup.device)
    return Executor(devices[index % len(devices)])


def _read_until_owner_is_gone(requests: BinaryIO, inbox: "SimpleQueue[bytes]") -> None:
    """The pipe closes however the owner ends, kill -9 included."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


def _write(pipe: Any, message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
