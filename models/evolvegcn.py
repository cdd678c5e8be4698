"""After Pareja et al., EvolveGCN: Evolving Graph Convolutional Networks for Dynamic Graphs, AAAI 2020."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.convolutions import gcn_sum, layer_inputs
from benchmark.models.blocks.dense import linear
from benchmark.models.history import History
from benchmark.models.model import SearchSpace
from benchmark.models.neural import LayeredSettings, NeuralModel
from benchmark.models.snapshot import Snapshot

# The mean slope of the original's randomised ReLU. Evolved rows grow alike, so plain ReLUs die together.
SLOPE = 11 / 48


class EvolveGCNSettings(LayeredSettings):
    variant: Literal["H", "O"] = Field("H", description="H evolves the weights from node states, O from themselves")

    @field_validator("variant", mode="before")
    @classmethod
    def _in_any_case(cls, variant: object) -> str:
        return str(variant).upper()


def _uniform(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(shape[-1] ** -0.5), shape[-1] ** -0.5))


class MatrixGRU(nn.Module):
    """A GRU whose state is a weight matrix [outputs, inputs]. Its terms are the update, reset and candidate."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.on_input = _uniform(3 * inputs, inputs)
        self.gates_on_state, self.candidate_on_state = _uniform(2 * inputs, inputs), _uniform(inputs, inputs)
        self.bias = _uniform(outputs, 3 * inputs)

    def input_terms(self, x: Tensor) -> Tensor:
        """[steps, outputs, inputs] -> [steps, outputs, 3 * inputs]"""
        return linear(x.flatten(0, 1), self.on_input).view(len(x), *self.bias.shape) + self.bias

    def forward(self, input_terms: Tensor, state: Tensor) -> Tensor:
        gates, candidate = input_terms.split_with_sizes([2 * state.shape[1], state.shape[1]], 1)
        update, reset = torch.addmm(gates, state, self.gates_on_state.T).sigmoid().chunk(2, 1)
        return torch.lerp(state, torch.addmm(candidate, reset * state, self.candidate_on_state.T).tanh(), update)


class LazyStates(NamedTuple):
    """A layer's output on one snapshot, formed only for the rows that are read. With no weight it is `summed`."""

    summed: Tensor
    weight: Tensor | None = None

    def of(self, rows: Tensor | None = None) -> Tensor:
        summed = self.summed if rows is None else self.summed.index_select(0, rows)
        return summed if self.weight is None else leaky_relu(linear(summed, self.weight), SLOPE, inplace=True)


class EvolvingLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, reads_nodes: bool) -> None:
        super().__init__()
        self.first_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs)))
        self.scorer = _uniform(inputs) if reads_nodes else None
        self.gru = MatrixGRU(inputs, outputs)

    def forward(self, snapshots: Sequence[Snapshot], inputs: Sequence[LazyStates]) -> list[Tensor]:
        """The layer's weights at each snapshot. They start afresh for every sample."""
        weights: list[Tensor] = [self.first_weight]
        if self.scorer is None:
            for _ in snapshots:
                weights.append(self.gru.forward(self.gru.input_terms(weights[-1][None])[0], weights[-1]))
            return weights[1:]
        direction = self.scorer / self.scorer.norm()
        pairs = zip(snapshots, inputs, strict=True)
        best = torch.stack([self._top(states, len(snapshot.nodes), direction) for snapshot, states in pairs])
        for terms in self.gru.input_terms(best * (best * direction).sum(2, keepdim=True).tanh()).unbind():
            weights.append(self.gru.forward(terms, weights[-1]))
        return weights[1:]

    def _top(self, states: LazyStates, active: int, direction: Tensor) -> Tensor:
        """The k active rows with the highest scores. Zeros make up for too few."""
        k = self.first_weight.shape[0]
        with torch.no_grad():
            rows = states.of()[:active].mv(direction).topk(min(k, active)).indices
        return states.of(rows) if active >= k else pad(states.of(rows), (0, 0, 0, k - active))


class EvolveGCN(NeuralModel):
    """A GCN whose weights a GRU evolves before each snapshot."""

    Settings = EvolveGCNSettings
    search_space: ClassVar[SearchSpace] = {**NeuralModel.search_space, "layers": (1, 2, 3), "variant": ("H", "O")}

    def __init__(self, schema: Schema, settings: EvolveGCNSettings) -> None:
        super().__init__(schema, settings)
        self.layers = nn.ModuleList(
            EvolvingLayer(inputs, settings.hidden, settings.variant == "H")
            for inputs in layer_inputs(schema, settings.hidden, settings.layers)
        )

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        snapshots = history.snapshots
        states = [LazyStates(snapshot.x_with_edges) for snapshot in snapshots]
        for depth, layer in enumerate(self.layers, 1):
            weights = layer(snapshots, states)
            # Only a further layer of variant H reads the states of earlier snapshots.
            all_steps = self.settings.variant == "H" and depth < len(self.layers)
            for step in range(len(snapshots)) if all_steps else [-1]:
                summed = snapshots[step].gcn_inputs if depth == 1 else gcn_sum(snapshots[step], states[step].of())
                states[step] = LazyStates(summed, weights[step])
        return history.from_last(states[-1].of())
