"""5 million simulated eCAR events of 99 hosts, in a tree of gzipped shards."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json

EVENTS, WINDOWS, WINDOW = 5_000_000, 192, 900
FIELDS = ["id", "hostname", "object", "action", "timestamp"]
FLOW_FIELDS = ["direction", "dest_ip"]


def prepare(folder: Path, lanl: Path | None, times: int = 1) -> Path:
    from benchmark.datasets.simulation.simulate import simulate

    simulate("optc", folder, {"events": EVENTS * times, "windows": WINDOWS * times})
    return folder


def lengthen(log: Path, folder: Path) -> Path:
    """Twenty days in place of two, which take 5 GB."""
    return prepare(folder, None, times=10)


def pandas_chunks(shard: Path) -> Iterator[pd.DataFrame]:
    with pd.read_json(shard, lines=True, chunksize=50_000, dtype=False, keep_default_dates=False) as chunks:
        for chunk in chunks:
            flows = chunk.loc[(chunk["object"] == "FLOW") & (chunk["action"] == "START"), "properties"]
            yield chunk[FIELDS].join(pd.DataFrame(flows.tolist(), flows.index, FLOW_FIELDS))


def arrow_chunks(shard: Path) -> Iterator[pd.DataFrame]:
    properties = pa.struct(dict.fromkeys(FLOW_FIELDS, pa.string()))
    schema = pa.schema(dict.fromkeys(FIELDS, pa.string()) | {"properties": properties})
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    for batch in pyarrow.json.open_json(shard, pyarrow.json.ReadOptions(block_size=32 << 20), parsing):
        yield pa.table(batch).flatten().rename_columns(FIELDS + FLOW_FIELDS).to_pandas()


def same_edges(chunks: Callable[[Path], Iterator[pd.DataFrame]], log: Path, out: Path) -> tuple[int, int, int]:
    """Less work than ours: it makes no node features, and holds every event in memory to put them in order."""
    attack_ids = pd.Index(pd.read_csv(log / "labels.csv", usecols=["id"])["id"].unique())
    parts, flows = [], []
    for shard in sorted(log.rglob("*.json.gz")):
        for chunk in chunks(shard):
            # Arrow reads times with a zone many times faster than `pd.to_datetime`.
            ms = pa.array(chunk["timestamp"]).cast(pa.timestamp("ms", "UTC")).cast(pa.int64()).to_numpy()
            events = pd.DataFrame({"window": ms // (WINDOW * 1000), "ms": ms}, chunk.index).assign(
                host=chunk["hostname"].astype("category"),
                behaviour=(chunk["object"] + ":" + chunk["action"]).astype("category"),
                attack=attack_ids.get_indexer(chunk["id"]) >= 0,
            )
            parts.append(events)
            outbound = (events["behaviour"] == "FLOW:START") & (chunk["direction"] == "outbound")
            flows.append(events.loc[outbound, ["window", "host"]].assign(address=chunk["dest_ip"]))
    events = pd.DataFrame(
        {name: np.concatenate([part[name] for part in parts]) for name in ("window", "ms", "attack")}
        | {
            name: pd.api.types.union_categoricals([part[name] for part in parts], sort_categories=True)
            for name in ("host", "behaviour")
        }
    ).sort_values(["host", "ms", "behaviour"])
    events["before"] = events.groupby(["window", "host"])["behaviour"].shift()
    numbers = [int(host[9:13]) + 1 for host in events["host"].cat.categories]
    flow = pd.concat(flows)
    flow = flow[flow["address"].isin([f"142.20.{56 + number // 256}.{number % 256}" for number in numbers])]
    tables = {
        "performs": events.groupby(["window", "host", "behaviour"])["attack"].agg(["size", "sum"]),
        "precedes": events.groupby(["window", "host", "before", "behaviour"]).size().to_frame("size"),
        "communicates": flow.groupby(["window", "host", "address"]).size().to_frame("size"),
    }
    for name, table in tables.items():
        table.to_parquet(out / f"{name}.parquet", compression=None)
    return len(events), events["attack"].sum(), sum(map(len, tables.values()))


BASELINES = {
    "pandas": partial(same_edges, pandas_chunks),
    "pandas on Arrow's parser": partial(same_edges, arrow_chunks),
}
