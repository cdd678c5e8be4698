"""Rank the hosts and links most at risk in the window after a log ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from benchmark.alignment import aligned
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints
from benchmark.evaluation import highest
from benchmark.later_log import open_later_log
from benchmark.models.past import Past
from benchmark.problem import Problem
from benchmark.saved_model import SavedModel
from benchmark.splits import RECENT

if TYPE_CHECKING:
    from benchmark.datasets.source import Data


@dataclass(frozen=True, eq=False)
class Prediction:
    start: int
    """The first second of the forecast window, on the log's clock."""
    end: int
    ranking: pd.DataFrame
    """Hosts and then links, highest score first. Scores are logits that rank; they are no probabilities."""
    notes: tuple[str, ...]


def predict_with(
    saved: SavedModel, data: "Data", workspace: Path, top: int | None = 10, settings: Mapping[str, Any] | None = None
) -> Prediction:
    """`settings` say how to read this log where it differs from the training log. `top=None` ranks everything."""
    log = open_later_log(saved, data, dict(settings or {}), workspace)
    dataset = aligned(replace(log, rules=replace(log.rules, notes=saved.notes)), saved.model.schema)
    problem, target, roster = Problem(dataset, saved.label_delay, scaler=saved.scaler), len(dataset), dataset.roster
    past, keys = problem.past(target, saved.model.settings.history), problem.candidate_keys(target)
    scores = saved.model.score(past, problem.candidates(target))
    names, tables = np.array(roster.names, object), []
    for task in (task for task in dataset.rules.tasks if task in saved.model.tasks):
        logits = (scores.hosts if task == "node" else scores.edges).detach().numpy()
        rows = highest(logits, top or len(logits))
        source, destination = (rows, None) if task == "node" else roster.pair_ends(keys[rows])
        columns = {
            "kind": "host" if task == "node" else "link",
            "rank": np.arange(1, len(rows) + 1),
            "host": names[source],
            "destination": None if destination is None else names[destination],
            "score": logits[rows].astype(float),
        }
        evidence = _evidence(dataset, past, source, destination, saved.label_delay != "never")
        tables.append(pd.DataFrame(columns | evidence))
    seconds = dataset.schema.window_seconds
    notes = dataset.rules.notes + (("The log is simulated.",) if dataset.origin == "simulated" else ())
    return Prediction(past.clock * seconds, (past.clock + 1) * seconds, pd.concat(tables, ignore_index=True), notes)


def _evidence(dataset: Dataset, past: Past, source: Ints, destination: Ints | None, labelled: bool) -> dict[str, Any]:
    """What happened lately to each host or link, as far as the model was told."""
    roster = dataset.roster
    items = source if destination is None else roster.pair_keys(source, destination)
    counted_once = ~np.array([relation.repeats for relation in roster.schema.relations])

    def by_item(start: np.ndarray, stop: np.ndarray, relation: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
        if destination is not None:
            return pd.DataFrame({"item": roster.pair_keys(start, stop), **columns})
        sides = (start, stop, counted_once[relation]), (stop, start, start != stop)
        rows: pd.DataFrame = pd.concat(
            pd.DataFrame({"item": own, "peer": peer, **columns})[keep] for own, peer, keep in sides
        )
        return rows

    first = max(len(dataset) - RECENT, dataset.captures[-1].start)
    recent = [dataset.windows[position] for position in range(first, len(dataset))]
    traffic = [by_item(w.source, w.destination, w.relation, events=w.edge_features[:, 0].astype(float)) for w in recent]
    lately = pd.concat(traffic).groupby("item")
    evidence: dict[str, Any] = {
        "events_last_window": traffic[-1].groupby("item")["events"].sum().reindex(items, fill_value=0).astype(int),
        "events_lately": lately["events"].sum().reindex(items, fill_value=0).astype(int),
        "peers_lately": lately["peer"].nunique().reindex(items, fill_value=0) if destination is None else None,
        "known_attacks": None,
        "windows_since_attack": None,
    }
    if labelled:
        known = dataset.attacks[: len(past.attacks.clock)]
        ages = past.clock - past.attacks.clock
        attacks = by_item(known.source, known.destination, known.relation, count=known.count, age=ages).groupby("item")
        evidence["known_attacks"] = attacks["count"].sum().reindex(items, fill_value=0)
        evidence["windows_since_attack"] = attacks["age"].min().reindex(items)
    return {name: pd.array([None] * len(items) if v is None else v.to_numpy(), "Int64") for name, v in evidence.items()}
