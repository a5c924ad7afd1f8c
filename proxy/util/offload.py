"""Keeps work on large bodies off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from proxy.limits import INLINE_WORK_BYTES, MIB

P = ParamSpec("P")
T = TypeVar("T")

# Parsing can take many times a body's size in memory, so huge bodies take turns. They have a thread of
# their own, so that a merely large one never queues behind them.
HUGE_BYTES = 4 * MIB
_huge = ThreadPoolExecutor(1, "runic-huge")
_large = ThreadPoolExecutor(1, "runic-large")


async def offload_if_large(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    if size <= INLINE_WORK_BYTES:
        return work(*args, **kwargs)
    return await asyncio.wrap_future((_huge if size > HUGE_BYTES else _large).submit(work, *args, **kwargs))
