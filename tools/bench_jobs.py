"""Time `benchmark run` with --jobs 1 and --jobs 2, and measure the share of tracking in a small run.

python tools/bench_jobs.py [--data CICIDS2017_FOLDER] [--seeds N] [--epochs N]

Without --data it simulates CICIDS2017. Each command starts in a workspace that has the graphs and no runs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmark.environment import confine_libraries


def time_command(request: Sequence[str], workspace: Path, jobs: int) -> tuple[float, list[dict[str, Any]]]:
    command = [sys.executable, "-m", "benchmark", "run", *request, "--workspace", str(workspace), "--json"]
    subprocess.run([*command, "--dry-run"], check=True, stdout=subprocess.DEVNULL)
    started = time.perf_counter()
    output = subprocess.run([*command, "--jobs", str(jobs)], check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, json.loads(output)


def time_tracking(workspace: Path, **request: Any) -> tuple[float, float, int]:
    """All time outside the runs' own computing counts as tracking, once MLflow is open."""
    confine_libraries(workspace)
    from benchmark.config import gather
    from benchmark.runner import Runner
    from benchmark.tracking import TrackedRun

    # Compiling the kernels would pass for computing here, and would slow only the first of the timed commands.
    runner, specs = Runner(workspace, jobs=1), gather(**request | {"models": "gcn-gru"}).runs()
    runner.run(gather(**request | {"seeds": 1, "epochs": 1}).runs())
    runner.plan(specs)
    log_curves, while_computing = TrackedRun.log_curves, []

    def timed(*arguments: Any) -> None:
        started = time.perf_counter()
        log_curves(*arguments)
        while_computing.append(time.perf_counter() - started)

    with patch.object(TrackedRun, "log_curves", timed):
        started = time.perf_counter()
        results = runner.run(specs)
        whole = time.perf_counter() - started
    computing = sum(result.metrics["seconds"] for result in results) - sum(while_computing)
    return whole - computing, whole, len(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--models", default="all")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10)
    asked = vars(parser.parse_args()) | {"dataset": "cicids2017"}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        confine_libraries(folder / "own")
        if asked["data"] is None:
            from benchmark.datasets.simulation.simulate import simulate

            simulate("cicids2017", folder / "simulated")
            asked["data"] = folder / "simulated"
        # This goes first, as both commands use the kernels that it compiles.
        tracking, whole, runs = time_tracking(folder / "own", **asked)
        request = [word for name, value in asked.items() for word in (f"--{name}", str(value))]
        (one, alone), (two, together) = (time_command(request, folder / str(jobs), jobs) for jobs in (1, 2))
    gap = max(
        abs(a["metrics"][name] - b["metrics"][name])
        for a, b in zip(alone, together, strict=True)
        for name in ("node_ap", "edge_ap")
    )
    print(
        f"{len(alone)} runs: --jobs 1 {one:.1f} s, --jobs 2 {two:.1f} s, {one / two:.2f}x. Largest gap in AP: {gap:.1e}"
    )
    print(f"Tracking: {tracking / runs:.3f} s of a {whole / runs:.1f} s run of gcn-gru, {tracking / whole:.1%}")


if __name__ == "__main__":
    main()
