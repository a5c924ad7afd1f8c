"""Keeps queued writes in a spill file while the store cannot take them, so that callers can be answered."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from pathlib import Path

from proxy import limits
from proxy.cache.health import SPILL, Health
from proxy.cache.lookup import AnswerFinder
from proxy.util.units import now_ms
from storage.interfaces import ServingStore, StoreError
from storage.records import Filter
from storage.spill import SpillFile, Write

RETRY_S = 0.2
SIGNATURES_PER_DELETE = 2048

Waiter = asyncio.Future[None]


def release_waiters(waiters: list[Waiter]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)
    waiters.clear()


class LateWrites:
    """The writes whose callers did not wait for the commit. Other processes' deletes apply to them too."""

    def __init__(
        self,
        spill_prefix: Path,
        store: ServingStore,
        finder: AnswerFinder,
        health: Health,
        delete: Callable[[Filter], Awaitable[int]],
    ) -> None:
        self._prefix = spill_prefix
        self._store = store
        self._finder = finder
        self._health = health
        self._delete = delete
        self._file: SpillFile | None = None
        self._queued: dict[Write, None] = {}
        """In order, until they are committed."""
        self._unsaved: list[Write] = []
        self._file_is_stale = False
        self._waiters: list[Waiter] = []
        self._watched: list[Write] = []
        """Those with text, until one check after their commit. A later delete finds them in the store."""
        self._cursor = 0
        self._wake = asyncio.Event()
        self._saving = asyncio.Lock()

    def add(self, writes: Iterable[Write], waiters: Iterable[Waiter]) -> None:
        """Take on queued writes. Their waiters are released once the file has them, or cannot have them."""
        if not self._watched:
            self._cursor = self._finder.cursor or 0
        fresh = [write for write in writes if write not in self._queued]
        self._queued.update(dict.fromkeys(fresh))
        self._unsaved += fresh
        self._watched += [write for write in fresh if write.entries or write.step]
        self._waiters += waiters
        if SPILL in self._health.faults:
            release_waiters(self._waiters)
        self._wake.set()

    def note_committed(self, writes: Iterable[Write]) -> None:
        if self._queued:
            for write in writes:
                self._queued.pop(write, None)
            self._wake.set()

    async def note_erased(self) -> None:
        """Rewrite the file after a delete, which may cover any of its text."""
        if self._file:
            self._file_is_stale = True
            await self.save()

    async def run(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        while not await self.save():
            await asyncio.sleep(RETRY_S)

    async def save(self) -> bool:
        """Bring the file up to date, and return whether that worked."""
        async with self._saving:
            waiters, self._waiters = self._waiters, []

            def give_up() -> None:
                self._health.stall(SPILL)
                release_waiters(waiters)
                release_waiters(self._waiters)

            timer = asyncio.get_running_loop().call_later(limits.STORE_WAIT_S, give_up)
            try:
                await self._update_file()
            except (OSError, ValueError) as error:
                self._health.fail(SPILL, str(error))
                return False
            finally:
                timer.cancel()
                release_waiters(waiters)
            self._health.recover(SPILL)
            return True

    async def _update_file(self) -> None:
        unsaved, self._unsaved = self._unsaved, []
        stale, self._file_is_stale = self._file_is_stale, False
        if not self._queued:
            if file := self._file:
                self._file = None
                await asyncio.to_thread(file.remove)
        elif stale or unsaved:
            file = self._file = self._file or SpillFile.new(self._prefix)
            writes = list(self._queued) if stale else [write for write in unsaved if write in self._queued]
            try:
                await asyncio.to_thread(file.rewrite if stale else file.append, writes, self._cursor)
            except BaseException:
                self._unsaved[:0] = writes
                raise

    def close(self) -> None:
        if self._file:
            self._file.release()

    async def apply_deletes(self) -> None:
        """Repeat other processes' deletes on the watched writes, which those could not see."""
        if not (watched := self._watched.copy()):
            return
        queued, until_ms = [write for write in watched if write in self._queued], now_ms() + 1
        with contextlib.suppress(StoreError):
            removals = await self._store.removals(self._cursor)
            for where in removals.deletes:
                found = list(set().union(*(write.signatures_matching(where) for write in watched)))
                for start in range(0, len(found), SIGNATURES_PER_DELETE):
                    some = set(found[start : start + SIGNATURES_PER_DELETE])
                    await self._delete(replace(where, signatures=some, until_ms=where.until_ms or until_ms))
            self._cursor = removals.cursor
            self._watched[: len(watched)] = queued
