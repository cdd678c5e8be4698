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
def prefetch(typing: Any, address: Any) -> Any:
    """Asks for the cache line at this address, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_prefetch(builder, values[0])

    return numba.void(numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _block(typing: Any, places: Any, width: Any, relu: Any) -> Any:
    """Up to `ROWS` rows of the product. `width` is a power of two up to `WIDEST`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places, width, relu = values
        for power in range(WIDEST.bit_length()):
            with builder.if_then(builder.icmp_signed("==", width, width.type(1 << power))):
                _emit_block(builder, cgutils.unpack_tuple(builder, places), 1 << power, relu)

    return numba.void(places, numba.intp, numba.boolean), generate


def _emit_prefetch(builder: Any, address: Any) -> None:
    pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, pointer), number(0), number(3), number(1)])


def _emit_block(builder: Any, places: list[Any], width: int, relu: Any) -> None:
    a, a_down, a_across, b, b_down, start, start_down, out, out_down, rows, depth = places
    index, lanes, lane = rows.type, min(width, LANES), ir.IntType(32)
    vector, columns = ir.VectorType(ir.FloatType(), lanes), [index(4 * j) for j in range(0, width, lanes)]

    def address(first: Any, row: Any, down: Any, offset: Any, kind: Any = vector) -> Any:
        pointer = builder.inttoptr(first, ir.IntType(8).as_pointer())
        return builder.bitcast(builder.gep(pointer, [builder.add(builder.mul(row, down), offset)]), kind.as_pointer())

    # Rows past the end repeat the first one, and so write the same values again.
    taken = [builder.select(builder.icmp_signed("<", index(i), rows), index(i), index(0)) for i in range(ROWS)]
    cells = [(i, j, cgutils.alloca_once_value(builder, vector(None))) for i in taken for j in columns]
    with builder.if_then(builder.icmp_signed("!=", start, index(0))):
        for i, j, total in cells:
            builder.store(builder.load(address(start, i, start_down, j), align=4), total)
    with cgutils.for_range(builder, depth) as loop:
        # Where the rows of `a` lie back to back, this covers those of the block after the next.
        ahead = builder.add(builder.mul(a_down, index(2 * ROWS)), builder.mul(loop.index, index(4 * ROWS)))
        _emit_prefetch(builder, builder.add(a, ahead))
        right = [builder.load(address(b, loop.index, b_down, j), align=4) for j in columns]
        along, totals = builder.mul(loop.index, a_across), (total for *_, total in cells)
        for i in taken:
            left = builder.load(address(a, i, a_down, along, vector.element))
            left = builder.insert_element(vector(None), left, lane(0))
            left = builder.shuffle_vector(left, left, ir.VectorType(lane, lanes)(None))
            for each, total in zip(right, totals, strict=False):
                term = builder.fmul(left, each, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    floor = builder.select(relu, vector(None), vector([float("-inf")] * lanes))
    for i, j, total in cells:
        value = builder.load(total)
        value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
        builder.store(value, address(out, i, out_down, j), align=4)


@linked(numba.void(*[numba.intp] * 12, numba.boolean))
def product(
    a: int,
    a_down: int,
    a_across: int,
    b: int,
    b_down: int,
    start: int,
    start_down: int,
    out: int,
    out_down: int,
    rows: int,
    depth: int,
    columns: int,
    relu: bool,
) -> None:
    """`out = start + a @ b` for float32 matrices, given as addresses and strides in bytes. A `start` of 0 is none."""
    column, width = 0, WIDEST
    while column < columns:
        while column + width > columns:
            width //= 2
        for row in range(0, rows, ROWS):
            left, right = (a + row * a_down, a_down, a_across), (b + 4 * column, b_down)
            first = start + row * start_down + 4 * column if start else 0
            corner = out + row * out_down + 4 * column
            _block((*left, *right, first, start_down, corner, out_down, rows - row, depth), width, relu)
        column += width
