"""Small random data sets, made in memory, for checking models on each kind of graph."""

from typing import Literal

import numpy as np

from benchmark.datasets.dataset import Dataset, Reading
from benchmark.datasets.rules import Rules, cuts_by_share
from benchmark.datasets.schema import HOST, Ints, Kind, Relation, Roster, Schema
from benchmark.datasets.window import Attacks, Window

Shape = Literal["hosts", "services", "behaviors"]
"""Hosts alone as in LANL, hosts and shared services as in CICIDS2017, or each host's own behaviours as in OpTC."""

RELATIONS: dict[Shape, tuple[Relation, ...]] = {
    "hosts": (Relation(HOST, "remote", HOST), Relation(HOST, "local", HOST, loops=True)),
    "services": (Relation(HOST, "flow", HOST), Relation(HOST, "access", "service", repeats=True)),
    "behaviors": (
        Relation(HOST, "flow", HOST, forecast=False),
        Relation(HOST, "does", "behavior"),
        Relation("behavior", "then", "behavior", forecast=False),
    ),
}


def toy_dataset(
    shape: Shape = "services", hosts: int = 12, windows: int = 40, edges: int = 20, seed: int = 0
) -> Dataset:
    """Random traffic in which a tenth of the edges are attacks. Window 3 is empty and the last host is always idle."""
    rng, roster = np.random.default_rng(seed), _roster(shape, hosts)
    tables = [_window(roster, 0 if position == 3 else edges, rng) for position in range(windows)]
    forecast = np.array([relation.forecast for relation in roster.schema.relations])
    rows = []
    for position, table in enumerate(tables):
        attacked = forecast[table.relation] & (rng.random(len(table.source)) < 0.1)
        columns = position, table.source[attacked], table.destination[attacked], table.relation[attacked], 1
        rows.append(np.stack(np.broadcast_arrays(*columns)).astype(np.int64))
    attacks = Attacks(*np.concatenate(rows, axis=1))
    rules = Rules(
        "strict", cuts_by_share(windows), "all", 5, tasks=("edge",) if shape == "behaviors" else ("node", "edge")
    )
    reading = Reading(int(sum(table.edge_features[:, 0].sum() for table in tables)), len(attacks))
    fingerprint = f"toy-{shape}-{hosts}-{windows}-{edges}-{seed}"
    clock = np.arange(windows) + 1000
    return Dataset("toy", roster, tables, clock, (range(windows),), attacks, rules, reading, "simulated", fingerprint)


def _roster(shape: Shape, hosts: int) -> Roster:
    classes = () if shape == "hosts" else ("a", "b", "c")
    kinds = (Kind(HOST, HOST), *(Kind(shape.removesuffix("s"), name) for name in classes))
    schema = Schema(kinds, RELATIONS[shape], ("events_in", "events_out", "peers"), ("events", "bytes"), 300)
    nodes = [(f"H{host}", 0, -1) for host in range(hosts)]
    for owner in range(hosts) if shape == "behaviors" else [-1]:
        nodes += [(f"H{owner}:{name}" if owner >= 0 else name, kind, owner) for kind, name in enumerate(classes, 1)]
    names, kind_of, owners = zip(*nodes, strict=True)
    return Roster(schema, names, np.array(kind_of), np.array(owners))


def _window(roster: Roster, edges: int, rng: np.random.Generator) -> Window:
    def nodes_beside(host: Ints, node_type: str) -> Ints:
        ids = roster.ids[node_type]
        if node_type == HOST:
            return rng.integers(max(roster.hosts - 1, 1), size=len(host))
        return ids.start + 3 * host * int(roster.owners[ids.start] >= 0) + rng.integers(3, size=len(host))

    parts = []
    for index, kind in enumerate(roster.schema.relations):
        host = rng.integers(max(roster.hosts - 1, 1), size=edges // len(roster.schema.relations))
        source = host if kind.source == HOST else nodes_beside(host, kind.source)
        destination = source if kind.loops else nodes_beside(host, kind.destination)
        keep = (source != destination) | kind.loops
        parts.append(np.column_stack([destination, source, np.full(len(host), index)])[keep])
    destination, source, relation = np.unique(np.concatenate(parts), axis=0).T
    events = rng.integers(1, 20, len(source))
    nodes = np.union1d(source, destination)
    totals = [(destination, events), (source, events), (source, None)]
    node_features = np.column_stack([np.bincount(ends, weights, len(roster))[nodes] for ends, weights in totals])
    return Window(
        nodes.astype(np.int32),
        node_features.astype(np.float32),
        source.astype(np.int32),
        destination.astype(np.int32),
        relation.astype(np.uint8),
        np.column_stack([events, events * rng.integers(40, 1500, len(source))]).astype(np.float32),
    )
