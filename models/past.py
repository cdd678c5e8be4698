"""A model's input and output for one target window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from benchmark.datasets.schema import Ints, Roster
from benchmark.models.snapshot import Snapshot

if TYPE_CHECKING:
    from benchmark.models.memory import Memory


@dataclass(frozen=True, eq=False)
class KnownAttacks:
    """Earlier attacks that `label_delay` lets through, oldest first: one row for each window and edge."""

    clock: Ints
    source: Ints
    destination: Ints
    count: Ints


@dataclass(frozen=True, eq=False)
class Past:
    """A read-only view of all that was known before the target window."""

    roster: Roster
    clock: int
    """The target window's start in seconds, divided by the window length."""
    snapshots: tuple[Snapshot, ...]
    """The last L windows, oldest first. Those before the start of the capture are empty."""
    attacks: KnownAttacks
    memory: "Memory"
    """Causal features of nodes and pairs over the whole earlier past."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The edges to score, on the run's device."""

    source: Tensor
    """[c] node ids."""
    destination: Tensor
    relation: Tensor

    def __len__(self) -> int:
        return len(self.source)


class Scores(NamedTuple):
    """Logits: higher means more likely to have an attack event in the target window."""

    hosts: Tensor
    """[roster.hosts]"""
    edges: Tensor
    """[c]"""


class Labels(NamedTuple):
    """1.0 for an attack in the target window and 0.0 for none, in the shapes of `Scores`."""

    hosts: Tensor
    edges: Tensor
    negative_weight: float = 1.0
    """How many of the window's negative candidates each one here stands for. Sampling makes it vary by window."""


class Example(NamedTuple):
    past: Past
    candidates: Candidates
    labels: Labels
