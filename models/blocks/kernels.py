"""Numba loops behind the operations on large CPU tensors. Each has a torch form beside its caller.

One thread adds up each output in a fixed order, so results do not depend on the number of threads.
`offsets`, `order` and `parts` are the fields of `edges.Groups`.
"""

from collections.abc import Callable
from functools import lru_cache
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


@lru_cache(maxsize=1)
def use_threads(count: int, caller: int) -> None:
    """Numba keeps this number for each calling thread, and is slow to set it."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def _compiled(parallel: bool) -> Callable[[F], F]:
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "cache": True}
    return cast(Callable[[F], F], numba.njit(parallel=parallel, **options))


@_compiled(parallel=False)
def _relu(x: Any) -> Any:
    return f32(0) if x < 0 else x


@_compiled(parallel=False)
def _exp(x: Any) -> Any:
    """2^n times a Taylor series in the rest. Unlike libm's, this runs on vectors."""
    x = f32(-80) if x < -80 else f32(80) if x > 80 else x
    n = np.rint(x * f32(1.442695041))
    r = x - n * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * np.int32((np.int32(n if n == n else 0) + 127) << 23).view(np.float32)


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


@_compiled(parallel=False)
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
        flat[i] = _exp(flat[i])
    for edge in range(len(out)):
        for head in range(heads):
            total[destination[edge], head] += out[edge, head]
    for edge in range(len(out)):
        for head in range(heads):
            out[edge, head] /= total[destination[edge], head]


@_compiled(parallel=False)
def softmax_backward(destination: Array, size: int, weights: Array, grad: Array, out: Array) -> None:
    mean = np.zeros((size, out.shape[1]), f32)
    for edge in range(len(out)):
        for head in range(out.shape[1]):
            mean[destination[edge], head] += weights[edge, head] * grad[edge, head]
    for edge in range(len(out)):
        for head in range(out.shape[1]):
            out[edge, head] = weights[edge, head] * (grad[edge, head] - mean[destination[edge], head])


@_compiled(parallel=True)
def pair_features(source: Array, destination: Array, attributes: Array, z: Array, out: Array) -> None:
    """`[z_u * z_v, |z_u - z_v|, attributes]`, without the second if `out` has no room for it."""
    d, pairs = z.shape[1], out.shape[1] - attributes.shape[1]
    for edge in prange(len(out)):
        u, v, second, rest = z[source[edge]], z[destination[edge]], out[edge, d:pairs], out[edge, pairs:]
        for j in range(d):
            out[edge, j] = u[j] * v[j]
        for j in range(len(second)):
            second[j] = abs(u[j] - v[j])
        for j in range(len(rest)):
            rest[j] = attributes[edge, j]


@_compiled(parallel=True)
def pair_features_backward(
    offsets: Array, order: Array, parts: Array, other_end: Array, z: Array, grad: Array, out: Array
) -> None:
    """Adds the gradient of one end. Both terms are symmetric, so the same loop serves the other."""
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for position in range(offsets[node], offsets[node + 1]):
                edge = order[position]
                other, second = other_end[edge], grad[edge, z.shape[1] :]
                for j in range(z.shape[1]):
                    out[node, j] += grad[edge, j] * z[other, j]
                for j in range(len(second)):
                    here, there, term = z[node, j], z[other, j], second[j]
                    out[node, j] += (term if here > there else f32(0)) - (term if here < there else f32(0))


@_compiled(parallel=True)
def activate(
    source: Array, destination: Array, on_edges: Array, at_u: Array, at_v: Array, a: Array, out: Array, scores: Array
) -> None:
    for edge in prange(len(out)):
        u, v, score = source[edge], destination[edge], f32(0)
        for j in range(len(a)):
            hidden = _relu(on_edges[edge, j] + at_u[u, j] + at_v[v, j])
            out[edge, j] = hidden
            score += hidden * a[j]
        scores[edge] = score


@_compiled(parallel=True)
def activate_backward(
    offsets: Array,
    order: Array,
    parts: Array,
    hidden: Array,
    a: Array,
    grad: Array,
    grad_scores: Array,
    to_edges: Array,
    to_v: Array,
    to_a: Array,
) -> None:
    """`to_a` arrives as zeros, with a row for each part."""
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for j in range(len(a)):
                to_v[node, j] = 0
            for position in range(offsets[node], offsets[node + 1]):
                edge = order[position]
                at_score = grad_scores[edge]
                for j in range(len(a)):
                    term = grad[edge, j] + at_score * a[j]
                    to_edges[edge, j] = term if hidden[edge, j] > 0 else f32(0)
                for j in range(len(a)):
                    to_v[node, j] += to_edges[edge, j]
                    to_a[part, j] += at_score * hidden[edge, j]


@_compiled(parallel=True)
def pool(
    offsets: Array, order: Array, parts: Array, source: Array, on_edges: Array, at_u: Array, weights: Array, out: Array
) -> None:
    """`on_edges` becomes the activated messages."""
    for part in prange(len(parts) - 1):
        for node in range(parts[part], parts[part + 1]):
            for j in range(out.shape[1]):
                out[node, j] = 0
            for position in range(offsets[node], offsets[node + 1]):
                edge = order[position]
                u, weight = source[edge], weights[edge]
                for j in range(out.shape[1]):
                    message = _relu(on_edges[edge, j] + at_u[u, j])
                    on_edges[edge, j] = message
                    out[node, j] += weight * message


@_compiled(parallel=True)
def pool_backward(
    destination: Array, messages: Array, weights: Array, grad: Array, to_edges: Array, to_weights: Array
) -> None:
    for edge in prange(len(messages)):
        v, weight, total = destination[edge], weights[edge], f32(0)
        for j in range(messages.shape[1]):
            term, message = grad[v, j], messages[edge, j]
            to_edges[edge, j] = weight * term if message > 0 else f32(0)
            total += term * message
        to_weights[edge] = total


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


@_compiled(parallel=True)
def gru_gates(gates: Array, from_state: Array, state: Array, out: Array) -> None:
    """The first two hold the reset, update and candidate terms in torch's order. `gates` arrives as the input's."""
    d = state.shape[1]
    for i in prange(len(state)):
        update, new, new_from_state = gates[i, d:], gates[i, 2 * d :], from_state[i, 2 * d :]
        for j in range(2 * d):
            gates[i, j] = f32(1) / (f32(1) + _exp(-gates[i, j] - from_state[i, j]))
        for j in range(d):
            new[j] += gates[i, j] * new_from_state[j]
        for j in range(d):
            new[j] = f32(2) / (f32(1) + _exp(f32(-2) * new[j])) - f32(1)
        for j in range(d):
            out[i, j] = new[j] + update[j] * (state[i, j] - new[j])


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
