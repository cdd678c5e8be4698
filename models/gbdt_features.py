"""The rows that `gbdt` learns from and scores."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Floats, Ints
from benchmark.models.forest import Part
from benchmark.models.long_inputs import (
    NETWORK_COLUMNS,
    live_pairs,
    network_table,
    node_columns,
    node_table,
    pair_columns,
    pair_table,
)
from benchmark.models.memory import ATTACKS, ROLES
from benchmark.models.past import Example, Past

SIGNS = ("attacks_2", "attacks_inf", "surprise_last", "surprise_before_last")
"""What marks a node or a pair out. Neighbours pass these on, and rows that show them are sampled more often."""
ATTACK_WINDOW_SHARE = 6
"""How many times more rows a window with attacks gives than a quiet one."""

Drawn = tuple[Ints, NDArray[np.float64]]
"""Items and their weights."""


class Rows(NamedTuple):
    features: Floats
    labels: NDArray[np.bool_]
    weights: NDArray[np.float64]
    """How many of the window's items each row stands for."""


class Features:
    """One window's features, kept apart by what they describe: the network, a node or a pair."""

    def __init__(self, past: Past) -> None:
        self.past, schema = past, past.roster.schema
        of_nodes, of_pairs = node_columns(schema), pair_columns(schema)
        node_signs = [of_nodes.index(f"{role}_{name}") for role in ROLES for name in SIGNS]
        pair_signs = [of_pairs.index(name) for name in (*SIGNS, "novelty")]
        lagged = [of_nodes.index(f"last:{name}") for name in schema.node_features]

        nodes, (source, destination) = node_table(past), live_pairs(past)
        pairs = pair_table(past, source, destination)
        signs = pairs.values[:, pair_signs].index_select(0, pairs.row_of)
        passed_on, remote = nodes[:, node_signs + lagged], (source != destination)[:, None]
        neighbours = [
            _largest_at(own, torch.cat([signs, passed_on.index_select(0, other) * remote], 1), len(nodes))
            for own, other in ((destination, source), (source, destination))
        ]
        self.live = past.roster.pair_keys(source.cpu().numpy(), destination.cpu().numpy())
        self.live_signs, self.node_signs = signs.cpu().numpy(), passed_on[:, : len(node_signs)].cpu().numpy()
        self.nodes = torch.cat([table.T for table in (nodes, *neighbours)]).cpu().numpy()
        self.network = np.concatenate([network_table(past).cpu().numpy(), self.node_signs.max(0)])

    def of_hosts(self, hosts: Ints) -> list[Part]:
        return [Part(self.nodes, hosts)]

    def of_pairs(self, source: Tensor, destination: Tensor) -> list[Part]:
        values, row_of = pair_table(self.past, source, destination)
        ends = (Part(self.nodes, end.cpu().numpy()) for end in (source, destination))
        return [Part(values.T.cpu().numpy(), row_of.cpu().numpy()), *ends]

    def table(self, parts: list[Part]) -> Floats:
        shared = np.broadcast_to(self.network, (len(parts[0].row_of), len(self.network)))
        return np.hstack([shared, *(part.columns[:, part.row_of].T for part in parts)])


def rising_columns(task: Task) -> list[int]:
    """The columns of an item's own attack history. More of it may never lower a score."""
    first = len(NETWORK_COLUMNS) + len(ROLES) * len(SIGNS)
    return list(range(first, first + len(ATTACKS) * (len(ROLES) if task == "node" else 1)))


def sample_rows(example: Example, quota: float, rng: np.random.Generator) -> dict[Task, Rows]:
    """A weighted sample that stands for all of a window's hosts and candidates, with about `quota` negatives each."""
    features = Features(example.past)
    if example.labels.hosts.any() or example.labels.edges.any():
        quota *= ATTACK_WINDOW_SHARE
    return {"node": _host_rows(features, example, quota, rng), "edge": _pair_rows(features, example, quota, rng)}


def _host_rows(features: Features, example: Example, quota: float, rng: np.random.Generator) -> Rows:
    attacked = example.labels.hosts.cpu().numpy() > 0
    positives, negatives = np.flatnonzero(attacked), np.flatnonzero(~attacked)
    hosts, weights = _joined(_draw(positives, quota, rng), _draw(negatives, quota, rng, features.node_signs[negatives]))
    return Rows(features.table(features.of_hosts(hosts)), attacked[hosts], weights)


def _pair_rows(features: Features, example: Example, quota: float, rng: np.random.Generator) -> Rows:
    past, candidates, labels = example
    keys = past.roster.pair_keys(candidates.source.cpu().numpy(), candidates.destination.cpu().numpy())
    attacked = labels.edges.cpu().numpy() > 0
    positives = keys[attacked]
    # The protocol's few negatives seldom hold a pair that looks like an attack. The live pairs do, and are negatives
    # unless they are among the positives, which an example holds in full.
    benign = ~np.isin(features.live, positives)
    others, weights = _draw(keys[~attacked], quota / 3, rng)
    is_other = ~np.isin(others, features.live)
    chosen, weights = _joined(
        _draw(positives, quota, rng),
        _draw(features.live[benign], quota * 2 / 3, rng, features.live_signs[benign]),
        (others[is_other], weights[is_other] * labels.negative_weight),
    )
    ends = (torch.from_numpy(end).to(candidates.source.device) for end in past.roster.pair_ends(chosen))
    return Rows(features.table(features.of_pairs(*ends)), np.isin(chosen, positives), weights)


def _draw(items: Ints, quota: float, rng: np.random.Generator, signs: Floats | None = None) -> Drawn:
    """About `quota` of the items, each with the inverse of its chance. Up to half the draws follow the signs."""
    share = np.ones(len(items)) / max(len(items), 1)
    if signs is not None and len(items) > quota:
        share += (signs / signs.sum(0).clip(1e-9)).mean(1)
        share /= share.sum()
    chance = np.minimum(quota * share, 1)
    drawn = rng.random(len(items)) < chance
    return items[drawn], 1 / chance[drawn]


def _joined(*drawn: Drawn) -> Drawn:
    return np.concatenate([items for items, _ in drawn]), np.concatenate([weights for _, weights in drawn])


def _largest_at(rows: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(size, values.shape[1]).scatter_reduce_(0, rows[:, None].expand_as(values), values, "amax")
