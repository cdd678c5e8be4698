"""LANL's Comprehensive, Multi-Source Cyber-Security Events (Kent, 2015): authentications and red-team labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_

import numpy as np
import polars as pl
from pydantic import Field

from benchmark.datasets.dataset import Origin, Reading
from benchmark.datasets.delimited import read_rows
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files, without_copies
from benchmark.datasets.headerless import assume_header
from benchmark.datasets.layout import Layout
from benchmark.datasets.rows import Rows
from benchmark.datasets.rules import Rules, with_fallback_cuts
from benchmark.datasets.schema import HOST, Relation
from benchmark.datasets.source import Source, Timeline

DAY = 86_400
WHOLE_EVENTS, WHOLE_ATTACK_EVENTS = 1_051_430_459, 702
LABELS_END = 30 * DAY
CUTS = {"strict": (9 * DAY, 13 * DAY, LABELS_END), "paper": (758 * 1800, 1282 * 1800, LABELS_END)}

# Each column, with the names that added headers give it.
_TIME = ("time", "timestamp", "second")
_USER = ("user", "source user", "src user", "source user@domain", "user@domain")
_SOURCE = ("source", "source computer", "src computer", "src comp", "src")
_DESTINATION = ("destination", "destination computer", "dst computer", "dst comp", "dst")
AUTH_COLUMNS = (
    _TIME,
    _USER,
    ("destination user", "dst user", "destination user@domain"),
    _SOURCE,
    _DESTINATION,
    ("authentication type", "auth type"),
    ("logon type",),
    ("orientation", "authentication orientation", "auth orientation"),
    ("outcome", "success/failure", "success", "result", "status"),
)
RED_TEAM_COLUMNS = (_TIME, _USER, _SOURCE, _DESTINATION)
_EVENT = ("time", "user", "source", "destination")
_KINDS: dict[str, dict[str, tuple[str, ...]]] = {
    "authentication type": {"kerberos": ("Kerberos",), "ntlm": ("NTLM",), "negotiate": ("Negotiate",), "": ("?",)},
    "orientation": {"logons": ("LogOn",), "logoffs": ("LogOff",), "tickets": ("TGS", "TGT")},
    "outcome": {"successes": ("Success",), "failures": ("Fail",)},
}
_OTHER_LOGS = ("redteam", "proc", "flows", "dns")


class Lanl(Source):
    """Authentications in Los Alamos's network over 58 days, with a red team's attacks."""

    class Settings(Source.Settings):
        window: int = Field(1800, ge=1, le=366 * DAY, description="Seconds in a window.")

    download = "lanl"
    how_to_get = (
        "Run `benchmark data fetch lanl`, or take auth.txt.gz and redteam.txt.gz from "
        "https://csr.lanl.gov/data/cyber1/. To try the suite without data, use --dataset demo."
    )
    protocol_shapes_graphs = False

    @cached_property
    def files(self) -> list[LogFile]:
        found = find_files(self.path)
        labels = [file for file in found if _is_red_team(file)]
        if self.path.is_dir() or any(file.member for file in found):
            logs = [file for file in found if file.name.startswith("auth")]
        else:
            logs = [file for file in found if not file.name.startswith(_OTHER_LOGS)]
            beside = [path for path in sorted(self.path.parent.iterdir()) if _is_red_team(LogFile(path, 0))]
            labels = [file for path in beside for file in find_files(path)]
        if not logs:
            raise UserError(f"{self.path} holds no auth.txt or auth.txt.gz of LANL's 2015 data set. {self.how_to_get}")
        return without_copies(labels + logs)

    def layout(self) -> Layout:
        return Layout(
            relations=(Relation(HOST, "remote", HOST), Relation(HOST, "local", HOST, loops=True)),
            counts=("successes", "failures"),
            distinct=("users",),
            edge_counts=("kerberos", "ntlm", "negotiate", "logons", "logoffs", "tickets"),
            upper_case=True,
        )

    def events(self) -> Iterator[pl.DataFrame]:
        red_team = self._red_team()
        matched: set[int] = set()
        for file in self.files:
            if _is_red_team(file):
                continue
            header, positions = assume_header(file, AUTH_COLUMNS, "the authentication log of LANL's 2015 data set")
            columns = {name: positions[name] for name in (*_EVENT, *_KINDS)}
            for rows in read_rows(header, columns, self.skipped):
                events = _identities(rows).with_columns(**_kinds(rows), **rows.places)
                if red_team is not None:
                    hits = _matches(events, red_team)
                    matched.update(hits["label"])
                    events = events.with_columns(
                        attack=pl.repeat(False, len(rows), eager=True).scatter(hits["row"], True)
                    )
                yield events.rename({"user": "users"})
        self.unmatched_labels = 0 if red_team is None else len(red_team) - len(matched)

    def _red_team(self) -> pl.DataFrame | None:
        """The different red-team events, or None without a file of them."""
        headers = [
            assume_header(file, RED_TEAM_COLUMNS, "LANL's red-team file") for file in self.files if _is_red_team(file)
        ]
        if not headers:
            return None
        labels = [_identities(rows) for header, columns in headers for rows in read_rows(header, columns, self.skipped)]
        if not labels:
            raise UserError(f"{headers[0][0].file} holds no red-team events. Download it again.")
        return pl.concat(labels).with_columns(pl.col(pl.String).str.to_uppercase()).unique().with_row_index("label")

    def rules(self, timeline: Timeline) -> Rules:
        paper = self.protocol == "paper"
        rules = Rules(self.protocol, (0, 0, 0), "recent-and-target" if paper else "recent", negatives_per_positive=10)
        notes = ["The candidates of validation and test include the target window's attacks."] if paper else []
        validation, test, end = (timeline.position(second) for second in CUTS[self.protocol])
        covered = rules.warm_up < validation < test < end
        # The paper's rule drops the first windows that it keeps, and would leave a quiet or short split empty.
        splits = (validation, test), (test, end)
        near = (
            paper
            and covered
            and all(len(timeline.attacks.between(first + rules.warm_up, last)) for first, last in splits)
        )
        if near:
            notes.append("Validation and test keep only windows near attacks, so future labels choose them.")
        elif paper:
            notes.append("Every window is scored, not only those near attacks as in the paper.")
        rules = replace(rules, cuts=(validation, test, end), near_attacks_only=near, notes=tuple(notes))
        # Windows after the labels end would pass for quiet ones.
        return rules if covered else with_fallback_cuts(rules, end or len(timeline), "LANL's fixed cuts")

    def origin(self, timeline: Timeline, reading: Reading) -> Origin:
        return "whole" if (reading.events, reading.attack_events) == (WHOLE_EVENTS, WHOLE_ATTACK_EVENTS) else "partial"


def _is_red_team(file: LogFile) -> bool:
    return file.name.replace("_", "").replace("-", "").startswith("redteam")


def _identities(rows: Rows) -> pl.DataFrame:
    time = rows.filled("time").cast(pl.Int64, strict=False)
    if time.has_nulls():
        seconds = rows.numbers("time")
        rows.refuse((seconds % 1).ne_missing(0), "time", "is not a whole number of seconds. Mend or remove the row.")
        time = seconds.cast(pl.Int64)
    return pl.DataFrame([time, rows["user"], rows.filled("source"), rows.filled("destination")])


def _kinds(rows: Rows) -> dict[str, pl.Series]:
    flags: dict[str, pl.Series] = {}
    for column, kinds in _KINDS.items():
        flags |= _flags(rows[column], kinds)
    known = (flags["successes"] | flags["failures"]).fill_null(False)
    rows.refuse(~known, "outcome", "is neither Success nor Fail. Mend or remove the row.")
    return {name: flag for name, flag in flags.items() if name}


def _flags(values: pl.Series, kinds: Mapping[str, tuple[str, ...]]) -> dict[str, pl.Series]:
    """Which values are of each kind, in any letter case. Changing case is slow, so only the odd values get it."""
    flags = {name: reduce(or_, (values == each for each in spellings)) for name, spellings in kinds.items()}
    odd = reduce(or_, flags.values()).not_().arg_true()
    if len(odd):
        lower = values.gather(odd).str.to_lowercase()
        for name, spellings in kinds.items():
            flags[name].scatter(odd.filter(lower.is_in([each.lower() for each in spellings])), True)
    return flags


def _matches(events: pl.DataFrame, red_team: pl.DataFrame) -> pl.DataFrame:
    """The `row` of each attack among the events, and its `label`."""
    times, attack_times = events["time"].to_numpy(), red_team["time"].to_numpy()
    near = attack_times[(times.min() <= attack_times) & (attack_times <= times.max())]
    rows = pl.Series("row", np.flatnonzero(np.isin(times, near)))
    suspects = pl.DataFrame([events[name].gather(rows) for name in _EVENT])
    return suspects.with_columns(pl.col(pl.String).str.to_uppercase(), rows).join(red_team, on=_EVENT)
