"""What `hawkes` reads of a past. None of it depends on the weights, so it is kept from one epoch to the next."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from benchmark.datasets.schema import Schema
from benchmark.models.long_inputs import (
    NETWORK_COLUMNS,
    NODE_MEMORY_COLUMNS,
    Pairs,
    live_pairs,
    network_table,
    node_memory,
    pair_columns,
    pair_table,
)
from benchmark.models.memory import ATTACKS, HALF_LIVES, NEW_PEERS, TRAFFIC
from benchmark.models.past import Past

MOST_BYTES_KEPT = 1 << 30
FEW_EVENTS = 1e-6
SHORT_ATTACKS = 2
"""The half-lives that have faded within six windows."""

SCALES = len(HALF_LIVES)
DAILY, EVENTS = map((*ATTACKS, *TRAFFIC).index, ("attacks_daily", "events_mean"))
"""Columns in the table of pairs."""
SENT, REACHED = map(NODE_MEMORY_COLUMNS.index, ("source_events_mean", "destination_active"))

CAMPAIGN_COLUMNS = (
    "attacks_0.5",
    "attacks_2",
    "attacks_8",
    "surprise_last",
    "surprise_before_last",
    "day_sine",
    "day_cosine",
)
SILENCES = 7
"""The time since the last known attack is spread over the ages 1, 2, 4, ... so that its effect can rise and fall."""
CAMPAIGN_WIDTH = len(CAMPAIGN_COLUMNS) + SILENCES


class Inputs(NamedTuple):
    campaign: Tensor
    """[CAMPAIGN_WIDTH]"""
    network_attacks: Tensor
    """[SCALES] unscaled."""
    nodes: Tensor
    """[nodes, NODE_MEMORY_COLUMNS]"""
    attacked: Tensor
    """The nodes with a known attack."""
    attacks: Tensor
    """[SCALES, 2 * attacked] unscaled: those that they sent, then those that they received."""
    seen: Tensor
    """[nodes] 1.0 for a node with any past. Counting these keeps scores free of hosts that the log names only later."""
    uniform: Tensor
    """[1] 1 / (the nodes seen + 1)"""
    popularity: Tensor
    """[nodes] each node's share of the windows in which nodes were reached."""
    per_event: Tensor
    """[nodes] 1 / the events that a node sends in a window."""
    live: Tensor
    """[2, live pairs] sources and destinations."""
    pairs: Tensor
    """[live pairs, pair_columns]"""
    involved: Tensor
    """The nodes at the ends of live pairs."""
    live_rows: Tensor
    """`live` as positions in `involved`."""


class Reader:
    """Columns that an ablation switches off hold zeros."""

    def __init__(self, schema: Schema, long_attacks: bool, long_traffic: bool, time_of_day: bool) -> None:
        self._pair_columns, self._long_attacks = pair_columns(schema), long_attacks
        self._hidden = {
            *(() if long_attacks else ATTACKS[SHORT_ATTACKS:]),
            *(() if long_traffic else (*TRAFFIC, *NEW_PEERS)),
            *(() if time_of_day else ("attacks_daily", *NETWORK_COLUMNS[-2:])),
        }
        self._kept: WeakKeyDictionary[Past, Inputs] = WeakKeyDictionary()

    def read(self, past: Past) -> Inputs:
        if past in self._kept:
            return self._kept[past]
        live = torch.stack(live_pairs(past, attacked=self._long_attacks))
        values, row_of = self.pairs(past, *live)
        network = self._shown(network_table(past), NETWORK_COLUMNS)
        memory = node_memory(past)
        nodes, seen = self._shown(memory, NODE_MEMORY_COLUMNS), memory.amax(1).sign()
        # Windows and not events: a few servers take most events, and would lead every ranking.
        reached = nodes[:, REACHED].expm1()
        popularity = reached / (reached.sum() + FEW_EVENTS)
        shares = 1 / (seen.sum(0, keepdim=True) + 1), popularity, 1 / (nodes[:, SENT].expm1() + FEW_EVENTS)
        attacked = nodes[:, : 2 * len(ATTACKS)].amax(1).nonzero().squeeze(1)
        by_role = nodes[attacked, : 2 * len(ATTACKS)].view(-1, 2, len(ATTACKS))[..., :SCALES].expm1()
        of_nodes = nodes, attacked, by_role.permute(2, 1, 0).flatten(1), seen, *shares
        pairs = values.index_select(0, row_of), *live.unique(return_inverse=True)
        inputs = Inputs(_campaign(network), network[:SCALES].expm1(), *of_nodes, live, *pairs)
        if (len(self._kept) + 1) * sum(each.nbytes for each in inputs) <= MOST_BYTES_KEPT:
            self._kept[past] = inputs
        return inputs

    def pairs(self, past: Past, source: Tensor, destination: Tensor) -> Pairs:
        values, row_of = pair_table(past, source, destination)
        return Pairs(self._shown(values, self._pair_columns), row_of)

    def _shown(self, table: Tensor, columns: tuple[str, ...]) -> Tensor:
        if not self._hidden:
            return table
        names = (name.removeprefix("source_").removeprefix("destination_") for name in columns)
        return table * torch.tensor([name not in self._hidden for name in names], device=table.device)


def _campaign(network: Tensor) -> Tensor:
    octaves = -network[NETWORK_COLUMNS.index("attack_recency")].expm1().log2()
    silence = (1 - (octaves - torch.arange(SILENCES, device=network.device)).abs()).relu()
    return torch.cat([network[[NETWORK_COLUMNS.index(name) for name in CAMPAIGN_COLUMNS]], silence])
