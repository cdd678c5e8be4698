"""What a protocol fixes for one data set. The benchmark turns these rules into samples."""

from dataclasses import dataclass, replace
from typing import Literal

Protocol = Literal["strict", "paper"]
Task = Literal["node", "edge"]


@dataclass(frozen=True)
class Rules:
    protocol: Protocol
    cuts: tuple[int, int, int]
    """Positions in the data set of the first validation window, the first test window and the end of test."""
    candidates: Literal["all", "recent", "recent-and-target"]
    """`all` pairs that the forecast relations allow; `recent` ones, from the past alone; or the paper's LANL set."""
    negatives_per_positive: int | None
    """Negative edges sampled for training. None trains on every candidate."""
    warm_up: int = 6
    """Windows at the start of each capture that are history only."""
    near_attacks_only: bool = False
    """Whether validation and test keep only the windows around attacks."""
    tasks: tuple[Task, ...] = ("node", "edge")
    label_features: bool = True
    """Whether past attack labels are inputs at all."""
    fallback_cuts: bool = False
    """Whether the log misses the data set's fixed cuts and is cut by share."""
    notes: tuple[str, ...] = ()
    """What a reader of the results must be told. Shown on screen and kept with each run."""


def cuts_by_share(windows: int, train_percent: int = 60, validation_percent: int = 20) -> tuple[int, int, int]:
    return windows * train_percent // 100, windows * (train_percent + validation_percent) // 100, windows


def with_fallback_cuts(rules: Rules, windows: int, missed: str) -> Rules:
    note = f"The log does not cover {missed}, so its {windows:,} windows are cut 60/20/20."
    return replace(rules, cuts=cuts_by_share(windows), fallback_cuts=True, notes=(note, *rules.notes))
