"""Time the path from a gzipped log to a finished cache, beside chunked pandas scripts, each in a fresh process.

    python tools/bench_reading.py --lanl FOLDER [--only lanl,cicids2017] [--repeats 3] [--no-longer]

A case is a file in `reading_cases/`, named after its data set, with:

- `prepare(folder, lanl) -> Path`: the log, written into the folder unless it is given.
- `lengthen(log, folder) -> Path`: a log with ten times the rows.
- `BASELINES`: by name, functions of (log, output folder) that return the numbers of events, attack events and edges.
  These must equal ours, or the comparison stops.
"""

import argparse
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

CASES = Path(__file__).with_name("reading_cases")
OURS = "ours"


def load_case(name: str) -> dict[str, Any]:
    return runpy.run_path(str(CASES / f"{name}.py"))


def measure_here(name: str, reader: str, log: Path, out: Path) -> dict[str, Any]:
    """The clock starts after the imports, except when a cache is opened."""
    if reader == OURS:
        from benchmark.specs import DataSpec

        if not any(out.iterdir()):
            for module in (name, "builder", "cache"):
                import_module(f"benchmark.datasets.{module}")

        def read(log: Path, out: Path) -> tuple[int, int, int]:
            dataset = DataSpec(name, log, {}, "strict").open(out)
            edges = sum(len(window.source) for window in dataset.windows)
            return dataset.reading.events, dataset.reading.attack_events, edges
    else:
        read = load_case(name)["BASELINES"][reader]
    wall, cpu = time.perf_counter(), time.process_time()
    totals = [int(total) for total in read(log, out)]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    # `getrusage` would include the parent's peak.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {"wall": wall, "cpu": cpu, "peak": int(status["VmHWM"].split()[0]) * 1024, "totals": totals}


def measure(name: str, reader: str, log: Path, out: Path, repeats: int, cached: bool = False) -> dict[str, Any]:
    """The fastest of some runs."""
    runs = []
    for _ in range(repeats):
        if not cached:
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
        command = [sys.executable, __file__, "--measure", name, reader, str(log), str(out)]
        runs.append(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    disk = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return {**min(runs, key=lambda run: run["wall"]), "disk": disk}


def show(name: str, reader: str, run: dict[str, Any], ours: dict[str, Any]) -> None:
    print(
        f"| {name} | {reader} | {run['totals'][0]:,} | {run['wall']:.2f} | {run['wall'] / ours['wall']:.2f} "
        f"| {run['cpu']:.2f} | {run['peak'] / 1e6:,.0f} | {run['disk'] / 1e6:,.0f} |",
        flush=True,
    )


def compare(name: str, scratch: Path, lanl: Path | None, repeats: int, longer: bool) -> None:
    case, out = load_case(name), scratch / "out"
    log = case["prepare"](scratch / "log", lanl)
    ours = measure(name, OURS, log, out, repeats)
    show(name, OURS, ours, ours)
    show(name, "ours, from the cache", measure(name, OURS, log, out, repeats, cached=True), ours)
    for reader in case["BASELINES"]:
        run = measure(name, reader, log, out, repeats)
        if run["totals"] != ours["totals"]:
            sys.exit(f"{reader} found {run['totals']} events, attack events and edges, and we found {ours['totals']}.")
        show(name, reader, run, ours)
    if longer:
        show(
            name, "ours, ten times the rows", measure(name, OURS, case["lengthen"](log, scratch / "long"), out, 1), ours
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lanl", type=Path, help="a folder with auth.txt.gz and redteam.txt; default: a simulation")
    parser.add_argument("--only", default=",".join(sorted(path.stem for path in CASES.glob("*.py"))))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-longer", action="store_true", help="leave out the log with ten times the rows")
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        name, reader, log, out = options.measure
        print(json.dumps(measure_here(name, reader, Path(log), Path(out))))
        return
    print("| data | reader | events | seconds | time / ours | CPU seconds | peak MB | disk MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in options.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch), options.lanl, options.repeats, not options.no_longer)


if __name__ == "__main__":
    main()
