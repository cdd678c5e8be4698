"""DARPA's Operationally Transparent Cyber release: eCAR events, as hosts and their behaviours."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import polars as pl
import pyarrow as pa
from pydantic import Field

from benchmark.datasets.dataset import Origin, Reading
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files, without_copies
from benchmark.datasets.json_lines import KeyPath, read_records
from benchmark.datasets.layout import Layout
from benchmark.datasets.listed_attacks import ListedAttacks, label_files
from benchmark.datasets.optc_hosts import Flows, chosen_hosts, host_name
from benchmark.datasets.rows import Rows, by_value
from benchmark.datasets.rules import Rules, cuts_by_share, with_fallback_cuts
from benchmark.datasets.schema import HOST, Relation
from benchmark.datasets.settings import Words
from benchmark.datasets.source import Source, Timeline
from benchmark.datasets.table_columns import position_of
from benchmark.datasets.tabular import open_sheet
from benchmark.datasets.times import TimeReader

BEHAVIOR = "behavior"
PERFORMS = Relation(HOST, "performs", BEHAVIOR)
COMMUNICATES = Relation(HOST, "communicates", HOST, forecast=False)

PAPER_WINDOW = 900
PAPER_CUTS = (134, 163, 192)
PAPER_START = int(datetime.fromisoformat("2019-09-23T09:00-04:00").timestamp())
PAPER_NOTE = (
    "The paper's OpTC hosts, label file and period cannot be recovered: this takes 48 hours from 09:00 on "
    "23 September 2019 (UTC-4), and no label features."
)

_FIELDS: dict[str, KeyPath] = {name: (name,) for name in ("timestamp", "hostname", "object", "action", "id")}
_FLOW_FIELDS = {name: ("properties", name) for name in ("direction", "src_ip", "dest_ip")}
_NAMED_AS_LABELS = re.compile("malicious|label|redteam")


class Optc(Source):
    """DARPA OpTC: what each Windows host does, as host and behaviour nodes. Edge task only."""

    class Settings(Source.Settings):
        window: int = Field(PAPER_WINDOW, ge=1, le=86_400, description="Seconds in a window.")
        hosts: Words | None = Field(None, description="Names, client numbers or ranges, as in 201-225,501.")
        labels: str | None = Field(None, description="The label file, or none. Default: those beside the shards.")

    settings: Settings
    how_to_get = (
        "From the Google Drive linked at github.com/FiveDirections/OpTC-data, take the folders 23Sep19-red, "
        "23Sep-Night, 23Sep-night, 24Sep19 and 25Sept under ecar/evaluation, with every shard of each AIA bundle that "
        "you want. Put one label file beside them: Hamelin's labels.csv, Nikulshin's malicious.zip "
        "(github.com/AT03380/optc-labels) or LMDEval's optc_redteam.csv (github.com/cl-anssi/LMDEval)."
    )

    @cached_property
    def files(self) -> list[LogFile]:
        return self._label_files + self._shards

    def layout(self) -> Layout:
        return Layout(relations=(PERFORMS, COMMUNICATES), owned=BEHAVIOR, transitions="precedes", counts=("flows",))

    def period(self) -> tuple[float | None, float | None]:
        if self._takes_paper_period:
            return PAPER_START, PAPER_START + PAPER_CUTS[-1] * PAPER_WINDOW
        return super().period()

    def events(self) -> Iterator[pl.DataFrame]:
        chosen = chosen_hosts(self.settings.hosts or ())
        listed, times, flows = ListedAttacks(self._attack_ids()), TimeReader(), Flows(self.settings.window)
        start, end = self.period()
        in_period = pl.col("time").is_between(start or float("-inf"), end or float("inf"), closed="left")
        logged: set[str] = set()
        kept: set[str] = set()
        for rows in self._rows():
            events = _behaviours(rows, times)
            if self._label_files:
                events = events.with_columns(attack=listed.match(rows.filled("id")))
            if chosen:
                logged.update(events["source"].unique())
                events = events.filter(pl.col("source").is_in(chosen))
                self.skipped["host not chosen"] += len(rows) - len(events)
            yield events.drop(_FLOW_FIELDS).with_columns(flows=False)
            events = events.filter(in_period)
            kept.update(events["source"].unique())
            # Both ends log a flow. The sender's record is the one that counts.
            starts = events.filter(destination="FLOW:START")
            flows.add(starts.filter(pl.col("direction").str.to_lowercase() == "outbound"))
        if chosen and not chosen & logged:
            raise UserError(f"dataset.hosts names no host of {self.path}, which has {', '.join(sorted(logged)[:8])}.")
        for batch in flows.between(kept):
            self.derived_events += len(batch)
            batch = batch.with_columns(relation=pl.lit(COMMUNICATES.name), flows=True)
            yield batch.with_columns(attack=False) if self._label_files else batch
        self.unmatched_labels = listed.unmatched
        if len(names := sorted({file.path.name for file in self._label_files})) > 1:
            self.notes.append(f"Attacks are those of {' and '.join(names)} together. dataset.labels chooses one file.")

    def rules(self, timeline: Timeline) -> Rules:
        cuts = cuts_by_share(len(timeline), 70, 15)
        rules = Rules(self.protocol, cuts, "all", negatives_per_positive=None, tasks=("edge",))
        if self.protocol == "strict":
            return rules
        rules = replace(rules, label_features=False)
        if not self._takes_paper_period:
            return replace(rules, notes=("The period is not the one of the paper protocol.",))
        validation, test, end = (timeline.position(PAPER_START + cut * PAPER_WINDOW) for cut in PAPER_CUTS)
        if rules.warm_up < validation < test < end:
            return replace(rules, cuts=(validation, test, end), notes=(PAPER_NOTE,))
        return with_fallback_cuts(replace(rules, notes=(PAPER_NOTE,)), len(timeline), "the paper protocol's cuts")

    def origin(self, timeline: Timeline, reading: Reading) -> Origin:
        """The paper too reads a part of the release, and no count tells which."""
        return "partial"

    @property
    def _takes_paper_period(self) -> bool:
        return self.protocol == "paper" and self.settings.start is None and self.settings.end is None

    @cached_property
    def _found(self) -> list[LogFile]:
        return without_copies(find_files(self.path))

    @cached_property
    def _label_files(self) -> list[LogFile]:
        if self.settings.labels is not None:
            return label_files(self.settings.labels, self.path)
        return [file for file in self._found if len(self._found) > 1 and _holds_labels(file)]

    @cached_property
    def _shards(self) -> list[LogFile]:
        if len(self._found) == 1 and not self._found[0].name.endswith(".csv"):
            return self._found
        labels = {(file.path.resolve(), file.member) for file in self._label_files}
        shards = [
            file
            for file in self._found
            # The release's ecar-bro folder restates flows.
            if file.name.endswith((".json", ".jsonl"))
            and not (_holds_labels(file) or "ecarbro" in file.name or (file.path.resolve(), file.member) in labels)
        ]
        if not shards:
            raise UserError(f"{self.path} holds no eCAR shard, such as AIA-1-25.ecar-last.json.gz. {self.how_to_get}")
        return shards

    def _rows(self) -> Iterator[Rows]:
        for shard in self._shards:
            yield from read_records(shard, _FIELDS | _FLOW_FIELDS, self.skipped)

    def _attack_ids(self) -> Iterator[pl.Series]:
        for file in self._label_files:
            sheet = open_sheet(file, ["id"])
            position = position_of(sheet, "id")
            if position is None:
                raise UserError(
                    f"{sheet.origin}: no column 'id', by which labels join the events. "
                    "Name the label file with --set dataset.labels=FILE."
                )
            yield from (rows.filled("id") for rows in sheet.rows({"id": position}, Counter()))


def _holds_labels(file: LogFile) -> bool:
    """Nikulshin's archives hold raw eCAR lines, so only the name tells them from shards."""
    if file.name.endswith((".json", ".jsonl")) and "ecar" not in file.name:
        return file.member is not None or bool(_NAMED_AS_LABELS.search(file.name))
    return file.name.endswith((".csv", ".tsv"))


def _behaviour_names(spellings: pl.Series) -> pl.Series:
    return spellings.str.normalize("NFKC").str.to_uppercase().str.replace_all(".", "", literal=True)


def _behaviours(rows: Rows, times: TimeReader) -> pl.DataFrame:
    hosts = by_value(rows.filled("hostname"), lambda names: pl.Series([host_name(name) for name in names]))
    behaviours = by_value(rows.filled("object") + ":" + rows.filled("action"), _behaviour_names)
    # Arrow reads the release's own spelling ten times faster than the general reader, which gets any other.
    with suppress(pa.ArrowInvalid):
        moments = pl.Series(rows["timestamp"].to_arrow().cast(pa.timestamp("us", "UTC")))
        rows = replace(rows, frame=rows.frame.with_columns(timestamp=moments))
    time = times.seconds(rows, "timestamp")
    return rows.frame.select(*_FLOW_FIELDS, time=time, source=hosts, destination=behaviours, **rows.places)
