"""The innermost loops of a matrix product, as vector instructions: LLVM does not find the register tiling itself."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from benchmark.models.blocks.kernels.compiling import linked

_FEATURES = (get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(",")
# A block of sums fills most of the vector registers: 24 of 32, or with AVX 12 of 16.
LANES, WIDEST = (16, 64) if "+avx512f" in _FEATURES else (8, 16) if "+avx" in _FEATURES else (4, 16)
ROWS = 6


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


@linked(numba.void(*[numba.intp] * 10, numba.boolean))
def product(
    a: int,
    a_down: int,
    a_across: int,
    b: int,
    b_down: int,
    out: int,
    out_down: int,
    rows: int,
    depth: int,
    columns: int,
    add: bool,
) -> None:
    """Of float32 matrices, given as addresses and strides in bytes."""
    column, width = 0, WIDEST
    while column < columns:
        while column + width > columns:
            width //= 2
        for row in range(0, rows, ROWS):
            left, right, corner = a + row * a_down, b + 4 * column, out + row * out_down + 4 * column
            _block(left, a_down, a_across, right, b_down, corner, out_down, rows - row, depth, width, add)
        column += width
