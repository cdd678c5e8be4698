"""The matrix product of tiles that stay in the cache, so that a kernel runs whole layers between reads of memory.

A BLAS cannot be called from inside a kernel's threads at this speed, and LLVM does not find the register tiling itself.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from benchmark.models.blocks.kernels.compiling import Array, allocating, helper, inlined
from benchmark.models.blocks.kernels.vectors import clear

_FEATURES = (numba.config.CPU_FEATURES or get_host_cpu_features()).split(",")
# A block of sums fills most of the vector registers: 24 of 32, or with AVX 12 of 16.
LANES, WIDEST = (16, 64) if "+avx512f" in _FEATURES else (8, 16) if "+avx" in _FEATURES else (4, 16)
ROWS = 6
TILE = 16 * ROWS
MOST_PARTS, TILES_IN_A_PART = 32, 4

Pair = tuple[int, int]


@helper
def multiply(a: Array, b: Array, out: Array, add: bool) -> None:
    """`out = a @ b`, or `out += a @ b`. The rows of `b` and `out` must be contiguous.

    The shape of `out` and the width of `a` say how much is read, so the other sides may be longer.
    """
    _multiply(_rows(a)[0], a.strides, a.shape[1], _rows(b), _rows(out), out.shape, add)


@helper
def add_outer(inputs: Array, grad: Array, total: Array) -> None:
    """Adds `inputs.T @ grad` to `total`, which holds that matrix row after row."""
    width, across = grad.shape[1], (inputs.strides[1], inputs.strides[0])
    out = np.intp(total.ctypes.data), width * total.itemsize
    _multiply(_rows(inputs)[0], across, len(inputs), _rows(grad), out, (inputs.shape[1], width), True)


@inlined
def _rows(matrix: Array) -> Pair:
    return np.intp(matrix.ctypes.data), matrix.strides[0]


@helper
def _multiply(a: int, strides: Pair, depth: int, b: Pair, out: Pair, shape: Pair, add: bool) -> None:
    """On addresses and strides in bytes, so that it is compiled once for arrays of any layout."""
    column, width = 0, WIDEST
    while column < shape[1]:
        while column + width > shape[1]:
            width //= 2
        for row in range(0, shape[0], ROWS):
            left, right = a + row * strides[0], b[0] + 4 * column
            corner = out[0] + row * out[1] + 4 * column
            _block(left, strides[0], strides[1], right, b[1], corner, out[1], shape[0] - row, depth, width, add)
        column += width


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


@intrinsic  # type: ignore[untyped-decorator]
def _block(
    typing: Any,
    a: Any,
    a_down: Any,
    a_across: Any,
    b: Any,
    b_down: Any,
    out: Any,
    out_down: Any,
    rows: Any,
    depth: Any,
    width: Any,
    add: Any,
) -> Any:
    """Up to `ROWS` rows of the product. `width` is a power of two up to `WIDEST`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *places, width, add = values
        for power in range(WIDEST.bit_length()):
            with builder.if_then(builder.icmp_signed("==", width, width.type(1 << power))):
                _emit_block(builder, places, 1 << power, add)

    return numba.void(*[numba.intp] * 10, numba.boolean), generate


def _emit_block(builder: Any, places: list[Any], width: int, add: Any) -> None:
    a, a_down, a_across, b, b_down, out, out_down, rows, depth = places
    index, lanes, lane = rows.type, min(width, LANES), ir.IntType(32)
    vector, columns = ir.VectorType(ir.FloatType(), lanes), [index(4 * j) for j in range(0, width, lanes)]

    def address(start: Any, row: Any, down: Any, offset: Any, kind: Any) -> Any:
        pointer = builder.inttoptr(start, ir.IntType(8).as_pointer())
        return builder.bitcast(builder.gep(pointer, [builder.add(builder.mul(row, down), offset)]), kind.as_pointer())

    # Rows past the end repeat the first one, and so write the same values again.
    taken = [builder.select(builder.icmp_signed("<", index(i), rows), index(i), index(0)) for i in range(ROWS)]
    results = [address(out, i, out_down, j, vector) for i in taken for j in columns]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in results]
    with builder.if_then(add):
        for result, total in zip(results, sums, strict=True):
            builder.store(builder.load(result, align=4), total)
    with cgutils.for_range(builder, depth) as loop:
        right = [builder.load(address(b, loop.index, b_down, j, vector), align=4) for j in columns]
        along, totals = builder.mul(loop.index, a_across), iter(sums)
        for i in taken:
            left = builder.load(address(a, i, a_down, along, vector.element))
            left = builder.insert_element(vector(None), left, lane(0))
            left = builder.shuffle_vector(left, left, ir.VectorType(lane, lanes)(None))
            for each, total in zip(right, totals, strict=False):
                term = builder.fmul(left, each, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    for result, total in zip(results, sums, strict=True):
        builder.store(builder.load(total), result, align=4)
