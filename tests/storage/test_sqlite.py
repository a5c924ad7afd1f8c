"""What only the SQLite file has: its format, its guards and its bytes."""

import asyncio
import sqlite3
import stat
from contextlib import closing

import pytest

from storage.interfaces import StoreError
from storage.location import Location, opened
from storage.records import MAX_COST_NANO_USD, Filter
from storage.sql import removals
from storage.sqlite import schema
from tests.records import entry, hit, miss


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "runic.db"


def store_at(path):
    return opened(Location.parse(str(path)))


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
async def filled(path):
    first, second = miss("a"), miss("b")
    async with store_at(path) as store:
        await store.append([first, second, hit(first), hit(first)], [entry(first), entry(second)])
        await store.tidy()
    return path


async def test_the_store_is_private(path):
    async with store_at(path) as store:
        await store.append([miss()])
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


async def test_processes_may_start_together(path):
    async def start(n):
        async with store_at(path) as store:
            await store.append([miss(n)])

    await asyncio.gather(*map(start, range(6)))
    async with store_at(path) as store:
        assert (await store.ledger.totals(Filter()))[None].misses == 6


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET tokens = 0",
        "DELETE FROM events",
        "REPLACE INTO events SELECT * FROM events WHERE seq = 3",
        "UPDATE labels SET intent = 'x'",
        "DELETE FROM labels",
    ],
)
def test_the_database_refuses_to_change_history(filled, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        run_sql(filled, statement)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a database"),
        (lambda path: run_sql(path, "CREATE TABLE notes (text)"), "not a Runic store"),
        (
            lambda path: run_sql(
                path, f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = 99"
            ),
            "format 99.*upgrade",
        ),
    ],
)
async def test_a_foreign_or_newer_file_is_refused_and_left_untouched(tmp_path, make, complaint):
    path = tmp_path / "other.db"
    make(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=complaint):
        async with store_at(path):
            pass
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


async def test_a_migration_keeps_the_data_and_a_failed_one_changes_nothing(filled, monkeypatch):
    step = ("ALTER TABLE entries ADD COLUMN note TEXT",)
    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (*step, "NONSENSE")])
    with pytest.raises(StoreError, match="syntax"):
        async with store_at(filled):
            pass
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, step])
    for _ in range(2):
        async with store_at(filled) as store:
            assert len(await store.entries.scan(Filter(), limit=9)) == 2
            assert await store.audit() == []


async def test_a_deleted_entry_leaves_no_bytes_behind(path):
    paid = miss()
    async with store_at(path) as store:
        await store.append([paid], [entry(paid, body=b"SECRET-ANSWER" * 999, params=b"SECRET-PROMPT")])
        await store.entries.delete(Filter())
        assert not any(b"SECRET" in file.read_bytes() for file in path.parent.iterdir())


async def test_a_reader_that_fell_too_far_behind_is_told_to_forget_everything(filled, monkeypatch):
    monkeypatch.setattr(removals, "KEPT_REMOVALS", 1)
    async with store_at(filled) as store:
        await store.entries.delete(Filter())
        assert await store.removals(0) == (3, None, [])


async def test_dollars_past_64_bits_of_nano_dollars_still_add_up(filled):
    run_sql(filled, f"UPDATE rollups SET dollars = {10**6 * MAX_COST_NANO_USD // 10**9}, nanos = 0")
    async with store_at(filled) as store:
        assert (await store.ledger.totals(Filter()))[None].saved_nano_usd == 10**19


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("UPDATE events SET tokens = 11 WHERE seq = 2", "roll-up rows"),
        ("UPDATE events SET cost = 1 WHERE seq = 3", "hits that do not repeat"),
        ("DELETE FROM events WHERE seq = 2", "entries without their miss: 1"),
        ("DELETE FROM events WHERE seq = 4", "events missing from the log: 1"),
        (
            "INSERT INTO events (id, ts, label, tokens, cost, upstream_ms, unknown, miss) "
            "SELECT id, ts, label, tokens, cost, upstream_ms, unknown, miss FROM events WHERE seq = 4",
            "twice: 1",
        ),
        ("UPDATE rollups SET tokens = tokens + 1 WHERE grain = 0", "roll-up rows"),
        ("UPDATE repeats SET hits = 7", "hit counts"),
        ("UPDATE labels SET intent = 'other' WHERE session <> ''", "labels that were altered: 1"),
        ("UPDATE entries SET body = substr(body, 1, 3) WHERE id = 1", "altered or cut short: 1"),
        ("UPDATE entries SET body = 'text' WHERE id = 1", "altered or cut short: 1"),
        ("UPDATE entries SET scope = 'key:b'", "altered or cut short: 2"),
    ],
)
async def test_the_audit_finds_tampering_even_when_the_guards_were_put_back(filled, tampering, finding):
    with closing(sqlite3.connect(filled)) as connection:
        guards = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    run_sql(
        filled,
        ";".join([*(f"DROP TRIGGER {name}" for name, _ in guards), tampering, *(s for _, s in guards)]),
    )
    async with store_at(filled) as store:
        assert finding in "\n".join(await store.audit())


async def test_the_audit_finds_a_missing_guard(filled):
    run_sql(filled, "DROP TRIGGER events_no_delete")
    async with store_at(filled) as store:
        assert await store.audit() == ["the guard events_no_delete was removed or altered"]
