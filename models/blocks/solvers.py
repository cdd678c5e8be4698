"""Integration of a derivative that does not read the time."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Solver = Literal["euler", "midpoint", "rk4", "dopri5"]


def integrate(derivative: Callable[[Tensor], Tensor], z: Tensor, span: float, steps: int, solver: Solver) -> Tensor:
    """z after `span`, in equal steps. `dopri5` chooses its own."""
    if solver == "euler":
        # torchdiffeq's checks cost more than this step on a small graph, and make a GPU wait.
        for _ in range(steps):
            z = z.add(derivative(z), alpha=span / steps)
        return z

    from torchdiffeq import odeint

    times = torch.linspace(0, span, 2 if solver == "dopri5" else steps + 1, device=z.device)
    path: Tensor = odeint(lambda _, state: derivative(state), z, times, method=solver, rtol=1e-3, atol=1e-4)
    return path[-1]
