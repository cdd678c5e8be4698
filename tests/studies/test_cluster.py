import json
import os
import socket
import threading

import psutil
import pytest

from benchmark.datasets.errors import UserError
from tests.studies.support import STEPS_PER_EPOCH, has_ended, scores, wait_until

distributed = pytest.importorskip("distributed")

RUN = "run --models tiny --seeds 3 --epochs 4"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_cluster_that_loses_a_worker_gives_the_local_results(lab, start, monkeypatch):
    port, database = free_port(), (lab.workspace / "mlflow.db").read_bytes()
    (lab.folder / "server.db").write_bytes(database)
    storage = ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", lab.folder / "served"]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    start("-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1, *storage, env=quiet)
    found = lab.folder / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = start("-m", "dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", found)
    wait_until(lambda: found.exists() and found.read_text().endswith("}"))
    address = json.loads(found.read_text())["address"]
    options = ["--nthreads", 1, "--no-nanny", "--local-directory", lab.folder]
    workers = [start("-m", "dask", "worker", address, *loopback, *options) for _ in range(2)]

    local = lab.json(f"{RUN} --jobs 1")
    steps_of_the_whole = lab.steps
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    wait_until(lambda: answers(port))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    lab.trap("hang", seed=1, step=2 * STEPS_PER_EPOCH + 4)
    orphans = []

    def kill_the_worker_that_hangs():
        orphans.append(lab.hanging_process(scheduler))
        next(worker for worker in workers if worker.pid == orphans[0].ppid()).kill()

    killer = threading.Thread(target=kill_the_worker_that_hangs)
    killer.start()
    remote = lab.json(f"{RUN} --scheduler {address}")
    killer.join()

    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert has_ended(orphans[0])
    assert [run["status"] for run in remote] == ["finished"] * 3
    assert [scores(run) for run in remote] == [pytest.approx(scores(run)) for run in local]
    assert lab.steps == 2 * steps_of_the_whole + 4
    assert lab.store.is_server
    assert lab.statuses() == ["FINISHED"] * 3
    assert len(list((lab.folder / "served").rglob("scores.npz"))) == 3
    assert list(lab.workspace.glob("cache/plugins/*/tiny_helper.py"))
    survivor = next(worker for worker in workers if worker.poll() is None)
    assert not psutil.Process(survivor.pid).children()


def test_a_scheduler_that_does_not_answer_is_named(lab, monkeypatch):
    monkeypatch.setattr("benchmark.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="Cannot reach a Dask scheduler"):
            lab.invoke(f"{RUN} --scheduler tcp://127.0.0.1:{reserved.getsockname()[1]}")
    with pytest.raises(UserError, match="not both"):
        lab.invoke(f"{RUN} --scheduler tcp://127.0.0.1:1 --jobs 2")
