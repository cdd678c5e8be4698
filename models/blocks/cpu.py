"""When an operation leaves plain torch for a faster form that only a CPU has."""

import ctypes
import platform
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

LARGE = 8192
"""From this many rows on, the faster forms repay their overhead. Smaller runs never load or compile them."""


def is_large(tensor: Tensor, rows: int | None = None) -> bool:
    return (
        (tensor.shape[0] if rows is None else rows) >= LARGE and tensor.is_cpu and torch.backends.mkldnn.is_available()
    )


def run(kernel: str, *arguments: Tensor | float) -> None:
    """Call a function of kernels.py on torch's number of threads. It writes its results into its last arguments."""
    kernels = _kernels()
    kernels.use_threads(torch.get_num_threads())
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
    kernels.use_threads(threads)
    torch.set_num_threads(threads)
    return kernels
