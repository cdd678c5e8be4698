"""The matrix product of tiles that stay in the cache, so that a kernel runs whole layers between reads of memory.

A BLAS would start threads of its own, and copy its operands for each tile.
"""

from typing import Any

import numpy as np

from benchmark.models.blocks.kernels.compiling import Array, allocating, helper, inlined
from benchmark.models.blocks.kernels.register_tiles import ROWS, prefetch, product
from benchmark.models.blocks.kernels.vectors import clear

TILE = 16 * ROWS
MOST_PARTS, TILES_IN_A_PART = 32, 4


@helper
def multiply(a: Array, b: Array, out: Array, add: bool, relu: bool) -> None:
    """`out = a @ b`, or `out += a @ b`, and then a ReLU if asked. The rows of `b` and `out` must be contiguous.

    The shape of `out` and the width of `a` say how much is read, so the other sides may be longer.
    """
    _affine(a, b, _at(out) if add else 0, out.strides[0], out, relu)


@helper
def multiply_onto(bias: Array, a: Array, b: Array, out: Array, relu: bool) -> None:
    _affine(a, b, _at(bias), 0, out, relu)


@inlined
def _affine(a: Array, b: Array, start: int, start_down: int, out: Array, relu: bool) -> None:
    (rows, columns), (down, across), depth = out.shape, a.strides, a.shape[1]
    product(
        _at(a),
        down,
        across,
        _at(b),
        b.strides[0],
        start,
        start_down,
        _at(out),
        out.strides[0],
        rows,
        depth,
        columns,
        relu,
    )


@helper
def add_outer(inputs: Array, grad: Array, total: Array) -> None:
    """Adds `inputs.T @ grad` to `total`, which holds that matrix row after row."""
    (depth, rows), (across, down), columns, out = inputs.shape, inputs.strides, grad.shape[1], _at(total)
    product(
        _at(inputs),
        down,
        across,
        _at(grad),
        grad.strides[0],
        out,
        4 * columns,
        out,
        4 * columns,
        rows,
        depth,
        columns,
        False,
    )


@inlined
def fetch(row: Array) -> None:
    """Starts to bring a row into the cache."""
    for address in range(_at(row), _at(row) + 4 * len(row), 64):
        prefetch(address)


@inlined
def _at(array: Array) -> Any:
    return np.intp(array.ctypes.data)


@allocating
def zeros(rows: int, columns: int) -> Array:
    """Starting on a cache line, as a vector that straddles two is read at half the speed."""
    flat = np.zeros(rows * columns + 16, np.float32)
    first = -np.int64(flat.ctypes.data) % 64 // 4
    return flat[first : first + rows * columns].reshape(rows, columns)


@allocating
def turned(matrix: Array) -> Array:
    out = zeros(matrix.shape[1], len(matrix))
    for j in range(len(out)):
        for i in range(len(matrix)):
            out[j, i] = matrix[i, j]
    return out


@helper
def fill_rows(out: Array, row: Array) -> None:
    for i in range(len(out)):
        for j in range(len(row)):
            out[i, j] = row[j]


@helper
def add_rows(rows: Array, total: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(total)):
            total[j] += rows[i, j]


@helper
def add_up(partials: Array, out: Array) -> None:
    """`out` becomes the sum of the rows of `partials`, each of which holds its transpose."""
    add_rows(partials[1:], partials[0])
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = partials[0, j * len(out) + i]


@helper
def add_up_vector(partials: Array, out: Array) -> None:
    clear(out)
    add_rows(partials, out)


@helper
def parts_of(rows: int) -> tuple[int, int]:
    """How many parts the threads share out, and the rows in each."""
    count = min(rows // (TILES_IN_A_PART * TILE) + 1, MOST_PARTS)
    return count, -(-rows // (count * ROWS)) * ROWS
