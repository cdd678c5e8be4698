import torch
from torch import Tensor, nn


class EdgeHead(nn.Module):
    def __init__(self, hidden: int, relations: int) -> None:
        super().__init__()
        self.relation = nn.Embedding(relations, 8)
        self.mlp = nn.Sequential(nn.Linear(4 * hidden + 8, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, h: Tensor, source: Tensor, destination: Tensor, relation: Tensor) -> Tensor:
        u, v = h[source], h[destination]
        return self.mlp(torch.cat([u, v, u - v, u * v, self.relation(relation)], 1)).squeeze(1)
