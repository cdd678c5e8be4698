"""Any table of events, whatever holds it: delimited text, Zeek's format, JSON Lines, Parquet or a DataFrame."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from benchmark.datasets.delimited import Header, find_header, parse_block, read_rows, record_blocks
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile
from benchmark.datasets.json_lines import key_paths, read_records
from benchmark.datasets.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".labeled", ".json", ".jsonl", ".ndjson", *PARQUET_SUFFIXES)
BATCH_ROWS = 250_000


class Sheet(ABC):
    origin: str
    """The file, and the line of its header if it has one."""
    names: tuple[str, ...]
    """Nested values are named by their path, as in `source.ip`."""

    @abstractmethod
    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        """The columns at the given positions, under the given names."""


def open_sheet(file: LogFile, expected: Iterable[str]) -> Sheet:
    """`expected` names help to tell the header from a title above it."""
    with file.open() as content:
        start = content.read(4)
    if start == b"PAR1":
        return Parquet(file)
    if start == b"PK\x03\x04":
        raise UserError(f"{file} is a workbook or an archive. Save the table as CSV, or give the archive a .zip name.")
    head = file.head()
    first = next((line.strip() for line in head if line.strip()), "")
    if not first:
        raise UserError(f"{file} holds only blank lines. Export it again, or take it out of the folder.")
    if first.startswith("{"):
        return JsonLines(file)
    if first == "[" or first.startswith("[{"):
        raise UserError(
            f"{file}, line 1: this is one JSON array. Write one object on each line, as `jq -c '.[]'` does."
        )
    for number, line in enumerate(head, 1):
        if line.startswith("#fields\t"):
            return Zeek(file, number, line)
    return Delimited(find_header(file, expected))


class Delimited(Sheet):
    def __init__(self, header: Header) -> None:
        self.header, self.names, self.origin = header, header.names, f"{header.file}, line {header.line}"

    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        return read_rows(self.header, columns, skipped)


class Zeek(Delimited):
    """IoT-23 adds its label columns to Zeek's with three blanks in place of a tab."""

    def __init__(self, file: LogFile, number: int, line: str) -> None:
        self._blanks_separate = "   " in line
        names = tuple(line.replace("   ", "\t").split("\t")[1:])
        super().__init__(Header(file, names, "\t", number, comment="#"))

    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        for block in record_blocks(self.header):
            if self._blanks_separate:
                block = replace(block, data=block.data.replace(b"   ", b"\t"))
            if len(rows := parse_block(self.header, block, columns, skipped)):
                yield rows


class JsonLines(Sheet):
    def __init__(self, file: LogFile) -> None:
        self._file, self._paths = file, key_paths(file)
        self.origin, self.names = str(file), tuple(".".join(path) for path in self._paths)

    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        return read_records(self._file, {name: self._paths[position] for name, position in columns.items()}, skipped)


class Parquet(Sheet):
    def __init__(self, file: LogFile) -> None:
        self._file, self.origin = file, str(file)
        with self._opened() as parquet:
            self.names = tuple(_flat(parquet.schema_arrow.empty_table()).column_names)

    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        import pyarrow as pa

        names, done = {name: self.names[position] for name, position in columns.items()}, 0
        with self._opened() as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, columns=sorted(set(names.values()))):
                table = _flat(pa.table(batch))
                yield _typed_rows({name: pl.Series(table[column]) for name, column in names.items()}, self.origin, done)
                done += len(table)
                self._file.done = self._file.size * done // parquet.metadata.num_rows

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._file.open() as content:
            try:
                yield pq.ParquetFile(content, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{self._file} is cut short or damaged ({error}). Export or copy it again.") from None


class Frame(Sheet):
    origin = "The DataFrame"

    def __init__(self, frame: "pd.DataFrame") -> None:
        named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(named_levels) if named_levels else frame
        self.names = tuple(map(str, self._frame.columns))

    def rows(self, columns: Mapping[str, int], skipped: Counter[str]) -> Iterator[Rows]:
        for done in range(0, len(self._frame), BATCH_ROWS):
            values = {name: self._frame.iloc[done : done + BATCH_ROWS, position] for name, position in columns.items()}
            # Columns of objects can mix numbers, text and addresses, and Polars has no type for periods.
            plain = {name: part.astype("string") if part.dtype.kind == "O" else part for name, part in values.items()}
            yield _typed_rows({name: pl.from_pandas(part) for name, part in plain.items()}, self.origin, done)


def _flat(table: Any) -> Any:
    while (flatter := table.flatten()).column_names != table.column_names:
        table = flatter
    return table


def _typed_rows(columns: dict[str, pl.Series], origin: str, done: int) -> Rows:
    frame = pl.DataFrame(columns)
    for name, kind in frame.schema.items():
        if kind.is_nested() or kind == pl.Binary:
            raise UserError(f"{origin}: the {name} column holds values of type {kind}. Store it as text or numbers.")
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).str.strip_chars().replace("", None)
    frame = frame.with_columns(text, pl.col(pl.Duration).dt.total_microseconds() / 1e6)
    return Rows(frame, origin, pl.int_range(done + 1, done + len(frame) + 1, eager=True), unit="row")
