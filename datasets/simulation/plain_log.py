"""Simulated traffic as a plain table with the usual column names."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmark.datasets.simulation.traffic import Scenario, Traffic
from benchmark.datasets.simulation.writing import IS_ATTACK, LOCAL_TIME, append, as_text, details_generator, flow_sizes

WINDOW_SECONDS = 300
START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())


def write(scenario: Scenario, folder: Path) -> None:
    random = details_generator(scenario)
    for events in Traffic(scenario, START + np.arange(scenario.windows) * WINDOW_SECONDS, WINDOW_SECONDS):
        rows = flow_sizes(events, random).select(
            time=LOCAL_TIME.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
            source=pl.format("host-{}", "source"),
            destination=pl.format("host-{}", "destination"),
            port="port",
            duration="seconds",
            bytes=pl.col("bytes_out") + pl.col("bytes_back"),
            packets=pl.col("packets_out") + pl.col("packets_back"),
            label=pl.when(IS_ATTACK).then(pl.lit("attack")).otherwise(pl.lit("benign")),
        )
        append(folder / "events.csv", as_text(rows), header=",".join(rows.columns) + "\n")
