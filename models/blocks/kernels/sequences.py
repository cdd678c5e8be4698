"""Layers over each row's sequence, which is [steps, rows, width]."""

import numpy as np
from numba import prange

from benchmark.models.blocks.kernels.compiling import Array, allocating, helper, kernel
from benchmark.models.blocks.kernels.products import (
    add_outer,
    add_rows,
    add_up,
    add_up_vector,
    fill_rows,
    multiply,
    parts_of,
    turned,
    zeros,
)
from benchmark.models.blocks.kernels.vectors import add_scaled, clear, copy, dot, exp, f32, sigmoid

TILE = 48
"""Rows whose gates stay in the cache for all steps."""


@helper
def _copy_rows(rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        copy(rows[i], out[i])


@helper
def _gru_step(x: Array, state: Array, on_x: Array, on_state: Array, bias: Array, gates: Array, out: Array) -> None:
    """`gates` becomes the candidate, reset and update gates, and the state's term of the candidate.

    In this order, the input reaches the first three and the state the last three. A first state has no rows.
    """
    d = out.shape[1]
    fill_rows(gates, bias)
    multiply(x, on_x, gates[:, : 3 * d], True, False)
    multiply(state, on_state, gates[: len(state), d:], True, False)
    for i in range(len(gates)):
        both, update, of_state = gates[i, d : 3 * d], gates[i, 2 * d :], gates[i, 3 * d :]
        for j in range(2 * d):
            both[j] = sigmoid(both[j])
        for j in range(d):
            gates[i, j] = f32(2) * sigmoid(f32(2) * (gates[i, j] + both[j] * of_state[j])) - f32(1)
        for j in range(d):
            out[i, j] = gates[i, j] - update[j] * gates[i, j]
        for j in range(d if len(state) else 0):
            out[i, j] += update[j] * state[i, j]


@allocating
def _gru_steps(
    sequence: Array, first: int, last: int, on_x: Array, on_state: Array, bias: Array
) -> tuple[Array, Array]:
    steps, rows, d = len(sequence), last - first, len(on_state)
    gates, states = zeros(steps * rows, 4 * d), zeros(steps * rows, d)
    for step in range(steps):
        start, end = step * rows, (step + 1) * rows
        previous = states[max(start - rows, 0) : start]
        _gru_step(sequence[step, first:last], previous, on_x, on_state, bias, gates[start:end], states[start:end])
    return gates, states


@kernel
def gru(sequence: Array, input_weight: Array, state_weight: Array, bias: Array, out: Array) -> None:
    on_x, on_state, (count, size) = turned(input_weight), turned(state_weight), parts_of(len(out))
    for part in prange(count):
        end = min((part + 1) * size, len(out))
        for first in range(part * size, end, TILE):
            last = min(first + TILE, end)
            _, states = _gru_steps(sequence, first, last, on_x, on_state, bias)
            _copy_rows(states[first - last :], out[first:last])


@helper
def _gru_gates_backward(gates: Array, state: Array, grad: Array) -> None:
    """The gates become their inputs' gradients, and `grad` the part that passes straight to the earlier state."""
    d = grad.shape[1]
    for i in range(len(gates)):
        new, reset, update, of_state = gates[i], gates[i, d:], gates[i, 2 * d :], gates[i, 3 * d :]
        for j in range(d):
            earlier, kept = state[i, j], update[j]
            update[j] = grad[i, j] * (earlier - new[j]) * kept * (f32(1) - kept)
            new[j] = grad[i, j] * (f32(1) - kept) * (f32(1) - new[j] * new[j])
            grad[i, j] *= kept
        for j in range(d):
            term = new[j] * reset[j]
            reset[j], of_state[j] = term * of_state[j] * (f32(1) - reset[j]), term


@kernel
def gru_backward(
    sequence: Array,
    input_weight: Array,
    state_weight: Array,
    bias: Array,
    grad: Array,
    to_sequence: Array,
    to_input_weight: Array,
    to_state_weight: Array,
    to_bias: Array,
) -> None:
    """The gates are computed again, which costs about as much as reading them and keeps nothing."""
    on_x, on_state, (count, size), d = turned(input_weight), turned(state_weight), parts_of(len(grad)), grad.shape[1]
    input_sums, state_sums, bias_sums = zeros(count, on_x.size), zeros(count, on_state.size), zeros(count, 4 * d)
    for part in prange(count):
        end, nothing = min((part + 1) * size, len(grad)), zeros(TILE, d)
        for first in range(part * size, end, TILE):
            last = min(first + TILE, end)
            all_gates, states = _gru_steps(sequence, first, last, on_x, on_state, bias)
            rows, to_state = last - first, zeros(last - first, d)
            _copy_rows(grad[first:last], to_state)
            for step in range(len(sequence) - 1, -1, -1):
                gates = all_gates[step * rows : (step + 1) * rows]
                earlier = states[(step - 1) * rows : step * rows] if step else nothing
                _gru_gates_backward(gates, earlier, to_state)
                add_rows(gates, bias_sums[part])
                add_outer(sequence[step, first:last], gates[:, : 3 * d], input_sums[part])
                multiply(gates[:, : 3 * d], input_weight, to_sequence[step, first:last], False, False)
                if step:
                    add_outer(earlier, gates[:, d:], state_sums[part])
                    multiply(gates[:, d:], state_weight, to_state, True, False)
    add_up(input_sums, to_input_weight)
    add_up(state_sums, to_state_weight)
    add_up_vector(bias_sums, to_bias)


@kernel
def attend_steps(items: Array, queries: Array, bias: Array, shares: Array, out: Array) -> None:
    """`queries` and `out` are [rows, heads, width], and `shares` is [rows, heads, steps]."""
    count, size = parts_of(len(out))
    for part in prange(count):
        _attend(part * size, min((part + 1) * size, len(out)), items, queries, bias, shares, out)


@helper
def _attend(first: int, end: int, items: Array, queries: Array, bias: Array, shares: Array, out: Array) -> None:
    for row in range(first, end):
        for head in range(out.shape[1]):
            share, highest, total = shares[row, head], f32(-np.inf), f32(0)
            for step in range(len(items)):
                share[step] = dot(queries[row, head], items[step, row]) + bias[step]
                highest = max(highest, share[step])
            for step in range(len(items)):
                share[step] = exp(share[step] - highest)
                total += share[step]
            clear(out[row, head])
            for step in range(len(items)):
                share[step] /= total
                add_scaled(share[step], items[step, row], out[row, head])


@kernel
def attend_steps_backward(
    items: Array, queries: Array, shares: Array, grad: Array, to_items: Array, to_queries: Array, to_scores: Array
) -> None:
    count, size = parts_of(len(grad))
    for part in prange(count):
        end = min((part + 1) * size, len(grad))
        _attend_backward(part * size, end, items, queries, shares, grad, to_items, to_queries, to_scores)


@helper
def _attend_backward(
    first: int,
    end: int,
    items: Array,
    queries: Array,
    shares: Array,
    grad: Array,
    to_items: Array,
    to_queries: Array,
    to_scores: Array,
) -> None:
    for row in range(first, end):
        for step in range(len(items)):
            clear(to_items[step, row])
        for head in range(grad.shape[1]):
            share, to_score, mean = shares[row, head], to_scores[row, head], f32(0)
            for step in range(len(items)):
                to_score[step] = dot(grad[row, head], items[step, row])
                mean += share[step] * to_score[step]
            clear(to_queries[row, head])
            for step in range(len(items)):
                to_score[step] = share[step] * (to_score[step] - mean)
                add_scaled(to_score[step], items[step, row], to_queries[row, head])
                add_scaled(to_score[step], queries[row, head], to_items[step, row])
                add_scaled(share[step], grad[row, head], to_items[step, row])
