"""A self-exciting intensity over the whole past. docs/long-memory.md has the equations."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits, silu
from torch.nn.utils import parameters_to_vector

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Schema
from benchmark.models.blocks.dense import Linear
from benchmark.models.hawkes_inputs import CAMPAIGN_WIDTH, DAILY, EVENTS, SCALES, Inputs, Reader
from benchmark.models.hawkes_layers import (
    AGAIN,
    CARRIES_ON,
    OWN_VICTIM,
    PIVOTS,
    VICTIM,
    Gates,
    Kernels,
    Messages,
    bounded,
)
from benchmark.models.history import History
from benchmark.models.long_inputs import LAGS, NODE_MEMORY_COLUMNS, lags, pair_columns
from benchmark.models.model import Between, SearchSpace
from benchmark.models.neural import NeuralModel, NeuralSettings
from benchmark.models.past import Candidates, Labels, Past, Scores
from benchmark.models.snapshot import node_inputs

WHO = {"unprovoked": 0.05, "carries_on": 0.5, "pivots": 0.1}
HOST = {"attacks": 0.5, "anywhere": 0.1, "popular": 0.1, "victim": 0.1, "again": 0.1, "leaving": 0.5, "entering": 0.5}
WHERE = {"anywhere": 0.2, "popular": 0.2, "victim": 0.2, "usual": 0.2, "own_victim": 0.2, "again": 0.2, "daily": 0.05}
"""The terms of the intensity, each with its weight before training."""

LEAST_INTENSITY = 1e-20


class HawkesSettings(NeuralSettings):
    hidden: int = Field(16, ge=1, le=4096, description="d, the size of a node's and a pair's state")
    dropout: float = Field(0.0, ge=0, lt=1, description="the share of each node state that training drops")
    learning_rate: float = Field(5e-3, gt=0, description="AdamW's rate")
    penalty: float = Field(0.01, ge=0, description="the weight in each window's loss of the layers' squared weights")
    averaging: int = Field(500, ge=1, description="about how many steps' weights are averaged for scoring")
    excitation: bool = Field(True, description="whether earlier attacks add terms to the intensity")
    long_attacks: bool = Field(True, description="whether attacks are remembered at half-lives above two windows")
    long_traffic: bool = Field(True, description="whether usual traffic, novelty and surprise are remembered")
    campaign: bool = Field(True, description="whether one factor for the whole network scales every intensity")
    time_of_day: bool = Field(True, description="whether that factor knows the time of day")
    graph: bool = Field(True, description="whether neighbours exchange messages, and pairs add to their hosts")
    live_negatives: bool = Field(True, description="whether the loss covers every live pair, sampled or not")
    sampling_correction: bool = Field(True, description="whether the loss allows for the sampling of negatives")


ABLATIONS = {
    f"no-{name.replace('_', '-')}": {name: False}
    for name, field in HawkesSettings.model_fields.items()
    if field.annotation is bool
}


class Nodes(NamedTuple):
    """Each field but the last is [nodes]. Stacked, their gradients would each fill a whole stack with zeros."""

    attacks: Tensor
    """How many pairs a node is expected to attack."""
    victim: Tensor
    """Its share of all earlier attacks."""
    sent: Tensor
    """Its own earlier attacks."""
    again: Tensor
    """The rate at which it is attacked again."""
    repeats: Tensor
    """The campaign's factor for repeats."""


class TrainingScores(Scores):
    """Scores that also hand the loss the logits of the live pairs."""

    live: Tensor
    live_row: Tensor
    """[c] each candidate's position among the live pairs, or their number if it is none of them."""


class Hawkes(NeuralModel):
    """A self-exciting intensity over each host's and pair's whole past, gated by a light graph encoder."""

    Settings = HawkesSettings
    search_space: ClassVar[SearchSpace] = {
        "hidden": (8, 16, 32),
        "dropout": Between(0.0, 0.3),
        "learning_rate": Between(1e-3, 2e-2, log=True),
        "penalty": Between(1e-3, 0.3, log=True),
    }

    def __init__(self, schema: Schema, settings: HawkesSettings) -> None:
        super().__init__(schema, settings)
        hidden = settings.hidden
        del self.host_head, self.edge_head
        self.reader = Reader(schema, settings.long_attacks, settings.long_traffic, settings.time_of_day)
        self.recent = Linear(len(LAGS) * len(node_inputs(schema)), hidden)
        self.remembered = Linear(len(NODE_MEMORY_COLUMNS), hidden, bias=False)
        self.pair = Linear(len(pair_columns(schema)), hidden)
        self.messages = Messages(hidden) if settings.graph else None
        self.as_source, self.as_destination = (Linear(hidden, hidden, bias=False) for _ in range(2))
        self.kernels = Kernels()
        self.campaign = Gates(CAMPAIGN_WIDTH + hidden, [1.0] * (len(WHO) + 1)) if settings.campaign else None
        self.node_gates = Gates(hidden, [*WHO.values(), *HOST.values()])
        self.pair_gates = Gates(hidden, WHERE.values())
        self._layers = [layer for layer in self.modules() if isinstance(layer, nn.Linear)]
        self._learned = list(self.parameters())
        self.average: Tensor
        self.steps: Tensor
        self.register_buffer("average", parameters_to_vector(self.parameters()).detach())
        self.register_buffer("steps", torch.zeros(()))

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        states: Tensor = self.recent(lags(encoded))
        return states

    def forward(self, past: Past, candidates: Candidates) -> Scores:
        inputs, history = self.reader.read(past), History.of(past)
        values, row_of = self.reader.pairs(past, candidates.source, candidates.destination)
        # The live pairs are scored with the candidates, and come first.
        live, table = len(inputs.pairs), torch.cat([inputs.pairs, values])
        row_of = torch.cat([torch.arange(live, device=row_of.device), row_of + live])
        source, destination = torch.cat([inputs.live, torch.stack([candidates.source, candidates.destination])], 1)

        recent = self.node_states(history, history.align(torch.cat([each.x for each in past.snapshots])))
        h, p = silu(recent.index_select(0, history.row_of) + self.remembered(inputs.nodes)), self.pair(table)
        if self.messages:
            h = self.messages(h, silu(p[:live]), inputs)
        h = self.dropout(bounded(h))

        kernels, gates = self.kernels() * self.settings.excitation, self.node_gates(h).unbind()
        nodes = self._nodes(inputs, self._campaign(inputs, h), gates[: len(WHO)], kernels)
        z = p.index_select(0, row_of) + _at(self.as_source, h, source) + _at(self.as_destination, h, destination)
        terms = _pair_terms(inputs, nodes, table, kernels, row_of, source, destination)
        daily = (table[:, DAILY].expm1() * self.settings.excitation).index_select(0, row_of)
        pairs = (self.pair_gates(silu(bounded(z))) * torch.stack([*terms, daily])).sum(0)
        hosts = self._hosts(inputs, nodes, gates[len(WHO) :], pairs[:live], past.roster.hosts)

        hosts, pairs = ((each + LEAST_INTENSITY).log() for each in (hosts, pairs))
        if not (self.training and self.settings.live_negatives):
            return Scores(hosts, pairs[live:])
        scores, keys = TrainingScores(hosts, pairs[live:]), source * len(h) + destination
        row = torch.searchsorted(keys[:live], keys[live:])
        scores.live, scores.live_row = pairs[:live], row.masked_fill(keys[row] != keys[live:], live)
        return scores

    def loss(self, scores: Scores, labels: Labels, tasks: Sequence[Task]) -> Tensor:
        """The negative log-likelihood. Sums, not means, so that each attack counts alike in any window."""
        if self.training:
            self._update_average()
        weights = torch.cat([layer.weight.flatten() for layer in self._layers])
        total: Tensor = self.settings.penalty / 2 * weights.dot(weights)
        for task in tasks:
            logits, truth, weight = (
                self._pairs(scores, labels) if task == "edge" else (scores.hosts, labels.hosts, None)
            )
            likelihood = binary_cross_entropy_with_logits(logits, truth, weight, reduction="sum")
            total = total + likelihood * self._task_weights[task]
        return total

    def _pairs(self, scores: Scores, labels: Labels) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, labels and weights. An offset to the logits would be biased: the labels decide how many are kept."""
        negative_weight = labels.negative_weight if self.settings.sampling_correction else 1.0
        weight = torch.where(labels.edges > 0, 1.0, negative_weight)
        if not isinstance(scores, TrainingScores):
            return scores.edges, labels.edges, weight
        # A sample says little about the top of the ranking. It holds every positive, so it labels each live pair.
        live, others = len(scores.live), scores.live_row == len(scores.live)
        truth = weight.new_zeros(live + 1).index_add_(0, scores.live_row, labels.edges)[:live]
        return (
            torch.cat([scores.live, scores.edges[others]]),
            torch.cat([truth, labels.edges[others]]),
            torch.cat([torch.ones_like(truth), weight[others]]),
        )

    def score_many(self, samples: Iterable[tuple[Past, Candidates]]) -> Iterator[Scores]:
        parameters = dict(self.named_parameters())
        parts = self.average.split([each.numel() for each in parameters.values()])
        averaged = {name: part.view_as(each) for (name, each), part in zip(parameters.items(), parts, strict=True)}
        for sample in samples:
            with self._evaluating():
                scores = functional_call(self, averaged, sample, tie_weights=False)
            yield scores

    def _nodes(self, inputs: Inputs, campaign: Tensor, who: Sequence[Tensor], kernels: Tensor) -> Nodes:
        """Who carries the campaign out, and whom does it go for?"""
        attacked, (unprovoked, carries_on, pivots, repeats) = inputs.attacked, campaign
        sent, received = (kernels.T @ inputs.attacks).view(kernels.shape[1], 2, len(attacked)).unbind(1)

        def everywhere(values: Tensor) -> Tensor:
            return torch.zeros_like(inputs.seen).index_copy(0, attacked, values)

        attacks = who[0] * (inputs.uniform * unprovoked) + who[1] * everywhere(sent[CARRIES_ON] * carries_on)
        return Nodes(
            attacks=attacks + who[2] * everywhere(received[PIVOTS] * pivots),
            victim=everywhere(received[VICTIM] / (inputs.network_attacks @ kernels[:, VICTIM] + 1)),
            sent=everywhere(sent[OWN_VICTIM]),
            again=everywhere(received[AGAIN] * repeats),
            repeats=repeats,
        )

    def _hosts(self, inputs: Inputs, nodes: Nodes, gates: Sequence[Tensor], live: Tensor, hosts: int) -> Tensor:
        attacks, anywhere, popular, victim, again, leaving, entering = gates
        attraction = anywhere * inputs.uniform + popular * inputs.popularity + victim * nodes.victim
        expected = nodes.attacks[:hosts].dot(inputs.seen[:hosts])
        total = attacks * nodes.attacks + expected * attraction + again * nodes.again
        if self.messages:
            for gate, end in zip((leaving, entering), inputs.live, strict=True):
                total = total.index_add(0, end, gate.index_select(0, end) * live)
        return total[:hosts]

    def _campaign(self, inputs: Inputs, h: Tensor) -> Tensor:
        """A factor for each term of `WHO`, and one for repeats."""
        if not self.campaign:
            return h.new_ones(len(WHO) + 1)
        states = torch.cat([h.index_select(0, inputs.involved), torch.zeros_like(h[:1])])
        # A soft maximum, so that several suspicious nodes count for more than one.
        loudest = (2 * states).logsumexp(0) - math.log(len(states))
        return self.campaign.forward(torch.cat([inputs.campaign, loudest])[None]).squeeze(1)

    @torch.no_grad()
    def _update_average(self) -> None:
        self.steps += 1
        share = (4 / (self.steps + 3)).clamp(min=1 / self.settings.averaging)
        self.average.lerp_(torch.cat([each.flatten() for each in self._learned]), share)


def _pair_terms(
    inputs: Inputs, nodes: Nodes, table: Tensor, kernels: Tensor, row_of: Tensor, source: Tensor, destination: Tensor
) -> list[Tensor]:
    """Where will it go? A term for each but the last of `WHERE`."""
    earlier = kernels.T @ table[:, :SCALES].expm1().T
    own_victim, again = (earlier[kernel].index_select(0, row_of) for kernel in (OWN_VICTIM, AGAIN))
    shares = (
        inputs.uniform.expand(len(source)),
        inputs.popularity.index_select(0, destination),
        nodes.victim.index_select(0, destination),
        table[:, EVENTS].expm1().index_select(0, row_of) * inputs.per_event.index_select(0, source),
        own_victim / (nodes.sent.index_select(0, source) + 1),
    )
    attacks = nodes.attacks.index_select(0, source)
    return [*(attacks * share for share in shares), again * nodes.repeats]


def _at(layer: nn.Linear, h: Tensor, nodes: Tensor) -> Tensor:
    """The layer's output at these nodes, computed on the fewer rows."""
    return layer.forward(h.index_select(0, nodes)) if len(nodes) < len(h) else layer.forward(h).index_select(0, nodes)
