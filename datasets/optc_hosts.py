"""OpTC's hosts: their names, their addresses, and the flows between them."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from benchmark.datasets.errors import UserError

_CLIENT = re.compile(r"sysclient(\d+)")
_CLIENT_RANGE = re.compile(r"(?:sysclient|aia-)?(\d{1,4})(?:-(?:sysclient)?(\d{1,4}))?")
_SECOND_NETWORKS = r"^10\.[25]0\."
_ANY_NETWORK = rf"^142\.20\.|{_SECOND_NETWORKS}"
_TALLIES_KEPT = 64
_BATCH = 250_000


def host_name(spelling: str) -> str:
    """One name for each host, whatever its case and domain."""
    name = spelling.lower().partition(".")[0]
    client = _CLIENT.fullmatch(name)
    return f"SysClient{int(client[1]):04d}" if client else name.upper()


def chosen_hosts(items: Iterable[str]) -> set[str]:
    """The hosts that names, client numbers and ranges such as 201-225 stand for."""
    hosts: set[str] = set()
    for item in items:
        if span := _CLIENT_RANGE.fullmatch(item.lower()):
            numbers = range(int(span[1]), int(span[2] or span[1]) + 1)
            if not numbers:
                raise UserError(f"Bad setting dataset.hosts: the range {item} runs backwards.")
            hosts.update(f"SysClient{number:04d}" for number in numbers)
        else:
            hosts.add(host_name(item))
    return hosts


def main_address(host: str) -> str | None:
    client = _CLIENT.fullmatch(host.lower())
    return client and f"142.20.{56 + (int(client[1]) + 1) // 256}.{(int(client[1]) + 1) % 256}"


class Flows:
    """Tallies outbound flows while the log is read, since whose address a flow went to is known only at the end."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._tallies: list[pl.DataFrame] = []

    def add(self, starts: pl.DataFrame) -> None:
        """`starts` has the `time`, `source`, `src_ip` and `dest_ip` of flows as their senders logged them."""
        inside = pl.col("dest_ip").str.contains(_ANY_NETWORK)
        tally = starts.select(
            "time",
            pl.col("source").cast(pl.String),
            window=pl.col("time") // self._window,
            own=pl.when(pl.col("src_ip").str.contains(_SECOND_NETWORKS)).then("src_ip"),
            address=pl.when(inside).then("dest_ip"),
            flows=pl.lit(1, pl.Int64),
        )
        self._tallies.append(_added_up([tally]))
        if len(self._tallies) > _TALLIES_KEPT:
            self._tallies = [_added_up(self._tallies)]

    def between(self, hosts: Iterable[str]) -> Iterator[pl.DataFrame]:
        """The `time`, `source` and `destination` of each flow from one of these hosts to another."""
        if not self._tallies:
            return
        tally = _added_up(self._tallies)
        claims = tally.drop_nulls("own").group_by("own", "source").agg(pl.col("flows").sum()).sort("flows", "source")
        owners = dict(claims.select("own", "source").rows()) | {main_address(host): host for host in hosts}
        owners.pop(None, None)
        destination = pl.col("address").replace_strict(owners, default=None, return_dtype=pl.String)
        tally = tally.with_columns(destination=destination).filter(pl.col("destination") != pl.col("source"))
        for part in tally.with_columns(batch=pl.col("flows").cum_sum() // _BATCH).partition_by("batch"):
            yield part.select("time", "source", "destination")[np.repeat(np.arange(len(part)), part["flows"])]


def _added_up(tallies: list[pl.DataFrame]) -> pl.DataFrame:
    keys = "window", "source", "own", "address"
    return pl.concat(tallies).group_by(keys).agg(pl.col("time").min(), pl.col("flows").sum())
