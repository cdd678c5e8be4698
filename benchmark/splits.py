"""Which windows are the targets of training, validation and test."""

from typing import Literal

import numpy as np

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

RECENT = 6
"""Windows that count as recent for candidates, onsets and episodes, whatever a model's history length."""
EPISODES_FOR_A_VERDICT = 5


def split_targets(dataset: Dataset) -> dict[Split, Ints]:
    """Each split's target windows, as positions in the data set."""
    rules = dataset.rules
    is_target = np.ones(len(dataset), bool)
    for capture in dataset.captures:
        is_target[capture.start : min(capture.start + rules.warm_up, capture.stop)] = False
    bounds = (0, *rules.cuts)
    targets = {
        split: np.flatnonzero(is_target[bounds[i] : bounds[i + 1]]) + bounds[i] for i, split in enumerate(SPLITS)
    }
    if rules.near_attacks_only:
        for split in SPLITS[1:]:
            near = np.intersect1d(targets[split], dataset.attacks.window[:, None] + np.arange(-RECENT, RECENT + 1))
            targets[split] = near[RECENT:]
    return targets


def count_episodes(attack_clock: Ints) -> int:
    """How many bursts the given attack windows form, with at least `RECENT` quiet windows between two."""
    clock = np.unique(attack_clock)
    return int(np.count_nonzero(np.diff(clock) > RECENT)) + bool(len(clock))


def describe_split(dataset: Dataset, targets: Ints) -> dict[str, int]:
    attacks, roster = dataset.attacks[np.isin(dataset.attacks.window, targets)], dataset.roster
    ends = np.concatenate([attacks.source, attacks.destination])
    node_cells = np.tile(attacks.window, 2) * len(roster) + ends
    edge_cells = np.column_stack([attacks.window, attacks.source, attacks.destination])
    return {
        "samples": len(targets),
        "attack_windows": len(np.unique(attacks.window)),
        "episodes": count_episodes(dataset.clock[attacks.window]),
        "positive_nodes": len(np.unique(node_cells[ends < roster.hosts])),
        "positive_edges": len(np.unique(edge_cells, axis=0)),
    }
