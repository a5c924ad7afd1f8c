"""A server's resident memory while something is done."""

import asyncio
from collections.abc import Awaitable
from time import perf_counter
from typing import NamedTuple

from benchmarks.throughput.servers import Server

SAMPLE_S = 0.005


class Footprint(NamedTuple):
    before_bytes: int
    peak_bytes: int
    seconds: float

    @property
    def growth_bytes(self) -> int:
        return self.peak_bytes - self.before_bytes


async def timed(work: Awaitable[object]) -> float:
    started = perf_counter()
    await work
    return perf_counter() - started


async def footprint(server: Server, work: Awaitable[object]) -> Footprint:
    before = peak = server.memory_bytes()
    task = asyncio.create_task(timed(work))
    try:
        while not task.done():
            await asyncio.wait([task], timeout=SAMPLE_S)
            peak = max(peak, server.memory_bytes())
    finally:
        task.cancel()
        await asyncio.wait([task])
    return Footprint(before, peak, task.result())
