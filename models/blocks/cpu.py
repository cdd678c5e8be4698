"""When an operation leaves plain torch for a kernel that only a CPU has."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

MOST_WEIGHTS = 1 << 19
"""The kernels keep a layer's weights in the cache, and leave larger layers to torch."""


def takes(*inputs: tuple[Tensor, tuple[int, ...]]) -> bool:
    """Whether a kernel can take these tensors, each given with the shape that it must have.

    Kernels check no bounds. All else goes to the torch form, which broadcasts or raises an error as torch does.
    """
    for tensor, shape in inputs:  # noqa: SIM110
        if not (tensor.is_cpu and tensor.dtype is torch.float32 and tensor.shape == shape):
            return False
    return True


class Fused(Function):
    """An operation with a backward pass of its own."""

    @classmethod
    def tensor(cls, *arguments: Any) -> Tensor:
        return cls.apply(*arguments)  # type: ignore[no-any-return, no-untyped-call]


def run(kernel: str, *arguments: Tensor | float) -> None:
    """Call a kernel on torch's number of threads. Gradients must be off, as they are within a `Fused`."""
    arrays = [each.contiguous().numpy() if isinstance(each, Tensor) else each for each in arguments]
    _kernels()(kernel)(*arrays)


def keep_freed_memory() -> None:
    """Stop glibc from handing back a step's memory, which the next step would have to fault in again.

    What earlier runs left behind is handed back now, so that it does not count towards this run's memory.
    """
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, most_mappings = ctypes.CDLL(None), -1, -4
        libc.malloc_trim(0)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(most_mappings, 0)


@cache
def _kernels() -> Callable[[str], Callable[..., None]]:
    # Imported here, so that a run on a GPU never loads the compiler.
    from benchmark.models.blocks.kernels import compiled

    return compiled
