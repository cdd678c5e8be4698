"""Hold scores against the truth."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmark.candidates import distinct
from benchmark.datasets.errors import UserError
from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Floats, Ints, Roster
from benchmark.datasets.window import Attacks
from benchmark.metrics import average_precision
from benchmark.models.model import Model
from benchmark.problem import Problem
from benchmark.ranking import NOT_A_CANDIDATE, Ranking, Tally
from benchmark.score_sheet import Listing, ScoreSheet
from benchmark.splits import RECENT, Split

TOP = 100

Forecast = tuple[Floats, Floats]
"""One window's logits for the hosts, and for `Problem.candidate_keys`."""


class Diverged(ArithmeticError):
    """A model's loss or scores are not finite."""


class _Scored(NamedTuple):
    """Items are sorted host ids or pair keys."""

    items: Ints
    scores: Floats

    def of(self, wanted: Ints) -> Floats:
        rows = np.searchsorted(self.items, wanted)
        found = rows < len(self.items)
        found[found] = self.items[rows[found]] == wanted[found]
        scores = np.full(len(wanted), NOT_A_CANDIDATE, np.float32)
        scores[found] = self.scores[rows[found]]
        return scores

    def tally(self, positives: Ints) -> Tally:
        return self.without(Tally.of(self.of(positives), self.scores), positives)

    def without(self, tally: Tally, items: Ints) -> Tally:
        """The tally with these items no longer among its negatives."""
        scores = self.of(items)
        return tally._replace(taken_out=np.append(tally.taken_out, scores[scores > NOT_A_CANDIDATE]))


def forecasts(model: Model, problem: Problem, split: Split) -> Iterator[Forecast]:
    history = model.settings.history
    samples = (
        (problem.past(target, history), problem.candidates(target)) for target in problem.targets[split].tolist()
    )
    for scores in model.score_many(samples):
        yield scores.hosts.detach().float().cpu().numpy(), scores.edges.detach().float().cpu().numpy()


def validation_metrics(model: Model, problem: Problem, tasks: Sequence[Task]) -> dict[str, float]:
    """`val_score` chooses epochs and settings: the tasks' mean AP, or minus the loss if the split has no positives."""
    targets = problem.targets["validation"]
    if not np.isin(targets, problem.dataset.attacks.window).any():
        losses = [
            sum(_loss_if_all_benign(_items(problem, target, forecast, task).scores) for task in tasks)
            for target, forecast in zip(targets.tolist(), forecasts(model, problem, "validation"), strict=True)
        ]
        return {"val_loss": float(np.mean(losses)), "val_score": -float(np.mean(losses))}
    tallies = defaultdict(list)
    for target, forecast in zip(targets.tolist(), forecasts(model, problem, "validation"), strict=True):
        attacks = problem.attacks(target)
        for task in tasks:
            items = _items(problem, target, forecast, task)
            tallies[task].append(items.tally(_positives(problem.roster, attacks, task)))
    metrics = {f"val_{task}_ap": float(average_precision(*Ranking.of(tallies[task]).pooled())) for task in tasks}
    return metrics | {"val_score": float(np.mean(list(metrics.values())))}


def evaluate(
    problem: Problem, split: Split, scored: Iterable[Forecast], tasks: Sequence[Task], judged: np.ndarray | None = None
) -> ScoreSheet:
    """`judged` marks the nodes that count, with the edges that touch one. By default all do."""
    dataset, roster, targets = problem.dataset, problem.roster, problem.targets[split]
    tallies, risk, top = defaultdict(list), defaultdict(list), defaultdict(list)
    truth: dict[Task, list[tuple[Ints, Floats]]] = defaultdict(list)
    for target, forecast in zip(targets.tolist(), scored, strict=True):
        now = problem.attacks(target)
        lately = dataset.attacks.between(int(np.searchsorted(dataset.clock, dataset.clock[target] - RECENT)), target)
        for task in tasks:
            items = _items(problem, target, forecast, task)
            if judged is not None:
                items = _Scored(*(column[_is_judged(roster, items.items, task, judged)] for column in items))
            for view in ("node", "node_destination") if task == "node" else ("edge",):
                positives, repeats = _positives(roster, now, view), _positives(roster, lately, view)
                if judged is not None:
                    positives = positives[_is_judged(roster, positives, task, judged)]
                tally = items.tally(positives)
                onsets = tally._replace(positives=tally.positives[~np.isin(positives, repeats)])
                tallies[view].append(tally)
                tallies[f"{view}_onset"].append(items.without(onsets, np.setdiff1d(repeats, positives)))
                if view == task:
                    truth[task].append((positives, tally.positives))
            best = highest(items.scores, TOP)
            top[task].append((items.items[best], items.scores[best]))
            risk[task].append(expit(items.scores).sum() / max(len(items.scores), 1))
    return ScoreSheet(
        clock=dataset.clock[targets],
        window_seconds=roster.schema.window_seconds,
        names=np.array(roster.names),
        rankings={view: Ranking.of(windows) for view, windows in tallies.items()},
        top={task: _listing(roster, top[task], task) for task in tasks},
        positives={task: _listing(roster, truth[task], task) for task in tasks},
        mean_risk={task: np.array(risk[task], np.float32) for task in tasks},
    )


def _items(problem: Problem, target: int, forecast: Forecast, task: Task) -> _Scored:
    items = np.arange(problem.roster.hosts) if task == "node" else problem.candidate_keys(target)
    scores = forecast[task == "edge"]
    if scores.shape != items.shape:
        raise UserError(f"Expected {len(items)} {task} scores for window {target}, and got the shape {scores.shape}.")
    if not np.isfinite(scores).all():
        raise Diverged(f"The {task} scores for window {target} are not finite.")
    return _Scored(items, scores)


def _loss_if_all_benign(logits: Floats) -> float:
    return float(np.logaddexp(0, logits).sum()) / max(len(logits), 1)


def _positives(roster: Roster, attacks: Attacks, view: str) -> Ints:
    if view == "edge":
        return distinct([roster.pair_keys(attacks.source, attacks.destination)])
    ends = distinct([attacks.source, attacks.destination] if view == "node" else [attacks.destination])
    return ends[ends < roster.hosts]


def _is_judged(roster: Roster, items: Ints, task: Task, judged: np.ndarray) -> np.ndarray:
    source, destination = (items, items) if task == "node" else roster.pair_ends(items)
    either: np.ndarray = judged[source] | judged[destination]
    return either


def highest(scores: Floats, count: int) -> Ints:
    """The rows of the top scores, highest first. Ties keep their order."""
    lowest = np.sort(scores)[-count:][:1]
    rows = np.append(np.flatnonzero(scores > lowest), np.flatnonzero(scores == lowest)[:count])
    return rows[np.argsort(-scores[rows], kind="stable")][:count]


def _listing(roster: Roster, windows: list[tuple[Ints, Floats]], task: Task) -> Listing:
    items, scores = map(np.concatenate, zip(*windows, strict=True))
    window = np.repeat(np.arange(len(windows)), [len(listed) for listed, _ in windows])
    source, destination = (items, items) if task == "node" else roster.pair_ends(items)
    return Listing(window.astype(np.int32), source.astype(np.int32), destination.astype(np.int32), scores)
