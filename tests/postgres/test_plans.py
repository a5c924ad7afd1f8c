"""Query plans, judged by the rows that they read."""

from storage.records import Filter
from tests.client import until
from tests.records import entry, hit, miss

ROWS = 2000
_READ = """
    SELECT (SELECT SUM(seq_tup_read) FROM pg_stat_user_tables)
         + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes)"""
_CONNECTED = (
    "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"
)


async def test_statistics_of_small_tables_cause_no_scans_of_large_ones(open_store, url, admin):
    paid = miss()

    async def rows_read(work):
        """A connection reports what it read when it ends."""
        store = await open_store(url)
        await work(store)
        await store._database.close()

        async def alone():
            return await admin.fetchval(_CONNECTED) == 1

        await until(alone)
        return await admin.fetchval(_READ)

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
