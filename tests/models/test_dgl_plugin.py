"""A model written on DGL's heterograph layers, which give states for all nodes."""

import pytest
import torch
from torch.testing import assert_close

from benchmark.datasets.dgl_setup import dgl
from benchmark.models.neural import NeuralModel, NeuralSettings
from benchmark.models.snapshot import node_inputs
from tests.models.support import problem, step


class HeteroSAGE(NeuralModel):
    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        inputs = len(node_inputs(schema))
        self.conv = dgl.nn.HeteroGraphConv(
            {relation.name: dgl.nn.SAGEConv(inputs, settings.hidden, "mean") for relation in schema.relations}
        )

    def on_all_nodes(self, snapshot):
        graph = snapshot.heterograph()
        return self.conv(graph, {name: graph.nodes[name].data["x"] for name in graph.ntypes})

    def encode(self, snapshot):
        return snapshot.rows_from(self.on_all_nodes(snapshot))

    def node_states(self, history, encoded):
        return encoded.mean(0)


@pytest.mark.parametrize("target", [5, 20])
@pytest.mark.parametrize("shape", ["hosts", "services", "behaviors"])
def test_shared_rows_give_what_all_nodes_would(shape, target):
    data = problem(shape, 30, 4)
    model, example = HeteroSAGE(data.roster.schema, NeuralSettings(dropout=0)), data.example(target, 6)
    scores = step(model, example)

    states = [model.on_all_nodes(snapshot) for snapshot in example.past.snapshots]
    h = torch.stack([torch.cat([each[name] for name in data.roster.ids]) for each in states]).mean(0)
    candidates = example.candidates
    assert_close(scores.hosts, model.host_head(h[:30]).squeeze(1))
    assert_close(scores.edges, model.edge_head(h, candidates.source, candidates.destination, candidates.relation))
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_a_node_type_without_states_gets_zeros():
    snapshot = problem().past(20, 1).snapshots[0]
    rows = snapshot.rows_from({"service": torch.ones(3, 2)})
    assert rows[snapshot.row_of, 0].tolist() == [0] * 12 + [1] * 3
