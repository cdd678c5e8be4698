"""What holds for every neural model."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmark.datasets.errors import UserError
from benchmark.models import neural
from benchmark.models.ac_ode import ABLATIONS
from benchmark.models.history import History
from benchmark.models.past import Candidates, Labels
from benchmark.problem import Problem
from benchmark.toy import toy_dataset
from benchmark.training import make_optimizer, train_epoch
from tests.models.support import make, model_class, problem, step
from tests.reference import REFERENCES

every_model = pytest.mark.parametrize("name", REFERENCES)


@pytest.mark.parametrize("name", [*REFERENCES, "evolvegcn-o", "no-attack-context", "no-fusion-gate"])
def test_every_parameter_gets_a_gradient(name):
    model = make(name, problem())
    step(model, problem().example(20, 6))
    assert [key for key, value in model.named_parameters() if value.grad is None or not value.grad.any()] == []


@pytest.mark.parametrize("name", [*REFERENCES, "evolvegcn-o"])
def test_the_oldest_snapshot_affects_the_scores(name):
    model, (past, candidates, _) = make(name, problem()), problem().example(20, 6)
    other = replace(past, snapshots=(*problem().past(30, 1).snapshots, *past.snapshots[1:]))
    change = (model.score(past, candidates).edges - model.score(other, candidates).edges).abs().max()
    # By its definition, variant O evolves its weights without looking at any graph.
    assert change < 1e-7 if name == "evolvegcn-o" else change > 1e-6


@every_model
def test_scores_depend_neither_on_earlier_calls_nor_on_the_mode(name):
    model = make(name, problem(), dropout=0.5)
    samples = [problem().example(target, 6)[:2] for target in (2, 3, 4, 20, 21)]
    together = list(model.score_many(samples))
    assert model.training
    assert torch.is_grad_enabled()
    assert_close(together[::-1], [model.eval().score(*sample) for sample in samples[::-1]], rtol=0, atol=0)


def test_a_split_encodes_each_snapshot_once(monkeypatch):
    model, calls = make("ac-ode", problem()), []
    monkeypatch.setattr(model, "encode", lambda graph: calls.append(graph) or model.encoder(graph))
    list(model.score_many(problem().example(target, 6)[:2] for target in range(10, 20)))
    assert len(calls) == len(set(calls)) == 15


def test_chunks_of_candidates_score_as_the_whole(monkeypatch):
    model, sample = make("gcn-gru", problem()), problem().example(20, 6)[:2]
    whole = model.score(*sample)
    monkeypatch.setattr(neural, "CANDIDATES_AT_ONCE", 50)
    assert_close(model.score(*sample), whole)


def test_idle_hosts_share_rows_and_candidates():
    data = Problem(toy_dataset("hosts", hosts=200, edges=2))
    model, (past, candidates, _), scored = make("gcn-gru", data), data.example(20, 6), []
    model.edge_head.forward = lambda h, source, *_: scored.append(len(source)) or source.float()
    model.score(past, candidates)
    rows = History.of(past).rows
    assert rows <= 25
    assert sum(scored) <= 200 * (rows + 1) < len(candidates) / 7


@every_model
def test_weights_carry_over_to_a_network_of_another_size(name):
    small, large = problem("behaviors", 12, 20), problem("behaviors", 30, 4)
    trained, fresh, sample = make(name, small), make(name, large, seed=1), large.example(20, 6)[:2]
    fresh.load_weights(trained.weights())
    assert_close(fresh.score(*sample), trained.score(*sample), rtol=0, atol=0)


def test_a_sample_without_candidates_has_a_finite_loss(form):
    model, (past, _, labels) = make("ac-ode", problem()), problem().example(20, 6)
    scores = model(past, Candidates(*torch.zeros(3, 0, dtype=torch.long)))
    labels = Labels(labels.hosts, torch.zeros(0))
    assert model.loss(scores, labels, ["edge"]) == 0
    assert model.loss(scores, labels, ["node", "edge"]) == model.loss(scores, labels, ["node"]) > 0
    model.loss(scores, labels, ["edge"]).backward()


def test_each_ablation_is_another_model():
    sample = problem().example(20, 6)
    models = {name: make(name, problem()) for name in ("ac-ode", *ABLATIONS)}
    assert (models["node-only"].tasks, models["edge-only"].tasks) == (("node",), ("edge",))
    losses = {
        model.loss(
            model.score(problem().past(20, model.settings.history), sample.candidates), sample.labels, model.tasks
        ).item()
        for model in models.values()
    }
    assert len(losses) == 8


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("tgat", {"hidden": 30}, "hidden=30 must be a multiple of heads=4"),
        ("ac-ode", {"node_weight": 0, "edge_weight": 0}, "both 0"),
        ("ac-ode", {"solver": "rk5"}, "Did you mean 'rk4'"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(UserError, match=message):
        model_class(name).Settings.parse(settings)


@every_model
def test_a_seed_fixes_training(name, form):
    data = Problem(toy_dataset(windows=16))

    def trained(seed):
        model = make(name, data, dropout=0.2)
        train_epoch(model, make_optimizer(model), data, model.tasks, seed, epoch=0)
        return model.score(*data.example(13, 6)[:2]).edges

    assert torch.equal(trained(1), trained(1))
    assert not torch.equal(trained(1), trained(2))


@pytest.mark.parametrize("form", ["kernels"], indirect=True)
@pytest.mark.parametrize("name", ["ac-ode", "gat-gru"])
def test_threads_change_rounding_at_most(name, form):
    data, before, results = problem("hosts", 300, 900), torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            model = make(name, data, dropout=0.2, history=2, **({"steps": 1} if name == "ac-ode" else {"layers": 1}))
            results.append((step(model, data.examples("train", 2)[0]), [each.grad for each in model.parameters()]))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert_close(*results)


class OnMetaOnly(TorchDispatchMode):
    """`meta` tensors hold no data, so reading a value raises. A sample may wait once, to count its active nodes."""

    waits = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert all(each.is_meta or not each.dim() for each in tree_leaves(args) if torch.is_tensor(each)), function
        if function is torch.ops.aten.nonzero.default:
            self.waits += 1
            return args[0].new_empty(len(args[0]), 1)
        return function(*args, **(kwargs or {}))


@every_model
def test_a_step_on_another_device_copies_nothing_and_waits_once(name):
    past, candidates, labels = Problem(toy_dataset(), device=torch.device("meta")).example(20, 6)
    assert all(snapshot.row_of.is_meta for snapshot in past.snapshots)
    # torchdiffeq reads its times, so its solvers wait at each step.
    model = make(name, problem(), dropout=0.2, **({"solver": "euler"} if name == "graph-ode" else {})).to("meta")
    with OnMetaOnly() as mode:
        model.loss(model(past, candidates), labels, model.tasks).backward()
    assert mode.waits == 1
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_a_step_loads_neither_dgl_nor_torchs_compiler():
    code = """
import sys
from benchmark.models.ac_ode import ACODE
from benchmark.problem import Problem
from benchmark.toy import toy_dataset
problem = Problem(toy_dataset())
ACODE(problem.roster.schema, ACODE.Settings())(*problem.example(20, 6)[:2]).edges.sum().backward()
print(sorted({"dgl", "torch._dynamo", "torch"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['torch']"
