"""After Hamilton, Ying and Leskovec, Inductive Representation Learning on Large Graphs, NeurIPS 2017."""

from torch import nn

from benchmark.models.blocks.convolutions import SAGELayer
from benchmark.models.recurrent import RecurrentGNN


class SAGEGRU(RecurrentGNN):
    """GraphSAGE on each snapshot, then a GRU over each node's sequence."""

    def layer(self, inputs: int, outputs: int) -> nn.Module:
        return SAGELayer(inputs, outputs)
