import math

import torch
from torch import nn
from torch.nn.functional import softplus
from torch_geometric.utils import scatter, softmax
from torchdiffeq import odeint

from tests.reference.common import MLP, R, Reference

T = 8  # the width of the time embedding


class ACODE(Reference):
    def build(self, d):
        self.encoder = nn.ModuleDict(
            {
                "project": nn.Linear(self.x_width, d, bias=False),
                "relation": nn.Embedding(self.relations, R),
                "message": MLP(2 * d + self.e_width + R, d, d),
                "attention": nn.Linear(d, 1, bias=False),
                "own": nn.Linear(d, d),
                "norm": nn.LayerNorm(d),
            }
        )
        self.historical_state = nn.ModuleDict(
            {name: nn.Linear(d, d, bias=False) for name in ("query", "key", "value")}
            | {name: nn.Linear(2 * d, d) for name in ("reset", "renew", "candidate")}
        )
        self.historical_state.decay = nn.Parameter(torch.zeros(()))
        dynamics = {"message": MLP(d, d, d), "change": MLP(2 * d, d, d)}
        if self.settings.attack_context:
            dynamics |= {
                "message": MLP(2 * d, d, d),
                "relation": nn.Embedding(self.relations, R),
                "time": nn.Linear(1, T),
                "context": MLP(4 * d + self.e_width + R + T, d, d),
                "strength": nn.Linear(d, 1, bias=False),
            }
        self.propagation = nn.ModuleDict({"dynamics": nn.ModuleDict(dynamics), "norm": nn.LayerNorm(d)})
        self.fusion = nn.ModuleDict({"gate": nn.Linear(2 * d, d)} if self.settings.fusion_gate else {})

    def states(self, frames):
        s = self.history([self.dropout(self.encode(frame)) for frame in frames])
        z = self.propagate(frames[-1], s)
        g = torch.sigmoid(self.fusion.gate(torch.cat([s, z], 1))) if self.settings.fusion_gate else 0.5
        return g * z + (1 - g) * s

    def encode(self, frame):
        p, (u, v) = self.encoder, frame.edge_index
        h = p.project(frame.x)
        m = p.message(h.index_select(0, u), h.index_select(0, v), frame.e, p.relation(frame.relation))
        alpha = softmax(p.attention(m), v, num_nodes=len(h))
        return p.norm(torch.relu(p.own(h) + scatter(alpha * m, v, 0, len(h))))

    def history(self, states):
        p, h, sequence = self.historical_state, states[-1], torch.stack(states)
        age = torch.arange(len(states), device=h.device).flip(0)[:, None]
        s = (p.query(h) * p.key(sequence)).sum(2) / math.sqrt(h.shape[1]) - softplus(p.decay) * age
        c = (s.softmax(0)[:, :, None] * p.value(sequence)).sum(0)
        both = torch.cat([h, c], 1)
        rho, u = torch.sigmoid(p.reset(both)), torch.sigmoid(p.renew(both))
        return (1 - u) * h + u * torch.tanh(p.candidate(torch.cat([h, rho * c], 1)))

    def propagate(self, frame, z):
        steps = self.settings.steps
        for k in range(steps):
            time, size = (k / max(steps - 1, 1), 1 / steps) if self.settings.continuous else (0.0, 1.0)
            if self.settings.solver == "euler":
                z = z + size * self.derivative(frame, z, time)
            else:
                span = z.new_tensor([0, size])
                z = odeint(
                    lambda _, y, time=time: self.derivative(frame, y, time), z, span, method=self.settings.solver
                )[1]
            z = self.propagation.norm(z)
        return z

    def derivative(self, frame, z, time):
        p, (u, v) = self.propagation.dynamics, frame.edge_index
        z_u = z.index_select(0, u)
        if not self.settings.attack_context:
            return p.change(z, scatter(0.5 * p.message(z_u), v, 0, len(z)))
        z_v, embedded = z.index_select(0, v), torch.tanh(p.time(z.new_full((1, 1), time))).expand(len(u), T)
        c = p.context(z_u, z_v, frame.e, z_u * z_v, (z_u - z_v).abs(), p.relation(frame.relation), embedded)
        w = torch.sigmoid(p.strength(c))
        return p.change(z, scatter(w * p.message(z_u, c), v, 0, len(z)))
