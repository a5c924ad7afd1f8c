"""Runs long work on threads, so that the event loop goes on serving."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from proxy.limits import INLINE_WORK_BYTES, MIB

HUGE_BYTES = 4 * MIB
"""Parsing can take many times a body's size in memory, so larger ones take turns on a thread of their own."""
LONGEST_REST_S = 0.05

P = ParamSpec("P")
T = TypeVar("T")


class WorkThread:
    """A thread for one kind of work, so that no other kind queues behind it."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"runic-{name}")

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, *args, **kwargs))


_on_large_thread, _on_huge_thread = WorkThread("large"), WorkThread("huge")
on_refusal_thread = WorkThread("refusal")
"""For the short steps that a refused caller waits for."""
on_explain_thread = WorkThread("explain")
on_search_thread = WorkThread("search")


async def offload_if_large(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do work on a body of this size: at once if it is small, or else on a thread."""
    if size <= INLINE_WORK_BYTES:
        return work(*args, **kwargs)
    return await (_on_huge_thread if size > HUGE_BYTES else _on_large_thread)(work, *args, **kwargs)


def with_rests(items: Iterable[T], work_s: float = 0.001, rest: float = 1.0) -> Iterator[T]:
    """Iterate, resting for a share of the working time: beside a busy thread, a socket call waits 5 ms."""
    began = time.perf_counter()
    for item in items:
        yield item
        if (worked_s := time.perf_counter() - began) > work_s:
            time.sleep(min(worked_s * rest, LONGEST_REST_S))
            began = time.perf_counter()


def with_short_rests(items: Iterable[T]) -> Iterator[T]:
    """Iterate, resting just long enough to hand over the GIL."""
    return with_rests(items, work_s=0.002, rest=0.02)
