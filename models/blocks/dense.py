"""Layers that treat each row alone: torch's own, with a faster form for many rows on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark.models.blocks import cpu

WIDE = 2048
"""Weights from which oneDNN repays the code that it prepares for each new shape."""
# Not a power of two, whose rows would all fall in the same sets of the cache.
OUTER_ROWS = 4080


def linear(x: Tensor | Sequence[Tensor], weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`x @ weight.T + bias`, and then a ReLU if asked. `x` is [rows, inputs], or such parts to be read side by side."""
    parts = (x,) if isinstance(x, Tensor) else x
    if _is_heavy(parts[0], weight):
        return _Linear.tensor(weight, bias, relu, *parts)
    out = functional.linear(_joined(parts), weight, bias)
    return out.relu() if relu else out


def tanh(x: Tensor) -> Tensor:
    """torch's tanh is ten times slower than its sigmoid on some CPUs."""
    return (2 * x).sigmoid_().mul(2).sub_(1) if cpu.is_large(x, x.numel()) else x.tanh()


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
        if cpu.is_large(x, x.numel() // 16):
            return _Dropout.tensor(x, int(torch.randint(2**62, ())), self.p)
        return super().forward(x)


class LastOfGRU(nn.Module):
    """The last state of a GRU that starts from zero: [steps, rows, inputs] -> [rows, hidden]."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.cell = nn.GRU(inputs, hidden)

    def forward(self, sequence: Tensor) -> Tensor:
        if not cpu.is_large(sequence, sequence.shape[0] * sequence.shape[1]):
            return self.cell.forward(sequence)[1].squeeze(0)
        input_weight, state_weight, input_bias, state_bias = self.cell.parameters()
        state = sequence.new_zeros(sequence.shape[1], self.cell.hidden_size)
        for step, x in enumerate(sequence.unbind()):
            from_state = linear(state, state_weight, state_bias) if step else state_bias.expand(len(x), -1).contiguous()
            state = _Gates.tensor(linear(x, input_weight, input_bias), from_state, state)
        return state


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`linear` without gradients. oneDNN multiplies up to twice as fast as torch's BLAS."""
    if weight.numel() < WIDE:
        out = functional.linear(x, weight, bias)
        return out.relu_() if relu else out
    activation = "relu" if relu else "none"
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "")  # type: ignore[no-any-return]


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right` without gradients. oneDNN wants its left side in rows, so the narrower side is turned."""
    if left.shape[1] > right.shape[1]:
        return outer_sum(right, left).T
    # Whole tiles have one shape, whatever the number of rows.
    whole = len(left) - len(left) % OUTER_ROWS
    total, turned = left[whole:].T @ right[whole:], left.new_empty(left.shape[1], OUTER_ROWS)
    for first in range(0, whole, OUTER_ROWS):
        cpu.run("transpose", left[first : first + OUTER_ROWS], turned)
        total += product(turned, right[first : first + OUTER_ROWS].contiguous().T)
    return total


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(tuple(parts), 1)


def _is_heavy(x: Tensor, weight: Tensor) -> bool:
    return cpu.is_large(x, x.shape[0] * max(weight.numel() // WIDE, 1)) and weight.shape[0] > 1


class _Linear(cpu.Fused):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, relu: bool, *parts: Tensor) -> Tensor:
        out = product(_joined(parts), weight.contiguous(), None if bias is None else bias.contiguous(), relu)
        ctx.save_for_backward(weight, out if relu else None, *parts)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (weight, out, *parts), needs = ctx.saved_tensors, ctx.needs_input_grad
        grad = (grad if out is None else torch.ops.aten.threshold_backward(grad, out, 0)).contiguous()
        columns = zip(weight.split([part.shape[1] for part in parts], 1), needs[3:], strict=True)
        return (
            outer_sum(grad, _joined(parts)) if needs[0] else None,
            grad.sum(0) if needs[1] else None,
            None,
            *(product(grad, each.T.contiguous()) if needed else None for each, needed in columns),
        )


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


class _Gates(cpu.Fused):
    """A GRU step after its two products. The gates overwrite `from_input`, which nothing else reads."""

    @staticmethod
    def forward(ctx: Any, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        out = torch.empty_like(state)
        cpu.run("gru_gates", from_input, from_state, state, out)
        ctx.save_for_backward(from_input.unflatten(1, (3, -1)), from_state.unflatten(1, (3, -1)), state)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        to_input, to_state, to_previous = map(torch.empty_like, ctx.saved_tensors)
        cpu.run("gru_gates_backward", *ctx.saved_tensors, grad, to_input, to_state, to_previous)
        return to_input.flatten(1), to_state.flatten(1), to_previous
