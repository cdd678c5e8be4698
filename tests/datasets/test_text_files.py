import csv
import io
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets import files
from benchmark.datasets.delimited import find_header, read_rows
from benchmark.datasets.errors import UserError
from benchmark.datasets.rows import Rows
from benchmark.datasets.times import TimeReader

MOMENT = datetime(2024, 12, 25, 14, 5, tzinfo=UTC).timestamp()


def rows_of(*values, **options):
    return Rows(pl.DataFrame({"value": values}), "log.csv", pl.Series(range(2, len(values) + 2)), **options)


@pytest.mark.parametrize(
    "text",
    [
        *("1735135500", "1735135500.000", "1735135500000", "1735135500000000", "1735135500000000000"),
        *("2024-12-25 14:05:00", "2024-12-25T14:05:00Z", "2024-12-25T10:05:00.0-04:00", "2024/12/25 14:05"),
        *("25/12/2024 2:05 PM", "12/25/24 14:05", "25.12.2024, 14:05:00", "Dec 25, 2024 2:05pm", "25-Dec-2024 14:05"),
    ],
)
def test_spellings_of_a_time(text):
    assert TimeReader().seconds(rows_of(text), "value").to_list() == [MOMENT]


def test_an_ambiguous_date_names_the_setting():
    rows = rows_of("01/01/2024 10:00", "01/02/2024 10:00")
    with pytest.raises(UserError, match=r"log\.csv, line 3: .*day or the month first.*dataset\.time_format"):
        TimeReader().seconds(rows, "value")
    assert TimeReader("%m/%d/%Y %H:%M").seconds(rows, "value").diff()[1] == 86_400


def test_one_clear_date_settles_the_order_for_later_batches():
    reader = TimeReader()
    reader.seconds(rows_of("12/25/2024 14:05"), "value")
    assert reader.seconds(rows_of("12/1/2024 14:05"), "value")[0] == MOMENT - 24 * 86_400


@pytest.mark.parametrize("text", ["yesterday", "2024-02-30 10:00:00", "25/12/2024 25:00", "inf"])
def test_what_is_no_time(text):
    with pytest.raises(UserError, match=r"line 3: .* is not a time"):
        TimeReader().seconds(rows_of("1735135500", text), "value")


def test_a_decimal_comma_is_read_only_where_it_is_certain():
    assert rows_of("1,5", "1,234", "-", decimal_comma=True).numbers("value").to_list() == [1.5, 1.234, None]
    with pytest.raises(UserError, match="'1,234' is not a plain number"):
        rows_of("1,234", decimal_comma=True).numbers("value")


def read(path):
    header = find_header(files.find_files(path)[0], ["a", "b"])
    batches = read_rows(header, {"a": 0, "b": 1}, Counter())
    return [row for rows in batches for row in rows.frame.rows()]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.text('x,;" \né', max_size=5)] * 2), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([8, 1000]),
)
def test_what_pythons_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, block_bytes):
    rows = [(f"x{a}", b) for a, b in rows]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("a", "b"), *rows])
    path = tmp_path_factory.mktemp("csv") / "log.csv"
    path.write_bytes(written.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", block_bytes)
        assert read(path) == [tuple(value.strip() or None for value in row) for row in rows]


def test_quotes_inside_fields_swallow_no_row(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text('a,b\n1,5" disk\n2,3" disk\n')
    assert read(path) == [("1", '5" disk'), ("2", '3" disk')]
    path.write_text('a,b\n0,"tape"\n1,5" disk\n2,3" disk\n')
    with pytest.raises(UserError, match="line 3: a quote stands inside a field"):
        read(path)
