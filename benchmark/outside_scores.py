"""Judge predictions made by other code with the protocol and the metrics of a run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmark.datasets.errors import UserError, unknown
from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Floats, Ints
from benchmark.evaluation import Forecast, evaluate
from benchmark.problem import Problem
from benchmark.splits import Split

NAME_COLUMNS: dict[Task, tuple[str, ...]] = {"node": ("host",), "edge": ("source", "destination")}
SMALLEST_NORMAL_FLOAT_BITS = 1 << 23


def judge(problem: Problem, split: Split, predictions: dict[Task, pd.DataFrame]) -> dict[str, float]:
    """Items without a row tie below all others, and rows for pairs that are no candidates are ignored."""
    targets = problem.targets[split]
    if not len(targets):
        raise UserError(f"The log is too short: its {len(problem.dataset)} windows leave no {split} sample.")
    given = {task: _by_window(problem, split, task, frame) for task, frame in predictions.items()}

    def scores(task: Task, target: int, items: Ints) -> Floats:
        found = given.get(task, {}).get(target)
        return np.zeros(len(items), np.float32) if found is None else found.reindex(items, fill_value=0).to_numpy()

    def forecasts() -> Iterator[Forecast]:
        hosts = np.arange(problem.roster.hosts)
        for target in targets.tolist():
            yield scores("node", target, hosts), scores("edge", target, problem.candidate_keys(target))

    return evaluate(problem, split, forecasts(), list(given)).metrics()


def _by_window(problem: Problem, split: Split, task: Task, frame: pd.DataFrame) -> dict[int, "pd.Series[float]"]:
    roster, needed = problem.roster, ("window", *NAME_COLUMNS[task], "score")
    if missing := [name for name in needed if name not in frame]:
        raise UserError(f"The {task} predictions need the columns {', '.join(needed)}, and lack {', '.join(missing)}.")
    targets = problem.targets[split]
    frame = frame[frame["window"].isin(targets)]
    if frame.empty:
        raise UserError(f"No {task} prediction is for a {split} window: those run from {targets[0]} to {targets[-1]}.")
    scores = pd.to_numeric(frame["score"], errors="coerce").to_numpy(float)
    if np.isnan(scores).any():
        raise UserError(f"{np.isnan(scores).sum()} of the {task} scores are missing or no numbers.")
    ends = [_ids(roster.names[: None if name == "destination" else roster.hosts], frame[name]) for name in needed[1:-1]]
    items = ends[0] if task == "node" else roster.pair_keys(*ends)
    # Single precision would merge close scores. Their ranks, read as bit patterns, are floats in the same order.
    ranks = np.unique(scores, return_inverse=True)[1] + SMALLEST_NORMAL_FLOAT_BITS
    ordered = pd.Series(ranks.astype(np.int32).view(np.float32), items)
    windows = {int(str(window)): group for window, group in ordered.groupby(frame["window"].to_numpy(int))}
    if repeated := [window for window, group in windows.items() if not group.index.is_unique]:
        raise UserError(f"Window {repeated[0]} has two {task} predictions for one item. Keep one.")
    return windows


def _ids(names: tuple[str, ...], column: "pd.Series[str]") -> Ints:
    codes, written = pd.factorize(column.astype(str), use_na_sentinel=False)
    # A host keeps its name if a service has the same one.
    known = {name: node for node, name in reversed(list(enumerate(names)))}
    for name in written:
        if name not in known:
            raise unknown(str(column.name), str(name), names)
    return np.array([known[name] for name in written])[codes]
