"""What every neural model shares: the heads, the loss, and scoring."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Schema
from benchmark.models.blocks import cpu
from benchmark.models.blocks.dense import MLP, Dropout
from benchmark.models.blocks.graph import Graph
from benchmark.models.blocks.heads import EdgeHead, distinct_candidates
from benchmark.models.history import History
from benchmark.models.model import Between, Model, ModelSettings, SearchSpace
from benchmark.models.past import Candidates, Labels, Past, Scores
from benchmark.models.snapshot import Snapshot

CANDIDATES_AT_ONCE = 100_000
CANDIDATES_WORTH_SHARING = 4096
EDGES_AT_ONCE = 120_000


class NeuralSettings(ModelSettings):
    hidden: int = Field(64, ge=1, le=4096, description="d, the size of a node's state")
    dropout: float = Field(0.2, ge=0, lt=1, description="the share of each node state that training drops")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's rate")
    weight_decay: float = Field(1e-5, ge=0, description="AdamW's weight decay")
    node_weight: float = Field(1, ge=0, description="the weight of the node loss; 0 drops the task")
    edge_weight: float = Field(1, ge=0, description="the weight of the edge loss; 0 drops the task")

    @model_validator(mode="after")
    def _has_a_task(self) -> Self:
        if not self.node_weight and not self.edge_weight:
            raise ValueError("node_weight and edge_weight are both 0, which leaves nothing to learn.")
        return self


class HeadedSettings(NeuralSettings):
    heads: int = Field(4, ge=1, le=64, description="attention heads, among which the hidden size is divided")

    @model_validator(mode="after")
    def _heads_divide_hidden(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}.")
        return self


class LayeredSettings(NeuralSettings):
    layers: int = Field(2, ge=1, le=16, description="graph layers on each snapshot")


class States(NamedTuple):
    """The final state of node i is `values[row_of[i]]`. Idle nodes of one kind share a row."""

    values: Tensor
    """[rows, hidden]"""
    row_of: Tensor
    """[nodes]"""


class NeuralModel(Model, nn.Module):
    """A model that the trainer fits by gradient descent.

    A subclass writes `node_states`, and `encode` for the work that depends on one snapshot only. It may replace
    `host_logits`, `edge_logits` and `loss`.
    """

    Settings: ClassVar[type[ModelSettings]] = NeuralSettings
    search_space: ClassVar[SearchSpace] = {
        "hidden": (32, 64, 128),
        "dropout": Between(0.0, 0.5),
        "learning_rate": Between(1e-4, 1e-2, log=True),
        "weight_decay": Between(1e-6, 1e-2, log=True),
    }

    def __init__(self, schema: Schema, settings: Any) -> None:
        super().__init__(schema, settings)
        hidden = settings.hidden
        self.dropout = Dropout(settings.dropout)
        self.host_head = MLP(hidden, hidden, 1)
        self.edge_head = EdgeHead(schema, hidden)
        cpu.keep_freed_memory()

    def encode(self, snapshot: Snapshot, /) -> Tensor:
        """[len(snapshot.x), any width] from one snapshot alone. Evaluation calls it once for each snapshot."""
        return snapshot.x

    @abstractmethod
    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        """[history.rows, hidden], given the encoded snapshots as [L, history.rows, width], oldest first."""

    def host_logits(self, past: Past, states: States) -> Tensor:
        """[hosts]"""
        logits: Tensor = self.host_head(states.values).squeeze(1)
        return logits.index_select(0, states.row_of[: past.roster.hosts])

    def edge_logits(self, past: Past, states: States, candidates: Candidates) -> Tensor:
        """[c]. Many candidates arrive in several calls."""
        h, row_of = states
        edges = row_of.index_select(0, candidates.source), row_of.index_select(0, candidates.destination)
        columns = *edges, candidates.relation
        # Sharing pays when there are idle nodes, and several candidates from a row to those of one kind.
        if len(candidates) < max(CANDIDATES_WORTH_SHARING, len(h) * len(self.schema.kinds)) or len(h) > 0.9 * len(
            row_of
        ):
            return self.edge_head.forward(h, *columns)
        chosen, group = distinct_candidates(self.schema, len(h), *columns)
        return self.edge_head.forward(h, *(column.index_select(0, chosen) for column in columns)).index_select(0, group)

    def loss(self, scores: Scores, labels: Labels, tasks: Sequence[Task]) -> Tensor:
        """The weighted sum of the tasks' mean binary cross-entropies. A task without items adds 0."""
        terms = []
        for task in tasks:
            logits, truth = (scores.hosts, labels.hosts) if task == "node" else (scores.edges, labels.edges)
            total = binary_cross_entropy_with_logits(logits, truth, reduction="sum")
            terms.append(total * (self._task_weights[task] / max(len(truth), 1)))
        return sum(terms[1:], terms[0])

    @property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(task for task, weight in self._task_weights.items() if weight)

    def forward(self, past: Past, candidates: Candidates) -> Scores:
        history = History.of(past)
        return self._scores(past, history, self._encode_all(history), candidates)

    def score(self, past: Past, candidates: Candidates) -> Scores:
        return next(self.score_many([(past, candidates)]))

    def score_many(self, samples: Iterable[tuple[Past, Candidates]]) -> Iterator[Scores]:
        known: dict[Snapshot, Tensor] = {}
        for past, candidates in samples:
            with self._evaluating():
                known = {
                    each: known[each] if each in known else self.encode(each) for each in dict.fromkeys(past.snapshots)
                }
                history = History.of(past)
                scores = self._scores(past, history, torch.cat([known[each] for each in past.snapshots]), candidates)
            yield scores

    def weights(self) -> dict[str, Tensor]:
        return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)

    @property
    def _task_weights(self) -> dict[Task, float]:
        return {"node": self.settings.node_weight, "edge": self.settings.edge_weight}

    def _encode_all(self, history: History) -> Tensor:
        return torch.cat([self.encode(snapshot) for snapshot in history.snapshots])

    def _scores(self, past: Past, history: History, stacked: Tensor, candidates: Candidates) -> Scores:
        states = States(self.dropout(self.node_states(history, history.align(stacked))), history.row_of)
        if len(candidates) <= CANDIDATES_AT_ONCE:
            return Scores(self.host_logits(past, states), self.edge_logits(past, states, candidates))
        columns = candidates.source, candidates.destination, candidates.relation
        chunks = zip(*(column.split(CANDIDATES_AT_ONCE) for column in columns), strict=True)
        edges = torch.cat([self.edge_logits(past, states, Candidates(*chunk)) for chunk in chunks])
        return Scores(self.host_logits(past, states), edges)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        # Not inference mode: snapshots keep structure that is first built here, and training uses it later.
        was_training = self.training
        if was_training:
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            if was_training:
                self.train()


class MessagePassingModel(NeuralModel):
    """A model whose `encode` mixes rows along edges only, so that a small history is encoded as one graph."""

    @abstractmethod
    def encode(self, graph: Graph, /) -> Tensor:
        """[len(graph.x), any width]"""

    def _encode_all(self, history: History) -> Tensor:
        # A CPU is faster on one large snapshot at a time, which fits its cache and keeps its structure.
        edges = sum(len(snapshot.source) for snapshot in history.snapshots)
        if edges > EDGES_AT_ONCE and history.nodes.is_cpu:
            return super()._encode_all(history)
        return self.encode(history.joined)
