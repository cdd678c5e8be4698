"""Delimited text as people save it, streamed in batches."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.files import Block, LogFile, count_byte
from benchmark.datasets.limits import LONGEST_LINE
from benchmark.datasets.rows import Rows

SEPARATORS = ",;\t|"
LINES_SEARCHED = 50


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
        plain = [plain_name(name) for name in self.names]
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
        _readings(file),
        key=lambda header: (len(plain & set(map(plain_name, header.names))), sum(map(bool, header.names)) > 1),
    )


def assume_header(file: LogFile, names: Sequence[str], what: str) -> Header:
    """For a format without a header whose first column is a number. A header that someone added is passed over."""
    readings = [header for header in _readings(file) if sum(map(bool, header.names)) > len(names) // 2]
    for header in readings:
        if not any(header.names[len(names) :]) and len(header.names) >= len(names):
            if any(character.isdigit() for character in header.names[0]) and header.names[0][0].isdigit():
                return Header(file, (*names, *header.names[len(names) :]), header.separator, 0 + header.line - 1)
            return header
    raise UserError(f"{file} is not {what}: its lines should have the {len(names)} fields {', '.join(names)}.")


def read_rows(header: Header, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
    """The columns at the given positions, under the given names. Blank and repeated header rows count as skipped."""
    for block in record_blocks(header):
        rows = parse_block(header, block, columns, skipped)
        if len(rows):
            yield rows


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
        if b'"' in block.data and count_byte(block.data, b'"') % 2:
            array = np.frombuffer(block.data, np.uint8)
            ends = np.flatnonzero((array == ord("\n")) & ~np.logical_xor.accumulate(array == ord('"')))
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
    data, lines = _records(header, block, skipped)
    positions = sorted(set(columns.values()))
    schema = {str(position): pl.String for position in range(len(header.names))}
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=header.separator,
            schema=schema,
            columns=positions,
            encoding="utf8-lossy",
            raise_if_empty=False,
        )
    except pl.exceptions.ComputeError:
        frame = pl.DataFrame()
    if len(frame) != len(lines):
        raise UserError(f"{header.file}, from line {block.first_line:,} on: a quote stands inside a field. Mend it.")
    frame = frame.select(
        pl.col(str(position)).str.strip_chars().replace("", None).alias(name) for name, position in columns.items()
    )
    rows = Rows(frame, str(header.file), lines, decimal_comma=header.separator != ",")
    repeated = frame.select(
        pl.all_horizontal(
            pl.col(name).str.strip_prefix("\ufeff").eq_missing(header.names[position])
            for name, position in columns.items()
        )
    ).to_series()
    if repeated.any():
        skipped["repeated header"] += int(repeated.sum())
        rows = rows.filter(~repeated)
    return rows


def _records(header: Header, block: Block, skipped: Counter[str]) -> tuple[bytes, pl.Series]:
    """The block without blank lines and comments, and each record's line. All have as many fields as the header."""
    array, separator = np.frombuffer(block.data, np.uint8), ord(header.separator)
    is_end, is_separator = array == ord("\n"), array == separator
    line_ends = ends = np.flatnonzero(is_end)
    if b'"' in block.data:
        unquoted = ~np.logical_xor.accumulate(array == ord('"'))
        ends, is_separator = line_ends[unquoted[line_ends]], is_separator & unquoted
    starts = np.concatenate([[0], ends[:-1] + 1])
    lines = block.first_line + np.searchsorted(line_ends, starts)
    fields = np.add.reduceat(is_separator, starts, dtype=np.int32) + 1
    keep = np.logical_or.reduceat((array > ord(" ")) & (array != separator) & (array != ord('"')), starts)
    if not keep.all():
        skipped["blank"] += int(np.count_nonzero(~keep))
    if header.comment:
        keep &= array[starts] != ord(header.comment)
    if len(wrong := np.flatnonzero(keep & (fields != len(header.names)))):
        raise UserError(
            f"{header.file}, line {lines[wrong[0]]:,}: {fields[wrong[0]]} fields where {len(header.names)} are "
            "expected. Mend or remove the row; if it is the last, the file may be cut short."
        )
    data = block.data if keep.all() else array[np.repeat(keep, ends - starts + 1)].tobytes()
    return data, pl.Series(lines[keep])


def _readings(file: LogFile) -> Iterator[Header]:
    """Each of the first lines as a header, with the separator that gives it the most fields."""
    for number, line in enumerate(file.head()[:LINES_SEARCHED], 1):
        separator = max(SEPARATORS, key=line.count)
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            fields = []
        yield Header(file, tuple(field.strip() for field in fields), separator, number)
