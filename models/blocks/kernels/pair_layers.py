"""Layers on `hidden = ReLU(at_v[v] + at_u[u] + weight @ [z_u * z_v, |z_u - z_v|, attributes])`, a tile at a time.

`ends` holds at_v, at_u and any further terms of the source side by side. The distance is left out if `weight` has no
columns for it. The backward passes compute each tile again, so that nothing is kept for each edge.
"""

import numpy as np
from numba import prange

from benchmark.models.blocks.kernels.compiling import Array, helper, kernel
from benchmark.models.blocks.kernels.products import (
    TILE,
    add_outer,
    add_up,
    add_up_vector,
    fetch,
    multiply,
    parts_of,
    turned,
    zeros,
)
from benchmark.models.blocks.kernels.vectors import add_scaled, clear, copy, dot, f32, keep_active, sigmoid

AHEAD = 6
"""Sources lie anywhere in memory, so they are asked for this many edges early."""

Layer = tuple[Array, Array, Array, Array, Array, Array]
"""source, destination, attributes, z, ends and weight."""


@helper
def _hidden(tile: Array, layer: Layer, on_inputs: Array, inputs: Array, hidden: Array) -> None:
    source, destination, attributes, z, ends, _ = layer
    k, d, pairs = z.shape[1], hidden.shape[1], inputs.shape[1] - attributes.shape[1]
    for i, edge in enumerate(tile):
        u, v = source[edge], destination[edge]
        ahead = source[tile[min(i + AHEAD, len(tile) - 1)]]
        fetch(z[ahead])
        fetch(ends[ahead, d:])
        distance, at_u = inputs[i, k:pairs], ends[u, d:]
        for j in range(k):
            inputs[i, j] = z[u, j] * z[v, j]
        for j in range(len(distance)):
            distance[j] = abs(z[u, j] - z[v, j])
        copy(attributes[edge], inputs[i, pairs:])
        for j in range(d):
            hidden[i, j] = ends[v, j] + at_u[j]
    multiply(inputs, on_inputs, hidden[: len(tile)], True, True)


@helper
def _hidden_backward(
    tile: Array,
    layer: Layer,
    inputs: Array,
    grad: Array,
    weight_sum: Array,
    by_edge: Array,
    to_z: Array,
    to_ends: Array,
) -> None:
    """Adds to the destinations' gradients, and leaves the sources' in `by_edge`. `inputs` is overwritten."""
    source, destination, attributes, z, _, weight = layer
    k, pairs = z.shape[1], inputs.shape[1] - attributes.shape[1]
    add_outer(inputs[: len(tile)], grad, weight_sum)
    multiply(grad, weight, inputs[: len(tile), :pairs], False, False)
    for i, edge in enumerate(tile):
        u, v, to_distance = source[edge], destination[edge], inputs[i, k:pairs]
        for j in range(k):
            by_edge[edge, j] = inputs[i, j] * z[v, j]
        for j in range(k):
            to_z[v, j] += inputs[i, j] * z[u, j]
        for j in range(len(to_distance)):
            gap, term = z[u, j] - z[v, j], to_distance[j]
            signed = (term if gap > 0 else f32(0)) - (term if gap < 0 else f32(0))
            by_edge[edge, j] += signed
            to_z[v, j] -= signed
        copy(grad[i], by_edge[edge, k:])
        add_scaled(f32(1), grad[i], to_ends[v])


@helper
def _add_to_sources(
    first: int, end: int, offsets: Array, order: Array, by_edge: Array, to_z: Array, to_ends: Array
) -> None:
    k = to_z.shape[1]
    for node in range(first, end):
        for edge in order[offsets[node] : offsets[node + 1]]:
            add_scaled(f32(1), by_edge[edge, :k], to_z[node])
            add_scaled(f32(1), by_edge[edge, k:], to_ends[node, k - by_edge.shape[1] :])


@kernel
def add_to_sources(offsets: Array, order: Array, parts: Array, by_edge: Array, to_z: Array, to_ends: Array) -> None:
    for part in prange(len(parts) - 1):
        _add_to_sources(parts[part], parts[part + 1], offsets, order, by_edge, to_z, to_ends)


@helper
def _scores(tile: Array, hidden: Array, a: Array, out: Array) -> None:
    for i, edge in enumerate(tile):
        out[edge] = dot(a, hidden[i])


@helper
def _scores_backward(tile: Array, hidden: Array, a: Array, grad: Array, to_a: Array) -> None:
    """`hidden` becomes its input's gradient."""
    for i, edge in enumerate(tile):
        to_score = grad[edge]
        add_scaled(to_score, hidden[i], to_a)
        for j in range(len(a)):
            term = to_score * a[j]
            hidden[i, j] = term if hidden[i, j] > 0 else f32(0)


@kernel
def pair_scores(
    source: Array, destination: Array, attributes: Array, z: Array, ends: Array, weight: Array, a: Array, out: Array
) -> None:
    on_inputs, (count, size), edges = turned(weight), parts_of(len(out)), np.arange(len(out), dtype=np.int32)
    for part in prange(count):
        layer, own = (source, destination, attributes, z, ends, weight), edges[part * size : (part + 1) * size]
        inputs, hidden = zeros(TILE, len(on_inputs)), zeros(TILE, len(a))
        for first in range(0, len(own), TILE):
            _hidden(own[first : first + TILE], layer, on_inputs, inputs, hidden)
            _scores(own[first : first + TILE], hidden, a, out)


@kernel
def pair_scores_backward(
    offsets: Array,
    order: Array,
    parts: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    z: Array,
    ends: Array,
    weight: Array,
    a: Array,
    grad: Array,
    by_edge: Array,
    to_z: Array,
    to_ends: Array,
    to_weight: Array,
    to_a: Array,
) -> None:
    on_inputs, count = turned(weight), len(parts) - 1
    weight_sums, a_sums = zeros(count, weight.size), zeros(count, len(a))
    for part in prange(count):
        layer, low, high = (source, destination, attributes, z, ends, weight), parts[part], parts[part + 1]
        inputs, hidden = zeros(TILE, len(on_inputs)), zeros(TILE, len(a))
        clear(to_z[low:high])
        clear(to_ends[low:high])
        for first in range(offsets[low], offsets[high], TILE):
            tile = order[first : min(first + TILE, offsets[high])]
            _hidden(tile, layer, on_inputs, inputs, hidden)
            _scores_backward(tile, hidden, a, grad, a_sums[part])
            _hidden_backward(tile, layer, inputs, hidden, weight_sums[part], by_edge, to_z, to_ends)
    add_up(weight_sums, to_weight)
    add_up_vector(a_sums, to_a)


@helper
def _messages(tile: Array, source: Array, ends: Array, hidden: Array, on_hidden: Array, out: Array) -> None:
    for i, edge in enumerate(tile):
        copy(ends[source[edge], 2 * out.shape[1] :], out[i])
    multiply(hidden, on_hidden, out[: len(tile)], True, True)


@helper
def _gates(hidden: Array, gate: Array, out: Array) -> None:
    for i in range(len(hidden)):
        out[i] = dot(hidden[i], gate) + gate[-1]
    for i in range(len(hidden)):
        out[i] = sigmoid(out[i])


@helper
def _add_gated(tile: Array, destination: Array, w: Array, messages: Array, out: Array) -> None:
    for i, edge in enumerate(tile):
        add_scaled(w[i], messages[i], out[destination[edge]])
        out[destination[edge], -1] += w[i]


@helper
def _add_gated_backward(
    tile: Array, destination: Array, w: Array, messages: Array, grad: Array, by_edge: Array
) -> None:
    """`w` and `messages` become their inputs' gradients."""
    d = messages.shape[1]
    for i, edge in enumerate(tile):
        v, share = destination[edge], w[i]
        w[i] = (dot(messages[i], grad[v]) + grad[v, d]) * share * (f32(1) - share)
        for j in range(d):
            term = share * grad[v, j]
            messages[i, j] = term if messages[i, j] > 0 else f32(0)
        copy(messages[i], by_edge[edge, -d:])


@helper
def _gates_backward(hidden: Array, gate: Array, grad: Array, to_gate: Array, to_hidden: Array) -> None:
    for i in range(len(hidden)):
        to_score = grad[i]
        add_scaled(to_score, hidden[i], to_gate)
        to_gate[-1] += to_score
        for j in range(hidden.shape[1]):
            to_hidden[i, j] = to_score * gate[j]


@kernel
def gated_sum(
    offsets: Array,
    order: Array,
    parts: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    z: Array,
    ends: Array,
    weight: Array,
    gate: Array,
    message_weight: Array,
    out: Array,
) -> None:
    on_inputs, on_hidden, d = turned(weight), turned(message_weight), len(weight)
    for part in prange(len(parts) - 1):
        layer, low, high = (source, destination, attributes, z, ends, weight), parts[part], parts[part + 1]
        inputs, hidden, messages, w = zeros(TILE, len(on_inputs)), zeros(TILE, d), zeros(TILE, d), zeros(1, TILE)[0]
        clear(out[low:high])
        for first in range(offsets[low], offsets[high], TILE):
            tile = order[first : min(first + TILE, offsets[high])]
            _hidden(tile, layer, on_inputs, inputs, hidden)
            _gates(hidden[: len(tile)], gate, w)
            _messages(tile, source, ends, hidden, on_hidden, messages)
            _add_gated(tile, destination, w, messages, out)


@kernel
def gated_sum_backward(
    offsets: Array,
    order: Array,
    parts: Array,
    source: Array,
    destination: Array,
    attributes: Array,
    z: Array,
    ends: Array,
    weight: Array,
    gate: Array,
    message_weight: Array,
    grad: Array,
    by_edge: Array,
    to_z: Array,
    to_ends: Array,
    to_weight: Array,
    to_gate: Array,
    to_message_weight: Array,
) -> None:
    on_inputs, on_hidden, d, count = turned(weight), turned(message_weight), len(weight), len(parts) - 1
    weight_sums, gate_sums, message_sums = zeros(count, weight.size), zeros(count, d + 1), zeros(count, d * d)
    for part in prange(count):
        layer, low, high = (source, destination, attributes, z, ends, weight), parts[part], parts[part + 1]
        inputs, hidden, messages, w = zeros(TILE, len(on_inputs)), zeros(TILE, d), zeros(TILE, d), zeros(1, TILE)[0]
        to_hidden = zeros(TILE, d)
        clear(to_z[low:high])
        clear(to_ends[low:high])
        for first in range(offsets[low], offsets[high], TILE):
            tile = order[first : min(first + TILE, offsets[high])]
            _hidden(tile, layer, on_inputs, inputs, hidden)
            _gates(hidden[: len(tile)], gate, w)
            _messages(tile, source, ends, hidden, on_hidden, messages)
            _add_gated_backward(tile, destination, w, messages, grad, by_edge)
            _gates_backward(hidden[: len(tile)], gate, w, gate_sums[part], to_hidden)
            add_outer(hidden[: len(tile)], messages, message_sums[part])
            multiply(messages, message_weight, to_hidden[: len(tile)], True, False)
            keep_active(to_hidden[: len(tile)], hidden, messages)
            _hidden_backward(tile, layer, inputs, messages, weight_sums[part], by_edge, to_z, to_ends)
    add_up(weight_sums, to_weight)
    add_up_vector(gate_sums, to_gate)
    add_up(message_sums, to_message_weight)
