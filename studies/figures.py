"""Figures and sentences that several studies share."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from benchmark.cli.summary import decimals, mean_and_deviation
from benchmark.study_records import Table

if TYPE_CHECKING:
    from benchmark.datasets.dataset import Dataset
    from benchmark.results import RunResult
    from benchmark.splits import Split

Runs = Sequence["RunResult"]

TASKS = {"node": "host", "edge": "edge"}
AP = {f"{task}_ap": f"{items} AP" for task, items in TASKS.items()}
TEST_METRICS = {
    f"{task}_{metric}": f"{items} {heading}"
    for task, items in TASKS.items()
    for metric, heading in (("ap", "AP"), ("auc", "AUC"), ("hits_at_10", "Hits@10"))
}


def values(runs: Runs, metric: str) -> list[float]:
    return [run.metrics[metric] for run in runs if metric in run.metrics]


def mean(runs: Runs, metric: str) -> float | None:
    return fmean(found) if (found := values(runs, metric)) else None


def shown(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.{decimals(value)}f}"


def metric_table(title: str, labels: Sequence[str], rows: Mapping[Any, Runs], metrics: Mapping[str, str]) -> Table:
    """Mean ± standard deviation over seeds. A row's key is a tuple of its labels. Metrics of no row are left out."""
    metrics = {name: heading for name, heading in metrics.items() if any(values(runs, name) for runs in rows.values())}
    lines = []
    for label, runs in rows.items():
        finished = [run for run in runs if run.status != "failed"]
        figures = (mean_and_deviation(finished, name) if finished else "failed" for name in metrics)
        lines.append([*map(str, label), str(len(finished)), *figures])
    return Table(title, [*labels, "seeds", *metrics.values()], lines)


def highest(rows: Mapping[str, Runs]) -> list[str]:
    """For each task, a sentence on which row has the highest mean AP, beside the chance level."""
    sentences = []
    for metric, heading in AP.items():
        means = {label: value for label, runs in rows.items() if (value := mean(runs, metric)) is not None}
        if means:
            best = [label for label, value in means.items() if value == max(means.values())]
            chance = mean(rows[best[0]], metric.replace("_", "_chance_"))
            sentences.append(
                f"Highest mean {heading}: {', '.join(best)}, {shown(means[best[0]])} (chance: {shown(chance)})."
            )
    return sentences


def episodes(datasets: Iterable["Dataset"], split: "Split") -> int:
    from benchmark.splits import describe_split, split_targets

    return sum(describe_split(dataset, split_targets(dataset)[split])["episodes"] for dataset in datasets)


def thin_evidence(count: int, split: "Split") -> list[str]:
    """A sentence if the split has too few attack episodes, and otherwise none."""
    from benchmark.splits import EPISODES_FOR_A_VERDICT

    if count >= EPISODES_FOR_A_VERDICT:
        return []
    has = f"{count or 'no'} attack episode{'s' * (count != 1)}, fewer than the five that a verdict needs"
    if split == "test":
        return [
            f"The test split has {has}: these differences may be chance." if count else "There is no attack to test on."
        ]
    by_loss = "" if count else " With none, the validation score is minus the loss."
    return [f"The choice of the best rests on {has}: it may be chance.{by_loss}"]
