import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features
from scipy.linalg import expm
from torch.testing import assert_close
from torchdiffeq import odeint

from benchmark.models.blocks.dense import Dropout, LastOfGRU, linear
from benchmark.models.blocks.edge_layers import pair_scores
from benchmark.models.blocks.edges import Edges
from benchmark.models.blocks.solvers import integrate

A = torch.tensor([[-1.0, 2.0], [-2.0, -0.5]])
START = torch.tensor([[1.0, 0.0], [0.5, -1.0]])


def test_euler_is_the_hand_written_loop_and_torchdiffeqs():
    z = START
    for _ in range(4):
        z = z + (z @ A).tanh() / 4
    got = integrate(lambda y: (y @ A).tanh(), START, 1, 4, "euler")
    assert_close(got, z)
    theirs = odeint(
        lambda _, y: (y @ A).tanh(), START, torch.tensor([0.0, 1]), method="euler", options={"step_size": 0.25}
    )
    assert_close(got, theirs[1])


@pytest.mark.parametrize(("solver", "error"), [("euler", 0.1), ("midpoint", 5e-3), ("rk4", 1e-5), ("dopri5", 1e-3)])
def test_each_solver_nears_the_exact_solution_as_its_order_says(solver, error):
    exact = START.numpy() @ expm(A.numpy())
    assert np.abs(integrate(lambda y: y @ A, START, 1, 16, solver).numpy() - exact).max() < error


def test_dropout_drops_independently_at_its_rate_and_keeps_the_mean(form):
    torch.manual_seed(0)
    x, dropout = torch.ones(4000, 64, requires_grad=True), Dropout(0.2)
    first, second = dropout(x), dropout(x)
    assert first.unique().tolist() == [0, 1.25]
    dropped, again = first == 0, second == 0
    assert dropped.float().mean(0).sub(0.2).abs().max() < 0.03
    for both in (dropped & again, dropped[1:] & dropped[:-1], dropped[:, 1:] & dropped[:, :-1]):
        assert float(both.float().mean()) == pytest.approx(0.04, abs=0.002)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert dropout.eval()(x) is x


def test_the_gru_is_torchs_when_saturated_and_passes_on_a_nan(form):
    torch.manual_seed(0)
    gru, sequence = LastOfGRU(3, 20), torch.randn(4, 6, 3) * torch.logspace(-2, 4, 6)[:, None]
    sequence[1, 0, 0] = torch.nan
    assert_close(gru(sequence), gru.cell(sequence)[1][0], equal_nan=True)


@settings(max_examples=40)
@given(rows=st.integers(0, 900), left=st.integers(1, 80), right=st.integers(0, 80), outputs=st.integers(1, 150))
def test_a_linear_layer_of_any_shape_is_exact(form, rows, left, right, outputs):
    torch.manual_seed(rows)
    shapes = (rows, left), (rows, right), (outputs, left + right), (outputs,), (rows, outputs)
    # Small whole numbers add up without rounding, in any order.
    *inputs, grad = (torch.randint(-3, 4, shape).float().requires_grad_() for shape in shapes)
    got, wanted = (
        linear(inputs[:2], *inputs[2:], relu=True),
        (torch.cat(inputs[:2], 1) @ inputs[2].T + inputs[3]).relu(),
    )
    assert torch.equal(got, wanted)
    assert_close(*(torch.autograd.grad(out, inputs, grad) for out in (got, wanted)), rtol=0, atol=0)


@settings(max_examples=10)
@given(steps=st.integers(1, 4), rows=st.integers(1, 900), inputs=st.integers(1, 20), hidden=st.integers(1, 40))
def test_the_grus_gradients_are_torchs(steps, rows, inputs, hidden):
    torch.manual_seed(rows)
    gru, sequence = LastOfGRU(inputs, hidden), torch.randn(steps, rows, inputs, requires_grad=True)
    grad, leaves = torch.randn(rows, hidden), [sequence, *gru.parameters()]
    outs = gru(sequence), gru.cell(sequence)[1][0]
    assert_close(*(torch.autograd.grad(out, leaves, grad) for out in outs), rtol=1e-4, atol=1e-4)


def test_double_precision_is_kept():
    x, weight = torch.randn(2, 300, 300, dtype=torch.float64)
    assert_close(linear(x, weight), x @ weight.T)


MISTAKES = {
    "too few inputs": lambda edges, x: linear(x, torch.ones(9, 5)),
    "parts of unequal length": lambda edges, x: linear([x, x[1:]], torch.ones(9, 8)),
    "a short bias": lambda edges, x: linear(x, torch.ones(9, 4), torch.ones(3)),
    "mixed precision": lambda edges, x: linear(x, torch.ones(9, 4).double()),
    "a narrow sequence": lambda edges, x: LastOfGRU(5, 3)(x[None]),
    "too few values": lambda edges, x: edges.sum(x[:5]),
    "too few weights": lambda edges, x: edges.sum(x, torch.ones(3)),
    "too few keys": lambda edges, x: edges.dots(x[:, None], x[:5, None]),
    "too few scores": lambda edges, x: edges.softmax(x[:5]),
    "an end past the rows": lambda edges, x: Edges.between(edges.source.rows, edges.source.rows + 1, 10).softmax(x),
    "a negative end": lambda edges, x: Edges.between(edges.source.rows - 1, edges.source.rows, 10).sum(x),
    "short ends": lambda edges, x: pair_scores(edges, x, x, x[:5], torch.ones(2, 8), torch.ones(2)),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_plugins_mistake_is_an_error_and_reads_no_stray_memory(mistake, form):
    with pytest.raises((RuntimeError, IndexError)):
        MISTAKES[mistake](Edges.between(torch.arange(10), torch.arange(10), 10), torch.ones(10, 4))


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", ""])
def test_the_product_on_narrower_vectors(features, tmp_path):
    if features and "+avx2" not in get_host_cpu_features().split(","):
        pytest.skip("This CPU has no AVX2.")
    code = """
import torch
from benchmark.models.blocks.dense import linear
from benchmark.models.blocks.kernels import register_tiles
x, weight = torch.randint(9, (1001, 33)).float(), torch.randint(9, (79, 33)).float()
assert register_tiles.LANES < 16 and torch.equal(linear(x, weight), x @ weight.T)
"""
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | cpu | {"OMP_NUM_THREADS": "1"}, check=True)
