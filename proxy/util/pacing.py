"""Long work that nobody's model call waits for, done so that it leaves the process to its callers."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

WORK_SLICE_S = 0.001
LONGEST_REST_S = 0.05

P = ParamSpec("P")
T = TypeVar("T")

_thread = ThreadPoolExecutor(1, "runic-aside")


async def aside(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """On a thread of its own, so that no request's body ever queues behind a search."""
    return await asyncio.wrap_future(_thread.submit(work, *args, **kwargs))


def paced(items: Iterable[T]) -> Iterator[T]:
    """Rests as long as it works: beside a busy thread, each socket call waits 5 ms for the GIL."""
    began = time.perf_counter()
    for item in items:
        yield item
        if (worked_s := time.perf_counter() - began) > WORK_SLICE_S:
            time.sleep(min(worked_s, LONGEST_REST_S))
            began = time.perf_counter()
