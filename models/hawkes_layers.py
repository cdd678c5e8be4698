"""The learned parts of `hawkes`."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from benchmark.models.hawkes_inputs import SCALES, Inputs
from benchmark.models.memory import HALF_LIVES

WIDEST_GATE = 15.0
FAINT_VARIANCE = 0.3
CARRIES_ON, PIVOTS, AGAIN, VICTIM, OWN_VICTIM = range(5)
"""The columns of `Kernels`."""


def bounded(states: Tensor) -> Tensor:
    """A layer norm that leaves faint states faint. Gates are exponential, so loud ones make training erratic."""
    return nn.functional.layer_norm(states, states.shape[1:], eps=FAINT_VARIANCE)


class Gates(nn.Linear):
    """Positive factors, which start at their priors whatever the input."""

    def __init__(self, inputs: int, priors: Iterable[float]) -> None:
        prior = torch.tensor(list(priors))
        super().__init__(inputs, len(prior))
        self.prior: Tensor
        self.register_buffer("prior", prior, persistent=False)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.01)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, inputs] -> [gates, rows]"""
        logits = torch.addmm(self.bias[:, None], self.weight, x.T)
        return logits.clamp(-WIDEST_GATE, WIDEST_GATE).exp() * self.prior[:, None]


class Kernels(nn.Module):
    """Learned mixtures of the half-lives: three give attacks a window, and two give counts to take shares of."""

    def __init__(self) -> None:
        super().__init__()
        self.mixture = nn.Parameter(torch.zeros(SCALES, 5))
        to_rate = 1 - 0.5 ** (1 / torch.tensor(HALF_LIVES))
        self.unit: Tensor
        self.register_buffer("unit", torch.stack([to_rate] * 3 + [torch.ones(SCALES)] * 2, 1), persistent=False)

    def forward(self) -> Tensor:
        """[half-lives, 5]"""
        return (3 * self.mixture).softmax(0) * self.unit


class Messages(nn.Module):
    """One round along the live pairs, in both directions. A maximum does not grow with the size of the network."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.message, self.update = nn.Linear(3 * hidden, 2 * hidden), nn.Linear(2 * hidden, hidden, bias=False)

    def forward(self, h: Tensor, pairs: Tensor, inputs: Inputs) -> Tensor:
        hidden, ends = h.shape[1], inputs.live.T.flatten()
        messages = self.message(torch.cat([pairs, h.index_select(0, ends).view(-1, 2 * hidden)], 1))
        slots = (2 * inputs.live_rows.T + torch.arange(2, device=h.device)).reshape(-1, 1).expand(-1, hidden)
        heard = h.new_zeros(2 * len(inputs.involved), hidden)
        heard = heard.scatter_reduce(0, slots, messages.view(-1, hidden), "amax")
        return h.index_add(0, inputs.involved, self.update(heard.view(-1, 2 * hidden)))
