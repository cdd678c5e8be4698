"""Layers that treat each row alone: torch's own, with a faster form for many rows on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.nn import functional

from benchmark.models.blocks import cpu


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, add: Tensor | None = None, relu: bool = False
) -> Tensor:
    """`x @ weight.T + bias + add`, and then a ReLU if asked. `x` is [rows, inputs]."""
    if _suits_onednn(x, weight):
        return _Linear.apply(x, weight, bias, add, relu)  # type: ignore[no-any-return]
    out = functional.linear(x, weight, bias)
    out = out if add is None else out + add
    return out.relu() if relu else out


def tanh(x: Tensor) -> Tensor:
    """torch's tanh is ten times slower than its sigmoid on some CPUs."""
    return (2 * x).sigmoid_().mul(2).sub_(1) if cpu.is_large(x) else x.tanh()


class Linear(nn.Linear):
    def forward(self, x: Tensor, *, add: Tensor | None = None, relu: bool = False) -> Tensor:
        return linear(x, self.weight, self.bias, add=add, relu=relu)

    @property
    def affine(self) -> Tensor:
        """`[weight, bias]`. A weighted sum of this layer's outputs is `affine @ [sum of w * input, sum of w]`."""
        return torch.cat([self.weight, self.bias[:, None]], 1)


class MLP(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Linear(inputs, hidden), Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.second.forward(self.first.forward(x, relu=True))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        if cpu.is_large(x):
            return _Dropout.apply(x, int(torch.randint(2**62, ())), self.p)  # type: ignore[no-any-return]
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
            state = _Gates.apply(linear(x, input_weight, input_bias), from_state, state)
        return state


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """oneDNN multiplies up to twice as fast as torch's BLAS, but prepares code for each new shape."""
    work = len(x) * weight.numel() // (64 * 64)
    return cpu.is_large(x, 2 * work) and len(x) > 0 and len(weight) > 1 and torch.backends.mkldnn.is_available()


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "")  # type: ignore[no-any-return]


def _outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`. oneDNN wants its left side in rows, so the narrower side is turned."""
    if left.shape[1] > right.shape[1]:
        return _outer_sum(right, left).T
    turned = left.new_empty(left.shape[1], len(left))
    cpu.run("transpose", left, turned)
    return _product(turned, right.T)


class _Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, add: Tensor | None, relu: bool) -> Tensor:
        x, weight, bias = x.contiguous(), weight.contiguous(), None if bias is None else bias.contiguous()
        if add is None:
            out = _product(x, weight, bias, "relu" if relu else "none")
        else:
            out = torch.ops.mkldnn._linear_pointwise.binary(x, add.contiguous(), weight, bias, "add")
            out = out.relu_() if relu else out
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight, out), needs = ctx.saved_tensors, ctx.needs_input_grad
        grad = (grad if out is None else torch.ops.aten.threshold_backward(grad, out, 0)).contiguous()
        return (
            _product(grad, weight.T) if needs[0] else None,
            _outer_sum(grad, x) if needs[1] else None,
            grad.sum(0) if needs[2] else None,
            grad if needs[3] else None,
            None,
        )


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, rate: float) -> Tensor:
        ctx.seed, ctx.rate = seed, rate
        out = x.new_empty(x.shape)
        cpu.run("dropout", seed, rate, x.flatten(), out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Dropout.apply(grad, ctx.seed, ctx.rate), None, None


class _Gates(Function):
    """A GRU step after its two products. The gates overwrite `from_input`, which nothing else reads."""

    @staticmethod
    def forward(ctx: Any, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        gates, from_state = from_input.unflatten(1, (3, -1)), from_state.unflatten(1, (3, -1))
        out = torch.empty_like(state)
        cpu.run("gru_gates", gates, from_state, state, out)
        ctx.save_for_backward(gates, from_state, state)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        to_input, to_state, to_previous = map(torch.empty_like, ctx.saved_tensors)
        cpu.run("gru_gates_backward", *ctx.saved_tensors, grad, to_input, to_state, to_previous)
        return to_input.flatten(1), to_state.flatten(1), to_previous
