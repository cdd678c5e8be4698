"""The references' input, heads and loss."""

from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torch_geometric.utils import add_self_loops, degree, scatter

from benchmark.models.past import Scores
from benchmark.models.snapshot import edge_inputs, node_inputs

R = 8  # the width of a relation's embedding
FRAMES = WeakKeyDictionary()


class Frame:
    """One window with a row for every node."""

    def __init__(self, snapshot):
        self.active, self.relation, self.e = snapshot.nodes, snapshot.relation, snapshot.e.contiguous()
        self.x = snapshot.x[len(self.active) :][torch.as_tensor(snapshot.roster.kinds)]
        self.x[self.active] = snapshot.x[: len(self.active)]
        self.edge_index = torch.stack([self.active[snapshot.source], self.active[snapshot.destination]])
        self.relations = len(snapshot.roster.schema.relations)

    @cached_property
    def edge_attr(self):
        return torch.cat([self.e, one_hot(self.relation, self.relations).float()], 1)

    @cached_property
    def x_with_edges(self):
        return torch.cat([self.x, scatter(self.edge_attr, self.edge_index[1], 0, len(self.x), "mean")], 1)

    @cached_property
    def with_loops(self):
        return add_self_loops(self.edge_index, self.edge_attr, fill_value=0.0, num_nodes=len(self.x))

    @cached_property
    def normalised(self):
        u, v = edge_index = add_self_loops(self.edge_index, num_nodes=len(self.x))[0]
        return edge_index, degree(u)[u] ** -0.5 * degree(v)[v] ** -0.5


class MLP(nn.Module):
    def __init__(self, inputs, hidden, outputs):
        super().__init__()
        self.first, self.second = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)

    def forward(self, *parts):
        return self.second(self.first(torch.cat(parts, 1) if len(parts) > 1 else parts[0]).relu_())


class Reference(nn.Module):
    def __init__(self, schema, settings):
        super().__init__()
        self.settings, d = settings, settings.hidden
        self.x_width, self.e_width = len(node_inputs(schema)), len(edge_inputs(schema))
        self.relations = len(schema.relations)
        self.dropout = nn.Dropout(settings.dropout)
        self.host_head = MLP(d, d, 1)
        self.edge_head = nn.ModuleDict({"relation": nn.Embedding(self.relations, R), "mlp": MLP(4 * d + R, d, 1)})
        self.build(d)

    def forward(self, past, candidates):
        for snapshot in past.snapshots:
            if snapshot not in FRAMES:
                FRAMES[snapshot] = Frame(snapshot)
        h = self.dropout(self.states([FRAMES[snapshot] for snapshot in past.snapshots]))
        u, v = h.index_select(0, candidates.source), h.index_select(0, candidates.destination)
        edges = self.edge_head.mlp(u, v, u - v, u * v, self.edge_head.relation(candidates.relation))
        return Scores(self.host_head(h[: past.roster.hosts]).squeeze(1), edges.squeeze(1))

    @torch.no_grad()
    def score_many(self, samples):
        for past, candidates in samples:
            yield self(past, candidates)

    def loss(self, scores, labels, tasks):
        weights = {"node": self.settings.node_weight, "edge": self.settings.edge_weight}
        return sum(
            weight * binary_cross_entropy_with_logits(logits, truth)
            for (task, weight), logits, truth in zip(weights.items(), scores, (labels.hosts, labels.edges), strict=True)
            if task in tasks and len(truth)
        )
