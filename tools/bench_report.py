"""Time `benchmark report` on 80 runs of the size of LANL's strict test split. Their scores are synthetic.

python tools/bench_report.py WORKSPACE
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from benchmark.datasets.rules import Task
from benchmark.formats import RUN_FORMAT
from benchmark.metrics import VIEWS
from benchmark.ranking import Ranking, Tally
from benchmark.score_sheet import FILE_NAME, Listing, ScoreSheet
from benchmark.store import Store

MODELS = ("ac-ode", "graph-ode", "tgat", "dysat", "gat-gru", "gcn-gru", "gbdt", "persistence")
SEEDS = 10
WINDOWS, HOSTS, CANDIDATES = 816, 17_666, 120_000
POSITIVES = {"node": 201, "edge": 140}
TASKS: tuple[Task, ...] = ("node", "edge")
ATTACK_WINDOWS = (np.arange(20)[:, None] * 40 + np.arange(10, 13)).ravel()


def synthetic_sheet(skill: float, rng: np.random.Generator) -> ScoreSheet:
    steps = np.linspace(-4, 6, 2000, dtype=np.float32)
    shares = np.diff(ndtr(np.append(-99, steps.astype(float))))
    rankings = {}
    for view in VIEWS:
        task = view.partition("_")[0]
        counts = np.bincount(np.resize(ATTACK_WINDOWS, POSITIVES[task]), minlength=WINDOWS)
        negatives = rng.poisson(shares * (HOSTS if task == "node" else CANDIDATES), (WINDOWS, len(steps)))
        positives = [rng.normal(skill, 1.3, count).astype(np.float32) for count in counts]
        rankings[view] = Ranking.of([Tally(p, steps, n) for p, n in zip(positives, negatives, strict=True)])

    def listing(windows: np.ndarray) -> Listing:
        source, destination = rng.integers(HOSTS, size=(2, len(windows)), dtype=np.int32)
        return Listing(windows.astype(np.int32), source, destination, rng.normal(size=len(windows)).astype(np.float32))

    return ScoreSheet(
        clock=np.arange(624, 624 + WINDOWS),
        window_seconds=1800,
        names=np.array([f"C{host}" for host in range(HOSTS)]),
        rankings=rankings,
        top={task: listing(np.repeat(np.arange(WINDOWS), 100)) for task in TASKS},
        positives={task: listing(np.resize(ATTACK_WINDOWS, POSITIVES[task])) for task in TASKS},
        mean_risk={task: rng.random(WINDOWS, np.float32) / 100 for task in TASKS},
    )


def fill(store: Store) -> None:
    from mlflow.entities import Metric, Param

    split = {"samples": WINDOWS, "attack_windows": 60, "episodes": 20, "positive_nodes": 201, "positive_edges": 140}
    card = {"events": 0, "attack_events": 0, "hosts": HOSTS, "windows": 1440, "window_seconds": 1800}
    tags = {"run_format": str(RUN_FORMAT), "role": "run", "conditions": "c", "origin": "simulated"}
    tags["data_card"] = json.dumps({**card, "candidates": "recent", "splits": {"test": split}})
    shared = {"dataset": "lanl-size", "protocol": "strict", "origin": "simulated", "label_delay": "0", "test": "True"}
    shared |= {"data_fingerprint": "synthetic", "candidate_fingerprint": "synthetic"}
    rng, experiment = np.random.default_rng(0), store.experiment("lanl-size")
    for rank, model in enumerate(MODELS):
        for seed in range(SEEDS):
            sheet = synthetic_sheet(3.5 - 0.3 * rank, rng)
            own = {"group": model, "key": f"{model}{seed}", "variant": model, "floor": str(rank > 5).lower()}
            run_id = store.client.create_run(experiment, tags=tags | own).info.run_id
            metrics = [Metric(name, value, 0, 0) for name, value in sheet.metrics().items()]
            store.client.log_batch(run_id, metrics, [Param(*item) for item in (shared | {"model": model}).items()])
            with tempfile.TemporaryDirectory(dir=store.scratch) as folder:
                sheet.save(Path(folder) / FILE_NAME)
                store.client.log_artifacts(run_id, folder)
            store.client.set_terminated(run_id)


def main(workspace: Path) -> None:
    store = Store(workspace)
    if not any(store.runs()):
        fill(store)
    started = time.perf_counter()
    command = [sys.executable, "-m", "benchmark", "report", "--workspace", str(workspace)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{sum(1 for _ in store.runs(role='run'))} runs: {time.perf_counter() - started:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
