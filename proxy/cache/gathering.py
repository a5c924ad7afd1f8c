"""Lets a batch fill before its trip to the store, with no timer."""

import asyncio
from collections.abc import Sized

QUIET_TURNS = 3
"""A request takes about this many turns of the event loop to get from its socket to a batch."""
MOST_TURNS = 12
ENOUGH = 64


async def gather(batch: Sized) -> None:
    """Give way to the requests that are already here, for as long as they keep joining."""
    size, quiet = len(batch), 0
    for _ in range(MOST_TURNS):
        if quiet == QUIET_TURNS or size >= ENOUGH:
            return
        await asyncio.sleep(0)
        size, quiet = len(batch), quiet + 1 if len(batch) == size else 0
