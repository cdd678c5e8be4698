"""The graph operations: gathers, sums, dot products and softmax along edges.

Each is plain torch on any device, and a kernel with its own backward pass on a CPU.
"""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from benchmark.models.blocks import cpu

LEAST_EDGES = 256
"""Edges from which a kernel for one sum or product repays its call."""
MOST_PARTS, WORK_IN_A_PART = 32, 512


class Groups(NamedTuple):
    """The edges at row i are `order[offsets[i] : offsets[i + 1]]`. `parts` cuts the rows into equal work."""

    offsets: Tensor
    order: Tensor
    parts: Tensor


class Index:
    """One end of each edge, as a row of a table with `size` rows."""

    def __init__(self, rows: Tensor, size: int) -> None:
        self.rows, self.size = rows, size

    def gather(self, values: Tensor) -> Tensor:
        """[size, ...] -> [m, ...]"""
        if (
            values.requires_grad
            and len(self.rows) >= LEAST_EDGES
            and cpu.takes((values, (self.size, *values.shape[1:])))
        ):
            return _Gather.tensor(self, values)
        return values.index_select(0, self.rows)

    def sum(self, values: Tensor) -> Tensor:
        """[m, ...] -> [size, ...]"""
        return Edges.into(self).sum(values)

    @cached_property
    def degree(self) -> Tensor:
        """[size] the number of edges at each row, as floats."""
        return self.sum(torch.ones(len(self.rows), device=self.rows.device))

    @cached_property
    def checked(self) -> Tensor:
        """The rows for a kernel, which checks no bounds."""
        rows = self.rows.numpy()
        if rows.ndim != 1 or (len(rows) and not 0 <= rows.min() <= rows.max() < self.size):
            raise IndexError(f"The ends of edges must be a list of rows from 0 to {self.size - 1}.")
        return self.rows

    @cached_property
    def groups(self) -> Groups:
        offsets, order = torch.zeros(self.size + 2, dtype=torch.int32), torch.empty(len(self.rows), dtype=torch.int32)
        parts = torch.empty(min((self.size + len(order)) // WORK_IN_A_PART + 1, MOST_PARTS) + 1, dtype=torch.int64)
        cpu.run("group", self.checked, offsets, order, parts)
        return Groups(offsets, order, parts)


class _Own(Index):
    """Each edge is its own row."""

    def __init__(self, like: Tensor) -> None:
        self.size = len(like)

    @cached_property
    def rows(self) -> Tensor:  # type: ignore[override]
        return torch.arange(self.size)

    def gather(self, values: Tensor) -> Tensor:
        return values


class Edges:
    """m edges in any order. The two ends may be rows of different tables."""

    def __init__(self, source: Index, destination: Index) -> None:
        self.source, self.destination = source, destination

    @classmethod
    def between(cls, source: Tensor, destination: Tensor, rows: int) -> "Edges":
        return cls(Index(source, rows), Index(destination, rows))

    @classmethod
    def into(cls, destination: Index) -> "Edges":
        """Edges for values that have a row for each edge, not for each source."""
        return cls(_Own(destination.rows), destination)

    @property
    def own(self) -> "Edges":
        return Edges.into(self.destination)

    @property
    def reversed(self) -> "Edges":
        return Edges(self.destination, self.source)

    @property
    def count(self) -> int:
        return self.destination.rows.shape[0]

    @property
    def ends(self) -> tuple[Tensor, Tensor]:
        """The sources and destinations for a kernel."""
        if self.source.rows.shape[0] != self.count:
            raise IndexError("Edges need as many sources as destinations.")
        return self.source.checked, self.destination.checked

    @property
    def by_destination(self) -> tuple[Tensor, ...]:
        """The first arguments of a kernel that walks each destination's edges."""
        return *self.destination.groups, *self.ends

    def sum(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each destination, the weighted sum of the values at its sources.

        `values` is [sources, ...] with weights [m] or none. With weights [m, heads] it is [sources, heads, k], or
        [sources, 1, k] if the heads share it, and the result is [destinations, heads, k].
        """
        if self.count < LEAST_EDGES or not self._takes_sum(values, weights):
            values = self.source.gather(values)
            if weights is not None:
                values = values * weights.view(*weights.shape, *[1] * (values.dim() - weights.dim()))
            return values.new_zeros(self.destination.size, *values.shape[1:]).index_add_(
                0, self.destination.rows, values
            )
        if weights is not None and weights.dim() == 2:
            return _Sum.tensor(self, values, weights)
        weights = torch.ones(self.count) if weights is None else weights
        sums = _Sum.tensor(self, values.reshape(len(values), 1, values.shape[1:].numel()), weights[:, None])
        return sums.reshape(len(sums), *values.shape[1:])

    def dots(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[m, heads] from queries [destinations, heads, k] and keys [sources, heads or 1, k]."""
        if self.count >= LEAST_EDGES and self._takes_dots(queries, keys):
            return _Dots.tensor(self, queries, keys)
        return (self.destination.gather(queries) * self.source.gather(keys)).sum(2)

    def softmax(self, scores: Tensor) -> Tensor:
        """[m, heads], normalised over the edges of each destination."""
        if cpu.takes((scores, (self.count, scores.shape[1]))):
            return _Softmax.tensor(self.destination, scores)
        ends = self.destination
        largest = scores.new_empty(ends.size, scores.shape[1])
        largest.scatter_reduce_(0, ends.rows[:, None].expand_as(scores), scores.detach(), "amax", include_self=False)
        powers = (scores - ends.gather(largest)).exp()
        return powers / ends.gather(ends.sum(powers))

    def _takes_sum(self, values: Tensor, weights: Tensor | None) -> bool:
        if weights is not None and weights.dim() == 2:
            return cpu.takes((weights, (self.count, weights.shape[1])), self._by_head(values, weights.shape[1]))
        by_edge = () if weights is None else ((weights, (self.count,)),)
        return cpu.takes((values, (self.source.size, *values.shape[1:])), *by_edge)

    def _takes_dots(self, queries: Tensor, keys: Tensor) -> bool:
        heads = queries.shape[1]
        return cpu.takes((queries, (self.destination.size, heads, keys.shape[-1])), self._by_head(keys, heads))

    def _by_head(self, values: Tensor, heads: int) -> tuple[Tensor, tuple[int, ...]]:
        return values, (self.source.size, 1 if values.shape[1] == 1 else heads, values.shape[-1])


def _weighted_sum(edges: Edges, values: Tensor, weights: Tensor, heads: int) -> Tensor:
    if weights.shape[1] == 1 and values.shape[2] >= 16:
        # With one weight for each edge this is a bag of embeddings, for which torch fetches rows ahead of time.
        offsets, order, _ = edges.destination.groups
        rows = order if isinstance(edges.source, _Own) else edges.source.rows.index_select(0, order).int()
        table, scales = values.detach()[:, 0].contiguous(), weights.detach()[:, 0].index_select(0, order)
        sums = embedding_bag(rows, table, offsets[:-1], mode="sum", per_sample_weights=scales, include_last_offset=True)
        # Detached, it is no view, so the caller may change it in place.
        return sums.unsqueeze(1).detach()
    out = values.new_empty(edges.destination.size, heads, values.shape[2])
    cpu.run("weighted_sum", *edges.destination.groups, edges.ends[0], values, weights, out)
    return out


def _dots(edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
    out = queries.new_empty(edges.count, queries.shape[1])
    cpu.run("dots", *edges.ends, queries, keys, out)
    return out


class _Gather(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, index: Index, values: Tensor) -> Tensor:
        ctx.index = index
        return values.index_select(0, index.rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, ctx.index.sum(grad)


class _Sum(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, edges: Edges, values: Tensor, weights: Tensor) -> Tensor:
        ctx.edges, ctx.heads = edges, values.shape[1]
        ctx.save_for_backward(values if weights.requires_grad else None, weights)
        return _weighted_sum(edges, values, weights, weights.shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (values, weights), grad = ctx.saved_tensors, grad.contiguous()
        to_values = _weighted_sum(ctx.edges.reversed, grad, weights, ctx.heads) if ctx.needs_input_grad[1] else None
        return None, to_values, _dots(ctx.edges, grad, values) if ctx.needs_input_grad[2] else None


class _Dots(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(queries, keys)
        return _dots(edges, queries, keys)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        queries, keys = ctx.saved_tensors
        to_keys = _weighted_sum(ctx.edges.reversed, queries, grad, keys.shape[1]) if ctx.needs_input_grad[2] else None
        return None, _weighted_sum(ctx.edges, keys, grad, queries.shape[1]), to_keys


class _Softmax(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, index: Index, scores: Tensor) -> Tensor:
        weights = scores.new_empty(scores.shape)
        cpu.run("softmax", index.checked, index.size, scores, weights)
        ctx.index = index
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        out = grad.new_empty(grad.shape)
        cpu.run("softmax_backward", ctx.index.rows, ctx.index.size, *ctx.saved_tensors, grad, out)
        return None, out
