"""One window as a model sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from benchmark.datasets.schema import Schema
from benchmark.datasets.window import EDGE_LABEL_FEATURES, NODE_LABEL_FEATURES
from benchmark.models.blocks.graph import Graph

if TYPE_CHECKING:
    from benchmark.datasets.dgl_setup import dgl


def node_inputs(schema: Schema) -> tuple[str, ...]:
    """The columns of `Snapshot.x`."""
    return (*schema.node_features, *NODE_LABEL_FEATURES, *(f"is_{kind.name}" for kind in schema.kinds))


def edge_inputs(schema: Schema) -> tuple[str, ...]:
    """The columns of `Snapshot.e`."""
    return (*schema.edge_features, *EDGE_LABEL_FEATURES)


def attribute_columns(schema: Schema) -> tuple[str, ...]:
    """The columns of `Snapshot.attributes`."""
    return (*edge_inputs(schema), *(f"is_{relation.name}" for relation in schema.relations))


def edge_attributes(schema: Schema) -> int:
    """The width of `Snapshot.attributes`."""
    return len(attribute_columns(schema))


@dataclass(frozen=True, eq=False)
class Snapshot(Graph):
    """Scaled features on the run's device. Samples share snapshots, so a model must not change one.

    The rows are the n active nodes, then one row for each of the k kinds, which stands for all idle nodes of that
    kind: they have no edges and equal features, so they would get equal states. Edges are sorted by destination.
    """

    nodes: Tensor
    """[n] sorted ids of the active nodes."""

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

    def rows_from(self, states: Mapping[str, Tensor] | Tensor) -> Tensor:
        """[n + k, width] from states of all nodes, as layers on `heterograph()` give them: by node type, or by id.

        A node type that is missing, as one without incoming relations is from DGL's layers, gets zeros.
        """
        if not isinstance(states, Tensor):
            like = next(iter(states.values()))
            missing = {name: like.new_zeros(len(ids), *like.shape[1:]) for name, ids in self.roster.ids.items()}
            states = torch.cat([states.get(name, zeros) for name, zeros in missing.items()])
        everyone = torch.arange(len(self.roster), device=self.x.device)
        one_of_each = everyone.new_zeros(len(self.x)).scatter_reduce_(0, self.row_of, everyone, "amax")
        return states.to(self.x.device).index_select(0, one_of_each)
