"""Which edges are scored for a target window. All sets are sorted, distinct pair keys."""

from collections.abc import Iterable

import numpy as np

from benchmark.datasets.errors import UserError
from benchmark.datasets.schema import Ints, Roster
from benchmark.datasets.window import Attacks, Window

RANDOM_PAIRS = 10_000
QUIET_WINDOW_NEGATIVES = 1024
MOST_SOURCE_PAIRS = 2_000_000
MOST_PAIRS = 25_000_000


def distinct(parts: Iterable[Ints]) -> Ints:
    """The sorted union. NumPy's own `unique` hashes integers, which is several times slower than this sort."""
    keys = np.concatenate([np.empty(0, np.int64), *parts])
    keys.sort()
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return keys[first]


def all_pairs(roster: Roster) -> Ints:
    return pairs_from(roster, np.arange(roster.hosts))


def pairs_from(roster: Roster, sources: Ints) -> Ints:
    """Each source with every node that a forecast relation lets it reach. A node with an owner has only that host."""
    reached = {relation.destination for relation in roster.schema.relations if relation.forecast}
    nodes = np.concatenate([np.arange(roster.ids[name].start, roster.ids[name].stop) for name in reached])
    shared, owned = nodes[roster.owners[nodes] < 0], nodes[np.isin(roster.owners[nodes], sources)]
    if len(sources) * len(shared) > MOST_PAIRS:
        raise UserError(f"{len(sources) * len(shared):,} pairs are too many to score: the limit is {MOST_PAIRS:,}.")
    return distinct([roster.pair_keys(sources[:, None], shared).ravel(), roster.pair_keys(roster.owners[owned], owned)])


def seen_pairs(roster: Roster, windows: Iterable[Window]) -> list[Ints]:
    forecast = np.array([relation.forecast for relation in roster.schema.relations])
    return [roster.pair_keys(window.source, window.destination)[forecast[window.relation]] for window in windows]


def recent_pairs(roster: Roster, recent: Iterable[Window], known: Attacks) -> Ints:
    """Pairs seen lately, pairs attacked earlier, and each earlier attack source with every host."""
    sources, newest = np.unique(known.source[::-1], return_index=True)
    latest_sources = sources[np.argsort(newest)][: max(1, MOST_SOURCE_PAIRS // len(roster))]
    attacked = roster.pair_keys(known.source, known.destination)
    return distinct([*seen_pairs(roster, recent), attacked, pairs_from(roster, latest_sources)])


def paper_pairs(roster: Roster, recent: Iterable[Window], positives: Ints, target: int) -> Ints:
    """Pairs seen lately, random pairs, and the target's own positives, which this gives away."""
    source, destination = np.random.default_rng(target).integers(roster.hosts, size=(2, RANDOM_PAIRS))
    return distinct([*seen_pairs(roster, recent), positives, roster.pair_keys(source, destination)])


def training_negatives(candidates: Ints, positives: Ints, per_positive: int | None, rng: np.random.Generator) -> Ints:
    wanted = len(candidates) if per_positive is None else per_positive * len(positives) or QUIET_WINDOW_NEGATIVES
    if wanted < len(candidates):
        # Drawing spares for the positives avoids a pass over all candidates.
        drawn = min(wanted + len(positives), len(candidates))
        candidates = candidates[rng.choice(len(candidates), drawn, replace=False)]
    if len(positives):
        candidates = candidates[~np.isin(candidates, positives)]
    return candidates[:wanted]
