"""When an operation leaves plain torch for a faster form that only a CPU has."""

import ctypes
import os
import platform
from functools import cache
from threading import get_ident
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

LARGE = 8192
"""From this many rows on, the faster forms repay their overhead. Smaller runs never load or compile them."""

# oneDNN keeps code for its last 1,024 shapes. Most samples bring new ones, so that would only fill the heap.
for _capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_capacity, "64")


def is_large(tensor: Tensor, rows: int | None = None) -> bool:
    return (
        (tensor.shape[0] if rows is None else rows) >= LARGE and tensor.is_cpu and torch.backends.mkldnn.is_available()
    )


class Fused(Function):
    """An operation with a backward pass of its own."""

    @classmethod
    def tensor(cls, *arguments: Any) -> Tensor:
        return cls.apply(*arguments)  # type: ignore[no-any-return, no-untyped-call]


def run(kernel: str, *arguments: Tensor | float) -> None:
    """Call a function of kernels.py on torch's number of threads. It writes its results into its last arguments."""
    kernels = _kernels()
    kernels.use_threads(torch.get_num_threads(), get_ident())
    arrays = (each.detach().contiguous().numpy() if isinstance(each, Tensor) else each for each in arguments)
    getattr(kernels, kernel)(*arrays)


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
def _kernels() -> ModuleType:
    threads = torch.get_num_threads()
    from benchmark.models.blocks import kernels

    # Numba shares torch's OpenMP pool, and resizes it on starting.
    kernels.use_threads(threads, get_ident())
    torch.set_num_threads(threads)
    return kernels
