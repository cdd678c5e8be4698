"""A batch of a log's rows that knows where it came from, so that errors can name the place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.services import LAST_PORT

MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "none", "(empty)")
"""Spellings of a number that is not there."""


@dataclass(frozen=True, eq=False)
class Rows:
    frame: pl.DataFrame
    """Read from delimited text, every column is text without padding, and empty fields are null."""
    origin: str
    """The file, or whatever else held the rows."""
    lines: pl.Series
    """Each row's number there."""
    unit: str = "line"
    decimal_comma: bool = False
    """Whether a comma in a number may be its decimal mark, as in files separated by semicolons."""

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, column: str) -> pl.Series:
        return self.frame[column]

    @property
    def places(self) -> dict[str, pl.Expr | pl.Series]:
        """Columns that tell where each event came from."""
        return {"_file": pl.lit(f"{self.origin}, {self.unit}"), "_line": self.lines}

    def filter(self, keep: pl.Series) -> Self:
        return replace(self, frame=self.frame.filter(keep), lines=self.lines.filter(keep))

    def refuse(self, bad: pl.Series, column: str, problem: str) -> None:
        """Stop at the first bad row. `problem` follows the value, as in "is not a port. Mend or remove the row."."""
        if bad.any():
            row = bad.arg_true()[0]
            value = self.frame[column][row]
            shown = "" if value is None else f" {str(value)[:80]!r}"
            raise UserError(f"{self.origin}, {self.unit} {self.lines[row]:,}: the {column}{shown} {problem}")

    def filled(self, column: str) -> pl.Series:
        """The column, in which every row must have a value."""
        self.refuse(self[column].is_null(), column, "is empty. Fill it in, or remove the row.")
        return self[column]

    def numbers(self, column: str) -> pl.Series:
        """The column as floats, null where it is missing."""
        values = self[column]
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values.cast(pl.Float64)
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            if self.decimal_comma:
                # 1,234 could as well be a thousand and more.
                plain = text.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").not_()
                if (plain & text.str.contains(",", literal=True)).any():
                    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            bad = numbers.is_null() & ~text.str.to_lowercase().is_in(MISSING)
            self.refuse(bad, column, "is not a plain number. Write it like 1234.5, or remove the row.")
        return numbers

    def ports(self, column: str) -> pl.Series:
        """The column as port numbers, null where it is missing."""
        ports = self.numbers(column).fill_nan(None)
        bad = ~ports.is_between(0, LAST_PORT) | (ports != ports.floor())
        self.refuse(bad, column, f"is not a port from 0 to {LAST_PORT}. Mend or remove the row.")
        return ports.cast(pl.UInt32)


def by_value(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(values)` for text, worked out once for each different value."""
    different = values.unique().drop_nulls().cast(pl.String)
    return convert(different).gather(values.cast(pl.Enum(different)).to_physical()).alias(values.name)
