"""After Kipf and Welling, Semi-Supervised Classification with Graph Convolutional Networks, ICLR 2017."""

from torch import nn

from benchmark.models.blocks.convolutions import GCNLayer
from benchmark.models.recurrent import RecurrentGNN


class GCNGRU(RecurrentGNN):
    """GCN on each snapshot, then a GRU over each node's sequence."""

    def layer(self, inputs: int, outputs: int) -> nn.Module:
        return GCNLayer(inputs, outputs)
