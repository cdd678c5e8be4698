"""AC-ODE's attack-context-conditioned dynamics (section 3.4.1 of the paper)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.dense import MLP, Linear, linear
from benchmark.models.blocks.edge_layers import gated_sum
from benchmark.models.blocks.graph import Graph
from benchmark.models.blocks.relations import RELATION_WIDTH, RelationEmbedding
from benchmark.models.snapshot import edge_inputs

TIME_WIDTH = 8

Derivative = Callable[[Tensor], Tensor]


class Dynamics(nn.Module):
    """dz_v = MLP[z_v, sum of w * MLP[z_u, c]], here without attack context: c = 0, and so w = 1/2."""

    def __init__(self, hidden: int, context: int = 0) -> None:
        super().__init__()
        self.message = MLP(hidden + context, hidden, hidden)
        self.update = MLP(2 * hidden, hidden, hidden)

    def forward(self, graph: Graph, times: Tensor) -> list[Derivative]:
        """The derivative at each of the time inputs [K, 1]."""

        def derivative(z: Tensor) -> Tensor:
            return self.update.forward([z, graph.edges.sum(self.message(z)) / 2])

        return [derivative] * len(times)


class AttackContextDynamics(Dynamics):
    """c = MLP[z_u, z_v, e, z_u * z_v, |z_u - z_v|, r, embed(time)];  w = sigmoid(a . c)

    Neither c nor the messages are formed: the last layer of each is folded into the layers that read it.
    """

    def __init__(self, schema: Schema, hidden: int) -> None:
        super().__init__(hidden, context=hidden)
        self._widths = [hidden, hidden, len(edge_inputs(schema)), 2 * hidden, RELATION_WIDTH, TIME_WIDTH]
        self.relation = RelationEmbedding(schema)
        self.time = Linear(1, TIME_WIDTH)
        self.context = MLP(sum(self._widths), hidden, hidden)
        self.strength = Linear(hidden, 1, bias=False)

    def forward(self, graph: Graph, times: Tensor) -> list[Derivative]:
        c = self.context.second
        on_u, on_v, on_e, on_interactions, on_r, on_time = self.context.first.weight.split(self._widths, 1)
        message_on_u, message_on_c = self.message.first.weight.chunk(2, 1)
        update_on_v, update_on_sum = self.update.first.weight.chunk(2, 1)

        on_edges = torch.cat([on_interactions, self.relation.fold(on_e, on_r)], 1)
        on_ends, gate = torch.cat([on_v, on_u, message_on_u]), self.strength.weight[0] @ c.affine
        message_weight, message_bias = message_on_c @ c.weight, self.message.first.bias.addmv(message_on_c, c.bias)
        update_weight = torch.cat([update_on_v, update_on_sum @ self.message.second.affine], 1)

        def derivative(bias: Tensor, z: Tensor) -> Tensor:
            ends = linear(z, on_ends, bias)
            summed = gated_sum(graph.edges, graph.attributes, z, ends, on_edges, gate, message_weight)
            return self.update.second.forward(linear([z, summed], update_weight, self.update.first.bias, relu=True))

        time_terms = linear(self.time(times).tanh(), on_time, self.context.first.bias)
        biases = torch.cat([time_terms, torch.zeros_like(time_terms), message_bias.expand_as(time_terms)], 1)
        return [partial(derivative, bias) for bias in biases.unbind()]
