"""The snapshots of one sample, with their rows lined up."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from benchmark.models.blocks.edges import Edges, Index
from benchmark.models.blocks.graph import Graph, side_by_side
from benchmark.models.past import Past
from benchmark.models.snapshot import Snapshot


class Timeline(NamedTuple):
    """The edges of all windows, and a loop for each window in which a node was active."""

    edges: Edges
    """From each edge's own row of `items` to a row of the history."""
    items: Tensor
    """The source's features in that window, the edge's attributes, and the window's position as one-hot."""


class History:
    """Its rows are the nodes that are active in any snapshot, then one row for the idle nodes of each kind."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        last, kinds = snapshots[-1], len(snapshots[-1].roster.schema.kinds)
        active = torch.zeros_like(last.row_of).index_fill_(0, torch.cat([each.nodes for each in snapshots]), 1)
        self.snapshots = snapshots
        self.nodes = active.nonzero().squeeze(1)
        """The ids of the active nodes, in the order of their rows."""
        self.rows = len(self.nodes) + kinds
        self.row_of = last.row_of + (len(self.nodes) - len(last.nodes))
        """[nodes] the row of every node in the roster."""
        self.row_of[self.nodes] = torch.arange(len(self.nodes), device=active.device)

        idle = torch.arange(kinds, device=active.device)
        self._within = [torch.cat([s.row_of.index_select(0, self.nodes), idle + len(s.nodes)]) for s in snapshots]
        *starts, total = accumulate((len(snapshot.x) for snapshot in snapshots), initial=0)
        self._stacked = Index(torch.cat([rows + at for rows, at in zip(self._within, starts, strict=True)]), total)

    @staticmethod
    def of(past: Past) -> "History":
        """Built once for as long as the `Past` lives."""
        if past not in _HISTORIES:
            _HISTORIES[past] = History(past.snapshots)
        return _HISTORIES[past]

    def align(self, stacked: Tensor) -> Tensor:
        """The rows of all snapshots, one snapshot after another, as [L, rows, width]."""
        return self._stacked.gather(stacked).view(len(self.snapshots), self.rows, -1)

    def from_last(self, values: Tensor) -> Tensor:
        """The rows of the last snapshot as [rows, width]."""
        return Index(self._within[-1], len(values)).gather(values)

    @cached_property
    def joined(self) -> Graph:
        """All snapshots side by side."""
        return side_by_side(self.snapshots)

    @cached_property
    def last(self) -> Graph:
        """The last snapshot on the rows of the history."""
        last = self.snapshots[-1]
        rows = self.row_of.index_select(0, last.nodes)
        ends = rows.index_select(0, last.source), rows.index_select(0, last.destination)
        return Graph(last.roster, self.from_last(last.x), *ends, last.relation, last.attributes)

    @cached_property
    def timeline(self) -> Timeline:
        x, attributes = self.snapshots[0].x, self.snapshots[0].attributes
        sizes = [len(snapshot.source) + len(snapshot.nodes) for snapshot in self.snapshots]
        widths = [x.shape[1], attributes.shape[1], len(sizes)]
        items, ends = x.new_zeros(sum(sizes), sum(widths)), []
        for position, (snapshot, block) in enumerate(zip(self.snapshots, items.split(sizes), strict=True)):
            features, attributes, window = block.split(widths, 1)
            features.copy_(snapshot.x.index_select(0, snapshot.looped.source.rows[: len(block)]))
            attributes[: len(snapshot.source)] = snapshot.attributes
            window[:, position].fill_(1)
            rows = self.row_of.index_select(0, snapshot.nodes)
            ends += [rows.index_select(0, snapshot.destination), rows]
        return Timeline(Edges.into(Index(torch.cat(ends), self.rows)), items)


_HISTORIES: WeakKeyDictionary[Past, History] = WeakKeyDictionary()
