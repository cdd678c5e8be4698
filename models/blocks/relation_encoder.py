"""AC-ODE's relation-aware encoder of one snapshot (section 3.3.1 of the paper)."""

import torch
from torch import Tensor, nn

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.dense import MLP, Linear, linear
from benchmark.models.blocks.edge_layers import attended_sum
from benchmark.models.blocks.graph import Graph
from benchmark.models.blocks.relations import RELATION_WIDTH, RelationEmbedding
from benchmark.models.snapshot import edge_inputs, node_inputs


class RelationAwareEncoder(nn.Module):
    """h = W x;  m = MLP[h_u, h_v, e, r];  alpha = softmax(a . m);  h' = LayerNorm(ReLU(W_self h + sum of alpha * m))

    Neither h nor m is formed: W is folded into the layers after it, and m's last layer follows the sum.
    """

    def __init__(self, schema: Schema, hidden: int) -> None:
        super().__init__()
        self._widths = [hidden, hidden, len(edge_inputs(schema)), RELATION_WIDTH]
        self.project = Linear(len(node_inputs(schema)), hidden, bias=False)
        self.relation = RelationEmbedding(schema)
        self.message = MLP(sum(self._widths), hidden, hidden)
        self.attention = Linear(hidden, 1, bias=False)
        self.own = Linear(hidden, hidden)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, graph: Graph) -> Tensor:
        x, project = graph.x, self.project.weight
        first, second = self.message.first, self.message.second
        on_u, on_v, on_e, on_r = first.weight.split(self._widths, 1)
        on_inputs = torch.cat([on_u @ project, on_v @ project, self.relation.fold(on_e, on_r), first.bias[:, None]], 1)
        # m's last bias shifts all of a node's scores alike.
        summed = attended_sum(graph.edges, graph.attributes, x, on_inputs, self.attention.weight[0] @ second.weight)
        weight = torch.cat([self.own.weight @ project, second.affine], 1)
        return self.norm.forward(linear([x, summed], weight, self.own.bias, relu=True))
