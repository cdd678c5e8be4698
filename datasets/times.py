"""Times as logs spell them, to seconds since 1970. A time without a zone is taken as UTC."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.rows import Rows, by_value

DateOrder = Literal["day-first", "month-first"]

_UNITS_PER_SECOND_FROM = {1e11: 1e3, 1e14: 1e6, 1e17: 1e9}
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")
_ISO_START = r"^[0-9]{4}-"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPELLING = (
    r"^(?:[a-z]+day,? |(?:mon|tue|wed|thu|fri|sat|sun),? )?"
    r"(?<a>\d{4}|\d\d?|[a-z]{3,9})[-/. ]+(?<b>\d\d?|[a-z]{3,9})[-/., ]+(?<c>\d{4}|\d\d?)"
    r"(?:[t ,:]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_FIRST_CALENDAR_SECOND = 100_000_000


@dataclass
class TimeReader:
    """Reads one log's times. It keeps the order of day and month once a date has shown it."""

    time_format: str | None = None
    """As for `strptime`. Without one: numbers in s, ms, µs or ns, ISO text, and dates such as 25/12/2024 2:05 PM."""
    date_order: DateOrder | None = None
    setting: str = "dataset.time_format"
    """The setting that messages point to."""

    def seconds(self, rows: Rows, column: str) -> pl.Series:
        values = rows.filled(column)
        if values.dtype.is_temporal():
            return _seconds(values.cast(pl.Datetime("us")) if values.dtype == pl.Date else values)
        if self.time_format:
            seconds = self._formatted(values.cast(pl.String), self.time_format)
            problem = f"does not fit {self.setting}={self.time_format}. Mend the row or the setting."
        else:
            seconds = _epoch(values.cast(pl.Float64)) if values.dtype.is_numeric() else self._text(rows, column)
            problem = f"is not a time. Mend the row, or give its spelling, as in {self.setting}='%d/%m/%Y %H:%M:%S'."
        rows.refuse(seconds.is_finite().not_().fill_null(True), column, problem)
        return seconds.alias(column)

    def _formatted(self, text: pl.Series, time_format: str) -> pl.Series:
        try:
            return _seconds(text.str.to_datetime(time_format.replace(".%f", "%.f"), time_unit="us", strict=False))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"Bad setting {self.setting}={time_format}: {str(error).splitlines()[0]}") from None

    def _text(self, rows: Rows, column: str) -> pl.Series:
        text = rows[column].cast(pl.String)
        # The first row picks a fast parser. If that fails on any row, the general one takes over.
        first, seconds = text.head(1), None
        if first.cast(pl.Float64, strict=False).is_not_null().all():
            seconds = _epoch(text.cast(pl.Float64, strict=False))
        elif first.str.contains(_ISO_START).all() and text.str.contains(_ISO_START).all():
            fitting = (each for each in _ISO_FORMATS if not self._formatted(first, each).has_nulls())
            seconds = next((self._formatted(text, each) for each in fitting), None)
        if seconds is None or seconds.has_nulls():
            return by_value(text, lambda different: self._spelled(different, rows, column))
        return seconds

    def _spelled(self, text: pl.Series, rows: Rows, column: str) -> pl.Series:
        parts = text.str.to_lowercase().str.extract_groups(_SPELLING).struct.unnest()
        seconds = _from_parts(parts, self.date_order or "day-first")
        if self.date_order is None:
            other = _from_parts(parts, "month-first")
            if other.null_count() < seconds.null_count():
                self.date_order, seconds = "month-first", other
            elif other.null_count() > seconds.null_count():
                self.date_order = "day-first"
            else:
                rows.refuse(
                    rows[column].cast(pl.String).is_in(text.filter(seconds != other).implode()),
                    column,
                    f"could have the day or the month first. Say which, as in {self.setting}='%d/%m/%Y %H:%M:%S' "
                    "or '%m/%d/%Y %H:%M:%S'.",
                )
        numbers = text.str.replace(",", ".", literal=True) if rows.decimal_comma else text
        return seconds.fill_null(_epoch(numbers.cast(pl.Float64, strict=False)))


def parse_moment(text: str | None, setting: str) -> float | None:
    """A setting's value, in seconds or ISO text."""
    if text is None:
        return None
    with suppress(ValueError):
        if abs(float(text)) < min(_UNITS_PER_SECOND_FROM):
            return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"Bad setting {setting}={text}: give seconds, or a time like 2019-09-23T09:00-04:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def show_time(second: float, beside: float = 0) -> str:
    """A date and time, or a count of seconds for a log whose clock starts at zero, as does that of `beside`."""
    with suppress(OverflowError):
        if max(abs(second), abs(beside)) >= _FIRST_CALENDAR_SECOND:
            return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=second):%Y-%m-%d %H:%M:%S} UTC"
    return f"second {second:.0f}"


def _seconds(moments: pl.Series) -> pl.Series:
    micros = moments.dt.epoch("us")
    return micros // 1_000_000 + micros % 1_000_000 / 1e6


def _epoch(numbers: pl.Series) -> pl.Series:
    seconds = numbers
    for start, units in _UNITS_PER_SECOND_FROM.items():
        if (finer := numbers.abs() >= start).any():
            seconds = (numbers // units + numbers % units / units).zip_with(finer.fill_null(False), seconds)
    return seconds


def _from_parts(parts: pl.DataFrame, order: DateOrder) -> pl.Series:
    a, b, c, hour, minute, second, half = map(pl.col, ("a", "b", "c", "hour", "minute", "second", "half"))
    numbers = pl.col("hour", "minute", "second", "zone_hour", "zone_minute")
    parts = parts.with_columns(
        numbers.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0),
        year_first=(a.str.len_bytes() == 4) & (a < "a"),
        month_first=(a >= "a") | ((b < "a") & (order == "month-first")),
    )
    year_first, month_first = pl.col("year_first"), pl.col("month_first")
    year = pl.when(year_first).then(a).when(c.str.len_bytes() == 2).then("20" + c).when(c.str.len_bytes() == 4).then(c)
    month = pl.when(month_first & ~year_first).then(a).otherwise(b).str.head(3)
    month = month.replace({name: str(index) for index, name in enumerate(_MONTHS, 1)})
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    full_hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (pl.col("zone_hour") * 60 + pl.col("zone_minute")) * pl.when(pl.col("sign") == "-").then(-60).otherwise(60)
    seconds = date.dt.epoch("s") + full_hour * 3600 + minute * 60 + second - zone
    return parts.select(pl.when(hour < 24, minute < 60, second < 61).then(seconds)).to_series()
