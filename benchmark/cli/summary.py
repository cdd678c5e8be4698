"""The table at the end of a run: mean ± standard deviation over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from benchmark.cli.output import print_table

if TYPE_CHECKING:
    from benchmark.results import RunResult

COLUMNS = {"AP": "ap", "AUC": "auc", "Hits@10": "hits_at_10", "onset AP": "onset_ap"}


def decimals(value: float) -> int:
    return 3 + sum(0 < abs(value) < bound for bound in (1e-2, 1e-3, 1e-4))


def mean_and_deviation(results: Sequence["RunResult"], metric: str) -> str:
    values = [result.metrics[metric] for result in results if metric in result.metrics]
    if not values:
        return "n/a"
    digits = decimals(fmean(values))
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def print_summary(results: Sequence["RunResult"], title: str) -> None:
    """One table for each task, best AP first, with the chance level below."""
    by_variant: dict[str, list[RunResult]] = {}
    for result in results:
        if result.status != "failed":
            by_variant.setdefault(result.spec.variant, []).append(result)
    failed = dict.fromkeys(result.spec.variant for result in results if result.spec.variant not in by_variant)
    for task, items in (("node", "Hosts"), ("edge", "Edges")):
        judged = {name: runs for name, runs in by_variant.items() if f"{task}_positives" in runs[0].metrics}
        if not judged:
            continue
        ranked = sorted(judged, key=lambda name: -fmean(run.metrics.get(f"{task}_ap", 0) for run in judged[name]))
        rows = [
            [name, len(judged[name]), *(mean_and_deviation(judged[name], f"{task}_{m}") for m in COLUMNS.values())]
            for name in ranked
        ]
        rows += [[name, 0, *["failed"] * len(COLUMNS)] for name in failed]
        first = judged[ranked[0]][:1]
        for label, prefix in (("(chance)", "chance"), ("(leak rule)", "leak_rule")):
            names = [f"{task}_{prefix}_{m}".replace(f"{prefix}_onset", f"onset_{prefix}") for m in COLUMNS.values()]
            if names[0] in first[0].metrics:
                rows.append([label, "", *(mean_and_deviation(first, name) for name in names)])
        positives, coverage = first[0].metrics[f"{task}_positives"], first[0].metrics.get(f"{task}_coverage", 1)
        covered = f", {coverage:.0%} of them candidates" if coverage < 1 else ""
        print_table(["model", "seeds", *COLUMNS], rows, f"{items} on test: {title} ({positives:.0f} positive{covered})")
        print()


def print_next_steps(results: Sequence["RunResult"]) -> None:
    finished = [result for result in results if result.run_id and result.status != "failed"]
    if finished:
        best = max(finished, key=lambda result: result.metrics["val_score"])
        print("Next: `benchmark report` tests these differences, and `benchmark ui` opens MLflow.")
        print(f"Best on validation is {best.spec.variant}: benchmark predict --run {str(best.run_id)[:8]} --data LOG")
