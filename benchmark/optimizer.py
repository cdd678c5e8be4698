"""AdamW through torch's fused kernel. The class in `torch.optim` loads the compiler, a second in every process."""

from collections.abc import Iterable

import torch
from torch import Tensor


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        self._parameters, self._learning_rate, self._weight_decay = list(parameters), learning_rate, weight_decay
        self._steps = torch.zeros(len(self._parameters), device=self._parameters[0].device)
        self._state = [
            (torch.zeros_like(p), torch.zeros_like(p), steps)
            for p, steps in zip(self._parameters, self._steps.unbind(), strict=True)
        ]

    @property
    def state(self) -> list[Tensor]:
        """Each parameter's two moments and its number of steps."""
        return [each for state in self._state for each in state]

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        used = [
            (p, p.grad, *state) for p, state in zip(self._parameters, self._state, strict=True) if p.grad is not None
        ]
        parameters, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        for count in [self._steps] if len(used) == len(self._state) else steps:
            count.add_(1)
        torch._fused_adamw_(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            amsgrad=False,
            maximize=False,
            lr=self._learning_rate,
            weight_decay=self._weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
        )
