"""Learned embeddings of the edge types."""

import torch
from torch import Tensor, nn

from benchmark.datasets.schema import Schema

RELATION_WIDTH = 8


class RelationEmbedding(nn.Embedding):
    def __init__(self, schema: Schema) -> None:
        super().__init__(len(schema.relations), RELATION_WIDTH)

    def fold(self, on_features: Tensor, on_embedding: Tensor) -> Tensor:
        """A layer's weights on `[e, r]`, as weights on `graph.attributes`."""
        return torch.cat([on_features, on_embedding @ self.weight.T], 1)
