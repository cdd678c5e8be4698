"""The snapshots of one sample, with their rows lined up."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from benchmark.models.past import Past
from benchmark.models.snapshot import Snapshot


class History:
    """Its rows are the nodes that are active in any snapshot, then one row for the idle nodes of each kind."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.snapshots = snapshots
        self.nodes = torch.unique(torch.cat([snapshot.nodes for snapshot in snapshots]))
        kinds = torch.arange(len(snapshots[0].roster.schema.kinds), device=self.nodes.device)
        self.rows = len(self.nodes) + len(kinds)
        self.positions = [torch.cat([each.row_of[self.nodes], kinds + len(each.nodes)]) for each in snapshots]
        self.row_of = torch.tensor(snapshots[0].roster.kinds, device=self.nodes.device) + len(self.nodes)
        self.row_of[self.nodes] = torch.arange(len(self.nodes), device=self.nodes.device)

    @staticmethod
    def of(past: Past) -> "History":
        """Built once for as long as the `Past` lives."""
        if past not in _HISTORIES:
            _HISTORIES[past] = History(past.snapshots)
        return _HISTORIES[past]

    def align(self, encoded: Sequence[Tensor]) -> list[Tensor]:
        return [values.index_select(0, rows) for values, rows in zip(encoded, self.positions, strict=True)]


_HISTORIES: WeakKeyDictionary[Past, History] = WeakKeyDictionary()
