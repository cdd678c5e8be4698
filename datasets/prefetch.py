"""Overlap the stages of reading. Decompression, Polars and NumPy all release the GIL."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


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
