"""Each kernel is compiled on first use, for one thread or for several, and kept on disk."""

import hashlib
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from threading import get_ident
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import torch
from llvmlite.binding import add_symbol
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# A second pool of threads would fight torch's for the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

_KERNELS: dict[str, Callable[..., None]] = {}
_LINKED: dict[str, object] = {}
"""Keeps the machine code alive."""
# Numba notices an edit to a function's own file, but not to the files of the functions that it calls.
_EDITION = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:8]


def kernel(function: F) -> F:
    """For a function that `cpu.run` calls by name."""
    _KERNELS[function.__name__] = function
    return function


def helper(function: F) -> F:
    """For a function that kernels call. It counts no references to its slices, which costs more than a row's work."""
    return cast(F, _jit(function, False, no_cpython_wrapper=True, _nrt=False))


def inlined(function: F) -> F:
    """For a helper that runs for each number or row."""
    return cast(F, _jit(function, False, no_cpython_wrapper=True, _nrt=False, forceinline=True))


def allocating(function: F) -> F:
    """For a helper that makes arrays."""
    return cast(F, _jit(function, False, no_cpython_wrapper=True))


def linked(signature: Any) -> Callable[[F], F]:
    """For a large function of numbers. Numba would compile a helper again within each of its callers."""

    def link(function: F) -> F:
        renamed = _renamed(function, "linked")
        code = _LINKED[function.__name__] = numba.cfunc(signature, cache=True, error_model="numpy")(renamed)
        add_symbol(renamed.__qualname__, code.address)
        return cast(F, numba.types.ExternalFunction(renamed.__qualname__, signature))

    return link


def compiled(name: str) -> Callable[..., None]:
    """The kernel on torch's number of threads."""
    threads = torch.get_num_threads()
    if threads > 1:
        _use_threads(threads, get_ident())
    return _variant(name, threads > 1 and "prange" in _KERNELS[name].__code__.co_names)


@cache
def _variant(name: str, parallel: bool) -> Callable[..., None]:
    # The form for one thread compiles several times as fast, and is all that small graphs need.
    return _jit(_KERNELS[name], parallel, cache=True)


def _jit(function: Callable[..., Any], parallel: bool, **options: bool) -> Callable[..., Any]:
    fastmath = {"reassoc", "contract", "nsz"}
    jit = numba.njit(parallel=parallel, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Callable[..., Any], jit(_renamed(function, "parallel" if parallel else "serial")))


def _renamed(function: Callable[..., Any], form: str) -> FunctionType:
    """A copy whose name keeps its files in Numba's cache apart from those of other forms and editions."""
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{form}_{_EDITION}"
    return copy


@lru_cache(maxsize=1)
def _use_threads(count: int, caller: int) -> None:
    """Numba keeps this number for each calling thread, and is slow to set it."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    # Numba shares torch's OpenMP pool, and resizes it on starting.
    torch.set_num_threads(count)
