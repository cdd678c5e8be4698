"""After Sankar et al., DySAT: Deep Neural Representation Learning on Dynamic Graphs via Self-Attention Networks,
WSDM 2020. The original learns without labels; this one has the heads and the loss of every other model.
"""

from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.attention import attend_over_time
from benchmark.models.blocks.convolutions import Encoder, GATLayer
from benchmark.models.blocks.dense import Linear
from benchmark.models.blocks.graph import Graph
from benchmark.models.history import History
from benchmark.models.model import SearchSpace
from benchmark.models.neural import HeadedSettings, LayeredSettings, MessagePassingModel


class DySATSettings(LayeredSettings, HeadedSettings):
    pass


class DySAT(MessagePassingModel):
    """Structural attention on each snapshot, then causal self-attention over each node's sequence."""

    Settings = DySATSettings
    search_space: ClassVar[SearchSpace] = {**MessagePassingModel.search_space, "layers": (1, 2, 3), "heads": (2, 4, 8)}

    def __init__(self, schema: Schema, settings: DySATSettings) -> None:
        super().__init__(schema, settings)
        hidden = settings.hidden
        self.encoder = Encoder(partial(GATLayer, heads=settings.heads, schema=schema), schema, hidden, settings.layers)
        self.position = nn.Parameter(nn.init.xavier_uniform_(torch.empty(settings.history, hidden)))
        self.query, self.key, self.value = (Linear(hidden, hidden, bias=False) for _ in range(3))
        self.feed_forward = Linear(hidden, hidden)

    def encode(self, graph: Graph) -> Tensor:
        return self.dropout.forward(self.encoder(graph))

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        # The heads read the last position only, and the causal mask hides nothing from it.
        x = encoded + self.position[:, None]
        last = x[-1]
        z = attend_over_time(x, self.query(last), self.key.weight, self.value.weight, self.settings.heads)
        return self.feed_forward.forward(z, relu=True) + z + last
