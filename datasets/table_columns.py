"""Which column of a user's table plays which part."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Literal

from pydantic import Field

from benchmark.datasets.delimited import plain_name
from benchmark.datasets.errors import UserError
from benchmark.datasets.settings import Words
from benchmark.datasets.source import Source
from benchmark.datasets.tabular import Sheet

REQUIRED = ("time", "source", "destination")
OFF = "none"

# In order of preference. Case, blanks and punctuation are ignored.
USUAL_NAMES = {
    "time": "ts timestamp datetime time event_time start_time stime flow_start epoch date",
    "source": "id.orig_h src_ip source_ip src_addr source_address ipv4_src_addr saddr src_host source_host "
    "src_computer source_computer src source from",
    "destination": "id.resp_h dst_ip dest_ip destination_ip dst_addr destination_address ipv4_dst_addr daddr dst_host "
    "dest_host destination_host dst_computer destination_computer dst dest destination target to",
    "label": "label is_attack attack is_malicious malicious",
    "port": "id.resp_p dst_port dest_port destination_port l4_dst_port dport port",
    "edge_type": "edge_type relation",
}
USUAL_FEATURES = (
    "duration dur bytes packets orig_bytes resp_bytes orig_pkts resp_pkts src_bytes dst_bytes src_pkts dst_pkts "
    "in_bytes out_bytes in_pkts out_pkts bytes_in bytes_out sbytes dbytes spkts dpkts"
)
_FEATURE_PREFIX = "total_"
_TELLS_OF_ATTACKS = re.compile("label|attack|malicious|benign")


class TableSettings(Source.Settings):
    time: str | None = Field(None, description="The column of times.")
    source: str | None = Field(None, description="The column of hosts that start an event.")
    destination: str | None = Field(None, description="The column of hosts that receive it.")
    label: str | None = Field(None, description="The column of labels, or none.")
    benign: Words | None = Field(None, description="The labels that mean no attack.")
    check_benign: bool = Field(True, description="Whether each of them must occur in the log.")
    labels: str | None = Field(None, description="A separate file that lists the attacks.")
    key: str | None = Field(None, description="The column that joins that file to the log.")
    edge_type: str | None = Field(None, description="The column whose values are edge types, or none.")
    port: str | None = Field(None, description="The column of destination ports, which give service nodes, or none.")
    features: Words | None = Field(None, description="Columns of numbers to add up, or none.")
    time_format: str | None = Field(None, description="The spelling of times, as for strptime.")
    candidates: Literal["auto", "all", "recent"] = Field("auto", description="By default, by the number of hosts.")

    @property
    def expected_names(self) -> list[str]:
        return [
            name for part in USUAL_NAMES for name in (getattr(self, part) or "", *USUAL_NAMES[part].split()) if name
        ]


def position_of(sheet: Sheet, *spellings: str) -> int | None:
    """The first of these names that is a column. An exact spelling goes before a like one."""
    for spelling in spellings:
        found = [position for position, name in enumerate(sheet.names) if name == spelling]
        found = found or [
            at for at, name in enumerate(sheet.names) if name and plain_name(name) == plain_name(spelling)
        ]
        if len(found) > 1:
            raise UserError(f"{sheet.origin}: {len(found)} columns are named {spelling!r}. Rename all but one.")
        if found:
            return found[0]
    return None


def missing_column(sheet: Sheet, setting: str, name: str | None) -> UserError:
    nearest = get_close_matches(name or setting, sheet.names, n=1)
    what = f"no column {name!r}" if name else f"no column has a usual name for the {setting}"
    return UserError(
        f"{sheet.origin}: {what}. Name it with --set dataset.{setting}={nearest[0] if nearest else 'COLUMN'}. "
        f"The columns are: {', '.join(sheet.names)[:500]}."
    )


def find_parts(sheet: Sheet, settings: TableSettings, parts: Sequence[str]) -> dict[str, int]:
    """The positions of those of the parts that the sheet has, and of a `date` that may complete the time."""
    found: dict[str, int] = {}
    for part in parts:
        named = getattr(settings, part)
        if named and named.lower() == OFF and part not in REQUIRED:
            continue
        position = position_of(sheet, *([named] if named else USUAL_NAMES[part].split()))
        if position is not None:
            found[part] = position
    if "time" in found and (day := position_of(sheet, "date")) is not None and day != found["time"]:
        found["date"] = day
    return found


def map_columns(sheets: Sequence[Sheet], settings: TableSettings, own_labels: bool) -> list[dict[str, int]]:
    """For each sheet, the position of each part and feature. An optional one that was named must be in some sheet."""
    off = settings.features is not None and [name.lower() for name in settings.features] in ([OFF], [""], [])
    features = {} if off else {feature_name(name): name for name in settings.features or USUAL_FEATURES.split()}
    if settings.features and not off and len(features) < len(settings.features):
        raise UserError("Two names in dataset.features differ at most in case or punctuation. Rename or drop one.")
    maps = []
    for sheet in sheets:
        columns = find_parts(sheet, settings, list(USUAL_NAMES))
        for part in REQUIRED:
            if part not in columns:
                raise missing_column(sheet, part, getattr(settings, part))
        if columns["source"] == columns["destination"]:
            raise UserError("dataset.source and dataset.destination name the same column. An edge needs two.")
        columns |= {key: at for key, name in features.items() if (at := position_of(sheet, name)) is not None}
        _keep_labels_out(sheet, columns)
        if not own_labels:
            columns.pop("label", None)
        maps.append(columns)

    named = {part: getattr(settings, part) for part in ("port", "edge_type", *["label"] * own_labels)}
    for part, name in (named | (features if settings.features else {})).items():
        if name and name.lower() != OFF and not any(part in columns for columns in maps):
            raise missing_column(sheets[0], part if part in USUAL_NAMES else "features", name)
    return maps


def feature_name(column: str) -> str:
    return _FEATURE_PREFIX + re.sub(r"\W+", "_", column.casefold()).strip("_")


def is_feature(part: str) -> bool:
    return part.startswith(_FEATURE_PREFIX)


def _keep_labels_out(sheet: Sheet, columns: Mapping[str, int]) -> None:
    """Inputs are never held back as labels are, so a label among them would give the answer away."""
    for part, position in columns.items():
        name = sheet.names[position]
        is_input = part not in (*REQUIRED, "date", "label")
        if is_input and (position == columns.get("label") or _TELLS_OF_ATTACKS.search(plain_name(name))):
            raise UserError(
                f"{sheet.origin}: the column {name!r} holds labels, which must not be an input. Take it out of "
                f"dataset.{part if part in USUAL_NAMES else 'features'}, or rename it if it is no label."
            )
