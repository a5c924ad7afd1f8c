"""Connections that break, go silent or are never made."""

import asyncio
import traceback

import pytest

from storage.interfaces import StoreError
from storage.postgres import database, pool, schema
from storage.records import Filter
from tests.client import until
from tests.records import entry, miss

ALL = Filter()
OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'runic %'"


def uses(store):
    """One use of each kind of connection."""
    paid = miss()
    return store.append([paid], [entry(paid)]), store.tokens.all(), store.ledger.totals(ALL)


async def failures(store):
    return [type(result) for result in await asyncio.gather(*uses(store), return_exceptions=True)]


async def test_a_dropped_or_stale_connection_is_replaced_unnoticed(open_store, relay, admin):
    store = await open_store(relay.url)
    await asyncio.gather(*uses(store), *uses(store))
    await admin.execute(f"SELECT pg_terminate_backend(pid, 20000) {OURS}")
    await asyncio.gather(*uses(store), *uses(store))
    relay.go_stale()
    await asyncio.gather(*uses(store))
    assert (await store.ledger.totals(ALL))[None].misses == 5


async def test_a_stopped_server_fails_every_use_and_hangs_no_close(store, open_store, url, cluster):
    other = await open_store(url)
    await asyncio.gather(*uses(store))
    await asyncio.to_thread(cluster.stop)
    assert await failures(store) == [StoreError] * 3
    await other._database.close()
    await asyncio.to_thread(cluster.start)
    await asyncio.gather(*uses(store))
    with pytest.raises(StoreError, match="closed"):
        await other.tokens.all()


async def test_a_silent_server_fails_every_use_in_time(open_store, relay, monkeypatch):
    store = await open_store(relay.url)
    await asyncio.gather(*uses(store))
    relay.silent = True
    with monkeypatch.context() as patch:
        for limit in ("ANSWER_S", "LOOKUP_S", "LOCK_WAIT_S"):
            patch.setattr(database, limit, 0.05)
        patch.setattr(pool, "CONNECT_S", 0.05)
        assert await failures(store) == [StoreError] * 3
        with pytest.raises(StoreError, match="does not answer"):
            await store.tokens.all()
    relay.silent = False
    await asyncio.gather(*uses(store))
    relay.silent = True
    await store._database.close()


async def test_a_cancelled_write_frees_the_lock_and_leaves_nothing(open_store, relay, store):
    writer, paid = await open_store(relay.url), miss()
    relay.freeze_after = b"INSERT INTO entries"
    writing = asyncio.create_task(writer.append([paid], [entry(paid)]))
    await relay.froze.wait()
    writing.cancel()
    await store.append([first := miss("a")])
    await writer.append([second := miss("b")])
    assert await store.ledger.page(ALL, limit=9) == [(1, first), (2, second)]


async def test_a_replica_that_freezes_within_a_batch_loses_the_lock(open_store, relay, url, monkeypatch):
    frozen, misses = await open_store(relay.url), [miss("a"), miss("b")]
    relay.freeze_after = b"half of the second"
    entries = [entry(misses[0]), entry(misses[1], body=b"half of the second answer")]
    writing = asyncio.create_task(frozen.append(misses, entries))
    await relay.froze.wait()

    monkeypatch.setattr(database, "LOCK_WAIT_S", 0.1)
    monkeypatch.setattr(database, "LOCK_HOLD_S", 0.3)
    other, paid = await open_store(url), miss("c")
    assert await other.ledger.totals(ALL) == {}

    async def appended():
        try:
            await other.append([paid])
        except StoreError:
            return False
        return True

    await until(appended)
    await writing  # It finds its connection lost, and writes again.
    assert {event for _, event in await other.ledger.page(ALL, limit=9)} == {paid, *misses}


async def test_look_ups_wait_for_no_report_or_write_and_the_pool_is_bounded(store, admin):
    await admin.execute(f"BEGIN; {schema.WRITE_LOCK}")
    slow = [store._database.read(("SELECT pg_sleep(60)", ())) for _ in range(20)]
    tasks = [asyncio.create_task(job) for job in (*slow, store.append([miss()]))]

    async def count(condition="TRUE"):
        await admin.execute("SELECT pg_stat_clear_snapshot()")
        return await admin.fetchval(f"SELECT COUNT(*) {OURS} AND {condition}")

    async def sleepers_are(number):
        return await count("wait_event = 'PgSleep'") == number

    await until(lambda: sleepers_are(database.REPORT_CONNECTIONS))
    assert await asyncio.gather(*(store.get([b"key"]) for _ in range(50))) == [[]] * 50
    assert await count() <= 1 + database.LOOKUP_CONNECTIONS + database.REPORT_CONNECTIONS
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await until(lambda: sleepers_are(0))


@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("runic:SECRET@{server}/postgres", "password authentication failed"),
        ("runic@{server}/postgres?password=SECRET", "password authentication failed"),
        ("runic@{server}/postgres", "password"),
        ("runic:{password}@{server}/absent", '"absent" does not exist'),
        ("runic:SECRET@{server}/postgres?sslmode=maybe", "sslmode"),
        ("runic:{password}@{server}/postgres?sslmode=require", "SSL"),
        ("runic:SECRET@SECRET@{server}/postgres", "%40"),
        ("runic:SECRET/SECRET@{server}/postgres", "%2F"),
        ("runic:SECRET?SECRET@{server}/postgres", "%3F"),
        ("runic:SECRET#SECRET@{server}/postgres", "%23"),
        ("runic:SECRET@127.0.0.1:port/postgres", "not a URL"),
    ],
)
async def test_a_failure_to_open_names_its_cause_and_no_password(
    open_store, cluster, monkeypatch, address, complaint
):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    url = "postgresql://" + address.format(server=f"127.0.0.1:{cluster.port}", password=cluster.password)
    with pytest.raises(StoreError, match=complaint) as failure:
        await open_store(url)
    shown = "".join(traceback.format_exception(failure.value))
    assert "SECRET" not in shown and cluster.password not in shown
