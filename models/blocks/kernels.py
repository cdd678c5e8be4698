"""Numba loops behind the operations on large CPU tensors. Each has a torch form beside its caller.

One thread adds up each output in a fixed order, so results do not depend on the number of threads.
`offsets`, `order` and `parts` are the fields of `edges.Groups`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import prange
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])
f32 = np.float32

# A second pool of threads would fight torch's for the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def _compiled(parallel: bool) -> Callable[[F], F]:
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "cache": True}
    return cast(Callable[[F], F], numba.njit(parallel=parallel, **options))


@_compiled(parallel=False)
def group(rows: Array, offsets: Array, order: Array) -> None:
    """A counting sort. `offsets` arrives as zeros, two longer than the number of groups."""
    for row in rows:
        offsets[row + 2] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for edge in range(len(rows)):
        order[offsets[rows[edge] + 1]] = edge
        offsets[rows[edge] + 1] += 1


@_compiled(parallel=True)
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


@_compiled(parallel=True)
def dots(source: Array, destination: Array, queries: Array, keys: Array, out: Array) -> None:
    for edge in prange(len(out)):
        u, v = source[edge], destination[edge]
        for head in range(out.shape[1]):
            read, total = min(head, keys.shape[1] - 1), f32(0)
            for j in range(keys.shape[2]):
                total += queries[v, head, j] * keys[u, read, j]
            out[edge, head] = total


@_compiled(parallel=True)
def softmax(offsets: Array, order: Array, parts: Array, scores: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            first, end = offsets[node], offsets[node + 1]
            for head in range(out.shape[1]):
                largest, total = f32(-np.inf), f32(0)
                for position in range(first, end):
                    largest = max(largest, scores[order[position], head])
                for position in range(first, end):
                    power = np.exp(scores[order[position], head] - largest)
                    out[order[position], head] = power
                    total += power
                for position in range(first, end):
                    out[order[position], head] /= total


@_compiled(parallel=True)
def softmax_backward(offsets: Array, order: Array, parts: Array, weights: Array, grad: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for head in range(out.shape[1]):
                mean = f32(0)
                for position in range(offsets[node], offsets[node + 1]):
                    mean += weights[order[position], head] * grad[order[position], head]
                for position in range(offsets[node], offsets[node + 1]):
                    edge = order[position]
                    out[edge, head] = weights[edge, head] * (grad[edge, head] - mean)


@_compiled(parallel=True)
def add_ends(
    source: Array, destination: Array, at_source: Array, at_destination: Array, slope: float, out: Array
) -> None:
    """An empty `at_destination` adds nothing."""
    for edge in prange(len(out)):
        u, v = source[edge], destination[edge]
        if len(at_destination):
            for j in range(out.shape[1]):
                out[edge, j] += at_destination[v, j]
        for j in range(out.shape[1]):
            total = out[edge, j] + at_source[u, j]
            out[edge, j] = total if total > 0 else total * f32(slope)


@_compiled(parallel=True)
def interactions(source: Array, destination: Array, z: Array, out: Array) -> None:
    for edge in prange(len(out)):
        u, v = source[edge], destination[edge]
        for j in range(z.shape[1]):
            out[edge, 0, j] = z[u, j] * z[v, j]
        if out.shape[1] > 1:
            for j in range(z.shape[1]):
                out[edge, 1, j] = abs(z[u, j] - z[v, j])


@_compiled(parallel=True)
def interactions_backward(
    offsets: Array, order: Array, parts: Array, other_end: Array, z: Array, grad: Array, out: Array
) -> None:
    """Adds the gradient of one end. Both terms are symmetric, so the same loop serves the other."""
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for position in range(offsets[node], offsets[node + 1]):
                edge = order[position]
                other = other_end[edge]
                for j in range(z.shape[1]):
                    out[node, j] += grad[edge, 0, j] * z[other, j]
                if grad.shape[1] > 1:
                    for j in range(z.shape[1]):
                        sign = f32(z[node, j] > z[other, j]) - f32(z[node, j] < z[other, j])
                        out[node, j] += grad[edge, 1, j] * sign


@_compiled(parallel=True)
def dropout(seed: int, rate: float, values: Array, out: Array) -> None:
    """The mask is a hash of the seed and the position, so the backward pass can draw it again."""
    u32 = np.uint32
    limit, scale = u32(rate * 2.0**32), f32(1 / (1 - rate))
    for i in prange(len(values)):
        bits = u32(u32(i) * u32(0x9E3779B1) + u32(seed))
        bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
        bits = u32(u32(bits ^ (bits >> u32(13)) ^ u32(seed >> 32)) * u32(0xC2B2AE35))
        out[i] = values[i] * (scale if u32(bits ^ (bits >> u32(16))) >= limit else f32(0))


@_compiled(parallel=True)
def transpose(values: Array, out: Array) -> None:
    for block in prange((len(values) + 63) // 64):
        first = block * 64
        for j in range(values.shape[1]):
            column, row = values[first : first + 64, j], out[j, first : first + 64]
            for i in range(len(row)):
                row[i] = column[i]


@numba.njit(fastmath={"contract"}, error_model="numpy", inline="always")  # type: ignore[untyped-decorator]
def _sigmoid(x: Any) -> Any:
    """exp(-x) is 2^n times a Taylor series in the rest: unlike libm's, this runs on vectors."""
    x = min(max(-x, f32(-80)), f32(80))
    n = np.floor(x * f32(1.442695041) + f32(0.5))
    r = x - n * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return f32(1) / (f32(1) + series * np.int32((np.int32(n) + 127) << 23).view(np.float32))


@_compiled(parallel=True)
def gru_gates(from_input: Array, from_state: Array, state: Array, out: Array) -> None:
    """The first two are [rows, 3, d]: the reset, update and candidate terms, in torch's order."""
    for i in prange(len(state)):
        for j in range(state.shape[1]):
            reset = _sigmoid(from_input[i, 0, j] + from_state[i, 0, j])
            update = _sigmoid(from_input[i, 1, j] + from_state[i, 1, j])
            new = f32(2) * _sigmoid(f32(2) * (from_input[i, 2, j] + reset * from_state[i, 2, j])) - f32(1)
            out[i, j] = new + update * (state[i, j] - new)
            from_input[i, 0, j], from_input[i, 1, j], from_input[i, 2, j] = reset, update, new


@_compiled(parallel=True)
def gru_gates_backward(
    gates: Array, from_state: Array, state: Array, grad: Array, to_input: Array, to_state: Array, to_previous: Array
) -> None:
    for i in prange(len(state)):
        for j in range(state.shape[1]):
            reset, update, new = gates[i, 0, j], gates[i, 1, j], gates[i, 2, j]
            at_new = grad[i, j] * (f32(1) - update) * (f32(1) - new * new)
            to_input[i, 0, j] = to_state[i, 0, j] = at_new * from_state[i, 2, j] * reset * (f32(1) - reset)
            to_input[i, 1, j] = to_state[i, 1, j] = grad[i, j] * (state[i, j] - new) * update * (f32(1) - update)
            to_input[i, 2, j], to_state[i, 2, j] = at_new, at_new * reset
            to_previous[i, j] = grad[i, j] * update
