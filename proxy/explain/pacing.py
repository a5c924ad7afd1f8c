"""Where searches run, so that they leave the process to its callers."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

LONGEST_REST_S = 0.05

P = ParamSpec("P")
T = TypeVar("T")

_comparisons = ThreadPoolExecutor(1, "runic-compare")
_reports = ThreadPoolExecutor(1, "runic-explain")


async def promptly(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For the short steps that a refused caller waits for. No report is ever ahead of them."""
    return await asyncio.wrap_future(_comparisons.submit(work, *args, **kwargs))


async def aside(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For reports. No request's body ever queues behind one."""
    return await asyncio.wrap_future(_reports.submit(work, *args, **kwargs))


def paced(items: Iterable[T], work_s: float = 0.001, rest: float = 1.0) -> Iterator[T]:
    """Rests for a share of its working time: beside a busy thread, a socket call waits 5 ms for the GIL."""
    began = time.perf_counter()
    for item in items:
        yield item
        if (worked_s := time.perf_counter() - began) > work_s:
            time.sleep(min(worked_s * rest, LONGEST_REST_S))
            began = time.perf_counter()


def briskly(items: Iterable[T]) -> Iterator[T]:
    """Rests just long enough to hand over the GIL."""
    return paced(items, work_s=0.002, rest=0.02)
