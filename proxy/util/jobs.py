"""Runs background jobs on the event loop."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sized

RESTART_PAUSE_S = 1.0
QUIET_TURNS = 3
"""A request takes about this many turns of the event loop to get from its socket to a batch."""
MOST_TURNS = 12
FULL_BATCH = 64

Job = Callable[[], Awaitable[object]]

log = logging.getLogger("runic")


async def _repeat(job: Job) -> None:
    while True:
        try:
            await job()
        except Exception:
            log.exception("a background job failed, and starts again")
            await asyncio.sleep(RESTART_PAUSE_S)


@contextlib.asynccontextmanager
async def in_background(*jobs: Job) -> AsyncIterator[None]:
    """Run each job over and over during the block. A job must therefore wait for its work."""
    tasks = [asyncio.create_task(_repeat(job)) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def every(seconds: float, work: Callable[[], object]) -> Job:
    """Make a job that pauses for so long, and then does the work."""

    async def job() -> None:
        await asyncio.sleep(seconds)
        if inspect.isawaitable(result := work()):
            await result

    return job


async def let_batch_fill(batch: Sized) -> None:
    """Give way to the requests that are already here, for as long as they keep joining the batch."""
    size, quiet = len(batch), 0
    for _ in range(MOST_TURNS):
        if quiet == QUIET_TURNS or size >= FULL_BATCH:
            return
        await asyncio.sleep(0)
        size, quiet = len(batch), quiet + 1 if len(batch) == size else 0
