"""JSON Lines, streamed in batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.files import Block, LogFile
from benchmark.datasets.rows import Rows

KeyPath = tuple[str, ...]
"""The keys that lead to a value, from the outermost object inwards."""
T = TypeVar("T")


def read_records(file: LogFile, columns: dict[str, KeyPath], skipped: Counter[str]) -> Iterator[Rows]:
    """The values at the given paths as text, under the given names. A missing key gives null."""
    schema = _schema(columns.values())
    values = [_value(path).alias(name) for name, path in columns.items()]
    for block in file.blocks():
        frame = _parsed(file, block, lambda data: pl.read_ndjson(data, schema=schema)).select(values)
        lines = pl.int_range(block.first_line, block.first_line + block.lines, eager=True)
        if len(frame) < block.lines:
            skipped["blank"] += block.lines - len(frame)
            lines = lines.filter(pl.Series([bool(line.strip()) for line in block.data.split(b"\n")[:-1]]))
        if len(frame):
            yield Rows(frame, str(file), lines)


def key_paths(file: LogFile) -> list[KeyPath]:
    """Every path to a value. It takes a pass over the file, since a key may first occur on the last line."""

    def paths(fields: Any, above: KeyPath = ()) -> Iterator[KeyPath]:
        for name, kind in fields.items():
            yield from paths(kind.to_schema(), (*above, name)) if isinstance(kind, pl.Struct) else [(*above, name)]

    found: set[KeyPath] = set()
    for block in file.blocks():
        if block.data.strip():
            fields = _parsed(file, block, lambda data: pl.scan_ndjson(data, infer_schema_length=None).collect_schema())
            found.update(paths(fields))
    file.done = 0
    return sorted(found)


def _schema(paths: Iterable[KeyPath]) -> dict[str, Any]:
    below: dict[str, list[KeyPath]] = {}
    for key, *rest in paths:
        below.setdefault(key, []).extend([tuple(rest)] if rest else [])
    return {key: pl.Struct(_schema(inner)) if inner else pl.String for key, inner in below.items()}


def _value(path: KeyPath) -> pl.Expr:
    value = pl.selectors.by_name(path[0]).as_expr()
    for key in path[1:]:
        value = value.struct.field(key)
    return value.str.strip_chars().replace("", None)


def _parsed(file: LogFile, block: Block, parse: Callable[[bytes], T]) -> T:
    """The parser names no line, so a block that fails is halved until one line is left."""
    data = block.data if block.data.isascii() else block.data.decode(errors="replace").encode()
    try:
        return parse(data)
    except pl.exceptions.PolarsError:
        lines = data.split(b"\n")[:-1]
    first, end = 0, len(lines)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            if (half := b"\n".join(lines[first:middle])).strip():
                parse(half)
            first = middle
        except pl.exceptions.PolarsError:
            end = middle
    raise UserError(
        f"{file}, line {block.first_line + first:,}: {lines[first][:60].decode(errors='replace')!r} is not one JSON "
        "object like those on the other lines. Mend or remove the line; if it is the last, the file may be cut short."
    )
