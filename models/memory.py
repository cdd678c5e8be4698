"""Causal features of nodes and pairs over the whole earlier past. docs/long-memory.md defines each of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints

if TYPE_CHECKING:
    from benchmark.models.memory_index import MemoryIndex

HALF_LIVES = (0.5, 2, 8, 32, 128, 512, math.inf)
SPANS = (6, 48)
DAY, RECALLED_DAYS = 86_400, 7

ATTACKS = (*(f"attacks_{life}" for life in HALF_LIVES), "attack_recency", "attacks_daily")
TRAFFIC = (
    "events_last",
    "events_before_last",
    *(f"events_mean_{span}" for span in SPANS),
    "events_mean",
    f"active_{SPANS[1]}",
    "active",
    "recency",
    "novelty",
    "surprise_last",
    "surprise_before_last",
)
NEW_PEERS = ("new_peers_last", "new_peers_before_last", f"new_peers_mean_{SPANS[0]}")
ROLES = ("source", "destination")


class Recall(NamedTuple):
    """Unscaled features. None is negative, and all are 0 for an item without a past."""

    attacks: Tensor
    """[..., len(ATTACKS)]"""
    traffic: Tensor
    """[..., len(TRAFFIC)]"""


class Archive:
    """An index over a whole data set, built on first use."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self._dataset, self._device = dataset, device

    def before(self, target: int, labels_end: int) -> "Memory":
        """What is known from the traffic of windows before `target` and the labels of those before `labels_end`."""
        return Memory(self, target, min(labels_end, target))

    @cached_property
    def _index(self) -> "MemoryIndex":
        # Imported here, so that models without long memory never load the compiler.
        from benchmark.models.memory_index import MemoryIndex

        return MemoryIndex(self._dataset, HALF_LIVES)


@dataclass(frozen=True, eq=False)
class Memory:
    """Each call returns new tensors on the run's device, and takes as long late in a log as early."""

    _archive: Archive
    _target: int
    _labels_end: int

    def nodes(self) -> Recall:
        """[nodes, len(ROLES), features]"""
        return self._recall(self._archive._index.roles)

    def new_peers(self) -> Tensor:
        """[nodes, len(ROLES), len(NEW_PEERS)] how many of a node's pairs were seen for the first time."""
        index = self._archive._index
        activity = index.new_peers.activity(index.roles.ravel(), self._target, SPANS, index.network)
        return self._tensor(activity[:, : len(NEW_PEERS)], index.roles)

    def pairs(self, source: Tensor, destination: Tensor) -> Recall:
        """[pairs, features]"""
        return self._recall(self._archive._index.pairs(source.cpu().numpy(), destination.cpu().numpy()))

    def network(self) -> Recall:
        """[features] of all pairs together."""
        return self._recall(np.array(self._archive._index.network))

    def knows(self, source: Tensor, destination: Tensor) -> Tensor:
        """[pairs] whether a pair has a past. Most candidates of a large network have none, and can be skipped."""
        index = self._archive._index
        items = index.pairs(source.cpu().numpy(), destination.cpu().numpy())
        known = (index.first_seen[items] < self._target) | (index.first_attacked[items] < self._labels_end)
        return torch.from_numpy(known).to(self._archive._device)

    def _recall(self, items: Ints) -> Recall:
        index = self._archive._index
        days = np.arange(1, RECALLED_DAYS + 1) * DAY / self._archive._dataset.roster.schema.window_seconds
        attacks = index.attacks.fading_sums(items.ravel(), self._labels_end, self._target, days.round().astype(int))
        traffic = index.traffic.activity(items.ravel(), self._target, SPANS, index.network)
        return Recall(self._tensor(attacks, items), self._tensor(traffic, items))

    def _tensor(self, features: np.ndarray, items: Ints) -> Tensor:
        return torch.from_numpy(features.reshape(*items.shape, features.shape[1])).to(self._archive._device)
