"""Group-by on integer columns. NumPy's vectorised sort of packed keys is several times faster than a hash table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.schema import Ints

Column = NDArray[Any]


def sort_order(keys: Sequence[Column]) -> Ints:
    """As `np.lexsort(keys[::-1])`, for columns of integers."""
    rows = len(keys[0])
    order = np.arange(rows)
    row_bits = rows.bit_length()
    for index, word in enumerate(_words(keys, 63 - row_bits)):
        packed = (word[order] if index else word) << row_bits
        packed |= np.arange(rows)
        packed.sort()
        packed &= (1 << row_bits) - 1
        order = order[packed] if index else packed
    return order


def run_starts(keys: Sequence[Column]) -> Ints:
    """The rows whose keys differ from those of the row before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(starts)


def group(keys: Sequence[Column]) -> tuple[Ints, Ints]:
    """One row from each group of equal keys, in the keys' order, and each row's group."""
    order = sort_order(keys)
    starts = run_starts([key[order] for key in keys])
    groups = np.empty(len(order), np.int64)
    groups[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    return order[starts], groups


def runs_of_hashes(hashes: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    """An order that brings equal hashes together, but for rare ones that form two runs, and where each run starts."""
    row_bits = len(hashes).bit_length()
    order = sort_order([(hashes >> row_bits + 1).view(np.int64)])
    return order, run_starts([hashes[order]])


def count_distinct(groups: Ints, values: Column, size: int) -> Ints:
    """How many different values from 0 to 2**31 each of `size` groups has. Negative values are not counted."""
    present = values >= 0
    pairs = groups[present] << 31 | values[present]
    pairs.sort()
    return np.bincount(pairs[run_starts([pairs])] >> 31, minlength=size)


def _words(keys: Sequence[Column], bits: int) -> list[Ints]:
    """The keys packed into words of that many bits, least significant first."""
    words: list[Ints] = []
    used = bits
    for key in reversed(keys if len(keys[0]) else []):
        low = int(key.min())
        if not (width := (int(key.max()) - low).bit_length()):
            continue
        rest = np.subtract(key, low, dtype=np.int64)
        while width > bits:
            words.append(rest & (1 << bits) - 1)
            rest, width, used = rest >> bits, width - bits, bits
        if used + width > bits:
            words.append(rest)
            used = width
        else:
            rest <<= used
            words[-1] |= rest
            used += width
    return words
