"""CICFlowMeter's files, in the spellings of each release, as events."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import ip_address, ip_network

import polars as pl
from pydantic import Field, field_validator

from benchmark.datasets.delimited import Header, find_header, plain_name, read_rows
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile
from benchmark.datasets.rows import Rows, by_value
from benchmark.datasets.services import service_of
from benchmark.datasets.settings import Words
from benchmark.datasets.source import Source
from benchmark.datasets.times import TimeReader

HOUR, DAY = 3600, 86_400
MONDAY = int(datetime(2017, 7, 3, tzinfo=UTC).timestamp())
TESTBED_TIME = (MONDAY - DAY, MONDAY + 6 * DAY)
"""The week of CICIDS2017, in any time zone."""
TESTBED_NETWORKS = ("192.168.10.0/24", "172.16.0.1/32")
TESTBED_UTC_OFFSET = -3
CSE_2018_TIME = (datetime(2018, 2, 14, tzinfo=UTC).timestamp(), datetime(2018, 3, 3, tzinfo=UTC).timestamp())
PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
OUTSIDE = "outside"

COLUMNS = {
    "source": ("Src IP", "Source IP"),
    "destination": ("Dst IP", "Destination IP"),
    "time": ("Timestamp",),
    "port": ("Dst Port", "Destination Port"),
    "duration": ("Flow Duration",),
    "forward packet count": ("Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
    "backward packet count": ("Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
    "forward byte count": ("Total Length of Fwd Packet", "Total Length of Fwd Packets", "TotLen Fwd Pkts"),
    "backward byte count": ("Total Length of Bwd Packet", "Total Length of Bwd Packets", "TotLen Bwd Pkts"),
}
_NO_LABEL = ("needmanuallabel", "nolabel")
_MONTH_FIRST_TESTBED_DATE = re.compile(r"0?7[/.-]0?[3-6][/.-](20)?17\b")


class FlowSettings(Source.Settings):
    inside: Words = Field((), description="Networks whose addresses are hosts, as in 10.0.0.0/8. The rest is one node.")
    benign: Words = Field(("BENIGN", "normal", "0"), description="Labels of harmless flows, in any letter case.")
    time_format: str | None = Field(None, description="As for strptime. By default dates have the day first.")
    utc_offset: float | None = Field(
        None, ge=-14, le=14, description="Hours that the clock is ahead of UTC: -3 in the original release, else 0."
    )

    @field_validator("inside")
    @classmethod
    def _are_networks(cls, networks: Words) -> Words:
        return tuple(str(ip_network(network, strict=False)) for network in networks)


def flow_header(file: LogFile) -> Header:
    return find_header(file, [spelling for spellings in COLUMNS.values() for spelling in spellings])


def lacks_addresses(header: Header) -> bool:
    found = {name for name, spellings in COLUMNS.items() if header.find(*spellings) is not None}
    return {"port", "duration"} <= found and not found & {"source", "destination"}


def is_original(header: Header) -> bool:
    return header.find("Source IP") is not None


class FlowReader:
    """Reads the files of one log. `literal_clock` takes the original release's 1:00 to be at night."""

    def __init__(self, settings: FlowSettings, skipped: Counter[str], literal_clock: bool) -> None:
        self._settings, self._skipped, self._literal_clock = settings, skipped, literal_clock
        self.counts: Counter[str] = Counter()
        """Flows: `all`, `benign`, `unlabelled`, `literal`, `own` (of no CICIDS2017 day), and `outside` at both ends."""
        self._testbed_releases: dict[bool, LogFile] = {}

    def events(self, header: Header) -> Iterator[pl.DataFrame]:
        cure = "Give CICFlowMeter's output with all its columns, or use --dataset table."
        columns = {name: header.require(*spellings, cure=cure) for name, spellings in COLUMNS.items()}
        if (label := header.find("Label")) is not None:
            columns["label"] = label
        for rows in read_rows(header, columns, self._skipped):
            time, on_testbed = self._times(rows, header)
            size = {name: rows.numbers(name).clip(lower_bound=0).fill_null(0) for name in list(COLUMNS)[4:]}
            events = pl.DataFrame(
                {
                    "time": time,
                    "source": self._nodes(rows, "source", on_testbed),
                    "destination": self._nodes(rows, "destination", on_testbed),
                    "service": service_of(rows.ports("port")),
                    "packets": size["forward packet count"] + size["backward packet count"],
                    "bytes": size["forward byte count"] + size["backward byte count"],
                    "duration": size["duration"] / 1e6,
                }
            )
            outside = (events["source"] == OUTSIDE) & (events["destination"] == OUTSIDE)
            self.counts.update(all=len(rows), own=int((~on_testbed).sum()), outside=int(outside.sum()))
            yield events.with_columns(**self._attacks(rows), **rows.places)

    def _times(self, rows: Rows, header: Header) -> tuple[pl.Series, pl.Series]:
        """Seconds in UTC, and which rows are from the week of CICIDS2017."""
        # A spreadsheet in the United States turns the release's known dates round.
        month_first = _MONTH_FIRST_TESTBED_DATE.match(rows["time"][0] or "")
        reader = TimeReader(self._settings.time_format, "month-first" if month_first else "day-first")
        time = reader.seconds(rows, "time")
        on_testbed, original = time.is_between(*TESTBED_TIME), is_original(header)
        if on_testbed.any():
            self._check_one_release(header.file, original)
        # Both public releases with a 12-hour clock were captured by day, and neither says AM or PM.
        twelve_hour = (
            on_testbed if original else time.is_between(*CSE_2018_TIME) & (header.find("Tot Fwd Pkts") is not None)
        )
        afternoon = twelve_hour & (time % DAY < 7 * HOUR)
        if afternoon.any():
            afternoon &= ~rows["time"].str.contains("(?i)[ap]m")
        if original and self._literal_clock:
            self.counts["literal"] += int(afternoon.sum())
        else:
            time += afternoon.cast(pl.Float64) * 12 * HOUR
        if self._settings.utc_offset is not None:
            return time - self._settings.utc_offset * HOUR, on_testbed
        return time - (on_testbed & original).cast(pl.Float64) * TESTBED_UTC_OFFSET * HOUR, on_testbed

    def _check_one_release(self, file: LogFile, original: bool) -> None:
        self._testbed_releases.setdefault(original, file)
        if other := self._testbed_releases.get(not original):
            raise UserError(
                f"{file} and {other} are from two releases of CICIDS2017, so flows would count twice. "
                "Give --data a folder with one release."
            )

    def _nodes(self, rows: Rows, column: str, on_testbed: pl.Series) -> pl.Series:
        def nodes(networks: Sequence[str]) -> pl.Series:
            inside = tuple(self._settings.inside or networks)
            return by_value(addresses, lambda each: pl.Series([_node(text, inside) for text in each], dtype=pl.String))

        addresses = rows.filled(column)
        named = nodes(TESTBED_NETWORKS)
        if not on_testbed.all():
            named = named.zip_with(on_testbed, nodes(PRIVATE_NETWORKS))
        rows.refuse(named.is_null(), column, "is not an IP address. Mend the row, or use --dataset table for names.")
        return named

    def _attacks(self, rows: Rows) -> dict[str, pl.Series]:
        if "label" not in rows.frame:
            self.counts["unlabelled"] += len(rows)
            return {}
        labels = by_value(
            rows["label"], lambda each: pl.Series([_plain_label(label) for label in each], dtype=pl.String)
        )
        unlabelled = labels.is_in(_NO_LABEL).fill_null(True)
        if unlabelled.all():
            self.counts["unlabelled"] += len(rows)
            return {}
        rows.refuse(unlabelled, "label", "is missing, though other flows have one. Label every flow, or none.")
        # The improved release's authors advise that a failed attempt counts as benign.
        benign = labels.is_in([*map(_plain_label, self._settings.benign)]) | labels.str.ends_with("attempted")
        self.counts["benign"] += int(benign.sum())
        return {"attack": ~benign}


def _plain_label(label: str) -> str:
    return plain_name(label.removesuffix(".0"))


@lru_cache(maxsize=1 << 17)
def _node(text: str, inside: tuple[str, ...]) -> str | None:
    with suppress(ValueError):
        address = ip_address(text)
        return str(address) if any(address in _network(network) for network in inside) else OUTSIDE
    return None


_network = lru_cache(ip_network)
