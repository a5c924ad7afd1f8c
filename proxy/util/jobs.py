"""Jobs that run in the background for as long as a block does."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

RESTART_PAUSE_S = 1.0

Job = Callable[[], Awaitable[None]]

log = logging.getLogger("runic")


async def _forever(job: Job) -> None:
    while True:
        try:
            await job()
        except Exception:
            log.exception("a background job failed, and starts again")
            await asyncio.sleep(RESTART_PAUSE_S)


@contextlib.asynccontextmanager
async def in_background(*jobs: Job) -> AsyncIterator[None]:
    """Each job is an endless loop. One that fails is logged and started again."""
    tasks = [asyncio.create_task(_forever(job)) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
