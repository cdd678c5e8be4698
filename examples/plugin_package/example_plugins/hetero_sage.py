"""A model on DGL's own heterograph layers."""

from torch import Tensor, nn

from benchmark.datasets.dgl_setup import dgl
from benchmark.datasets.schema import Schema
from benchmark.models.history import History
from benchmark.models.neural import NeuralModel, NeuralSettings
from benchmark.models.snapshot import Snapshot, node_inputs


class HeteroSAGE(NeuralModel):
    """A GraphSAGE layer for each relation, then a GRU. DGL's wheels run on the CPU only: use --device cpu."""

    def __init__(self, schema: Schema, settings: NeuralSettings) -> None:
        super().__init__(schema, settings)
        inputs, hidden = len(node_inputs(schema)), settings.hidden
        layers = {relation.name: dgl.nn.SAGEConv(inputs, hidden, "mean") for relation in schema.relations}
        self.neighbours = dgl.nn.HeteroGraphConv(layers, aggregate="sum")
        self.own = nn.Linear(inputs, hidden)
        self.gru = nn.GRU(hidden, hidden)

    def encode(self, snapshot: Snapshot) -> Tensor:
        graph = snapshot.heterograph()
        states = self.neighbours(graph, {name: graph.nodes[name].data["x"] for name in graph.ntypes})
        return (self.own(snapshot.x) + snapshot.rows_from(states)).relu()

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        _, last = self.gru(encoded)
        return last[0]
