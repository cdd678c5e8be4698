"""Overlap the stages of reading. Decompression, Polars and NumPy all release the GIL."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(items: Iterable[Item], ahead: int = 2) -> Generator[Item, None, None]:
    """The same items, made by another thread that stays a few ahead. No item may be None."""
    iterator = iter(items)
    pool = ThreadPoolExecutor(1)
    try:
        pending = [pool.submit(next, iterator, None) for _ in range(ahead)]
        while (item := pending.pop(0).result()) is not None:
            pending.append(pool.submit(next, iterator, None))
            yield item
    finally:
        # A finaliser may run this on any thread, so it must not wait for one.
        pool.shutdown(wait=False, cancel_futures=True)


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 2
) -> Generator[Result, None, None]:
    """As `map`, a few items at a time. `Executor.map` would take in all of them at once."""
    with ThreadPoolExecutor(threads) as pool:
        pending: list[Future[Result]] = []
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.pop(0).result()
        while pending:
            yield pending.pop(0).result()
