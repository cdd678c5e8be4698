"""The softmax-weighted sum of `hidden = ReLU(weight @ [x_u, x_v, attributes] + bias)` over each node's edges."""

import numpy as np
from numba import prange

from benchmark.models.blocks.kernels.compiling import Array, helper, kernel
from benchmark.models.blocks.kernels.products import TILE, add_outer, add_up, add_up_vector, multiply, turned, zeros
from benchmark.models.blocks.kernels.vectors import add_scaled, clear, copy, dot, exp, f32


@helper
def _hidden(
    tile: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    x: Array,
    on_inputs: Array,
    inputs: Array,
    out: Array,
) -> None:
    k = x.shape[1]
    for i, edge in enumerate(tile):
        copy(x[source[edge]], inputs[i])
        copy(x[destination[edge]], inputs[i, k:])
        copy(attributes[edge], inputs[i, 2 * k :])
        inputs[i, -1] = 1
    multiply(inputs, on_inputs, out[: len(tile)], False, True)


@helper
def _add_attended(tile: Array, destination: Array, hidden: Array, a: Array, shifts: Array, out: Array) -> None:
    """A node's edges may span tiles, so its sum is kept relative to its highest score so far."""
    for i, edge in enumerate(tile):
        v, score, kept, share = destination[edge], dot(a, hidden[i]), f32(1), f32(1)
        if not out[v, -1]:
            shifts[v] = score
        if score > shifts[v]:
            kept, shifts[v] = exp(shifts[v] - score), score
        else:
            share = exp(score - shifts[v])
        for j in range(len(a)):
            out[v, j] = kept * out[v, j] + share * hidden[i, j]
        out[v, -1] = kept * out[v, -1] + share


@helper
def _normalise(shifts: Array, out: Array) -> None:
    for v in range(len(out)):
        if out[v, -1]:
            shifts[v], scale = shifts[v] + np.log(out[v, -1]), f32(1) / out[v, -1]
            for j in range(out.shape[1] - 1):
                out[v, j] *= scale
            out[v, -1] = 1


@helper
def _add_attended_backward(
    tile: Array, destination: Array, hidden: Array, a: Array, shifts: Array, out: Array, grad: Array, to_a: Array
) -> None:
    """`hidden` becomes its input's gradient."""
    for i, edge in enumerate(tile):
        v, above_mean = destination[edge], f32(0)
        for j in range(len(a)):
            above_mean += grad[v, j] * (hidden[i, j] - out[v, j])
        share = exp(dot(a, hidden[i]) - shifts[v])
        add_scaled(share * above_mean, hidden[i], to_a)
        for j in range(len(a)):
            term = share * (grad[v, j] + above_mean * a[j])
            hidden[i, j] = term if hidden[i, j] > 0 else f32(0)


@kernel
def attended_sum(
    offsets: Array,
    order: Array,
    parts: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    x: Array,
    weight: Array,
    a: Array,
    shifts: Array,
    out: Array,
) -> None:
    """`weight` ends with the bias. An edge's share is `exp(score - shifts[v])`."""
    on_inputs = turned(weight)
    for part in prange(len(parts) - 1):
        low, high, inputs, hidden = parts[part], parts[part + 1], zeros(TILE, len(on_inputs)), zeros(TILE, len(a))
        clear(out[low:high])
        for first in range(offsets[low], offsets[high], TILE):
            tile = order[first : min(first + TILE, offsets[high])]
            _hidden(tile, source, destination, attributes, x, on_inputs, inputs, hidden)
            _add_attended(tile, destination, hidden, a, shifts, out)
        _normalise(shifts[low:high], out[low:high])


@kernel
def attended_sum_backward(
    offsets: Array,
    order: Array,
    parts: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    x: Array,
    weight: Array,
    a: Array,
    shifts: Array,
    out: Array,
    grad: Array,
    to_weight: Array,
    to_a: Array,
) -> None:
    on_inputs, count = turned(weight), len(parts) - 1
    weight_sums, a_sums = zeros(count, weight.size), zeros(count, len(a))
    for part in prange(count):
        low, high, inputs, hidden = parts[part], parts[part + 1], zeros(TILE, len(on_inputs)), zeros(TILE, len(a))
        for first in range(offsets[low], offsets[high], TILE):
            tile = order[first : min(first + TILE, offsets[high])]
            _hidden(tile, source, destination, attributes, x, on_inputs, inputs, hidden)
            _add_attended_backward(tile, destination, hidden, a, shifts, out, grad, a_sums[part])
            add_outer(inputs[: len(tile)], hidden, weight_sums[part])
    add_up(weight_sums, to_weight)
    add_up_vector(a_sums, to_a)
