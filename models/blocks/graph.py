"""A graph over rows of features, with the structure that layers derive from it and keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from benchmark.datasets.schema import Roster
from benchmark.models.blocks.edges import Edges


@dataclass(frozen=True, eq=False)
class Graph:
    """What message passing needs of a snapshot. It may also be several snapshots side by side."""

    roster: Roster
    x: Tensor
    """[rows, len(node_inputs)]"""
    source: Tensor
    """[m] rows."""
    destination: Tensor
    """[m] rows."""
    relation: Tensor
    """[m] positions in `schema.relations`."""
    attributes: Tensor
    """[m, edge_attributes] each edge's features, then its relation as one-hot."""

    @cached_property
    def e(self) -> Tensor:
        """[m, len(edge_inputs)] a view of the features."""
        return self.attributes[:, : -len(self.roster.schema.relations)]

    @cached_property
    def edges(self) -> Edges:
        return Edges.between(self.source, self.destination, len(self.x))

    @cached_property
    def x_with_edges(self) -> Tensor:
        """Each row's features, then the mean attributes of its incoming edges, for layers that read nodes only."""
        return torch.cat([self.x, self.edges.own.sum(self.attributes, self.mean_weights)], 1)

    @cached_property
    def mean_weights(self) -> Tensor:
        """[m] the weights that make `edges.sum` a mean."""
        return 1 / self.edges.destination.gather(self.edges.destination.degree)

    @cached_property
    def looped(self) -> Edges:
        """The edges, then one more from each row to itself."""
        rows = torch.arange(len(self.x), device=self.x.device)
        return Edges.between(torch.cat([self.source, rows]), torch.cat([self.destination, rows]), len(rows))

    @cached_property
    def gcn_weights(self) -> Tensor:
        """For `looped`: 1 / sqrt(out-degree of the source * in-degree of the destination), as in DGL."""
        source, destination = self.looped.source, self.looped.destination
        return (source.gather(source.degree) * destination.gather(destination.degree)).rsqrt()

    @cached_property
    def gcn_inputs(self) -> Tensor:
        """The normalised adjacency matrix times `x_with_edges`: all of a first GCN layer but its weights."""
        return self.looped.sum(self.x_with_edges, self.gcn_weights)


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """One graph with the rows of all, so that a layer runs once and not once for each."""
    placed = list(zip(graphs, accumulate((len(graph.x) for graph in graphs), initial=0), strict=False))
    return Graph(
        graphs[0].roster,
        x=torch.cat([graph.x for graph in graphs]),
        source=torch.cat([graph.source + start for graph, start in placed]),
        destination=torch.cat([graph.destination + start for graph, start in placed]),
        relation=torch.cat([graph.relation for graph in graphs]),
        attributes=torch.cat([graph.attributes for graph in graphs]),
    )
