"""The graph operations, in both forms, against DGL's."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from benchmark.datasets.dgl_setup import dgl
from benchmark.models.blocks.convolutions import GCNLayer, SAGELayer
from benchmark.models.blocks.edge_layers import attended_sum, gated_sum, pair_scores
from benchmark.models.blocks.edges import Edges
from tests.models.support import problem

N, M = "nodes", "edges"


def with_ones(rows):
    return torch.cat([rows, torch.ones(len(rows), 1)], 1)


def hidden(graph, z, ends, e, weight):
    inputs = torch.cat([dgl.ops.u_mul_v(graph, z, z), dgl.ops.u_sub_v(graph, z, z).abs(), e.detach()], 1)
    return (inputs @ weight.T + dgl.ops.u_add_v(graph, ends[:, 5:10], ends[:, :5])).relu()


def gated(graph, z, ends, e, weight, gate, message_weight):
    context = hidden(graph, z, ends, e, weight)
    messages = dgl.ops.u_add_e(graph, ends[:, 10:], context @ message_weight.T).relu()
    return dgl.ops.copy_e_sum(graph, (with_ones(context) @ gate).sigmoid()[:, None] * with_ones(messages))


def attended(graph, x, e, weight, a):
    source, destination = graph.edges()
    messages = (with_ones(torch.cat([x[source], x[destination], e], 1).detach()) @ weight.T).relu()
    return dgl.ops.copy_e_sum(graph, dgl.ops.edge_softmax(graph, messages @ a)[:, None] * with_ones(messages))


# For each: the shapes of the arguments, ours, and DGL's.
OPERATIONS = {
    "sum": ([(N, 5)], lambda edges, x: edges.sum(x), dgl.ops.copy_u_sum),
    "sum of edge values": ([(M, 5)], lambda edges, x: edges.destination.sum(x), dgl.ops.copy_e_sum),
    "weighted sum": ([(N, 20), (M,)], Edges.sum, lambda g, x, w: dgl.ops.u_mul_e_sum(g, x, w[:, None])),
    "sum by head": ([(N, 3, 5), (M, 3)], Edges.sum, lambda g, x, w: dgl.ops.u_mul_e_sum(g, x, w[..., None])),
    "shared by heads": ([(N, 1, 5), (M, 3)], Edges.sum, lambda g, x, w: dgl.ops.u_mul_e_sum(g, x, w[..., None])),
    "dots": ([(N, 3, 5), (N, 3, 5)], Edges.dots, lambda g, q, k: dgl.ops.u_dot_v(g, k, q).squeeze(2)),
    "softmax": ([(M, 3)], lambda edges, s: edges.softmax(40 * s), lambda g, s: dgl.ops.edge_softmax(g, 40 * s)),
    "gather": ([(N, 5)], lambda edges, x: edges.source.gather(x), dgl.ops.copy_u),
    "pair scores": (
        [(N, 3), (N, 10), (M, 2), (5, 8), (5,)],
        lambda edges, z, ends, e, w, a: pair_scores(edges, e.detach(), z, ends, w, a),
        lambda g, z, ends, e, w, a: hidden(g, z, ends, e, w) @ a,
    ),
    "gated sum": (
        [(N, 3), (N, 15), (M, 2), (5, 8), (6,), (5, 5)],
        lambda edges, z, ends, e, *weights: gated_sum(edges, e.detach(), z, ends, *weights),
        gated,
    ),
    "attended sum": (
        [(N, 3), (M, 2), (5, 9), (5,)],
        lambda edges, x, e, w, a: attended_sum(edges, e.detach(), x.detach(), w, a),
        attended,
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=10)
@given(nodes=st.integers(1, 400), count=st.integers(1, 600), seed=st.integers(0, 99))
def test_an_operation_and_its_gradients_are_dgls(name, form, nodes, count, seed):
    torch.manual_seed(seed)
    shapes, ours, theirs = OPERATIONS[name]
    source, destination = (torch.rand(2, count) ** 3 * nodes).long()
    arguments = [torch.randn({N: nodes, M: count}.get(rows, rows), *rest, requires_grad=True) for rows, *rest in shapes]

    got = ours(Edges.between(source, destination, nodes), *arguments)
    wanted = theirs(dgl.graph((source, destination), num_nodes=nodes), *arguments)
    assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    grad = torch.randn_like(wanted)
    assert_close(
        *(torch.autograd.grad(out, arguments, grad, allow_unused=True) for out in (got, wanted)), rtol=1e-4, atol=1e-4
    )


def test_gcn_and_sage_layers_are_dgls_on_a_directed_graph():
    snapshot = problem("hosts").past(20, 1).snapshots[0]
    graph, x = dgl.graph((snapshot.source, snapshot.destination), num_nodes=len(snapshot.x)), snapshot.x
    gcn, sage = GCNLayer(x.shape[1], 8), SAGELayer(x.shape[1], 8)

    their_gcn = dgl.nn.GraphConv(x.shape[1], 8, activation=torch.relu)
    their_gcn.load_state_dict({"weight": gcn.linear.weight.T, "bias": gcn.linear.bias})
    assert_close(gcn(snapshot, x), their_gcn(dgl.add_self_loop(graph), x))

    their_sage = dgl.nn.SAGEConv(x.shape[1], 8, "mean", activation=torch.relu)
    their_sage.load_state_dict(
        {
            "fc_self.weight": sage.own.weight,
            "fc_self.bias": sage.neighbours.bias,
            "fc_neigh.weight": sage.neighbours.weight,
        }
    )
    assert_close(sage(snapshot, x), their_sage(graph, x))
