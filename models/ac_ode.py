"""AC-ODE (MDPI, 2026). Section numbers are the paper's; docs/models.md says where we had to choose."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import softplus

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.attention import attend_over_time
from benchmark.models.blocks.dense import Linear, tanh
from benchmark.models.blocks.graph import Graph
from benchmark.models.blocks.propagation import AttackContextDynamics, Dynamics
from benchmark.models.blocks.relation_encoder import RelationAwareEncoder
from benchmark.models.blocks.solvers import Solver, integrate
from benchmark.models.history import History
from benchmark.models.model import SearchSpace
from benchmark.models.neural import MessagePassingModel, NeuralSettings

ABLATIONS: dict[str, dict[str, Any]] = {
    "no-history": {"history": 1},
    "no-ode": {"steps": 1},
    "no-fusion-gate": {"fusion_gate": False},
    "no-attack-context": {"attack_context": False},
    "discrete-gnn": {"continuous": False},
    "node-only": {"edge_weight": 0.0},
    "edge-only": {"node_weight": 0.0},
}
"""The variants of section 4.3.1, as changes to the settings."""


class ACODESettings(NeuralSettings):
    steps: int = Field(4, ge=1, le=256, description="K, the number of propagation steps")
    solver: Solver = Field("euler", description="how each step is taken")
    fusion_gate: bool = Field(True, description="false mixes the historical and future states half and half")
    attack_context: bool = Field(True, description="false sets each edge's context to zero")
    continuous: bool = Field(True, description="false fixes the time input at 0 and takes steps of size 1")


class HistoricalState(nn.Module):
    """Causal temporal attention with decay, then the two forgetting gates (section 3.3.2)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (Linear(hidden, hidden, bias=False) for _ in range(3))
        self.decay = nn.Parameter(torch.zeros(()))
        self.reset, self.update, self.candidate = (Linear(2 * hidden, hidden) for _ in range(3))

    def forward(self, encoded: Tensor) -> Tensor:
        h, age = encoded[-1], torch.arange(len(encoded) - 1, -1, -1, device=encoded.device)
        c = attend_over_time(encoded, self.query(h), self.key.weight, self.value.weight, 1, -softplus(self.decay) * age)
        reset, update = self.reset([h, c]).sigmoid(), self.update([h, c]).sigmoid()
        return torch.lerp(h, tanh(self.candidate([h, reset * c])), update)


class ContinuousPropagation(nn.Module):
    """K steps on the last observed graph, with a norm after each (section 3.4)."""

    def __init__(self, schema: Schema, settings: ACODESettings) -> None:
        super().__init__()
        hidden, self.settings = settings.hidden, settings
        self.dynamics = AttackContextDynamics(schema, hidden) if settings.attack_context else Dynamics(hidden)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, graph: Graph, z: Tensor) -> Tensor:
        steps, continuous = self.settings.steps, self.settings.continuous
        times = torch.linspace(0, 1 if continuous else 0, steps, device=z.device)[:, None]
        for derivative in self.dynamics(graph, times):
            z = self.norm(integrate(derivative, z, 1 / steps if continuous else 1, 1, self.settings.solver))
        return z


class GatedFusion(nn.Module):
    """g = sigmoid(W [S, z]);  H = g * z + (1 - g) * S (section 3.5)."""

    def __init__(self, hidden: int, gated: bool) -> None:
        super().__init__()
        self.gate = Linear(2 * hidden, hidden) if gated else None

    def forward(self, historical: Tensor, future: Tensor) -> Tensor:
        if self.gate is None:
            return torch.lerp(historical, future, 0.5)
        return torch.lerp(historical, future, self.gate([historical, future]).sigmoid())


class ACODE(MessagePassingModel):
    """AC-ODE: relation-aware history, an ODE conditioned on attack context, and gated fusion."""

    Settings = ACODESettings
    search_space: ClassVar[SearchSpace] = {**MessagePassingModel.search_space, "steps": (2, 4, 8)}

    def __init__(self, schema: Schema, settings: ACODESettings) -> None:
        super().__init__(schema, settings)
        self.encoder = RelationAwareEncoder(schema, settings.hidden)
        self.historical_state = HistoricalState(settings.hidden)
        self.propagation = ContinuousPropagation(schema, settings)
        self.fusion = GatedFusion(settings.hidden, settings.fusion_gate)

    def encode(self, graph: Graph) -> Tensor:
        return self.dropout.forward(self.encoder(graph))

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        historical = self.historical_state(encoded)
        return self.fusion.forward(historical, self.propagation(history.last, historical))
