import numpy as np
import pytest
import torch
from scipy.linalg import expm
from torch.testing import assert_close
from torchdiffeq import odeint

from benchmark.models.blocks.dense import Dropout, LastOfGRU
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
