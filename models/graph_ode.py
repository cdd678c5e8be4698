"""After Poli et al., Graph Neural Ordinary Differential Equations, 2019."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.convolutions import GCNLayer, layer_inputs
from benchmark.models.blocks.dense import Linear
from benchmark.models.blocks.graph import Graph
from benchmark.models.blocks.solvers import Solver, integrate
from benchmark.models.history import History
from benchmark.models.model import SearchSpace
from benchmark.models.neural import MessagePassingModel, NeuralSettings


class GraphODESettings(NeuralSettings):
    steps: int = Field(2, ge=1, le=256, description="equal steps over [0, 1]; dopri5 chooses its own")
    solver: Solver = Field("rk4", description="how each step is taken")


class GraphODE(MessagePassingModel):
    """A GCN on the last graph as the derivative of node states, which start from a summary of the history."""

    Settings = GraphODESettings
    search_space: ClassVar[SearchSpace] = {
        **MessagePassingModel.search_space,
        "steps": (1, 2, 4),
        "solver": ("midpoint", "rk4"),
    }

    def __init__(self, schema: Schema, settings: GraphODESettings) -> None:
        super().__init__(schema, settings)
        hidden = settings.hidden
        self.summary = Linear(2 * layer_inputs(schema, hidden, 1)[0], hidden)
        self.first, self.second = GCNLayer(hidden, hidden), GCNLayer(hidden, hidden)

    def encode(self, graph: Graph) -> Tensor:
        return graph.x_with_edges

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        def derivative(z: Tensor) -> Tensor:
            return self.second.forward(history.last, self.first(history.last, z), relu=False)

        start = self.dropout(self.summary([encoded[-1], encoded.mean(0)], relu=True))
        return integrate(derivative, start, 1, self.settings.steps, self.settings.solver)
