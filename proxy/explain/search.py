"""A bounded look through stored params, which leaves the process to its callers."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from proxy import limits
from proxy.explain.values import parse
from proxy.reports.entries import heavy_pages
from storage.interfaces import Cache
from storage.packing import unpack
from storage.records import Entry, Filter

SEARCH_BYTES = 128 * limits.MIB
"""Of unpacked params."""
SEARCHES_AT_ONCE = 4
WORK_SLICE_S = 0.001
LONGEST_REST_S = 0.05

P = ParamSpec("P")
T = TypeVar("T")

_thread = ThreadPoolExecutor(1, "runic-explain")
_turns: WeakKeyDictionary[Cache, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(slots=True)
class Extent:
    """How far a search got."""

    searched: int = 0
    stopped_early: bool = False
    params_missing: bool = False
    unpacked_bytes: int = 0

    def json(self) -> dict[str, Any]:
        return {
            "searched": self.searched,
            "stoppedEarly": self.stopped_early,
            "paramsMissing": self.params_missing,
        }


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


def turn(cache: Cache) -> asyncio.Semaphore:
    """To hold during a search, as each keeps a page and some parsed params in memory."""
    return _turns.setdefault(cache, asyncio.Semaphore(SEARCHES_AT_ONCE))


def _look_through(page: list[Entry], look: Callable[[Entry, Any], None], extent: Extent) -> None:
    for entry in paced(page):
        if extent.searched == limits.EXPLAIN_CANDIDATES or extent.unpacked_bytes >= SEARCH_BYTES:
            extent.stopped_early = True
            return
        extent.searched += 1
        if entry.params is None:
            extent.params_missing = True
        else:
            text = unpack(entry.params)
            extent.unpacked_bytes += len(text)
            look(entry, parse(text))


async def search(
    cache: Cache, where: Filter, look: Callable[[Entry, Any], None], *, before: int | None = None
) -> Extent:
    """Calls `look`, off the event loop, with each of the newest entries and its params."""
    extent = Extent()
    async for page in heavy_pages(cache, where, most=limits.EXPLAIN_CANDIDATES + 1, before=before):
        await aside(_look_through, page, look, extent)
        if extent.stopped_early:
            break
    return extent
