"""Scaled dot-product attention that never forms a key or a value for each item.

`q . (K x)` is `(K.T q) . x`, and a weighted sum of `V x` is V times the weighted sum of x. So both matrices act once
for each query, and the items are read as they are.
"""

from typing import Any

import torch
from torch import Tensor

from benchmark.models.blocks import cpu
from benchmark.models.blocks.dense import linear
from benchmark.models.blocks.edges import Edges


def attend_over_edges(edges: Edges, items: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each destination attends to its sources, and gets zeros if it has none.

    `items` is [sources, k], `query` and the result are [destinations, d], and `key` and `value` are [d, k].
    """
    items = items.unsqueeze(1)
    pooled = edges.sum(items, edges.softmax(edges.dots(_pull_back(query, key, heads), items)))
    return linear(pooled.flatten(1), _by_head(value, heads))


def attend_over_time(
    items: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int, bias: Tensor | None = None
) -> Tensor:
    """Each row attends to its own sequence. `items` is [steps, rows, k], and `bias` [steps] adds to the scores."""
    queries = _pull_back(query, key, heads)
    (steps, rows, width), shift = items.shape, items.new_zeros(len(items)) if bias is None else bias
    if cpu.takes((items, items.shape), (queries, (rows, heads, width)), (shift, (steps,))):
        pooled = _AttendSteps.tensor(items, queries, shift)
    else:
        scores = torch.bmm(queries, items.permute(1, 2, 0))
        pooled = torch.bmm((scores + shift).softmax(2), items.transpose(0, 1))
    return linear(pooled.flatten(1), _by_head(value, heads))


def _pull_back(query: Tensor, key: Tensor, heads: int) -> Tensor:
    """[rows, heads, k] scaled queries in the items' own space."""
    return linear(query, _by_head(key * (len(key) / heads) ** -0.5, heads).T).view(len(query), heads, -1)


def _by_head(matrix: Tensor, heads: int) -> Tensor:
    """[d, k] -> [d, heads * k], with each head's rows as a block on the diagonal."""
    if heads == 1:
        return matrix
    diagonal = torch.eye(heads, device=matrix.device).view(heads, 1, heads, 1)
    return (matrix.view(heads, -1, 1, matrix.shape[1]) * diagonal).view(len(matrix), -1)


class _AttendSteps(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, items: Tensor, queries: Tensor, bias: Tensor) -> Tensor:
        shares, out = items.new_empty(*queries.shape[:2], len(items)), items.new_empty(queries.shape)
        cpu.run("attend_steps", items, queries, bias, shares, out)
        ctx.save_for_backward(items, queries, shares)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        to_items, to_queries, to_scores = (grad.new_empty(each.shape) for each in ctx.saved_tensors)
        cpu.run("attend_steps_backward", *ctx.saved_tensors, grad, to_items, to_queries, to_scores)
        return to_items, to_queries, to_scores.sum((0, 1)) if ctx.needs_input_grad[2] else None
