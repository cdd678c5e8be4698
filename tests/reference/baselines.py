import math

import torch
from torch import nn
from torch.nn.functional import elu, linear, pad, rrelu
from torch_geometric.nn import GATConv, GCNConv, SAGEConv, SimpleConv
from torch_geometric.utils import scatter, softmax
from torchdiffeq import odeint

from tests.reference.common import MLP, R, Reference


class Layered(Reference):
    def widths(self):
        return [self.x_width + self.e_width + self.relations] + [self.settings.hidden] * (self.settings.layers - 1)

    def build_encoder(self, d):
        self.encoder = nn.ModuleDict({"layers": nn.ModuleList(self.conv(inputs, d) for inputs in self.widths())})

    def sequence(self, frames):
        states = []
        for frame in frames:
            h = frame.x_with_edges
            for conv in self.encoder.layers:
                h = self.layer(conv, frame, h)
            states.append(self.dropout(h))
        return torch.stack(states)


class Recurrent(Layered):
    def build(self, d):
        self.build_encoder(d)
        self.gru = nn.ModuleDict({"cell": nn.GRU(d, d)})

    def states(self, frames):
        return self.gru.cell(self.sequence(frames))[1][0]


class GCNGRU(Recurrent):
    def conv(self, inputs, d):
        return GCNConv(inputs, d, normalize=False)

    def layer(self, conv, frame, h):
        return conv(h, *frame.normalised).relu()


class SAGEGRU(Recurrent):
    conv = SAGEConv

    def layer(self, conv, frame, h):
        return conv(h, frame.edge_index).relu()


class Attentive(Layered):
    def conv(self, inputs, d):
        heads = self.settings.heads
        return GATConv(inputs, d // heads, heads, add_self_loops=False, edge_dim=self.e_width + self.relations)

    def layer(self, conv, frame, h):
        return elu(conv(h, *frame.with_loops))


class GATGRU(Attentive, Recurrent):
    pass


class DySAT(Attentive):
    def build(self, d):
        self.build_encoder(d)
        self.position = nn.Parameter(nn.init.xavier_uniform_(torch.empty(self.settings.history, d)))
        self.query, self.key, self.value = (nn.Linear(d, d, bias=False) for _ in range(3))
        self.feed_forward = nn.Linear(d, d)

    def states(self, frames):
        x = self.sequence(frames).transpose(0, 1) + self.position
        q, k, v = (
            project(x).unflatten(2, (self.settings.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        z = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)[:, :, -1].flatten(1)
        return self.feed_forward(z).relu() + z + x[:, -1]


class EvolvingLayer(nn.Module):
    """The paper's matrices are [inputs, outputs]. These are their transposes, as in `nn.Linear`."""

    def __init__(self, inputs, outputs, variant):
        super().__init__()
        shapes = {
            "first_weight": (outputs, inputs),
            "on_input": (3 * inputs, inputs),
            "gates_on_state": (2 * inputs, inputs),
            "candidate_on_state": (inputs, inputs),
            "bias": (outputs, 3 * inputs),
        } | ({"scorer": (inputs,)} if variant == "H" else {})
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter((2 * torch.rand(shape) - 1) / math.sqrt(inputs)))

    def summarise(self, h):
        k, y = len(self.first_weight), h @ self.scorer / self.scorer.norm()
        top = y.topk(min(k, len(h))).indices
        return pad(h[top] * torch.tanh(y[top])[:, None], (0, 0, 0, k - len(top)))

    def evolve(self, x, w):
        (w_z, w_r, w_h), (u_z, u_r) = self.on_input.chunk(3), self.gates_on_state.chunk(2)
        b_z, b_r, b_h = self.bias.chunk(3, 1)
        z = torch.sigmoid(linear(x, w_z) + linear(w, u_z) + b_z)
        r = torch.sigmoid(linear(x, w_r) + linear(w, u_r) + b_r)
        return (1 - z) * w + z * torch.tanh(linear(x, w_h) + linear(r * w, self.candidate_on_state) + b_h)


class EvolveGCN(Layered):
    def build(self, d):
        self.layers = nn.ModuleList(EvolvingLayer(inputs, d, self.settings.variant) for inputs in self.widths())
        self.propagate = SimpleConv()

    def states(self, frames):
        weights = [layer.first_weight for layer in self.layers]
        for frame in frames:
            h = frame.x_with_edges
            for i, layer in enumerate(self.layers):
                x = layer.summarise(h.index_select(0, frame.active)) if self.settings.variant == "H" else weights[i]
                weights[i] = layer.evolve(x, weights[i])
                if frame is frames[-1] or (self.settings.variant == "H" and layer is not self.layers[-1]):
                    h = rrelu(linear(self.propagate(h, *frame.normalised), weights[i]), training=False)
        return h


class TGAT(Reference):
    def build(self, d):
        t = self.settings.frequencies
        self.project = nn.Linear(self.x_width, d, bias=False)
        self.relation = nn.Embedding(self.relations, R)
        self.time = nn.ParameterDict({"frequency": torch.logspace(0, -2, t), "phase": torch.zeros(t)})
        self.query = nn.Linear(d + t, d, bias=False)
        self.key_and_value = nn.Linear(d + self.e_width + R + t, 2 * d, bias=False)
        self.merge = MLP(2 * d, d, d)

    def encoded(self, age, rows):
        return torch.cos(self.time["frequency"] * age + self.time["phase"]).expand(rows, -1)

    def states(self, frames):
        neighbours, v = [], []
        for position, frame in enumerate(frames):
            h, u = self.project(frame.x), torch.cat([frame.edge_index[0], frame.active])
            edge = pad(torch.cat([frame.e, self.relation(frame.relation)], 1), (0, 0, 0, len(frame.active)))
            neighbours.append(torch.cat([h.index_select(0, u), edge, self.encoded(len(frames) - position, len(u))], 1))
            v += [frame.edge_index[1], frame.active]
        v, heads = torch.cat(v), self.settings.heads
        key, value = self.key_and_value(torch.cat(neighbours)).unflatten(1, (2, heads, -1)).unbind(1)
        query = self.query(torch.cat([h, self.encoded(0, len(h))], 1)).unflatten(1, (heads, -1))
        alpha = softmax((query.index_select(0, v) * key).sum(2) / math.sqrt(key.shape[2]), v, num_nodes=len(h))
        return self.merge(scatter(alpha[:, :, None] * value, v, 0, len(h)).flatten(1), h)


class GraphODE(Reference):
    def build(self, d):
        self.summary = nn.Linear(2 * (self.x_width + self.e_width + self.relations), d)
        self.first, self.second = GCNConv(d, d, normalize=False), GCNConv(d, d, normalize=False)

    def states(self, frames):
        x, graph = torch.stack([frame.x_with_edges for frame in frames]), frames[-1].normalised
        start = self.dropout(self.summary(torch.cat([x[-1], x.mean(0)], 1)).relu())
        return odeint(
            lambda _, z: self.second(self.first(z, *graph).relu(), *graph),
            start,
            start.new_tensor([0, 1]),
            method=self.settings.solver,
            options={"step_size": 1 / self.settings.steps},
        )[1]
