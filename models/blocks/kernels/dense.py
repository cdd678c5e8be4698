"""Layers that treat each row alone."""

import numpy as np
from numba import prange

from benchmark.models.blocks.kernels.compiling import Array, kernel
from benchmark.models.blocks.kernels.products import (
    TILE,
    add_outer,
    add_rows,
    add_up,
    add_up_vector,
    multiply,
    multiply_onto,
    parts_of,
    turned,
    zeros,
)
from benchmark.models.blocks.kernels.vectors import f32, keep_active


@kernel
def linear(left: Array, right: Array, weight: Array, bias: Array, relu: bool, out: Array) -> None:
    """The input is `[left, right]`, and `right` may have no columns."""
    on_inputs, split, (count, size) = turned(weight), left.shape[1], parts_of(len(out))
    for part in prange(count):
        end = min((part + 1) * size, len(out))
        for first in range(part * size, end, TILE):
            last = min(first + TILE, end)
            multiply_onto(bias, left[first:last], on_inputs[:split], out[first:last], relu and not right.shape[1])
            if right.shape[1]:
                multiply(right[first:last], on_inputs[split:], out[first:last], True, relu)


@kernel
def linear_backward(
    left: Array,
    right: Array,
    weight: Array,
    activated: Array,
    grad: Array,
    to_left: Array,
    to_right: Array,
    to_weight: Array,
    to_bias: Array,
) -> None:
    """`activated` is the output after a ReLU. It, `to_left` and `to_right` are empty where they do not apply."""
    split, outputs, (count, size) = left.shape[1], len(weight), parts_of(len(grad))
    weight_sums, bias_sums = zeros(count, weight.size), zeros(count, outputs)
    for part in prange(count):
        end, masked = min((part + 1) * size, len(grad)), zeros(TILE, outputs)
        for first in range(part * size, end, TILE):
            last = min(first + TILE, end)
            tile = grad[first:last]
            if len(activated):
                keep_active(tile, activated[first:last], masked)
                tile = masked[: len(tile)]
            add_rows(tile, bias_sums[part])
            add_outer(left[first:last], tile, weight_sums[part])
            add_outer(right[first:last], tile, weight_sums[part, split * outputs :])
            multiply(tile, weight[:, :split], to_left[first:last], False, False)
            multiply(tile, weight[:, split:], to_right[first:last], False, False)
    add_up(weight_sums, to_weight)
    add_up_vector(bias_sums, to_bias)


@kernel
def dropout(seed: int, rate: float, values: Array, out: Array) -> None:
    """The mask is a hash of the seed and the position, so the backward pass can draw it again."""
    u32 = np.uint32
    limit, scale = u32(rate * 2.0**32), f32(1 / (1 - rate))
    for i in prange(len(values)):
        bits = u32(u32(i) * u32(0x9E3779B1) + u32(seed))
        bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
        bits = u32(u32(bits ^ (bits >> u32(13)) ^ u32(seed >> 32)) * u32(0xC2B2AE35))
        out[i] = values[i] * (scale if u32(bits ^ (bits >> u32(16))) >= limit else f32(0))
