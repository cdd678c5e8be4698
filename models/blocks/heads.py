"""The edge head, and the sharing of work among candidates."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.dense import MLP, linear
from benchmark.models.blocks.edge_layers import pair_scores
from benchmark.models.blocks.edges import Edges
from benchmark.models.blocks.relations import RELATION_WIDTH, RelationEmbedding


class EdgeHead(nn.Module):
    """`MLP[H_u, H_v, H_u - H_v, H_u * H_v, r]`"""

    def __init__(self, schema: Schema, hidden: int) -> None:
        super().__init__()
        self.relation = RelationEmbedding(schema)
        self.mlp = MLP(4 * hidden + RELATION_WIDTH, hidden, 1)

    def forward(self, h: Tensor, source: Tensor, destination: Tensor, relation: Tensor) -> Tensor:
        """[c] logits. `source` and `destination` are rows of h."""
        if len(source) < max(len(h) // 2, 128):
            u, v = h.index_select(0, source), h.index_select(0, destination)
            return self.mlp.forward(torch.cat([u, v, u - v, u * v, self.relation(relation)], 1)).squeeze(1)
        # With many candidates for each row, all terms but the product are cheaper on the rows.
        edges, first, second = Edges.between(source, destination, len(h)), self.mlp.first, self.mlp.second
        on_u, on_v, on_difference, on_product, on_r = first.weight.split([h.shape[1]] * 4 + [RELATION_WIDTH], 1)
        ends = linear(h, torch.cat([on_v - on_difference, on_u + on_difference]), pad(first.bias, (0, h.shape[1])))
        one_hot = torch.eye(self.relation.num_embeddings, device=h.device).index_select(0, relation)
        weight = self.relation.fold(on_product, on_r)
        return pair_scores(edges, one_hot, h, ends, weight, second.weight.view(-1)) + second.bias


def distinct_candidates(
    schema: Schema, rows: int, source: Tensor, destination: Tensor, relation: Tensor
) -> tuple[Tensor, Tensor]:
    """Candidates from one row to idle nodes of one kind score alike: one of each group, and each one's group."""
    kinds, relations, count = len(schema.kinds), len(schema.relations), len(source)
    everyone, idle_kind = torch.arange(count, device=source.device), destination - (rows - kinds)
    slot = torch.where(idle_kind < 0, everyone, count + (source * kinds + idle_kind) * relations + relation)
    taken = source.new_zeros(count + rows * kinds * relations).index_fill_(0, slot, 1).cumsum(0)
    group = taken.index_select(0, slot) - 1
    return source.new_empty(int(taken[-1])).scatter_(0, group, everyone), group
