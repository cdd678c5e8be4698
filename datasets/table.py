"""A user's own event log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files, without_copies
from benchmark.datasets.layout import CONNECTS, Layout
from benchmark.datasets.listed_attacks import ListedAttacks, label_files
from benchmark.datasets.rows import Rows
from benchmark.datasets.rules import Rules
from benchmark.datasets.services import ACCESSES, SERVICE_KINDS, service_of
from benchmark.datasets.source import Source, Timeline
from benchmark.datasets.table_columns import (
    REQUIRED,
    TableSettings,
    find_parts,
    is_feature,
    map_columns,
    missing_column,
    position_of,
)
from benchmark.datasets.table_values import EMPTY, LabelReader, note_spellings, numbers, plain_text, when_and_where
from benchmark.datasets.tabular import SUFFIXES, Frame, Sheet, open_sheet
from benchmark.datasets.times import TimeReader

USUAL_KEYS = ("uid", "event_id")
MOST_HOSTS_WHEN_ALL_PAIRS_ARE_ASKED = 2_000


class Table(Source):
    """Your own log: CSV, TSV, Parquet, JSON Lines or Zeek's conn.log."""

    Settings = TableSettings
    settings: TableSettings
    how_to_get = "To try one, `benchmark data simulate table DIR` writes a simulated log."
    protocol_shapes_graphs = False

    @cached_property
    def files(self) -> list[LogFile]:
        return self._log_files + self._label_files

    def layout(self) -> Layout:
        parts = {part for _, columns in self._sheets for part in columns}
        sums = tuple(sorted(filter(is_feature, parts)))
        if "port" not in parts:
            return Layout(sums=sums)
        return Layout(relations=(ACCESSES,), kinds=SERVICE_KINDS, sums=sums)

    def events(self) -> Iterator[pl.DataFrame]:
        parts = sorted({part for _, columns in self._sheets for part in columns})
        times, labels = TimeReader(self.settings.time_format), LabelReader(self.settings)
        listed = ListedAttacks(self._listed_keys()) if self._label_files else None
        for sheet, columns in self._sheets:
            if "label" in parts and "label" not in columns and EMPTY not in labels.benign:
                raise UserError(
                    f"{sheet.origin}: no label column, though other files have one. Add it, or read the file apart."
                )
            absent = [pl.lit(None, pl.String).alias(part) for part in parts if part not in columns]
            for present in sheet.rows(columns | self._key_column(sheet), self.skipped):
                rows = replace(present, frame=present.frame.with_columns(absent))
                events = when_and_where(rows, times)
                note_spellings(rows, events, self.spellings)
                if listed:
                    events = events.with_columns(attack=listed.match(_keys(rows, events)))
                elif "label" in parts:
                    events = events.with_columns(attack=labels.attacks(rows))
                yield events.with_columns(_inputs(rows), **rows.places)
        if listed:
            self.unmatched_labels = listed.unmatched
        elif "label" in parts:
            labels.check(str(self.data) if isinstance(self.data, Path) else Frame.origin)
        elif self.settings.benign:
            raise missing_column(self._sheets[0][0], "label", None)
        self.notes += self._choices_made()

    def rules(self, timeline: Timeline) -> Rules:
        rules, hosts = super().rules(timeline), timeline.roster.hosts
        if self.settings.candidates == "auto":
            return rules
        if self.settings.candidates == "all" and hosts > MOST_HOSTS_WHEN_ALL_PAIRS_ARE_ASKED:
            raise UserError(
                f"dataset.candidates=all allows {MOST_HOSTS_WHEN_ALL_PAIRS_ARE_ASKED:,} hosts, and this log has "
                f"{hosts:,}. Use dataset.candidates=recent."
            )
        return replace(rules, candidates=self.settings.candidates)

    @cached_property
    def _found(self) -> list[LogFile]:
        return find_files(self.data) if isinstance(self.data, Path) else []

    @cached_property
    def _label_files(self) -> list[LogFile]:
        if self.settings.labels is not None:
            return label_files(self.settings.labels, self.data)
        return [file for file in self._found if len(self._found) > 1 and _is_named_labels(file)]

    @cached_property
    def _log_files(self) -> list[LogFile]:
        if not isinstance(self.data, Path) or (len(self._found) == 1 and self.data.is_file()):
            return self._found
        labels = {(file.path.resolve(), file.member) for file in self._label_files}
        tables = [
            file
            for file in self._found
            if file.name.endswith(SUFFIXES)
            and not (file.name.startswith(("readme", "license")) or _is_named_labels(file))
            and (file.path.resolve(), file.member) not in labels
        ]
        # Zeek's other logs restate the connections under the same column names.
        connections = [file for file in tables if file.name.startswith("conn.") and ".log" in file.name]
        if not tables:
            raise UserError(
                f"{self.data} holds no log. Its files must end in {', '.join(SUFFIXES)}, with or without .gz."
            )
        return without_copies(connections or tables)

    @cached_property
    def _sheets(self) -> list[tuple[Sheet, dict[str, int]]]:
        sheets = [open_sheet(file, self.settings.expected_names) for file in self._log_files]
        if not isinstance(self.data, Path):
            sheets = [Frame(self.data)]
        return list(zip(sheets, map_columns(sheets, self.settings, not self._label_files), strict=True))

    @cached_property
    def _label_sheets(self) -> list[Sheet]:
        expected = [*self.settings.expected_names, *USUAL_KEYS, self.settings.key or "id"]
        return [open_sheet(file, expected) for file in self._label_files]

    @cached_property
    def _key(self) -> str | None:
        """The column that joins the labels to the log. Without one they join on time, source and destination."""
        if self.settings.key or not self._label_files:
            return self.settings.key
        log, labels = self._sheets[0][0], self._label_sheets[0]
        # A plain `id` may be each file's own row number, so it is the last resort.
        has_ends = set(REQUIRED) <= set(find_parts(labels, self.settings, REQUIRED))
        keys = USUAL_KEYS if has_ends else (*USUAL_KEYS, "id")
        return next((key for key in keys if None not in (position_of(log, key), position_of(labels, key))), None)

    def _key_column(self, sheet: Sheet) -> dict[str, int]:
        if self._key is None or not self._label_files:
            return {}
        position = position_of(sheet, self._key)
        if position is None:
            raise missing_column(sheet, "key", self._key)
        return {"key": position}

    def _listed_keys(self) -> Iterator[pl.Series]:
        times, labels = TimeReader(self.settings.time_format), LabelReader(self.settings)
        for sheet in self._label_sheets:
            columns = self._key_column(sheet) or find_parts(sheet, self.settings, REQUIRED)
            if "key" not in columns and not set(REQUIRED) <= set(columns):
                raise UserError(
                    f"{sheet.origin}: labels need the log's time, source and destination columns, or a column that "
                    f"identifies the event, named with --set dataset.key=COLUMN. It has {', '.join(sheet.names)[:300]}."
                )
            columns |= find_parts(sheet, self.settings, ["label"])
            if "label" not in columns and (self.settings.benign or self.settings.label not in (None, "none")):
                raise missing_column(sheet, "label", self.settings.label)
            for rows in sheet.rows(columns, Counter()):
                keys = _keys(rows, None if "key" in columns else when_and_where(rows, times))
                yield keys.filter(labels.attacks(rows)) if "label" in columns else keys
        if self.settings.benign:
            labels.check(str(self._label_files[0]))

    def _choices_made(self) -> list[str]:
        sheet, columns = self._sheets[0]
        read = [f"{part}={sheet.names[at]}" for part, at in columns.items() if part != "date" and not is_feature(part)]
        if features := [sheet.names[at] for part, at in columns.items() if is_feature(part)]:
            read.append(f"features={','.join(features)}")
        if self._label_files:
            read.append(f"labels={','.join(file.name for file in self._label_files)}")
        used = {str(file) for file in self.files}
        others = [file.name for file in self._found if str(file) not in used]
        passed_over = [f"Files not read: {', '.join(others[:8])}{' and more' * (len(others) > 8)}."] if others else []
        return [f"Columns read: {' '.join(read)}.", *passed_over]


def _is_named_labels(file: LogFile) -> bool:
    return file.name.startswith("labels.") and file.name.endswith(SUFFIXES)


def _keys(rows: Rows, events: pl.DataFrame | None) -> pl.Series:
    if events is None or "key" in rows.frame.columns:
        return plain_text(rows.filled("key"))
    microsecond = (pl.col("time") * 1e6).round().cast(pl.Int64)
    return events.select(pl.concat_str(microsecond, "source", "destination", separator="\n")).to_series()


def _inputs(rows: Rows) -> list[pl.Series]:
    inputs = numbers(rows, list(filter(is_feature, rows.frame.columns)))
    if "port" in rows.frame.columns:
        inputs.append(service_of(rows.ports("port")))
    if "edge_type" in rows.frame.columns:
        names = plain_text(rows["edge_type"]).fill_null(CONNECTS.name).replace(ACCESSES.name, f"{ACCESSES.name}-host")
        inputs.append(names.alias("relation"))
    return inputs
