"""Scaled dot-product attention that never forms a key or a value for each item.

`q . (K x)` is `(K.T q) . x`, and a weighted sum of `V x` is V times the weighted sum of x. So both matrices act once
for each query, and the items are read as they are.
"""

import torch
from torch import Tensor

from benchmark.models.blocks import cpu
from benchmark.models.blocks.dense import linear
from benchmark.models.blocks.edges import Edges, Index


def attend_over_edges(edges: Edges, items: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each destination attends to its sources, and gets zeros if it has none.

    `items` is [sources, k], `query` and the result are [destinations, d], and `key` and `value` are [d, k].
    """
    pooled = _pool(edges, items, _pull_back(query, key, heads), None)
    return linear(pooled.flatten(1), _by_head(value, heads))


def attend_over_time(
    items: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int, bias: Tensor | None = None
) -> Tensor:
    """Each row attends to its own sequence. `items` is [steps, rows, k], and `bias` [steps] adds to the scores."""
    (steps, rows, _), queries = items.shape, _pull_back(query, key, heads)
    if cpu.is_large(items, steps * rows):
        edges = Edges(Index(torch.arange(steps * rows), steps * rows), Index(torch.arange(rows).repeat(steps), rows))
        on_edges = None if bias is None else bias[:, None].expand(-1, rows).reshape(-1, 1)
        pooled = _pool(edges, items.flatten(0, 1), queries, on_edges)
    else:
        scores = torch.bmm(queries, items.permute(1, 2, 0))
        pooled = torch.bmm((scores if bias is None else scores + bias).softmax(2), items.transpose(0, 1))
    return linear(pooled.flatten(1), _by_head(value, heads))


def _pool(edges: Edges, items: Tensor, queries: Tensor, bias: Tensor | None) -> Tensor:
    items = items.unsqueeze(1)
    scores = edges.dots(queries, items)
    return edges.sum(items, edges.softmax(scores if bias is None else scores + bias))


def _pull_back(query: Tensor, key: Tensor, heads: int) -> Tensor:
    """[rows, heads, k] scaled queries in the items' own space."""
    return linear(query, _by_head(key * (len(key) / heads) ** -0.5, heads).T).view(len(query), heads, -1)


def _by_head(matrix: Tensor, heads: int) -> Tensor:
    """[d, k] -> [d, heads * k], with each head's rows as a block on the diagonal."""
    if heads == 1:
        return matrix
    diagonal = torch.eye(heads, device=matrix.device).view(heads, 1, heads, 1)
    return (matrix.view(heads, -1, 1, matrix.shape[1]) * diagonal).view(len(matrix), -1)
