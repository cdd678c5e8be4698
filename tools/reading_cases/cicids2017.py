"""700,000 simulated flows in the eight gzipped files of the original CICIDS2017 release."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark.datasets.services import NAMED_PORTS, OTHER_PORTS_FROM

COLUMNS = {
    "Source IP": "source",
    "Destination IP": "destination",
    "Destination Port": "port",
    "Timestamp": "time",
    "Flow Duration": "duration",
    "Total Fwd Packets": "packets",
    "Total Backward Packets": "packets_back",
    "Total Length of Fwd Packets": "bytes",
    "Total Length of Bwd Packets": "bytes_back",
    "Label": "label",
}
SUMS = ["events", "attacks", "packets", "bytes", "duration"]


def prepare(folder: Path, lanl: Path | None) -> Path:
    from benchmark.datasets.simulation.simulate import simulate

    for path in simulate("cicids2017", folder, {"events": 700_000}):
        with path.open("rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)
        path.unlink()
    return folder


def lengthen(log: Path, folder: Path) -> Path:
    """Ten copies of the same week, so that every window comes back ten times."""
    folder.mkdir()
    for path in log.glob("*.gz"):
        for copy in range(10):
            (folder / f"{copy}-{path.name}").hardlink_to(path)
    return folder


def node(address: str) -> str:
    return address if address.startswith("192.168.10.") or address == "172.16.0.1" else "outside"


def same_features(log: Path, out: Path) -> tuple[int, int, int]:
    services = np.empty(65_536, object)
    for name, first in OTHER_PORTS_FROM.items():
        services[first:] = name
    for name, ports in NAMED_PORTS.items():
        services[list(ports)] = name
    service_of = pd.Categorical(services)
    types = dict.fromkeys(["Source IP", "Destination IP", "Timestamp", "Label"], "category")
    tallies = []
    for path in sorted(log.glob("*.gz")):
        for chunk in pd.read_csv(
            path, usecols=list(COLUMNS), dtype=types, skipinitialspace=True, low_memory=False, chunksize=50_000
        ):
            flows = chunk.rename(columns=COLUMNS)
            times = pd.to_datetime(flows["time"].cat.categories, dayfirst=True).as_unit("s")
            seconds = times.astype("int64") + (times.hour < 7) * 12 * 3600
            flows = flows.assign(
                window=seconds.to_numpy()[flows["time"].cat.codes] // 300,
                source=flows["source"].map(node),
                destination=flows["destination"].map(node),
                service=service_of.take(flows["port"]),
                events=1,
                attacks=flows["label"] != "BENIGN",
                packets=flows["packets"] + flows["packets_back"],
                bytes=flows["bytes"] + flows["bytes_back"],
            )
            tallies.append(flows.groupby(["window", "source", "destination", "service"], observed=True)[SUMS].sum())
    tally = pd.concat(tallies).reset_index()
    edge_count = 0
    for end in ("destination", "service"):
        edges = tally.groupby(["window", "source", end], observed=True)[SUMS].sum()
        edges.to_parquet(out / f"edges-{end}.parquet", compression=None)
        edge_count += len(edges)
    for end, other in (("source", "destination"), ("destination", "source"), ("service", "source")):
        groups = tally.groupby(["window", end], observed=True)
        groups[SUMS].sum().assign(peers=groups[other].nunique()).to_parquet(out / f"{end}.parquet", compression=None)
    return tally["events"].sum(), tally["attacks"].sum(), edge_count


BASELINES = {"pandas": same_features}
