"""`--dry-run`: the runs that a command stands for, which are done, and how long the rest should take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.cli.output import print_json, print_table

if TYPE_CHECKING:
    from benchmark.planning import PlannedRun
    from benchmark.runner import Runner


def print_plan(runner: "Runner", plan: Sequence["PlannedRun"], as_json: bool) -> None:
    runs = list({run.identity.key: run for run in plan}.values())
    if as_json:
        print_json([_as_json(run) for run in runs])
        return
    rows = [
        [run.dataset.name, run.spec.label, *(["done", ""] if run.done else ["to do", duration(run.seconds)])]
        for run in runs
    ]
    print_table(["data", "run", "status", "estimate"], rows)
    to_do = [run for run in runs if not run.done]
    print(f"\n{len(runs)} runs: {len(runs) - len(to_do)} done, {len(to_do)} to do.")
    if not to_do:
        return
    layout = runner.layout([run for run in to_do if not run.spec.efficiency])
    processes = max(layout.processes, 1) if layout else 1
    seconds = sum(run.seconds / (1 if run.spec.efficiency else processes) for run in to_do)
    where = f"{processes} at a time" if layout else "to be divided among the cluster's workers"
    print(f"Time estimate: about {duration(max(seconds, *(run.seconds for run in to_do)))}, {where}.")
    if guessed := sum(not run.alike for run in to_do):
        print(f"For {guessed} runs that is a guess from the graph's size, as their model has not yet run on this data.")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _as_json(run: "PlannedRun") -> dict[str, Any]:
    spec = run.spec
    return {
        "model": spec.model,
        "run": spec.label,
        "purpose": spec.purpose,
        "dataset": spec.data.name,
        "protocol": spec.data.protocol,
        "seed": spec.seed,
        "run_id": run.done and run.done.run_id,
        "status": "done" if run.done else "to do",
        "estimated_seconds": 0 if run.done else round(run.seconds, 1),
    }
