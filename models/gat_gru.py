"""After Veličković et al., Graph Attention Networks, ICLR 2018."""

from typing import ClassVar

from torch import nn

from benchmark.models.blocks.convolutions import GATLayer
from benchmark.models.model import SearchSpace
from benchmark.models.neural import HeadedSettings, LayeredSettings
from benchmark.models.recurrent import RecurrentGNN


class GATSettings(LayeredSettings, HeadedSettings):
    pass


class GATGRU(RecurrentGNN):
    """Graph attention on each snapshot, then a GRU over each node's sequence."""

    Settings = GATSettings
    search_space: ClassVar[SearchSpace] = {**RecurrentGNN.search_space, "heads": (2, 4, 8)}

    def layer(self, inputs: int, outputs: int) -> nn.Module:
        return GATLayer(inputs, outputs, self.settings.heads, self.schema)
