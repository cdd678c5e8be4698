"""LANL. The pandas scripts rely on the log being in time order and clean, which our reader does not."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

WINDOW = 1800
COLUMNS = ["time", "user", "destination_user", "source", "destination", "kind", "logon_type", "orientation", "outcome"]
EVENT = ["time", "user", "source", "destination"]
EDGE = ["window", "source", "destination"]


def prepare(folder: Path, lanl: Path | None) -> Path:
    from benchmark.datasets.simulation.simulate import simulate

    if lanl is None:
        simulate("lanl", folder, {"hosts": 10_000, "windows": 48, "events": 18_000_000})
    return lanl or folder


def lengthen(log: Path, folder: Path) -> Path:
    """Ten copies, one after the other in time."""
    import polars as pl
    from isal import igzip

    from benchmark.datasets.files import find_files

    def batches() -> Iterator[pl.DataFrame]:
        for block in find_files(log / "auth.txt.gz")[0].blocks():
            yield pl.read_csv(block.data, has_header=False, new_columns=COLUMNS)

    windows = pl.concat(batch["time"].unique() // WINDOW for batch in batches()).to_numpy()
    length = int(windows.max() - windows.min() + 1) * WINDOW
    folder.mkdir()
    shutil.copy(next(log.glob("redteam*")), folder)
    with igzip.open(folder / "auth.txt.gz", "wb", compresslevel=1) as file:
        for copy in range(10):
            for batch in batches():
                file.write(batch.with_columns(pl.col("time") + copy * length).write_csv(include_header=False).encode())
    return folder


def labelled_chunks(log: Path, columns: list[str]) -> Iterator[pd.DataFrame]:
    red_team = pd.read_csv(next(log.glob("redteam*")), names=EVENT).drop_duplicates()
    types = dict.fromkeys(COLUMNS[1:], "category")
    for chunk in pd.read_csv(
        log / "auth.txt.gz",
        names=COLUMNS,
        usecols=columns,
        dtype=types,
        na_filter=False,
        low_memory=False,
        chunksize=1_000_000,
    ):
        suspects = chunk.loc[chunk["time"].isin(red_team["time"]), EVENT].reset_index()
        attack = chunk.index.isin(suspects.merge(red_team, on=EVENT)["index"])
        yield chunk.assign(window=chunk["time"] // WINDOW, attacks=attack, events=1)


def whole_windows(tallies: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each chunk's last window waits for the next chunk."""
    waiting = None
    for tally in tallies:
        joined = tally if waiting is None else pd.concat([waiting, tally])
        last = joined["window"] == joined["window"].max()
        waiting = joined[last]
        yield joined[~last]
    if waiting is not None:
        yield waiting


def same_features(log: Path, out: Path) -> tuple[int, int, int]:
    def tally(chunk: pd.DataFrame) -> pd.DataFrame:
        flags = {
            "successes": chunk["outcome"] == "Success",
            "failures": chunk["outcome"] == "Fail",
            **{kind.lower(): chunk["kind"] == kind for kind in ("Kerberos", "NTLM", "Negotiate")},
            "logons": chunk["orientation"] == "LogOn",
            "logoffs": chunk["orientation"] == "LogOff",
            "tickets": chunk["orientation"].isin(["TGS", "TGT"]),
        }
        groups = chunk.assign(**flags).groupby([*EDGE, "user"], observed=True, sort=False)
        return groups[["events", "attacks", *flags]].sum().reset_index()

    events = attacks = edge_count = 0
    chunks = labelled_chunks(log, [*EVENT, "kind", "orientation", "outcome"])
    for index, part in enumerate(whole_windows(map(tally, chunks))):
        part = part.astype(dict.fromkeys(EVENT[1:], "category"))
        groups = part.groupby(EDGE, observed=True)
        edges = groups.sum(numeric_only=True).assign(users=groups["user"].nunique())
        edges.to_parquet(out / f"edges-{index}.parquet", compression=None)
        for end, other in (("source", "destination"), ("destination", "source")):
            groups = part.groupby(["window", end], observed=True)
            nodes = groups[["events", "successes", "failures"]].sum().join(groups[["user", other]].nunique())
            nodes.to_parquet(out / f"{end}-{index}.parquet", compression=None)
        events, attacks = events + edges["events"].sum(), attacks + edges["attacks"].sum()
        edge_count += len(edges)
    return events, attacks, edge_count


def edge_counts_only(log: Path, out: Path) -> tuple[int, int, int]:
    """Less work than ours: events and attacks on each edge, and no other feature."""

    def tally(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.groupby(EDGE, observed=True, sort=False)[["events", "attacks"]].sum().reset_index()

    edges = tally(pd.concat(map(tally, labelled_chunks(log, EVENT))))
    edges.to_parquet(out / "edges.parquet", compression=None)
    return edges["events"].sum(), edges["attacks"].sum(), len(edges)


BASELINES = {"pandas": same_features, "pandas, edge counts only": edge_counts_only}
