"""Train on some hosts or one scenario, and test on others. No model's weights depend on the hosts."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.datasets.rules import cuts_by_share
from benchmark.datasets.schema import Roster
from benchmark.datasets.window import Window
from benchmark.lazy_sequence import LazySequence
from benchmark.problem import Problem
from benchmark.specs import LabelDelay
from benchmark.splits import split_targets

MASKS = 5
SOURCE_TRAIN_PERCENT = 80


@dataclass(frozen=True, eq=False)
class Problems:
    fit: Problem
    test: Problem
    judged: NDArray[np.bool_] | None = None
    """The nodes that count on test. By default all do."""


def cross_host(dataset: Dataset, mask: int, label_delay: LabelDelay, device: torch.device) -> Problems:
    hidden = hidden_nodes(dataset.roster, mask)
    fit = Problem(without_nodes(dataset, hidden), label_delay, device)
    # Where attacks decide which windows are targets, hiding the attacker would leave none.
    fit.targets = split_targets(dataset)
    return Problems(fit, Problem(dataset, label_delay, device, fit.scaler), hidden)


def cross_scenario(source: Dataset, target: Dataset, label_delay: LabelDelay, device: torch.device) -> Problems:
    """Takes the data sets as `as_source` and `as_target` cut them."""
    fit = Problem(source, label_delay, device)
    return Problems(fit, Problem(target, label_delay, device, fit.scaler))


def hidden_nodes(roster: Roster, mask: int) -> NDArray[np.bool_]:
    """A fifth of the hosts, with the nodes that they own. Each host is in exactly one of the five masks."""
    order = sorted(range(roster.hosts), key=lambda host: hashlib.sha256(roster.names[host].encode()).digest())
    hidden = np.zeros(len(roster), bool)
    hidden[order[mask::MASKS]] = True
    either: NDArray[np.bool_] = hidden | np.isin(roster.owners, np.flatnonzero(hidden))
    return either


def without_nodes(dataset: Dataset, hidden: NDArray[np.bool_]) -> Dataset:
    """The data set without these nodes, their edges and their attacks. The other nodes keep their features."""
    roster, kept = dataset.roster, ~hidden
    new_id = np.cumsum(kept) - 1

    def window(position: int) -> Window:
        whole = dataset.windows[position]
        nodes, edges = kept[whole.nodes], kept[whole.source] & kept[whole.destination]
        return Window(
            new_id[whole.nodes[nodes]].astype(np.int32),
            whole.node_features[nodes],
            new_id[whole.source[edges]].astype(np.int32),
            new_id[whole.destination[edges]].astype(np.int32),
            whole.relation[edges],
            whole.edge_features[edges],
        )

    names = tuple(name for name, is_kept in zip(roster.names, kept, strict=True) if is_kept)
    owners = np.where(roster.owners < 0, -1, new_id[roster.owners])
    attacks = dataset.attacks[kept[dataset.attacks.source] & kept[dataset.attacks.destination]]
    return replace(
        dataset,
        roster=Roster(roster.schema, names, roster.kinds[kept], owners[kept]),
        windows=LazySequence(range(len(dataset)), window),
        attacks=replace(attacks, source=new_id[attacks.source], destination=new_id[attacks.destination]),
        fingerprint=hashlib.sha256(dataset.fingerprint.encode() + hidden.tobytes()).hexdigest()[:16],
    )


def as_source(dataset: Dataset) -> Dataset:
    """The labelled period, cut into training and validation."""
    end = dataset.rules.cuts[2]
    return _with_cuts(dataset, (cuts_by_share(end, SOURCE_TRAIN_PERCENT)[0], end, end))


def as_target(dataset: Dataset) -> Dataset:
    """The labelled period, all of it for test."""
    return _with_cuts(dataset, (0, 0, dataset.rules.cuts[2]))


def require_transferable(source: Dataset, target: Dataset) -> None:
    for part in ("node_features", "edge_features", "relations", "kinds", "window_seconds"):
        if getattr(source.schema, part) != getattr(target.schema, part):
            raise UserError(
                f"A model of {source.name} cannot be tested on {target.name}: their {part.replace('_', ' ')} differ."
            )
    if source.rules.label_features != target.rules.label_features:
        raise UserError(f"Only one of {source.name} and {target.name} has past labels as features.")
    if _share_traffic(source, target):
        raise UserError(
            f"The source ({source.name}) and the target ({target.name}) share windows of the same traffic, so the test "
            "would be on training data. Name two logs, or two periods, that do not overlap."
        )


def _with_cuts(dataset: Dataset, cuts: tuple[int, int, int]) -> Dataset:
    return replace(dataset, rules=replace(dataset.rules, cuts=cuts, near_attacks_only=False))


def _share_traffic(first: Dataset, second: Dataset) -> bool:
    """Two networks may be recorded at the same time, but most of their windows then differ in their events."""
    _, *positions = np.intersect1d(first.clock, second.clock, return_indices=True)
    here, there = (
        np.array([dataset.windows[position].edge_features[:, 0].sum() for position in common.tolist()])
        for dataset, common in zip((first, second), positions, strict=True)
    )
    busy = (here > 0) & (there > 0)
    return bool(2 * np.count_nonzero(here[busy] == there[busy]) > np.count_nonzero(busy))
