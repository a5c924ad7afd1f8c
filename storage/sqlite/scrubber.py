"""Empties the write-ahead log after a delete. Until then, the deleted text is in it or in the file.

A reader that began before the delete needs that text, and waiting for it would hold up every writer.
So the debt is noted in an empty file beside the store, and any process that has the store open pays it.
"""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from storage.interfaces import StoreError
from storage.sqlite.connection import Connection, fetch

TRIES = 10
RETRY_S = 0.02
WATCH_S = 0.25


def empty_log(connection: sqlite3.Connection) -> bool:
    """The first step takes no lock, and finds a long read that the second would wait for."""
    ((busy, pages, copied),) = fetch(connection, "PRAGMA wal_checkpoint(PASSIVE)")
    return not busy and pages == copied and not fetch(connection, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0]


class Scrubber:
    def __init__(self, path: Path, writer: Connection) -> None:
        self._writer = writer
        self._note = Path(f"{path.resolve()}-scrub")
        self._owed = False

    async def scrub(self) -> None:
        """At once if only short reads are under way, and otherwise when the long ones have ended."""
        self._owed = True
        try:
            for _ in range(TRIES):
                await self.catch_up()
                if not self._owed:
                    return
                await asyncio.sleep(RETRY_S)
        finally:
            if self._owed:
                with contextlib.suppress(OSError):
                    self._note.touch(0o600)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_S)
            await self.catch_up()

    async def catch_up(self) -> None:
        noted = self._noted()
        if not self._owed and noted is None:
            return
        with contextlib.suppress(StoreError, OSError):  # The debt stays.
            if await self._writer.run(empty_log):
                self._owed = False
                if noted is not None and noted == self._noted():
                    self._note.unlink()

    def _noted(self) -> int | None:
        """When the note was last renewed, which tells one debt from the next."""
        try:
            return self._note.stat().st_mtime_ns
        except OSError:
            return None
