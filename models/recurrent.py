"""The frame of GCN-GRU, GraphSAGE-GRU and GAT-GRU."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.convolutions import Encoder
from benchmark.models.blocks.dense import LastOfGRU
from benchmark.models.blocks.graph import Graph
from benchmark.models.history import History
from benchmark.models.model import ModelSettings, SearchSpace
from benchmark.models.neural import LayeredSettings, MessagePassingModel


class RecurrentGNN(MessagePassingModel):
    """One encoder shared by all snapshots, then a GRU over each node's sequence."""

    Settings: ClassVar[type[ModelSettings]] = LayeredSettings
    search_space: ClassVar[SearchSpace] = {**MessagePassingModel.search_space, "layers": (1, 2, 3)}

    def __init__(self, schema: Schema, settings: LayeredSettings) -> None:
        super().__init__(schema, settings)
        self.encoder = Encoder(self.layer, schema, settings.hidden, settings.layers)
        self.gru = LastOfGRU(settings.hidden, settings.hidden)

    @abstractmethod
    def layer(self, inputs: int, outputs: int) -> nn.Module:
        """A new graph layer."""

    def encode(self, graph: Graph) -> Tensor:
        return self.dropout.forward(self.encoder(graph))

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        return self.gru.forward(encoded)
