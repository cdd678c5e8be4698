"""The standard graph layers. Each maps a graph and [rows, inputs] to activated states [rows, outputs]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu, pad

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.dense import Linear, linear
from benchmark.models.blocks.graph import Graph
from benchmark.models.snapshot import edge_attributes, node_inputs


def gcn_sum(graph: Graph, h: Tensor) -> Tensor:
    """The normalised adjacency matrix times h. Taken before the weights, it runs on the narrow inputs."""
    return graph.looped.sum(h, graph.gcn_weights)


class GCNLayer(nn.Module):
    """Kipf and Welling, ICLR 2017."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = Linear(inputs, outputs)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, graph: Graph, h: Tensor, relu: bool = True) -> Tensor:
        return self.linear.forward(gcn_sum(graph, h), relu=relu)


class SAGELayer(nn.Module):
    """Hamilton, Ying and Leskovec, NeurIPS 2017, with the mean over all incoming edges."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.neighbours = Linear(inputs, outputs, bias=False), Linear(inputs, outputs)

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        weight = torch.cat([self.own.weight, self.neighbours.weight], 1)
        return linear([h, graph.edges.sum(h, graph.mean_weights)], weight, self.neighbours.bias, relu=True)


class GATLayer(nn.Module):
    """Veličković et al., ICLR 2018. The scores also read the edge's attributes, which are zero on an added loop."""

    def __init__(self, inputs: int, outputs: int, heads: int, schema: Schema) -> None:
        super().__init__()
        self.linear = Linear(inputs, outputs, bias=False)
        self.edge_linear = Linear(edge_attributes(schema), outputs, bias=False)
        self.a_source, self.a_destination, self.a_edge = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, outputs // heads))) for _ in range(3)
        )
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.xavier_uniform_(self.edge_linear.weight)

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        edges, heads = graph.looped, len(self.a_edge)
        # a . (W h) is (W.T a) . h, so the scores need no wide product.
        ends = torch.stack([self.a_source, self.a_destination], 1)
        of_source, of_destination = ends.bmm(self.linear.weight.unflatten(0, (heads, -1))).unbind(1)
        of_edge = self.a_edge.unsqueeze(1).bmm(self.edge_linear.weight.unflatten(0, (heads, -1))).squeeze(1)
        scores = edges.source.gather(linear(h, of_source)) + edges.destination.gather(linear(h, of_destination))
        weights = edges.softmax(leaky_relu(scores + pad(linear(graph.attributes, of_edge), (0, 0, 0, len(h))), 0.2))
        return elu(edges.sum(self.linear(h).unflatten(1, (heads, -1)), weights).flatten(1) + self.bias)


class Encoder(nn.Module):
    """A stack of graph layers on `graph.x_with_edges`."""

    def __init__(self, layer: Callable[[int, int], nn.Module], schema: Schema, hidden: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(inputs, hidden) for inputs in layer_inputs(schema, hidden, layers))

    def forward(self, graph: Graph) -> Tensor:
        h = graph.x_with_edges
        for layer in self.layers:
            h = layer(graph, h)
        return h


def layer_inputs(schema: Schema, hidden: int, layers: int) -> list[int]:
    return [len(node_inputs(schema)) + edge_attributes(schema)] + [hidden] * (layers - 1)
