"""How long a caller is kept waiting for the store."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from proxy import limits

TICK_S = 0.05


class Countdown:
    """Calls `give_up` once `STORE_WAIT_S` have passed in which the store was not busy with our own work."""

    def __init__(
        self, busy: Callable[[], bool], on_slow: Callable[[], None], give_up: Callable[[], None]
    ) -> None:
        self._busy = busy
        self._on_slow = on_slow
        self._give_up = give_up
        self._left_s = limits.STORE_WAIT_S
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(TICK_S, self._tick, self._loop.time())

    def _tick(self, since: float) -> None:
        self._on_slow()
        now = self._loop.time()
        if not self._busy():
            # A tick that comes very late tells of this process, and not of the store.
            self._left_s -= min(now - since, 4 * TICK_S)
        if self._left_s > 0:
            self._timer = self._loop.call_later(min(TICK_S, self._left_s), self._tick, now)
        else:
            self._give_up()

    def cancel(self) -> None:
        self._timer.cancel()


class StoreTimeout:
    """The limit on every wait for the store.

    Only a commit that fails or hangs lets callers go without theirs. So when anything else is slow,
    `on_slow` has the writer try a commit at once, and a dead store costs a caller one wait instead of two.
    """

    def __init__(self, busy: Callable[[], bool], on_slow: Callable[[], None]) -> None:
        self._busy = busy
        self._on_slow = on_slow

    def countdown(self, give_up: Callable[[], None]) -> Countdown:
        return Countdown(self._busy, self._on_slow, give_up)

    @contextlib.asynccontextmanager
    async def limit(self) -> AsyncIterator[None]:
        """Raise TimeoutError in a block that has waited too long for the store."""
        async with asyncio.timeout(None) as timeout:
            countdown = self.countdown(lambda: timeout.reschedule(0))
            try:
                yield
            finally:
                countdown.cancel()
