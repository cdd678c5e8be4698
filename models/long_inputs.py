"""The inputs that `gbdt` and `hawkes` share: long memory and lagged snapshots, as tables of moderate numbers."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.schema import Ints, Schema
from benchmark.models.history import History
from benchmark.models.memory import ATTACKS, DAY, NEW_PEERS, ROLES, TRAFFIC
from benchmark.models.memory_index import distinct
from benchmark.models.past import Past
from benchmark.models.snapshot import Snapshot, attribute_columns, node_inputs

LAGS = ("last", "before_last", "mean")
MOST_RECALLED_ATTACKS = 4096

NETWORK_COLUMNS = (*ATTACKS, *TRAFFIC, "day_sine", "day_cosine")
NODE_MEMORY_COLUMNS = tuple(
    f"{role}_{name}" for names in (ATTACKS, TRAFFIC, NEW_PEERS) for role in ROLES for name in names
)


def node_columns(schema: Schema) -> tuple[str, ...]:
    return (*NODE_MEMORY_COLUMNS, *(f"{lag}:{name}" for lag in LAGS for name in node_inputs(schema)))


def pair_columns(schema: Schema) -> tuple[str, ...]:
    return (*ATTACKS, *TRAFFIC, *(f"{lag}:{name}" for lag in LAGS for name in attribute_columns(schema)), "is_loop")


class Pairs(NamedTuple):
    """The features of pair i are `values[row_of[i]]`. Pairs without a past share row 0, which holds zeros."""

    values: Tensor
    row_of: Tensor


def network_table(past: Past) -> Tensor:
    """[NETWORK_COLUMNS]"""
    memory = torch.cat(past.memory.network()).log1p_()
    angle = 2 * math.pi * (past.clock * past.roster.schema.window_seconds % DAY) / DAY
    return torch.cat([memory, memory.new_tensor([math.sin(angle), math.cos(angle)])])


def node_memory(past: Past) -> Tensor:
    """[nodes, NODE_MEMORY_COLUMNS]"""
    return torch.cat([part.log1p_().flatten(1) for part in (*past.memory.nodes(), past.memory.new_peers())], 1)


def node_table(past: Past) -> Tensor:
    """[nodes, node_columns]"""
    history = History.of(past)
    recent = lags(history.align(torch.cat([snapshot.x for snapshot in past.snapshots])))
    return torch.cat([node_memory(past), recent.index_select(0, history.row_of)], 1)


def pair_table(past: Past, source: Tensor, destination: Tensor) -> Pairs:
    has_row = past.memory.knows(source, destination) | (source == destination)
    rows = has_row.nonzero().squeeze(1)
    source, destination = source.index_select(0, rows), destination.index_select(0, rows)
    keys = destination * len(past.roster) + source
    recent = lags(torch.stack([_edge_features(snapshot, keys) for snapshot in past.snapshots]))
    memory = (part.log1p_() for part in past.memory.pairs(source, destination))
    values = torch.cat([*memory, recent, (source == destination)[:, None]], 1)
    return Pairs(torch.nn.functional.pad(values, (0, 0, 1, 0)), has_row.cumsum(0) * has_row)


def live_pairs(past: Past, *, attacked: bool = True) -> tuple[Tensor, Tensor]:
    """The ends of the pairs with traffic of a forecast relation in the last window, and of the latest known attacks."""
    last, roster, latest = past.snapshots[-1], past.roster, slice(-MOST_RECALLED_ATTACKS, None)
    nodes, source, destination, relation = (
        column.cpu().numpy() for column in (last.nodes, last.source, last.destination, last.relation)
    )
    forecast = np.array([each.forecast for each in roster.schema.relations])[relation]
    parts: list[Ints] = [roster.pair_keys(nodes[source], nodes[destination])[forecast]]
    if attacked:
        parts.append(roster.pair_keys(past.attacks.source[latest], past.attacks.destination[latest]))
    keys = torch.from_numpy(distinct(parts)).to(last.x.device)
    return keys // len(roster), keys % len(roster)


def lags(sequence: Tensor) -> Tensor:
    """[L, rows, width] -> [rows, len(LAGS) * width]"""
    before_last = sequence[-2] if len(sequence) > 1 else torch.zeros_like(sequence[-1])
    return torch.cat([sequence[-1], before_last, sequence.mean(0)], 1)


def _edge_features(snapshot: Snapshot, keys: Tensor) -> Tensor:
    """The attributes of these pairs in one snapshot, summed over its relations, or zeros."""
    e = snapshot.attributes
    if not len(e):
        return e.new_zeros(len(keys), e.shape[1])
    if snapshot not in _BY_PAIR:
        ends = snapshot.nodes[snapshot.destination] * len(snapshot.roster) + snapshot.nodes[snapshot.source]
        present, pair = ends.unique_consecutive(return_inverse=True)
        merged = e if len(present) == len(e) else e.new_zeros(len(present), e.shape[1]).index_add_(0, pair, e)
        _BY_PAIR[snapshot] = present, merged
    present, features = _BY_PAIR[snapshot]
    rows = torch.searchsorted(present, keys).clamp_(max=len(present) - 1)
    return features.index_select(0, rows) * (present.index_select(0, rows) == keys)[:, None]


_BY_PAIR: WeakKeyDictionary[Snapshot, tuple[Tensor, Tensor]] = WeakKeyDictionary()
