"""Query plans, judged by the rows that they read."""

import pytest

from storage.records import Filter
from storage.sql import entries, removals
from tests.client import until
from tests.records import entry, hit, miss

ROWS = 2000
_READ = """
    SELECT (SELECT SUM(seq_tup_read) FROM pg_stat_user_tables)
         + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes)"""
_CONNECTED = (
    "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"
)


@pytest.fixture
def rows_read(open_store, url, admin):
    """Does some work on a store, and counts all rows read so far. A connection reports them when it ends."""

    async def alone():
        return await admin.fetchval(_CONNECTED) == 1

    async def count(work):
        store = await open_store(url)
        await work(store)
        await store._database.close()
        await until(alone)
        return await admin.fetchval(_READ)

    return count


async def test_a_long_delete_does_not_read_its_dead_rows_again(rows_read, admin, monkeypatch):
    monkeypatch.setattr(entries, "DELETES_PER_COMMIT", 20)
    monkeypatch.setattr(removals, "KEPT_REMOVALS", 20)

    async def fill(store):
        await admin.execute("ALTER TABLE removals SET (autovacuum_enabled = off)")
        many = [miss(n) for n in range(ROWS)]
        await store.append(many, [entry(one) for one in many])

    async def delete(store):
        assert await store.entries.delete(Filter(positions=range(1, ROWS + 1))) == ROWS

    after_filling = await rows_read(fill)
    assert await rows_read(delete) - after_filling < 15 * ROWS
    assert await admin.fetchval("SELECT COUNT(*) FROM removals") == 20


async def test_statistics_of_small_tables_cause_no_scans_of_large_ones(rows_read, admin):
    paid = miss()

    async def use(store):
        await store.append([hit(paid), hit(paid)])
        await store.tidy()
        assert await store.get([entry(paid).key, *(bytes([n]) for n in range(40))])
        assert await store.ledger.page(Filter(scope=paid.labels.scope), limit=5)

    async def fill(store):
        await store.append([paid, miss("a"), miss("b")], [entry(paid)])
        await admin.execute("VACUUM ANALYZE")
        for table in ("events", "entries", "labels"):
            await admin.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        await use(store)  # Its plans are now made.
        many = [miss(n, session=f"s{n}") for n in range(ROWS)]
        await store.append(many, [entry(one) for one in many])
        await store.tidy()
        for _ in range(20):
            await use(store)

    after_filling = await rows_read(fill)
    assert 0 < after_filling < 15 * ROWS
    assert await rows_read(use) - after_filling < ROWS / 4
