"""Time the zoo beside its equation-by-equation references in tests/reference, and print the ratios.

    python tools/bench_training.py [SECTION]... [--lanl PATH] [--thin PATH] [--cicids PATH] [--optc PATH]

Each side runs in a process of its own, with the same samples, sizes, dropout and precision, on all the cores.
A section whose data is not given runs on random or simulated graphs of that size, and says so.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

from tools.training_costs import MODELS, Data, Job, many_candidates, per_sample, plain_loop  # noqa: E402

T = TypeVar("T")
LANL_SIZE = {"hosts": 14_300, "edges": 37_000, "windows": 48}
THIN_SIZE = {"hosts": 10_400, "edges": 260, "windows": 100}


def apart(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def line(*cells: object) -> None:
    print(f"{cells[0]:<26}" + "".join(f"{cell:>12}" for cell in cells[1:]), flush=True)


def ratio(reference: float, ours: float, unit: float = 1e-3) -> tuple[str, str, str]:
    return f"{reference / unit:,.1f}", f"{ours / unit:,.1f}", f"{reference / ours:.2f}x"


def compare(title: str, job: Job, memory: bool = False) -> None:
    print(f"\n{title}: {job.data.label}")
    # The first process compiles the kernels, which would otherwise count towards the memory of the second.
    if memory:
        apart(per_sample, replace(job, models=job.models[:1], samples=1, repeats=1), False)
    theirs, ours = apart(per_sample, job, True), apart(per_sample, job, False)
    line("ms a sample", "train: ref", "ours", "ratio", "eval: ref", "ours", "ratio")
    for name in job.models:
        line(name, *ratio(theirs[name].train, ours[name].train), *ratio(theirs[name].evaluate, ours[name].evaluate))
    train, evaluate = (
        [sum(getattr(cost, part) for cost in side.values()) for side in (theirs, ours)]
        for part in ("train", "evaluate")
    )
    line("all", *ratio(*train), *ratio(*evaluate))
    if memory:
        name = job.models[0]
        line(f"{name}, peak MB", *ratio(theirs[name].peak, ours[name].peak, 2**20))
        line("  above imports and data", *ratio(theirs[name].growth, ours[name].growth, 2**20))


def lanl(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    compare("LANL size", job(Data("lanl", options.lanl) if options.lanl else Data(toy=LANL_SIZE), 14), memory=True)


def thin(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    compare("Mostly idle hosts", job(Data("lanl", options.thin) if options.thin else Data(toy=THIN_SIZE), 12))


def optc(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    from benchmark.datasets.simulation.simulate import simulate

    folder = options.optc or options.workspace / "simulated-optc"
    if not folder.exists():
        apart(simulate, "optc", folder, {"windows": 48, "events": 1_200_000})
    compare("OpTC size", job(Data("optc", folder), 16))


def small(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    data = Data("cicids2017-wednesday", options.cicids) if options.cicids else Data("demo")
    compare("Small graphs, one run at a time", job(data, 25))

    models = "all" if options.models == MODELS else ",".join(options.models)
    command = [sys.executable, "-m", "benchmark", "run", "--models", models, "--dataset", data.name, "--json"]
    command += ["--seeds", options.seeds, "--epochs", options.epochs, "--workspace", options.workspace, "--force"]
    # The plain loop does not stop early, so neither may we.
    command += ["--set", f"patience={options.epochs}"]
    command += ["--data", data.path] if data.path else []
    # Both sides find the data read, and ours finds its kernels compiled, as after any earlier run in a workspace.
    subprocess.run(
        [*map(str, command), "--seeds", "1", "--epochs", "1", "--jobs", "1"], capture_output=True, check=True
    )
    started = time.perf_counter()
    runs = json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)
    between = time.perf_counter()
    apart(plain_loop, job(data, 0), options.seeds, options.epochs)
    print(f"\n`benchmark run --models {models} --seeds {options.seeds} --epochs {options.epochs}`: {len(runs)} runs")
    line("", "plain loop", "ours", "ratio")
    line("seconds, start to end", *ratio(time.perf_counter() - between, between - started, 1))


def edges(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    sizes = [LANL_SIZE | {"windows": 14, "edges": times * LANL_SIZE["edges"]} for times in (10, 1)]
    print(f"\nTen times the edges: {Data(toy=sizes[0]).label}")
    large, usual = (apart(per_sample, job(Data(toy=size), 2), False) for size in sizes)
    line("ms a training sample", "10x edges", "1x", "ratio")
    for name in options.models:
        line(name, *ratio(large[name].train, usual[name].train))


def candidates(options: argparse.Namespace, job: Callable[[Data, int], Job]) -> None:
    data = Data("lanl", options.lanl) if options.lanl else Data(toy=LANL_SIZE)
    print(f"\nA million candidates: {data.label}")
    line("", "ms", "process MB")
    for name, (seconds, peak) in apart(many_candidates, job(data, 0), 1_000_000).items():
        line(name, f"{seconds * 1e3:,.0f}", f"{peak / 2**20:,.0f}")


SECTIONS = {section.__name__: section for section in (lanl, thin, optc, small, edges, candidates)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--lanl", type=Path, help="LANL logs with full windows")
    parser.add_argument("--thin", type=Path, help="LANL logs in which most hosts are idle")
    parser.add_argument("--cicids", type=Path, help="CICIDS2017 files that hold Wednesday")
    parser.add_argument("--optc", type=Path, help="OpTC logs and labels")
    parser.add_argument("--models", type=lambda text: tuple(text.split(",")), default=MODELS)
    parser.add_argument("--samples", type=int, help="training samples to time, in place of each section's number")
    parser.add_argument("--repeats", type=int, default=3, help="passes over those samples, of which the median counts")
    parser.add_argument("--seeds", type=int, default=10, help="of the whole run on small graphs")
    parser.add_argument("--epochs", type=int, default=11, help="of that run; early stopping takes at least 11")
    parser.add_argument("--workspace", type=Path, help="keeps the prepared data; a temporary folder by default")
    parser.add_argument("--same-allocator", action="store_true", help="let the references keep freed memory too")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS) | set(options.models) - set(MODELS):
        parser.error(f"unknown section or model: {', '.join(unknown)}")

    from benchmark.environment import confine_libraries

    with tempfile.TemporaryDirectory() as scratch:
        options.workspace = options.workspace or Path(scratch)
        confine_libraries(options.workspace)
        os.environ.pop("MLFLOW_TRACKING_URI", None)

        def job(data: Data, samples: int) -> Job:
            # Reading a log happens once, apart, so that neither side pays for it in time or memory.
            if not data.toy:
                apart(data.prepare, options.workspace)
            samples = options.samples or samples
            return Job(data, options.workspace, options.models, samples, options.same_allocator, options.repeats)

        for name in options.sections or SECTIONS:
            SECTIONS[name](options, job)


if __name__ == "__main__":
    main()
