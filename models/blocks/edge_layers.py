"""Layers over edges, with the products of node states taken once for each node and not for each edge.

A linear layer over `[z_u, z_v, z_u * z_v, |z_u - z_v|, attributes]` is `at_v[v] + at_u[u] + weight @ the rest`, where
at_v and at_u are linear in z. `ends` holds those two side by side, and `hidden` below is that layer after a ReLU. The
distance is left out if `weight` has no columns for it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.models.blocks import cpu
from benchmark.models.blocks.edges import Edges


def pair_scores(edges: Edges, attributes: Tensor, z: Tensor, ends: Tensor, weight: Tensor, a: Tensor) -> Tensor:
    """[m] `a . hidden`"""
    if _takes_pairs(edges, attributes, z, ends, weight, 2) and cpu.takes((a, weight.shape[:1])):
        return _PairLayer.tensor("pair_scores", (edges.count,), edges, attributes, z, ends, weight, a)
    at_v, at_u = ends.chunk(2, 1)
    return _hidden(edges, attributes, z, at_v, at_u, weight).mv(a)


def gated_sum(
    edges: Edges, attributes: Tensor, z: Tensor, ends: Tensor, weight: Tensor, gate: Tensor, message_weight: Tensor
) -> Tensor:
    """[nodes, d + 1] the sum over incoming edges of `w * [ReLU(of_source[u] + message_weight @ hidden), 1]`.

    `w = sigmoid(gate . [hidden, 1])`, and of_source is a third part of `ends`.
    """
    d = weight.shape[0]
    if _takes_pairs(edges, attributes, z, ends, weight, 3) and cpu.takes((gate, (d + 1,)), (message_weight, (d, d))):
        return _PairLayer.tensor("gated_sum", (len(z), d + 1), edges, attributes, z, ends, weight, gate, message_weight)
    at_v, at_u, of_source = ends.chunk(3, 1)
    hidden = _hidden(edges, attributes, z, at_v, at_u, weight)
    messages = edges.source.gather(of_source).addmm(hidden, message_weight.T).relu()
    return edges.own.sum(_with_ones(messages), _with_ones(hidden).mv(gate).sigmoid())


def attended_sum(edges: Edges, attributes: Tensor, x: Tensor, weight: Tensor, a: Tensor) -> Tensor:
    """[nodes, d + 1] the sum over incoming edges of `softmax(a . m) * [m, 1]`.

    `m = ReLU(weight @ [x_u, x_v, attributes, 1])`. x is narrow, so this layer is taken for each edge.
    """
    inputs = 2 * x.shape[1] + attributes.shape[1] + 1
    if _takes(edges, attributes, x, weight, inputs) and cpu.takes((a, weight.shape[:1])) and not x.requires_grad:
        return _AttendedSum.tensor(edges, attributes, x, weight, a)
    by_edge = torch.cat([edges.source.gather(x), edges.destination.gather(x), attributes], 1)
    m = weight[:, -1].addmm(by_edge, weight[:, :-1].T).relu()
    return edges.own.sum(_with_ones(m), edges.softmax(m.mv(a)[:, None]).squeeze(1))


def _takes(edges: Edges, attributes: Tensor, z: Tensor, weight: Tensor, inputs: int) -> bool:
    nodes, by_edge = edges.destination.size, (attributes, (edges.count, attributes.shape[1]))
    fits = edges.source.size == nodes and weight.numel() <= cpu.MOST_WEIGHTS and not attributes.requires_grad
    return fits and cpu.takes(by_edge, (z, (nodes, z.shape[1])), (weight, (weight.shape[0], inputs)))


def _takes_pairs(edges: Edges, attributes: Tensor, z: Tensor, ends: Tensor, weight: Tensor, terms: int) -> bool:
    inputs = z.shape[1] * (2 if _has_distance(attributes, z, weight) else 1) + attributes.shape[1]
    return _takes(edges, attributes, z, weight, inputs) and cpu.takes((ends, (z.shape[0], terms * weight.shape[0])))


def _has_distance(attributes: Tensor, z: Tensor, weight: Tensor) -> bool:
    return weight.shape[1] > z.shape[1] + attributes.shape[1]


def _hidden(edges: Edges, attributes: Tensor, z: Tensor, at_v: Tensor, at_u: Tensor, weight: Tensor) -> Tensor:
    u, v = edges.source.gather(z), edges.destination.gather(z)
    distance = [(u - v).abs()] if _has_distance(attributes, z, weight) else []
    total = edges.source.gather(at_u) + edges.destination.gather(at_v)
    return total.addmm(torch.cat([u * v, *distance, attributes], 1), weight.T).relu()


def _with_ones(rows: Tensor) -> Tensor:
    return pad(rows, (0, 1), value=1.0)


class _PairLayer(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, kernel: str, shape: tuple[int, ...], edges: Edges, *inputs: Tensor) -> Tensor:
        out, one_for_each_edge = torch.empty(shape), len(shape) == 1
        cpu.run(kernel, *(edges.ends if one_for_each_edge else edges.by_destination), *inputs, out)
        ctx.kernel, ctx.edges = kernel, edges
        ctx.save_for_backward(*inputs)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        edges, inputs = ctx.edges, ctx.saved_tensors
        attributes, z, ends, weight = inputs[:4]
        by_edge = z.new_empty(len(attributes), z.shape[1] + ends.shape[1] - len(weight))
        to_inputs = [z.new_empty(each.shape) for each in inputs[1:]]
        cpu.run(f"{ctx.kernel}_backward", *edges.by_destination, *inputs, grad, by_edge, *to_inputs)
        cpu.run("add_to_sources", *edges.source.groups, by_edge, *to_inputs[:2])
        return None, None, None, None, *to_inputs


class _AttendedSum(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, edges: Edges, attributes: Tensor, x: Tensor, weight: Tensor, a: Tensor) -> Tensor:
        shifts, out = x.new_empty(len(x)), x.new_empty(len(x), len(a) + 1)
        cpu.run("attended_sum", *edges.by_destination, attributes, x, weight, a, shifts, out)
        ctx.edges = edges
        ctx.save_for_backward(attributes, x, weight, a, shifts, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        to_weights = [grad.new_empty(each.shape) for each in ctx.saved_tensors[2:4]]
        cpu.run("attended_sum_backward", *ctx.edges.by_destination, *ctx.saved_tensors, grad, *to_weights)
        return None, None, None, *to_weights
