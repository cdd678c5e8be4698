"""Delimited text as people save it, streamed in batches."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
import polars as pl

from benchmark.datasets import records
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import Block, LogFile, count_byte
from benchmark.datasets.limits import LONGEST_LINE
from benchmark.datasets.prefetch import prefetched
from benchmark.datasets.rows import Rows

SEPARATORS = ",;\t|"
LINES_SEARCHED = 50


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without its letter case, padding and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Header:
    file: LogFile
    names: tuple[str, ...]
    separator: str
    line: int
    """The last line before the rows, or 0."""
    comment: str | None = None
    """What the lines to pass over begin with."""

    def find(self, *spellings: str) -> int | None:
        """The position of the first of these names that is a column."""
        plain = list(map(plain_name, self.names))
        for spelling in spellings:
            if spelling in self.names:
                return self.names.index(spelling)
            if plain_name(spelling) in plain:
                return plain.index(plain_name(spelling))
        return None

    def require(self, *spellings: str, cure: str) -> int:
        position = self.find(*spellings)
        if position is None:
            nearest = get_close_matches(spellings[0], self.names, n=1)
            hint = f"the nearest is {nearest[0]!r}" if nearest else f"it has {', '.join(self.names)[:300]}"
            raise UserError(f"{self.file}, line {max(self.line, 1)}: no column {spellings[0]!r} ({hint}). {cure}")
        return position


def find_header(file: LogFile, expected: Iterable[str]) -> Header:
    """The first line that has the most of the expected names, or else the most fields. Titles above are passed over."""
    plain = {plain_name(name) for name in expected}
    return max(
        possible_headers(file),
        key=lambda header: (len(plain & set(map(plain_name, header.names))), sum(map(bool, header.names)) > 1),
    )


def read_rows(header: Header, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
    """The columns at the given positions, under the given names. Blank and repeated header rows count as skipped."""
    batches = (parse_block(header, block, columns, skipped) for block in prefetched(record_blocks(header)))
    return filter(len, prefetched(batches, ahead=1))


def record_blocks(header: Header) -> Iterator[Block]:
    """The lines below the header, in blocks that never end inside quotes."""
    held = None
    for block in header.file.blocks():
        if (above := header.line - block.first_line + 1) > 0:
            if above >= block.lines:
                continue
            block = Block(header.line + 1, block.lines - above, block.data.split(b"\n", above)[-1])
        if held:
            block = Block(held.first_line, held.lines + block.lines, held.data + block.data)
        held = None
        if records.has_quoted_fields(block.data, header.separator) and count_byte(block.data, b'"') % 2:
            array = np.frombuffer(block.data, np.uint8)
            ends = np.flatnonzero((array == ord("\n")) & records.outside_quotes(array))
            cut = int(ends[-1]) + 1 if len(ends) else 0
            lines = block.data.count(b"\n", 0, cut)
            held = Block(block.first_line + lines, block.lines - lines, block.data[cut:])
            block = Block(block.first_line, lines, block.data[:cut])
            if len(held.data) > LONGEST_LINE:
                break
        if block.lines:
            yield block
    if held:
        raise UserError(f"{header.file}, line {held.first_line:,}: a quote is never closed. Mend or remove the row.")


def parse_block(header: Header, block: Block, columns: Mapping[str, int], skipped: Counter[str]) -> Rows:
    quoted = records.has_quoted_fields(block.data, header.separator)
    positions, last = set(columns.values()), len(header.names) - 1
    frame, lines = None, pl.int_range(block.first_line, block.first_line + block.lines, eager=True)
    # With the right number of separators, a row that is too long implies one too short, whose last field is null.
    if not (quoted or header.comment) and count_byte(block.data, header.separator.encode()) == block.lines * last:
        frame = _fields(header, block.data, positions | {last}, quoted)
    if frame is None or frame[str(last)].has_nulls():
        data, lines = _checked_records(header, block, quoted, skipped)
        frame = _fields(header, data, positions, quoted)
    if frame is None or len(frame) != len(lines):
        raise UserError(
            f"{header.file}, from line {block.first_line:,} on: text follows a closing quote. Mend that row."
        )
    frame = frame.select(pl.col(str(position)).alias(name) for name, position in columns.items())
    rows = Rows(frame, str(header.file), lines, decimal_comma=header.separator != ",")
    repeated = pl.repeat(True, len(rows), eager=True)
    for name, position in columns.items():
        repeated &= rows[name].eq_missing(header.names[position]) | rows[name].eq_missing(
            f"\ufeff{header.names[position]}"
        )
        if not repeated.any():
            return rows
    skipped["repeated header"] += int(repeated.sum())
    return rows.filter(~repeated)


def _fields(header: Header, data: bytes, positions: set[int], quoted: bool) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            data if data.isascii() else data.decode(errors="replace").encode(),
            has_header=False,
            separator=header.separator,
            quote_char='"' if quoted else None,
            schema={str(position): pl.String for position in range(len(header.names))},
            columns=sorted(positions),
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        return None
    if quoted or not data.isascii() or (header.separator != "\t" and b"\t" in data):
        padded = frame.columns
    else:
        padded = [column.name for column in frame if _has_outer_space(column)] if b" " in data else []
    return frame.with_columns(pl.col(padded).str.strip_chars().replace("", None)) if padded else frame


def _has_outer_space(text: pl.Series) -> bool:
    return text.str.starts_with(" ").any() or text.str.ends_with(" ").any()


def _checked_records(header: Header, block: Block, quoted: bool, skipped: Counter[str]) -> tuple[bytes, pl.Series]:
    """The block without blank lines and comments, and each record's line. All have as many fields as the header."""
    data = records.without_space_before_quotes(block.data, header.separator) if quoted else block.data
    if quoted and len(strays := records.stray_quotes(np.frombuffer(data, np.uint8), header.separator)):
        line = block.first_line + data.count(b"\n", 0, strays[0])
        raise UserError(f"{header.file}, line {line:,}: a quote stands inside a field. Remove it, or quote the field.")
    found = records.Records(data, header.separator, quoted)
    keep, lines = ~found.blank, block.first_line + found.lines
    skipped["blank"] += int(np.count_nonzero(found.blank))
    if header.comment:
        keep &= found.first_bytes != ord(header.comment)
    if len(wrong := np.flatnonzero(keep & (found.fields != len(header.names)))):
        raise UserError(
            f"{header.file}, line {lines[wrong[0]]:,}: {found.fields[wrong[0]]} fields where {len(header.names)} are "
            "expected. Mend or remove the row; if it is the last, the file may be cut short."
        )
    return found.only(keep), pl.Series(lines[keep])


def possible_headers(file: LogFile) -> Iterator[Header]:
    """Each of the first lines as a header, with the separator that gives it the most fields."""
    for number, line in enumerate(file.head()[:LINES_SEARCHED], 1):
        separator = max(SEPARATORS, key=line.count)
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            fields = []
        yield Header(file, tuple(field.strip() for field in fields), separator, number)
