"""Causal features of nodes and pairs over the whole earlier past."""

from dataclasses import dataclass

import torch

from benchmark.datasets.dataset import Dataset


class Archive:
    """An index over a whole data set, built on first use."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self._dataset, self._device = dataset, device

    def before(self, target: int, labels_end: int) -> "Memory":
        """What is known from the traffic of windows before `target` and the labels of those before `labels_end`."""
        return Memory(self, target, labels_end)


@dataclass(frozen=True, eq=False)
class Memory:
    _archive: Archive
    _target: int
    _labels_end: int
