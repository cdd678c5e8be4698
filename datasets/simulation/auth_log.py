"""Simulated traffic as LANL's `auth.txt.gz` and `redteam.txt`."""

from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from benchmark.datasets.simulation.traffic import Scenario, Traffic
from benchmark.datasets.simulation.writing import IS_ATTACK, append, as_text, details_generator

WINDOW_SECONDS = 1800
REMOTE_KINDS = ("Kerberos,Network,LogOn", "NTLM,Network,LogOn", "?,?,TGS", "?,?,TGT")
LOCAL_KINDS = ("?,Network,LogOff", "Negotiate,Service,LogOn", "Negotiate,Interactive,LogOn", "?,?,AuthMap")
KIND_SHARES = (0.5, 0.2, 0.2, 0.1)
NTLM = 1


class AuthScenario(Scenario):
    windows: int = Field(1440, ge=1, le=50_000)
    events: int = Field(500_000, ge=1)


def write(scenario: Scenario, folder: Path) -> None:
    random = details_generator(scenario)
    kinds = pl.Series(REMOTE_KINDS + LOCAL_KINDS)
    append(folder / "redteam.txt", b"")
    for events in Traffic(scenario, np.arange(scenario.windows) * WINDOW_SECONDS, WINDOW_SECONDS, local_share=0.4):
        size, source = len(events), events["source"].to_numpy()
        kind = random.choice(len(KIND_SHARES), size, p=KIND_SHARES)
        # Attacks lean towards NTLM, as the real ones do, and so do many harmless logons.
        kind[events.select(IS_ATTACK).to_series().to_numpy() & (random.random(size) < 0.5)] = NTLM
        kind += len(REMOTE_KINDS) * (source == events["destination"].to_numpy())
        account = np.where(random.random(size) < 0.1, random.integers(scenario.hosts, size=size), source)
        rows = events.with_columns(account=account, kind=kinds[kind]).select(
            second=(pl.col("ms") // 1000).clip(1),
            user=pl.format("U{}@DOM1", pl.col("account") + 1),
            destination_user=pl.format("U{}@DOM1", pl.col("account") + 1),
            source=pl.format("C{}", pl.col("source") + 1),
            destination=pl.format("C{}", pl.col("destination") + 1),
            kind="kind",
            outcome=pl.when("failed").then(pl.lit("Fail")).otherwise(pl.lit("Success")),
            attack=IS_ATTACK,
        )
        append(folder / "auth.txt.gz", as_text(rows.drop("attack")))
        append(folder / "redteam.txt", as_text(rows.filter("attack").select("second", "user", "source", "destination")))
