"""CICIDS2017 (Sharafaldin, Habibi Lashkari and Ghorbani, 2018), its improved release, and other CICFlowMeter output."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import polars as pl

from benchmark.datasets.dataset import Origin, Reading
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files
from benchmark.datasets.flows import (
    DAY,
    HOUR,
    MONDAY,
    OUTSIDE,
    PRIVATE_NETWORKS,
    TESTBED_TIME,
    FlowReader,
    FlowSettings,
    flow_header,
    lacks_addresses,
)
from benchmark.datasets.layout import CONNECTS, Layout
from benchmark.datasets.rules import Rules, with_fallback_cuts
from benchmark.datasets.services import ACCESSES, SERVICE_KINDS
from benchmark.datasets.source import Source, Timeline

WEDNESDAY, THURSDAY, FRIDAY = (MONDAY + days * DAY for days in (2, 3, 4))
IMPROVED_FLOWS, IMPROVED_ZIP_BYTES = 2_099_976, 343_549_013


class Flows(Source):
    """What the week and its scenarios share."""

    class Settings(FlowSettings):
        pass

    settings: Settings
    download = "cicids2017"
    how_to_get = (
        "Run `benchmark data fetch cicids2017`, or take GeneratedLabelledFlows.zip from "
        "https://www.unb.ca/cic/datasets/ids-2017.html. To try the suite without data, use --dataset demo."
    )
    protocol_shapes_graphs = False

    original_flows: ClassVar[int]
    file_names: ClassVar[tuple[str, ...]] = ()
    """Words that pick the files to read, in order of preference. If none occurs in a name, all files are read."""
    capture_gap: ClassVar[int | None] = 6 * HOUR
    literal_clock_under_paper: ClassVar[bool] = False

    @cached_property
    def files(self) -> list[LogFile]:
        found = find_files(self.path)
        if self.path.is_dir() or any(file.member for file in found):
            found = [file for file in found if file.name.endswith((".csv", ".tsv"))]
        if not found:
            raise UserError(f"{self.path} holds no CSV files of flows. {self.how_to_get}")
        return next(filter(None, ([file for file in found if word in file.name] for word in self.file_names)), found)

    def layout(self) -> Layout:
        sums = ("packets", "bytes", "duration")
        return Layout((CONNECTS, ACCESSES), SERVICE_KINDS, sums=sums, capture_gap=self.capture_gap)

    def events(self) -> Iterator[pl.DataFrame]:
        headers = [flow_header(file) for file in self.files]
        # The two downloads of the original release are often unpacked side by side, and share their file names.
        usable = {header.file.name for header in headers if not lacks_addresses(header)}
        for header in filter(lacks_addresses, headers):
            if header.file.name not in usable:
                raise UserError(
                    f"{header.file}, line {header.line}: no address columns, so no graph can be built. This is how the "
                    f"MachineLearningCSV release looks. {self.how_to_get}"
                )
        reader = FlowReader(self.settings, self.skipped, self.literal_clock_under_paper and self.protocol == "paper")
        for header in headers:
            if not lacks_addresses(header):
                yield from reader.events(header)
        self._review(reader)

    def _review(self, reader: FlowReader) -> None:
        counts, settings = reader.counts, self.settings
        if counts["outside"] * 2 > counts["all"]:
            raise UserError(
                f"{self.path}: {counts['outside']:,} of {counts['all']:,} flows have no end in the inside network, and "
                f"would collapse into the node {OUTSIDE!r}. Name your networks, as in dataset.inside=198.51.100.0/24."
            )
        # Extracts of the public release may hold attacks alone, and its word for benign is known.
        doubtful = counts["own"] or settings.benign != type(settings)().benign
        if doubtful and not counts["benign"] and counts["unlabelled"] < counts["all"]:
            raise UserError(
                f"{self.path}: no value in the column Label is {' or '.join(settings.benign)}, so every flow would be "
                "an attack. Name the label of harmless flows with dataset.benign."
            )
        if counts["own"] and not settings.inside:
            self.notes.append(
                f"These flows are not from the week of CICIDS2017. Addresses in {', '.join(PRIVATE_NETWORKS)} are "
                f"hosts, and all others are the node {OUTSIDE!r}; dataset.inside changes that."
            )
        if counts["literal"]:
            self.notes.append("The 12-hour clock is read literally: training is on the afternoon, test on the morning.")

    def origin(self, timeline: Timeline, reading: Reading) -> Origin:
        if not TESTBED_TIME[0] <= timeline.starts[0] <= TESTBED_TIME[1]:
            return "own"
        improved = {file.path.stat().st_size for file in self.files} == {IMPROVED_ZIP_BYTES}
        whole = reading.events in (self.original_flows, IMPROVED_FLOWS) or (improved and self.period() == self.scenario)
        return "whole" if whole else "partial"


class Week(Flows):
    """Five days of flows in a testbed, with attacks from Tuesday on. Also reads your own CICFlowMeter output."""

    original_flows = 2_830_743

    def rules(self, timeline: Timeline) -> Rules:
        rules = super().rules(timeline)
        if self.protocol == "paper":
            rules = replace(rules, notes=("The paper does not use the whole week, so these are the strict splits.",))
        validation, test = timeline.position(THURSDAY), timeline.position(FRIDAY)
        if rules.warm_up < validation < test < len(timeline):
            return replace(rules, cuts=(validation, test, len(timeline)))
        return with_fallback_cuts(rules, len(timeline), "the fixed cuts before Thursday and Friday of CICIDS2017")


class Wednesday(Flows):
    """CICIDS2017's Wednesday: denial of service and Heartbleed."""

    original_flows = 692_703
    file_names = ("wednesday",)
    part_of = "cicids2017"
    scenario = (WEDNESDAY, THURSDAY)
    literal_clock_under_paper = protocol_shapes_graphs = True

    def rules(self, timeline: Timeline) -> Rules:
        rules = super().rules(timeline)
        if self.protocol == "paper" and timeline.starts[-1] - timeline.starts[0] < 11 * HOUR:
            note = "The paper's 80/29/29 samples need the original file's 12-hour clock. These follow the true one."
            return replace(rules, notes=(note,))
        return rules


class PortScan(Flows):
    """CICIDS2017's Friday from 13:00 to 15:30 local time: port scans."""

    original_flows = 286_467
    file_names = ("portscan", "friday")
    part_of = "cicids2017"
    scenario = (FRIDAY + 16 * HOUR, FRIDAY + 18.5 * HOUR)
    capture_gap = None

    def rules(self, timeline: Timeline) -> Rules:
        rules = super().rules(timeline)
        if self.protocol == "paper":
            return replace(rules, warm_up=0, notes=("The first windows are targets too, with little or no history.",))
        return rules
