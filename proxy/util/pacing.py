"""Long work that no model call waits for, done so that it leaves the process to its callers."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

LONGEST_REST_S = 0.05

P = ParamSpec("P")
T = TypeVar("T")


class Lane:
    """A thread for one kind of work, so that neither another kind nor a request's body queues behind it."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"runic-{name}")

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, *args, **kwargs))


promptly = Lane("compare")
"""For the short steps that a refused caller waits for."""
aside = Lane("explain")
"""For the reports that explain misses."""
browsing = Lane("browse")
"""For searching entries and showing them."""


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
