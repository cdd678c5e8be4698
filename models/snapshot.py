"""One window as a model sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from benchmark.datasets.schema import Roster, Schema
from benchmark.datasets.window import EDGE_LABEL_FEATURES, NODE_LABEL_FEATURES

if TYPE_CHECKING:
    from benchmark.datasets.dgl_setup import dgl


def node_inputs(schema: Schema) -> tuple[str, ...]:
    """The columns of `Snapshot.x`."""
    return (*schema.node_features, *NODE_LABEL_FEATURES, *(f"is_{kind.name}" for kind in schema.kinds))


def edge_inputs(schema: Schema) -> tuple[str, ...]:
    """The columns of `Snapshot.e`."""
    return (*schema.edge_features, *EDGE_LABEL_FEATURES)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Scaled features on the run's device. Samples share snapshots, so a model must not change one.

    The rows are the n active nodes, then one row for each of the k kinds, which stands for all idle nodes of that
    kind: they have no edges and equal features, so they would get equal states. Edges are sorted by destination.
    """

    roster: Roster
    nodes: Tensor
    """[n] sorted ids of the active nodes."""
    x: Tensor
    """[n + k, len(node_inputs)]"""
    source: Tensor
    """[m] rows."""
    destination: Tensor
    """[m] rows."""
    relation: Tensor
    """[m] positions in `schema.relations`."""
    e: Tensor
    """[m, len(edge_inputs)]"""

    @cached_property
    def row_of(self) -> Tensor:
        """[nodes] the row of every node in the roster."""
        rows = torch.tensor(self.roster.kinds, device=self.nodes.device) + len(self.nodes)
        rows[self.nodes] = torch.arange(len(self.nodes), device=self.nodes.device)
        return rows

    def heterograph(self) -> "dgl.DGLGraph":
        """A new graph for `dgl.nn` layers, on the CPU, with all nodes and the features `x` and `e`."""
        from benchmark.datasets.heterograph import heterograph

        ends = self.nodes[self.source].cpu(), self.nodes[self.destination].cpu()
        return heterograph(
            self.roster, *ends, self.relation.cpu(), {"x": self.x[self.row_of].cpu()}, {"e": self.e.cpu()}
        )
