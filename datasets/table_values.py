"""What the values in a user's table mean: when, which hosts, and whether an attack."""

from dataclasses import replace

import polars as pl

from benchmark.datasets.errors import UserError
from benchmark.datasets.rows import Rows, by_value
from benchmark.datasets.table_columns import TableSettings
from benchmark.datasets.times import TimeReader

EMPTY = "(empty)"
USUAL_BENIGN = ("benign", "normal", "background", "legitimate", "clean", "none", "no", "false", "0", "-")
USUAL_ATTACK = ("attack", "malicious", "yes", "true", "1")
LABELS_SHOWN = 12
_DOUBTFUL = r"benign|^(unknown|unlabell?ed|nan|n/a|null|\?)$"
_DIGITS_OF_A_DATE = r"^(19|20)\d{12}$"


def plain_text(values: pl.Series) -> pl.Series:
    """Text in lower case, without a final stop, and with accents and whole numbers spelled one way."""

    def plain(text: pl.Series) -> pl.Series:
        text = text.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
        return text.str.replace(r"^(-?\d+)[.,]0+$", "${1}")

    return by_value(values.cast(pl.String), plain)


def numbers(rows: Rows, columns: list[str]) -> list[pl.Series]:
    """Where any column has decimal commas, a point in another is more likely to group thousands."""
    if rows.decimal_comma and any(rows[column].str.contains(r"^-?\d+,\d+$").any() for column in [*columns, "time"]):
        for column in columns:
            rows.refuse(
                rows[column].str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$"),
                column,
                "is ambiguous in a file with decimal commas. Save it without thousands separators.",
            )
    return [rows.numbers(column) for column in columns]


def when_and_where(rows: Rows, times: TimeReader) -> pl.DataFrame:
    """The `time`, `source` and `destination` of events."""
    if "date" in rows.frame.columns and rows.frame.schema["time"] in (pl.String, pl.Time):
        time, date = pl.col("time").cast(pl.String), pl.col("date").cast(pl.String).str.strip_suffix(" 00:00:00.000000")
        joined = pl.when(time.str.contains(r"^\d\d?:\d\d")).then(date + " " + time).otherwise(time)
        rows = replace(rows, frame=rows.frame.with_columns(time=joined))
    # Taken for milliseconds, 20231225120000 would lie in the year 2611.
    if not times.time_format and rows["time"].head(1).cast(pl.String).str.contains(_DIGITS_OF_A_DATE).any():
        times = replace(times, time_format="%Y%m%d%H%M%S")
    ends = {end: plain_text(rows.filled(end)) for end in ("source", "destination")}
    for end, hosts in ends.items():
        rows.refuse(hosts == "-", end, "names no host. Fill it in, or remove the row.")
    return pl.DataFrame({"time": times.seconds(rows, "time"), **ends})


def note_spellings(rows: Rows, events: pl.DataFrame, spellings: dict[str, str]) -> None:
    """Keep each host's letter case for showing it. Of several spellings the first in sort order wins."""
    for end in ("source", "destination"):
        written = rows[end].cast(pl.String)
        changed = pl.DataFrame({"plain": events[end].cast(pl.String), "written": written})
        changed = changed.filter(pl.col("plain") != pl.col("written")).unique()
        for plain, spelling in changed.filter(pl.col("plain") == pl.col("written").str.to_lowercase()).iter_rows():
            spellings[plain] = min(spelling, spellings.get(plain, spelling))


class LabelReader:
    """Tells attacks from benign rows, and notices a `benign` setting that fits no row."""

    def __init__(self, settings: TableSettings) -> None:
        self._named, self._each_must_occur = settings.benign, settings.check_benign
        words = pl.Series([word or EMPTY for word in self._named or USUAL_BENIGN])
        self.benign = plain_text(words).to_list()
        self._benign_seen: set[str] = set()
        self._attacks_seen: set[str] = set()

    def attacks(self, rows: Rows) -> pl.Series:
        labels = plain_text(rows["label"]).fill_null(EMPTY)
        benign = labels.is_in(self.benign)
        rows.refuse(
            (labels == EMPTY) & ~benign,
            "label",
            f"is empty. Fill it in or, if that means benign, add {EMPTY} to the list in dataset.benign.",
        )
        if not self._named:
            rows.refuse(
                labels.str.contains(_DOUBTFUL) & ~benign,
                "label",
                "may or may not be an attack. List the labels that are none with --set dataset.benign=A,B.",
            )
        self._benign_seen.update(labels.filter(benign).unique())
        if len(self._attacks_seen) < LABELS_SHOWN:
            self._attacks_seen.update(labels.filter(~benign).unique().sort().head(LABELS_SHOWN))
        return ~benign

    def check(self, origin: str) -> None:
        """Call after the last row."""
        seen = ", ".join(map(repr, sorted(self._benign_seen | self._attacks_seen)))
        for word, plain in zip(self._named or (), self.benign, strict=False):
            if self._each_must_occur and plain not in self._benign_seen:
                raise UserError(
                    f"{origin}: no row has the label {word!r} that dataset.benign names. Choose from: {seen}."
                )
        if not self._benign_seen and not self._attacks_seen <= set(USUAL_ATTACK):
            raise UserError(
                f"{origin}: no label is a usual word for benign, so every row would be an attack. "
                f"Name the benign ones with --set dataset.benign=A,B. Its labels include {seen}."
            )
