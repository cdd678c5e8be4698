"""Layers that treat each row alone: torch's own, with a faster form on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark.models.blocks import cpu

LEAST_PRODUCTS = 400_000
"""Multiplications from which a kernel repays its call."""
LEAST_FOR_SIGMOID = 8192
_NO_ROWS = torch.empty(0, 0)


def linear(x: Tensor | Sequence[Tensor], weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`x @ weight.T + bias`, and then a ReLU if asked. `x` is [rows, inputs], or such parts to be read side by side."""
    left, *rest = (x,) if isinstance(x, Tensor) else x
    rows, size = left.shape[0], weight.numel()
    if rows * size >= LEAST_PRODUCTS and size <= cpu.MOST_WEIGHTS:
        right = rest[0] if len(rest) == 1 else torch.cat(rest, 1) if rest else left.new_empty(rows, 0)
        outputs, widths = weight.shape[0], (left.shape[-1], right.shape[-1])
        shift = left.new_zeros(outputs) if bias is None else bias
        parts = (left, (rows, widths[0])), (right, (rows, widths[1]))
        if cpu.takes(*parts, (weight, (outputs, sum(widths))), (shift, (outputs,))):
            return _Linear.tensor(left, right, weight, shift, relu)
    out = functional.linear(torch.cat([left, *rest], 1) if rest else left, weight, bias)
    return out.relu() if relu else out


def tanh(x: Tensor) -> Tensor:
    """torch's tanh is ten times slower than its sigmoid on some CPUs."""
    return (2 * x).sigmoid_().mul(2).sub_(1) if x.is_cpu and x.numel() >= LEAST_FOR_SIGMOID else x.tanh()


class Linear(nn.Linear):
    def forward(self, x: Tensor | Sequence[Tensor], *, relu: bool = False) -> Tensor:
        return linear(x, self.weight, self.bias, relu=relu)

    @property
    def affine(self) -> Tensor:
        """`[weight, bias]`. A weighted sum of this layer's outputs is `affine @ [sum of w * input, sum of w]`."""
        return torch.cat([self.weight, self.bias[:, None]], 1)


class MLP(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Linear(inputs, hidden), Linear(hidden, outputs)

    def forward(self, x: Tensor | Sequence[Tensor]) -> Tensor:
        return self.second.forward(self.first.forward(x, relu=True))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        if cpu.takes((x, x.shape)):
            return _Dropout.tensor(x, int(torch.randint(2**62, ())), self.p)
        return super().forward(x)


class LastOfGRU(nn.Module):
    """The last state of a GRU that starts from zero: [steps, rows, inputs] -> [rows, hidden]."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.cell = nn.GRU(inputs, hidden)

    def forward(self, sequence: Tensor) -> Tensor:
        input_weight, state_weight, input_bias, state_bias = self.cell.parameters()
        d, inputs, (steps, rows) = self.cell.hidden_size, self.cell.input_size, sequence.shape[:2]
        fits = steps and state_weight.numel() <= cpu.MOST_WEIGHTS
        if not (fits and cpu.takes((sequence, (steps, rows, inputs)), (input_weight, (3 * d, inputs)))):
            return self.cell.forward(sequence)[1].squeeze(0)
        # The kernel has the candidate's terms at the two ends, and the gates between them.
        bias = functional.pad(input_bias.roll(d), (0, d)) + functional.pad(state_bias, (d, 0))
        return _GRU.tensor(sequence, input_weight.roll(d, 0), state_weight, bias)


class _Linear(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        out = left.new_empty(left.shape[0], weight.shape[0])
        cpu.run("linear", left, right, weight, bias, relu, out)
        ctx.save_for_backward(left, right, weight, out if relu else _NO_ROWS)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        saved, needs = ctx.saved_tensors, ctx.needs_input_grad
        to_parts = [grad.new_empty(saved[i].shape) if needs[i] else None for i in range(2)]
        to_weights = grad.new_empty(saved[2].shape), grad.new_empty(grad.shape[1])
        cpu.run(
            "linear_backward", *saved, grad, *(_NO_ROWS if each is None else each for each in to_parts), *to_weights
        )
        return *to_parts, *to_weights, None


class _Dropout(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, rate: float) -> Tensor:
        ctx.seed, ctx.rate = seed, rate
        out = x.new_empty(x.shape)
        cpu.run("dropout", seed, rate, x.flatten(), out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Dropout.tensor(grad, ctx.seed, ctx.rate), None, None


class _GRU(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, sequence: Tensor, input_weight: Tensor, state_weight: Tensor, bias: Tensor) -> Tensor:
        out = sequence.new_empty(sequence.shape[1], state_weight.shape[1])
        cpu.run("gru", sequence, input_weight, state_weight, bias, out)
        ctx.save_for_backward(sequence, input_weight, state_weight, bias)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        to_inputs = tuple(grad.new_empty(each.shape) for each in ctx.saved_tensors)
        cpu.run("gru_backward", *ctx.saved_tensors, grad, *to_inputs)
        return to_inputs
