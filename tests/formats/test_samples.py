"""Dumps of stores that each format's own release wrote. They never change, and open in every later one."""

import asyncio
import sqlite3
import sys
from contextlib import closing

import asyncpg
import pytest

from storage.interfaces import StoreError
from storage.location import Location, opened
from storage.postgres import schema as postgres_schema
from storage.records import CalendarBudget, Filter, Outcome, Share, Spent
from storage.sqlite import schema as sqlite_schema
from tests.client import question, runic, until

UPSTREAM = "http://127.0.0.1:18790/api/v1"
ARTIFACT_OF = {"intent": "own", "params": {"n": 1}}


def answer(n):
    return " ".join(f"line {line} of answer {n}" for line in range(40))


def requests():
    """Three turns that share a long opening, and whether each was streamed."""
    opening = " ".join(str(n * n) for n in range(1000))
    return [(question(f"{opening} {n}?", stream=n == 1), n == 1) for n in range(3)]


async def assert_whole(proxy):
    assert await proxy.service.store.audit() == []
    summary = await proxy.summary()
    assert (summary["misses"], summary["totalSpent"], summary["unknownCost"]) == (5, 95, 2)
    for n, (body, _) in enumerate(requests()):
        hit = await proxy.ask(body | {"stream": False})
        assert (hit.cache, hit.json["choices"][0]["message"]["content"]) == ("hit", answer(n))
        assert (await proxy.get(f"/entries/{hit.signature}")).json["params"]["messages"] == body["messages"]
    assert (await proxy.send("POST", "/decisions/lookup", ARTIFACT_OF)).json["artifact"] == answer(9)
    assert [token.name for token in await proxy.service.store.tokens.all()] == ["ci"]


@pytest.mark.parametrize(("name", "repacked"), [("postgres-1", 3), ("postgres-2", 0), ("store-2", 0)])
async def test_a_sample_is_whole_before_and_after_it_is_compacted(restore, start_proxy, name, repacked):
    address = await restore(name)
    await assert_whole(await start_proxy(address, upstream=UPSTREAM, offline=True))
    assert (await runic("compact", "--store", address, "--json")).json["repacked"] == repacked
    await assert_whole(await start_proxy(address, upstream=UPSTREAM, offline=True))


async def assert_has_what_format_2_added(store):
    own = Filter(scope="key:a")
    assert [
        (e.reason, e.judged, e.inputs_reused, e.apportioned, e.renamed, e.job)
        for _, e in await store.ledger.page(own, limit=9)
    ] == [
        ("off", Outcome.EMPTY, 0, Share(), False, "videos/1"),
        (None, None, 0, Share(), False, None),
        ("new", None, 2, Share(3, 4), False, None),
        (None, None, 0, Share(), True, None),
    ]
    assert await store.ledger.spent(Filter("key:a", caller="ci")) == Spent(500, 0)
    (vector,) = await store.entries.scan(own, limit=9)
    assert (vector.form, vector.names, vector.share, vector.batch_inputs) == (
        "vector",
        ("/tmp/a",),
        (10, 500),
        1,
    )
    assert [type(token.budget) for token in await store.tokens.all()] == [CalendarBudget]


@pytest.mark.parametrize("name", ["postgres-2", "store-2"])
async def test_what_format_2_added_is_read(restore, name):
    async with opened(Location.parse(str(await restore(name)))) as store:
        await assert_has_what_format_2_added(store)


async def test_migrating_copies_all_of_it(restore, postgres_url, start_proxy):
    assert (await runic("migrate", await restore("store-2"), postgres_url)).status == 0
    proxy = await start_proxy(postgres_url, upstream=UPSTREAM, offline=True)
    await assert_has_what_format_2_added(proxy.service.store)
    await assert_whole(proxy)


async def test_verifying_and_migrating_leave_an_older_source_as_it_is(restore, postgres_url):
    source = await restore("store-1")
    before = source.read_bytes()
    assert "misses spent 67 tokens" in (await runic("verify", "--store", source)).out
    assert "misses spent 67 tokens" in (await runic("migrate", source, postgres_url)).out
    assert source.read_bytes() == before


@pytest.mark.parametrize("name", ["store-1", "store-2", "postgres-1", "postgres-2"])
async def test_commands_that_only_read_report_on_a_store_and_leave_it_as_it_is(restore, name, tmp_path):
    address = await restore(name)

    async def state():
        if name.startswith("store"):
            return address.read_bytes(), sorted(tmp_path.iterdir())
        connection = await asyncpg.connect(address)
        # `xmin` names the transaction that last wrote a row.
        rows = await connection.fetch(
            "SELECT relname, xmin FROM pg_class WHERE relnamespace = 'public'::regnamespace "
            "UNION SELECT version::text, xmin FROM runic_format ORDER BY 1".replace("xmin", "xmin::text")
        )
        await connection.close()
        return rows

    commands = [("summary", "--json"), ("verify",), ("entries", "list", "--json"), ("ledger",)]
    before = await state()
    ran = [await runic(*command, "--store", address) for command in commands]
    assert (await runic("prune", "--older-than", "1s", "--dry-run", "--store", address)).status == 0
    assert await state() == before
    assert [each.status for each in ran] == [0] * 4 and ran[0].json["misses"] and ran[2].json["entries"]
    async with opened(Location.parse(str(address))):
        pass
    assert (await runic(*commands[0], "--store", address)).json == ran[0].json
    assert (await runic(*commands[3], "--store", address)).out == ran[3].out


async def test_the_upgrade_of_a_file_reads_no_event(restore):
    def steps(path):
        counted = []
        with (
            closing(sqlite3.connect(":memory:", isolation_level=None)) as copy,
            closing(sqlite3.connect(path)) as file,
        ):
            file.backup(copy)
            copy.set_progress_handler(lambda: counted.append(1), 1)
            sqlite_schema.migrate(copy)
        return len(counted)

    path = await restore("store-1")
    when_small = steps(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        for _ in range(5):
            connection.execute(
                "INSERT INTO events (id, ts, label, tokens, cost, upstream_ms, unknown) "
                "SELECT id, ts, label, 0, 0, 0, 0 FROM events"
            )
    assert steps(path) == when_small > 0


_KILLED_UPGRADE = """
import os, sqlite3, sys
from storage.sqlite.schema import migrate
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("PRAGMA cache_size = 1")  # So that the file is written to before the commit.
connection.set_trace_callback(lambda sql: sql == "COMMIT" and os._exit(9))
migrate(connection)
"""


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("version", [1, 2])
async def test_a_killed_upgrade_leaves_a_file_whole(restore, version, journal):
    path = await restore(f"store-{version}")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
        before = list(connection.iterdump())
    killed = await asyncio.create_subprocess_exec(sys.executable, "-c", _KILLED_UPGRADE, path)
    assert await killed.wait() == 9
    with closing(sqlite3.connect(path)) as connection:
        assert (list(connection.iterdump()), *connection.execute("PRAGMA user_version")) == (
            before,
            (version,),
        )
    async with opened(Location.parse(str(path))) as store:
        assert await store.audit() == []


_KILLED_POSTGRES_UPGRADE = """
import asyncio, sys
from storage.location import Location, opened
from storage.postgres import schema
schema.MIGRATIONS[-1] += "SELECT pg_sleep(30) AS upgraded;"
asyncio.run(opened(Location.parse(sys.argv[1])).__aenter__())
"""


@pytest.mark.parametrize("version", [1, 2])
async def test_a_killed_upgrade_leaves_a_database_whole(restore, start_proxy, version):
    url = await restore(f"postgres-{version}")
    watcher = await asyncpg.connect(url)
    columns = "SELECT table_name, column_name FROM information_schema.columns ORDER BY 1, 2"
    before = await watcher.fetch(columns)
    sleeping = (
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    upgrade = await asyncio.create_subprocess_exec(sys.executable, "-c", _KILLED_POSTGRES_UPGRADE, url)
    try:
        await until(lambda: watcher.fetchval(sleeping))
    finally:
        upgrade.kill()
        await upgrade.wait()
    assert await watcher.fetchval("SELECT version FROM runic_format") == version
    assert await watcher.fetch(columns) == before
    await watcher.close()
    await assert_whole(await start_proxy(url, upstream=UPSTREAM, offline=True))


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT n.body, n.asked_us FROM entries n",
        "INSERT INTO removals (key) SELECT key FROM entries",
        "UPDATE folded SET seq = 9",
    ],
)
async def test_an_older_server_can_no_longer_read_erase_or_sum(store, statement):
    with pytest.raises(StoreError, match="column"):
        await store._database.write((statement, ()))


async def test_an_upgrade_waits_for_a_backup_without_holding_up_readers(restore, monkeypatch):
    monkeypatch.setattr(postgres_schema, "LOCK_WAITS_MS", [20] * 1000)
    monkeypatch.setattr(postgres_schema, "RETRY_S", 0.02)
    url = await restore("postgres-1")
    backup, server = await asyncpg.connect(url), await asyncpg.connect(url)
    await backup.execute("BEGIN; LOCK TABLE events IN ACCESS SHARE MODE")

    async def upgrade():
        async with opened(Location.parse(url)) as store:
            return await store.audit()

    upgrading = asyncio.create_task(upgrade())
    for _ in range(10):
        await asyncio.sleep(0.03)
        assert await server.fetchval("SELECT COUNT(*) FROM entries", timeout=20) == 4
    assert not upgrading.done()
    await backup.close()
    await server.close()
    assert await upgrading == []


async def test_verify_says_it_in_json(restore):
    path = await restore("store-2")
    sound = (await runic("verify", "--store", path, "--json")).json
    assert (sound["sound"], sound["problems"], sound["summary"]["misses"]) == (True, [], 7)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM settlements")
    ran = await runic("verify", "--store", path, "--json")
    problems = ["listed settlements that disagree with the log: 1"]
    assert (ran.status, ran.json) == (1, {"sound": False, "problems": problems, "summary": None})
