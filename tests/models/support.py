import re
from functools import cache
from importlib.metadata import entry_points

import torch

from benchmark.models.ac_ode import ABLATIONS
from benchmark.problem import Problem
from benchmark.toy import toy_dataset
from tests.reference import REFERENCES

VARIANTS = {
    **{name: (name, {}) for name in REFERENCES},
    **{name: ("ac-ode", settings) for name, settings in ABLATIONS.items()},
    "evolvegcn-o": ("evolvegcn", {"variant": "O"}),
    "evolvegcn-3-layers": ("evolvegcn", {"layers": 3}),
    "ac-ode-midpoint": ("ac-ode", {"solver": "midpoint", "steps": 2}),
    "graph-ode-euler": ("graph-ode", {"solver": "euler", "steps": 4}),
    "dysat-1-head": ("dysat", {"heads": 1, "layers": 1}),
}

# Our parameters' names, as the references and PyG spell them.
RENAMES = {
    r"\.linear\.weight": ".lin.weight",
    r"\.linear\.bias": ".bias",
    r"(\d)\.own\.": r"\1.lin_r.",
    r"\.neighbours\.": ".lin_l.",
    r"\.edge_linear\.": ".lin_edge.",
    r"\.a_source": ".att_src",
    r"\.a_destination": ".att_dst",
    r"\.a_edge": ".att_edge",
    r"(\d)\.gru\.": r"\1.",
    r"state\.update\.": "state.renew.",
    r"dynamics\.update\.": "dynamics.change.",
}


@cache
def problem(shape="services", hosts=12, edges=20):
    return Problem(toy_dataset(shape, hosts=hosts, edges=edges))


@cache
def model_class(name):
    return entry_points(group="benchmark.models")[name].load()


def make(variant, problem, seed=0, **settings):
    name, changes = VARIANTS[variant]
    torch.manual_seed(seed)
    kind = model_class(name)
    return kind(problem.roster.schema, kind.Settings(**{"hidden": 16, "dropout": 0, **changes, **settings}))


def twin(variant, model):
    """The reference, and its parameter for each of ours. Both get the same weights, none of them 0 or 1."""
    reference = REFERENCES[VARIANTS[variant][0]](model.schema, model.settings)
    theirs, paired = dict(reference.named_parameters()), {}
    with torch.no_grad():
        for name, ours in model.named_parameters():
            their_name = name
            for pattern, replacement in RENAMES.items():
                their_name = re.sub(pattern, replacement, their_name)
            paired[name] = theirs.pop(their_name)
            paired[name].copy_(ours.add_(0.05 * torch.randn_like(ours)).view_as(paired[name]))
    assert not theirs
    return reference, paired


def step(model, example):
    """The scores, with the gradients of the loss left on the parameters."""
    scores = model(example.past, example.candidates)
    model.zero_grad()
    model.loss(scores, example.labels, model.tasks).backward()
    return scores
