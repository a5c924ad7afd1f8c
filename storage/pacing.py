"""Runs the store's CPU work, such as compression, in short stretches or on a thread."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

STRETCH_BYTES = 256 * 1024
"""About a millisecond of compressing."""
ROW_BYTES = 1024
"""What a row of numbers counts as."""

T = TypeVar("T")
R = TypeVar("R")


async def map_paced(
    work: Callable[[T], R], items: Iterable[T], size_of: Callable[[T], int] = lambda _: ROW_BYTES
) -> list[R]:
    """Apply `work` to each item. Small items stay on the loop, where they need not wait for the GIL."""
    results, stretch = [], 0
    for item in items:
        size = size_of(item)
        if size > STRETCH_BYTES:
            results.append(await asyncio.to_thread(work, item))
            continue
        if (stretch := stretch + size) > STRETCH_BYTES:
            await asyncio.sleep(0)
            stretch = size
        results.append(work(item))
    return results
