"""When SQLite's log reaches the disk, and who may copy it into the file."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from storage.location import Location, opened
from storage.records import Filter
from storage.sqlite import wal
from tests.records import entry, miss

WRITER = """
import asyncio, os, sys
from storage.location import Location, opened
from storage.records import Filter
from storage.sqlite import wal
from tests.records import entry, miss
wal.LIMIT_BYTES = 40_000  # Nearly every commit is followed by a checkpoint, and so restarts the log.
async def main():
    async with opened(Location.parse(sys.argv[1])) as store:
        for n in range(150):
            paid = miss((sys.argv[2], n))
            await store.append([paid], [entry(paid, body=os.urandom(9000))])
            if n % 50 == 0:
                await store.entries.delete(Filter(signature=paid.signature))
asyncio.run(main())
"""


async def test_every_checkpoint_keeps_other_writers_out(store_path, monkeypatch):
    """The race of SQLite before 3.51.3 needs a commit during another connection's checkpoint."""
    checkpoints, connect = [], sqlite3.connect

    def try_to_write(sql):
        if "wal_checkpoint" in sql:
            with closing(connect(store_path, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    checkpoints.append("open to writers")
                except sqlite3.OperationalError as error:
                    checkpoints.append(str(error))

    def traced(*args, **options):
        (connection := connect(*args, **options)).set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr(wal, "LIMIT_BYTES", 2**20)
    async with opened(Location.parse(str(store_path))) as store:
        assert await store._database.write(("PRAGMA wal_autocheckpoint", ())) == [[(0,)]]
        for n in range(20):
            await store.append([paid := miss(n)], [entry(paid, body=os.urandom(300_000))])
            assert store_path.with_name("runic.db-wal").stat().st_size < 2 * 2**20
        await store.entries.delete(Filter())
        await store._database.vacuum()
    assert len(checkpoints) > 5 and set(checkpoints) == {"database is locked"}


@pytest.mark.timeout(300)
async def test_two_processes_that_write_and_checkpoint_lose_nothing(store_path):
    writers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, store_path, n) for n in "ab"
    ]
    assert [await writer.wait() for writer in writers] == [0, 0]
    async with opened(Location.parse(str(store_path))) as store:
        assert await store.audit() == []
        assert await store.entries.count(Filter()) == 2 * (150 - 3)
