"""Layers over edges, with the products of node states taken once for each node and not for each edge.

A linear layer over `[h_u, h_v, e]` is `at_u[u] + at_v[v] + weight @ e`, where `at_u` and `at_v` are linear in h.
"""

from typing import Any

import torch
from torch import Tensor

from benchmark.models.blocks import cpu
from benchmark.models.blocks.dense import OUTER_ROWS, outer_sum, product
from benchmark.models.blocks.edges import PARTS, Edges

TILE = 2 * OUTER_ROWS
"""Edges whose inputs are in the cache at once."""


def edge_layer(
    edges: Edges, attributes: Tensor, weight: Tensor, at_u: Tensor, at_v: Tensor, a: Tensor, z: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`hidden = ReLU(at_u[u] + at_v[v] + weight @ inputs)` as [m, d], and the scores `a . hidden` as [m].

    The inputs are `[z_u * z_v, |z_u - z_v|, attributes]`. The first term needs z, and the second also needs columns
    of `weight` for it. The attributes are data, and get no gradient.
    """
    if edges.is_large:
        return _EdgeLayer.apply(edges, attributes, weight, at_u, at_v, a, z)  # type: ignore[no-any-return, no-untyped-call]
    total, on_attributes = edges.source.gather(at_u) + edges.destination.gather(at_v), attributes
    if z is not None:
        u, v = edges.source.gather(z), edges.destination.gather(z)
        distance = [(u - v).abs()] if weight.shape[1] > z.shape[1] + attributes.shape[1] else []
        on_attributes = torch.cat([u * v, *distance, attributes], 1)
    hidden = total.addmm(on_attributes, weight.T).relu()
    return hidden, hidden.mv(a)


def pooled_layer(edges: Edges, x: Tensor, weight: Tensor, at_u: Tensor, w: Tensor) -> Tensor:
    """For each destination, the sum over its edges of `w * ReLU(at_u[u] + weight @ x)`. x and w are by edge."""
    if edges.is_large:
        return _PooledLayer.tensor(edges, x, weight, at_u, w)
    return edges.own.sum(edges.source.gather(at_u).addmm(x, weight.T).relu(), w)


def _inputs(source: Tensor, destination: Tensor, attributes: Tensor, z: Tensor | None, width: int) -> Tensor:
    if z is None:
        return attributes
    out = z.new_empty(len(source), width)
    cpu.run("pair_features", source, destination, attributes, z, out)
    return out


class _EdgeLayer(cpu.Fused):
    """The inputs are the widest tensor of a step, so they are made again for the backward pass and not kept."""

    @staticmethod
    def forward(
        ctx: Any, edges: Edges, attributes: Tensor, weight: Tensor, at_u: Tensor, at_v: Tensor, a: Tensor, z: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden, scores, weight = a.new_empty(len(attributes), len(a)), a.new_empty(len(attributes)), weight.contiguous()
        by_edge = edges.source.rows, edges.destination.rows, attributes, hidden, scores
        for source, destination, tile, *out in zip(*(each.split(TILE) for each in by_edge), strict=True):
            on_edges = product(_inputs(source, destination, tile, z, weight.shape[1]), weight)
            cpu.run("activate", source, destination, on_edges, at_u, at_v, a, *out)
        ctx.edges = edges
        ctx.save_for_backward(attributes, weight, a, z, hidden)
        return hidden, scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_scores: Tensor) -> Any:
        (attributes, weight, a, z, hidden), edges = ctx.saved_tensors, ctx.edges
        source, destination = edges.source, edges.destination
        to_edges, to_v, to_a = (
            torch.empty_like(hidden),
            a.new_empty(destination.size, len(a)),
            a.new_zeros(PARTS, len(a)),
        )
        cpu.run("activate_backward", *destination.groups, hidden, a, grad, grad_scores, to_edges, to_v, to_a)
        to_weight, to_z = torch.zeros_like(weight), None
        for *tile, to_tile in zip(
            *(each.split(TILE) for each in (source.rows, destination.rows, attributes, to_edges)), strict=True
        ):
            to_weight += outer_sum(to_tile, _inputs(tile[0], tile[1], tile[2], z, weight.shape[1]))
        if z is not None:
            to_pairs = product(to_edges, weight[:, : weight.shape[1] - attributes.shape[1]].T.contiguous())
            to_z = z.new_zeros(z.shape)
            cpu.run("pair_features_backward", *destination.groups, source.rows, z, to_pairs, to_z)
            cpu.run("pair_features_backward", *source.groups, destination.rows, z, to_pairs, to_z)
        return None, None, to_weight, source.sum(to_edges), to_v, to_a.sum(0), to_z


class _PooledLayer(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, edges: Edges, x: Tensor, weight: Tensor, at_u: Tensor, w: Tensor) -> Tensor:
        messages, out = product(x, weight.contiguous()), x.new_empty(edges.destination.size, len(weight))
        cpu.run("pool", *edges.destination.groups, edges.source.rows, messages, at_u, w, out)
        ctx.edges = edges
        ctx.save_for_backward(x, weight, w, messages)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight, w, messages), edges = ctx.saved_tensors, ctx.edges
        to_edges, to_w = torch.empty_like(messages), w.new_empty(len(w))
        cpu.run("pool_backward", edges.destination.rows, messages, w, grad, to_edges, to_w)
        return None, product(to_edges, weight.T), outer_sum(to_edges, x), edges.source.sum(to_edges), to_w
