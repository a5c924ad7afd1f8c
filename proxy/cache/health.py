"""Tracks which uses of the store are failing, and limits how long anyone waits for it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator

from proxy import limits
from storage.interfaces import StoreError

READ = "read"
WRITE = "write to"
SPILL = "keep a spill file for"
CLAIM = "claim calls in"
TICK_S = 0.05

log = logging.getLogger("runic")


class Health:
    """The activities that are failing, each named to complete "cannot … the store"."""

    def __init__(self, store_is_busy: Callable[[], bool] = bool, *, reads_can_hang: bool = True) -> None:
        """Reads of a local file cannot hang as a server's can, so they are always waited for."""
        self.faults: dict[str, str] = {}
        """The cause of each failure, by activity."""
        self.stalled: set[str] = set()
        """The activities that have timed out. Nobody waits for one until it has recovered."""
        self.on_slow: Callable[[], object] = bool
        """Called while anything waits. The writer then tries a commit, so a dead store costs one wait."""
        self._store_is_busy = store_is_busy
        self._reads_can_hang = reads_can_hang

    def fail(self, activity: str, cause: str | Exception) -> None:
        if activity not in self.faults:
            trace = None if isinstance(cause, str | StoreError) else cause
            log.warning("cannot %s the store, and will keep trying: %s", activity, cause, exc_info=trace)
        self.faults[activity] = str(cause)

    def stall(self, activity: str) -> None:
        self.stalled.add(activity)
        if activity not in self.faults:
            self.fail(activity, "it does not answer in time")

    def recover(self, activity: str) -> None:
        if self.faults.pop(activity, None) is not None:
            self.stalled.discard(activity)
            log.warning("can %s the store again", activity)

    @contextlib.contextmanager
    def on_timeout(self, give_up: Callable[[], None]) -> Iterator[None]:
        """Call `give_up` once the block has waited `STORE_WAIT_S`, not counting our own work in the store."""
        loop, left_s = asyncio.get_running_loop(), limits.STORE_WAIT_S
        timer: asyncio.TimerHandle

        def tick(since: float) -> None:
            nonlocal left_s, timer
            self.on_slow()
            if WRITE in self.faults or not self._store_is_busy():
                # A tick that comes very late tells of this process, and not of the store.
                left_s -= min(loop.time() - since, 4 * TICK_S)
            if left_s > 0:
                timer = loop.call_later(min(TICK_S, left_s), tick, loop.time())
            else:
                give_up()

        timer = loop.call_later(TICK_S, tick, loop.time())
        try:
            yield
        finally:
            timer.cancel()

    @contextlib.asynccontextmanager
    async def time_limit(self, activity: str | None = None) -> AsyncIterator[None]:
        """Raise StoreError if the block waits too long for the store, and mark the activity as stalled."""
        try:
            async with asyncio.timeout(None) as timeout:
                with self.on_timeout(lambda: timeout.reschedule(0)):
                    yield
        except TimeoutError:
            if activity:
                self.stall(activity)
            raise StoreError("it does not answer in time") from None

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Guard a caller's read: note its failure, and fail at once while reads are stalled."""
        if READ in self.stalled:
            raise StoreError("it does not answer in time")
        try:
            async with self.time_limit(READ) if self._reads_can_hang else contextlib.nullcontext():
                yield
        except Exception as error:
            self.fail(READ, error)
            raise
