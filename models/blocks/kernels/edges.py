"""Sums, dot products and softmax along edges."""

import numpy as np
from numba import prange

from benchmark.models.blocks.kernels.compiling import Array, kernel
from benchmark.models.blocks.kernels.vectors import exp, f32


@kernel
def group(rows: Array, offsets: Array, order: Array, parts: Array) -> None:
    """A counting sort. `offsets` arrives as zeros, two longer than the number of groups."""
    for row in rows:
        offsets[row + 2] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for edge in range(len(rows)):
        order[offsets[rows[edge] + 1]] = edge
        offsets[rows[edge] + 1] += 1
    row, size = 0, len(offsets) - 2
    for part in range(len(parts)):
        while offsets[row] + row < part * (len(rows) + size) // (len(parts) - 1):
            row += 1
        parts[part] = row


@kernel
def weighted_sum(
    offsets: Array, order: Array, parts: Array, source: Array, values: Array, weights: Array, out: Array
) -> None:
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for head in range(out.shape[1]):
                for j in range(out.shape[2]):
                    out[node, head, j] = 0
            for position in range(offsets[node], offsets[node + 1]):
                edge = order[position]
                row = source[edge]
                for head in range(weights.shape[1]):
                    weight = weights[edge, head]
                    read, write = min(head, values.shape[1] - 1), min(head, out.shape[1] - 1)
                    for j in range(out.shape[2]):
                        out[node, write, j] += weight * values[row, read, j]


@kernel
def dots(source: Array, destination: Array, queries: Array, keys: Array, out: Array) -> None:
    for edge in prange(len(out)):
        u, v = source[edge], destination[edge]
        for head in range(out.shape[1]):
            read, total = min(head, keys.shape[1] - 1), f32(0)
            for j in range(keys.shape[2]):
                total += queries[v, head, j] * keys[u, read, j]
            out[edge, head] = total


@kernel
def softmax(destination: Array, size: int, scores: Array, out: Array) -> None:
    """Flat passes over the edges: loops over each node's few edges spend their time on mispredicted branches."""
    heads, flat = out.shape[1], out.reshape(-1)
    largest, total = np.full((size, heads), -np.inf, f32), np.zeros((size, heads), f32)
    for edge in range(len(out)):
        for head in range(heads):
            largest[destination[edge], head] = max(scores[edge, head], largest[destination[edge], head])
    for edge in range(len(out)):
        for head in range(heads):
            out[edge, head] = scores[edge, head] - largest[destination[edge], head]
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
    for edge in range(len(out)):
        for head in range(heads):
            total[destination[edge], head] += out[edge, head]
    for edge in range(len(out)):
        for head in range(heads):
            out[edge, head] /= total[destination[edge], head]


@kernel
def softmax_backward(destination: Array, size: int, weights: Array, grad: Array, out: Array) -> None:
    mean = np.zeros((size, out.shape[1]), f32)
    for edge in range(len(out)):
        for head in range(out.shape[1]):
            mean[destination[edge], head] += weights[edge, head] * grad[edge, head]
    for edge in range(len(out)):
        for head in range(out.shape[1]):
            out[edge, head] = weights[edge, head] * (grad[edge, head] - mean[destination[edge], head])
