"""The bytes of delimited text: where its records begin and end, and what they need before they are parsed."""

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.schema import Ints

Bytes = NDArray[np.uint8]

_QUOTE, _LINE_FEED, _SPACE = b'"\n '


def has_quoted_fields(data: bytes, separator: str) -> bool:
    """Without one, a quote is a character like any other, as in `5" disk`."""
    if b'"' not in data:
        return False
    mark = separator.encode()
    return data.startswith(b'"') or any(before + b'"' in data for before in (mark, b"\n", mark + b" "))


def outside_quotes(array: Bytes) -> NDArray[np.bool_]:
    return ~np.logical_xor.accumulate(array == _QUOTE)


def stray_quotes(array: Bytes, separator: str) -> Ints:
    """The positions of quotes that open in the middle of a field."""
    opening = np.flatnonzero(array == _QUOTE)[::2]
    return opening[~np.isin(array[opening - 1], [ord(separator), _LINE_FEED, _QUOTE])]


def without_space_before_quotes(data: bytes, separator: str) -> bytes:
    """`a, "b"` is meant as `a,"b"`."""
    return data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())


class Records:
    """Each record's first byte, last byte, line counted from 0, number of fields, and whether all are empty."""

    def __init__(self, data: bytes, separator: str, quoted: bool) -> None:
        self._array = array = np.frombuffer(data, np.uint8)
        is_separator = array == ord(separator)
        is_content = (array > _SPACE) & ~is_separator & (array != _QUOTE)
        self._ends = line_ends = np.flatnonzero(array == _LINE_FEED)
        if quoted:
            unquoted = outside_quotes(array)
            self._ends, is_separator = line_ends[unquoted[line_ends]], is_separator & unquoted
        self._starts = np.append(0, self._ends[:-1] + 1)
        self.first_bytes = array[self._starts]
        self.lines = np.searchsorted(line_ends, self._starts)
        self.fields = np.diff(np.searchsorted(np.flatnonzero(is_separator), self._ends), prepend=0) + 1
        self.blank = ~np.logical_or.reduceat(is_content, self._starts)

    def only(self, keep: NDArray[np.bool_]) -> bytes:
        return (self._array if keep.all() else self._array[np.repeat(keep, self._ends - self._starts + 1)]).tobytes()
