"""The SQLite driver's connections: what they wait for, and how they end."""

import asyncio
import contextlib
import sqlite3
import threading

import pytest

from storage.interfaces import StoreError
from storage.location import Location, opened
from storage.records import Filter
from tests.client import question, until
from tests.records import entry, miss

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2e9) SELECT MAX(i) FROM n"


def store_at(path):
    return opened(Location.parse(str(path)))


@contextlib.contextmanager
def long_read(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT COUNT(*) FROM events").fetchall()
        yield


def holds(path, text):
    return any(text in file.read_bytes() for file in path.parent.iterdir())


@pytest.mark.parametrize(("intent", "deleted"), [("none", 0), ("doomed", 1)])
async def test_a_delete_beside_a_long_read_holds_up_no_hit(proxy, store_path, intent, deleted):
    await proxy.ask(question("Doomed"), intent="doomed")
    await proxy.ask()
    with long_read(store_path):
        deleting = asyncio.create_task(proxy.send("DELETE", f"/entries?intent={intent}"))
        while not deleting.done():
            assert (await proxy.ask()).cache == "hit"
            assert (await proxy.get("/healthz")).json["status"] == "ok"
        assert (deleting.result().status, deleting.result().json) == (200, {"deleted": deleted})


@pytest.mark.parametrize("eraser_ends_first", [False, True])
async def test_erased_text_leaves_the_files_once_the_long_read_ends(store_path, eraser_ends_first):
    paid = miss()
    async with store_at(store_path) as server, contextlib.AsyncExitStack() as command:
        await server.append([paid], [entry(paid, generation_id="SECRET")])
        eraser = await command.enter_async_context(store_at(store_path)) if eraser_ends_first else server
        with long_read(store_path):
            assert await eraser.entries.delete(Filter()) == 1
            await command.aclose()
            assert holds(store_path, b"SECRET")
        await until(lambda: not store_path.with_name("runic.db-scrub").exists())
        assert not holds(store_path, b"SECRET")


async def test_cancelled_reports_free_their_connections(store_path):
    async with store_at(store_path) as store:
        for _ in range(6):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(store._database.read((ENDLESS, ())), 0.05)
        assert await asyncio.wait_for(store.entries.scopes(), 20) == []


@pytest.mark.parametrize("ending", ["closed", "refused", "cancelled", "reading"])
async def test_no_thread_outlives_the_store(store_path, ending):
    before = set(threading.enumerate())
    if ending == "refused":
        store_path.write_text("my notes\n" * 100)
    with contextlib.suppress(StoreError, asyncio.CancelledError):
        async with store_at(store_path) as store:
            if ending == "reading":
                reading = asyncio.create_task(store._database.read((ENDLESS, ())))
                await asyncio.sleep(0.05)
                reading.cancel()
            if ending == "cancelled":
                asyncio.current_task().cancel()
                await asyncio.sleep(0)
    assert set(threading.enumerate()) <= before


async def test_an_old_library_is_refused_before_a_file_is_made(store_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"SQLite 3\.34\.1.*3\.35 or later"):
        async with store_at(store_path):
            pass
    assert not store_path.exists()
