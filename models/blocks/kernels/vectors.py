"""Small steps that the compiler turns into vector instructions. All pass on a NaN. The first array sets the length."""

from typing import Any

import numpy as np

from benchmark.models.blocks.kernels.compiling import Array, helper, inlined

f32 = np.float32


@inlined
def exp(x: Any) -> Any:
    """2^n times a Taylor series in the rest. Unlike libm's, this runs on vectors."""
    x = f32(-80) if x < -80 else f32(80) if x > 80 else x
    n = np.rint(x * f32(1.442695041))
    r = x - n * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * np.int32((np.int32(n if n == n else 0) + 127) << 23).view(np.float32)


@inlined
def sigmoid(x: Any) -> Any:
    return f32(1) / (f32(1) + exp(-x))


@inlined
def copy(values: Array, out: Array) -> None:
    for j in range(len(values)):
        out[j] = values[j]


@inlined
def add_scaled(scale: Any, values: Array, out: Array) -> None:
    for j in range(len(values)):
        out[j] += scale * values[j]


@inlined
def dot(left: Array, right: Array) -> Any:
    total = f32(0)
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@helper
def clear(values: Array) -> None:
    flat = values.flat
    for j in range(values.size):
        flat[j] = 0


@helper
def keep_active(grad: Array, activated: Array, out: Array) -> None:
    """The gradient before a ReLU."""
    terms, signs, flat = grad.flat, activated.flat, out.flat
    for j in range(grad.size):
        term = terms[j]
        flat[j] = term if signs[j] > 0 else f32(0)
