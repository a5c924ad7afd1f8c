"""One answer, many readers. A flight belongs to none of them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple

from multidict import CIMultiDict

from proxy import limits
from proxy.cache.response import CachedResponse
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.http.prebuilt import PIECE_BYTES
from proxy.relay.hooks import RecordedResponse
from storage.records import Event, Outcome

ONE_PIECE_S = 0.05


class Head(NamedTuple):
    """The upstream's status, and its headers as they go to a caller."""

    status: int
    headers: CIMultiDict[str]

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "application/json")


class Declined(NamedTuple):
    """The caller who launched the flight may not make its call. Others may."""

    refusal: RefusalError


Start = Head | CachedResponse | Declined | RefusalError
"""How a flight begins: with the upstream's reply, with an answer that was stored meanwhile, or with none."""


class Subscriber:
    """One reader's place in a flight."""

    __slots__ = ("position",)

    def __init__(self) -> None:
        self.position = 0


class Flight:
    """An answer as it arrives. The call feeds it; each subscriber takes, at its own pace, what is released.

    Only the methods here change its state.
    """

    def __init__(self, admission: Admission, names: tuple[str, ...], *, needs_subscribers: bool) -> None:
        self.names = names
        """Those of the request that launched it, and so those in its answer."""
        self.start: Start | None = None
        self.joinable = True
        self.deserted = False
        self.broken = False
        self.finished = False
        self.stored: Event | None = None
        """Once it has finished: its miss, if the answer was stored."""
        self.size = 0
        self.expects_hit = False
        """Another process is making the call, and is likely to bring the answer."""
        self._needs_subscribers = needs_subscribers
        self._linger_s = 0.0
        self._elsewhere = False
        self._most_bytes = limits.MAX_ENTRY_BYTES
        self._task: asyncio.Task[None] | None = None
        self._held_back: asyncio.TimerHandle | None = None
        self._admission = admission
        self._body = bytearray()
        self._dropped = 0
        self._released = 0
        self._subscribers: set[Subscriber] = set()
        self._changed = asyncio.Event()

    def _announce(self) -> None:
        if self._held_back:
            self._held_back.cancel()
            self._held_back = None
        self._changed.set()
        self._changed.clear()

    # The call's side

    def run(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start the call. However it ends, the flight finishes."""

        # A callback, since a task that is cancelled before its first step never enters a `finally`.
        def ended(_: asyncio.Task[None]) -> None:
            self._task = None
            if not self.finished:
                self.break_off()
                self.finish()

        self._task = task = asyncio.create_task(call)
        task.add_done_callback(ended)
        return task

    def begin(self, start: Start) -> None:
        """With anything but a `Head`, that is also its end."""
        self.start = start
        if isinstance(start, Head):
            self._announce()
        else:
            self.finish()

    def begin_soon(self, head: Head) -> None:
        """For a reply that has all arrived. If its commit is quick, it goes out in one piece with its end.

        That spares a busy process two writes, and delays the first byte.
        """
        self.start = head
        self._held_back = asyncio.get_running_loop().call_later(ONE_PIECE_S, self._announce)

    def carry_on_alone(self) -> None:
        """From now on the call is not cancelled when its last subscriber leaves."""
        self._needs_subscribers = False

    def linger(self, seconds: float) -> None:
        """Go on for so long after the last subscriber has left."""
        self._linger_s = seconds

    def allow(self, most_bytes: int) -> None:
        """For an answer that will be stored in parts, and so may be larger than an entry."""
        self._most_bytes = most_bytes

    def still_waiting(self, expects_hit: bool) -> None:
        """Another process is making the call. Wakes the subscribers, whose callers hear nothing of it."""
        self._elsewhere, self.expects_hit = True, expects_hit
        self._announce()

    def close_to_joiners(self) -> None:
        self.joinable = False

    def feed(self, chunk: bytes, released: int) -> None:
        """Add bytes. `released` is how many of all so far may go out before the flight finishes."""
        self._body += chunk
        self.size += len(chunk)
        self._admission.buffered_bytes += len(chunk)
        if released > self._released:
            self._released = released
            if not self._held_back:
                self._announce()

    @property
    def too_large(self) -> bool:
        return self.size > self._most_bytes

    def body(self) -> bytes:
        return bytes(self._body)

    async def shed(self) -> None:
        """For an answer too large to keep: go at the fastest subscriber's pace, and drop what all have read.

        A subscriber that falls a whole entry's size behind is cut off.
        """
        self.joinable = False
        self._released = max(self._released, self.size - PIECE_BYTES)
        self._announce()
        readers = self._subscribers
        while readers and self._released - max(reader.position for reader in readers) > 4 * PIECE_BYTES:
            await self._changed.wait()
        slowest = min((reader.position for reader in readers), default=self._released)
        self._drop(max(slowest, self._released - max(limits.MAX_ENTRY_BYTES, 4 * PIECE_BYTES), self._dropped))

    def break_off(self) -> None:
        """The reply stopped short of its end, and must reach every subscriber so."""
        self.broken = True

    def finish(self, miss: Event | None = None) -> None:
        """Release the end. The miss is committed by now."""
        self.finished, self.joinable = True, False
        self.stored = miss if miss and miss.outcome is Outcome.STORED else None
        self._announce()
        if not self._subscribers:
            self._drop(self.size)

    def _drop(self, position: int) -> None:
        del self._body[: position - self._dropped]
        self._admission.buffered_bytes -= position - self._dropped
        self._dropped = position

    def recorded(self, head: Head, miss: Event | None) -> RecordedResponse | None:
        """The whole reply, or None if it was too large to keep."""
        if self.too_large:
            return None
        source = miss.id if miss and miss.outcome is Outcome.STORED else None
        return RecordedResponse(head.status, head.content_type, self.body(), self.broken, source)

    # A subscriber's side

    def subscribe(self) -> Subscriber:
        subscriber = Subscriber()
        self._subscribers.add(subscriber)
        return subscriber

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.remove(subscriber)
        if not self.finished:
            self._announce()
        if self._subscribers:
            return
        if self.finished:
            self._drop(self.size)
        elif self._linger_s:
            asyncio.get_running_loop().call_later(self._linger_s, self._cancel_if_deserted)
        else:
            self._cancel_if_deserted()

    def _cancel_if_deserted(self) -> None:
        if self._needs_subscribers and self._task and not self._subscribers:
            self.joinable, self.deserted = False, True
            self._task.cancel()

    async def started(self, meanwhile: Callable[[], Awaitable[None]] | None = None) -> Start:
        """`meanwhile` is awaited now and then while the flight waits for another process."""
        while self.start is None and not self.finished:
            await self._changed.wait()
            if meanwhile and self._elsewhere and self.start is None:
                await meanwhile()
        return self.start or RefusalError(503, "Runic stopped before the upstream replied. Retry.")

    async def next_piece(self, subscriber: Subscriber) -> bytes:
        """The next released bytes. Empty once the flight has finished and only its end is left."""
        while subscriber.position == self._released and not self.finished:
            await self._changed.wait()
        if subscriber.position < self._dropped:
            return b""
        start = subscriber.position - self._dropped
        piece = bytes(self._body[start : start + min(PIECE_BYTES, self._released - subscriber.position)])
        subscriber.position += len(piece)
        if not self.joinable:
            self._announce()
        return piece

    def whole(self) -> bytes | None:
        """The answer, if it has finished well and is one piece."""
        short = self.size <= PIECE_BYTES and not self._dropped
        return self.body() if self.finished and short and not self.broken else None

    def end(self, subscriber: Subscriber) -> bytes | None:
        """What was held back for the commit. None for a subscriber that was cut off."""
        start = subscriber.position - self._dropped
        return None if start < 0 else bytes(self._body[start:])
