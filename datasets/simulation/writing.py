"""What the writers of all formats share."""

import io
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip

from benchmark.datasets.simulation.traffic import Role, Scenario

IS_ATTACK = pl.col("role") == Role.ATTACK.value
LOCAL_TIME = pl.col("ms").cast(pl.Datetime("ms"))


def details_generator(scenario: Scenario) -> np.random.Generator:
    """Randomness for what only one format records, apart from that of the traffic."""
    return np.random.default_rng([scenario.seed, 1])


def as_text(rows: pl.DataFrame, line_end: str = "\n") -> bytes:
    text = io.BytesIO()
    rows.write_csv(text, include_header=False, quote_style="never", line_terminator=line_end)
    return text.getvalue()


def append(path: Path, text: bytes, header: str = "") -> None:
    """Add to a file, gzipped if its name says so. A new file starts with the header."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        text = header.encode() + text
    with path.open("ab") as file:
        file.write(igzip.compress(text, 1, mtime=0) if path.suffix == ".gz" else text)


def flow_sizes(events: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """The events as flows, with packets, bytes and `seconds`. A failed flow is a few packets without an answer."""
    size, answered = len(events), ~events["failed"].to_numpy()
    packets_out = np.where(answered, 2 + random.geometric(0.12, size), random.integers(1, 4, size))
    packets_back = answered * (1 + random.poisson(packets_out))
    return events.with_columns(
        source_port=random.integers(32768, 61000, size),
        packets_out=packets_out,
        packets_back=packets_back,
        bytes_out=answered * packets_out * random.integers(40, 400, size),
        bytes_back=packets_back * random.integers(40, 1460, size),
        seconds=np.minimum(random.lognormal(np.where(answered, -1, -5), 1.5), 120).round(6),
    )
