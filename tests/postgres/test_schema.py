"""What only the PostgreSQL store has: its format and its guards."""

import asyncio
from dataclasses import replace

import asyncpg
import pytest

from storage.interfaces import RecordRefusedError, StoreError
from storage.postgres import schema
from storage.records import AccessToken, Filter, Grouping
from tests.records import entry, hit, miss

ALL = Filter()


@pytest.fixture
async def filled(store):
    first, second = miss("a"), miss("b")
    await store.append([first, second, hit(first)], [entry(first), entry(second)])
    await store.tidy()
    return store


async def test_replicas_may_start_together(open_store, url, admin):
    await admin.execute(
        "ALTER ROLE CURRENT_USER IN DATABASE {} SET default_transaction_isolation = serializable".format(
            url.rpartition("/")[2]
        )
    )

    async def start(n):
        store = await open_store(url)
        await store.append([miss(n)])
        return store

    stores = await asyncio.gather(*map(start, range(6)))
    assert [position for position, _ in await stores[0].ledger.page(ALL, limit=9)] == [1, 2, 3, 4, 5, 6]


async def test_the_database_refuses_to_change_history(filled, admin):
    for role in ("origin", "replica"):  # The second switches ordinary triggers off.
        await admin.execute(f"SET session_replication_role = {role}")
        for table in ("events", "labels"):
            for statement in ("UPDATE {} SET id = DEFAULT", "DELETE FROM {}", "TRUNCATE {}"):
                with pytest.raises(asyncpg.RaiseError, match="append-only"):
                    await admin.execute(statement.format(table))
    assert await filled.audit() == []


@pytest.mark.parametrize(
    ("setup", "complaint"),
    [
        ("CREATE TABLE events (note text)", "not a Runic store.*'events'"),
        ("CREATE TABLE runic_format AS SELECT 99 AS version", "format 99.*upgrade"),
    ],
)
async def test_a_foreign_or_newer_database_is_refused_and_left_untouched(
    open_store, url, admin, setup, complaint
):
    await admin.execute(setup)
    objects = "SELECT (SELECT COUNT(*) FROM pg_class), (SELECT COUNT(*) FROM pg_proc)"
    before = await admin.fetchrow(objects)
    with pytest.raises(StoreError, match=complaint):
        await open_store(url)
    assert await admin.fetchrow(objects) == before


async def test_a_schema_of_its_own_can_share_a_database(open_store, url, admin):
    await admin.execute("CREATE TABLE events (note text); CREATE SCHEMA cache")
    store = await open_store(url + "?options=-csearch_path%3Dcache")
    await store.append([miss()])
    assert await admin.fetchval("SELECT COUNT(*) FROM cache.events") == 1
    assert await store.audit() == []


async def test_a_database_that_cannot_hold_all_text_is_refused(open_store, cluster):
    with pytest.raises(StoreError, match=r"LATIN1.*UTF8"):
        await open_store(cluster.new_database("--encoding=LATIN1", "--template=template0"))


async def test_a_migration_keeps_the_data_and_a_failed_one_changes_nothing(
    filled, open_store, url, monkeypatch
):
    step, released = "ALTER TABLE entries ADD COLUMN note text", schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, step, "NONSENSE"])
    with pytest.raises(StoreError, match="syntax"):
        await open_store(url)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, step])
    for store in await asyncio.gather(open_store(url), open_store(url)):
        assert len(await store.entries.scan(ALL, limit=9)) == 2
        assert await store.audit() == []


@pytest.mark.parametrize(
    ("tampering", "findings"),
    [
        ("DROP TRIGGER labels_append_only ON labels", ["guard labels_append_only"]),
        (
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RETURN NULL; END'",
            ["guard events_append_only", "guard labels_append_only"],
        ),
        (
            "ALTER TABLE events DISABLE TRIGGER events_append_only; DELETE FROM events WHERE seq = 2",
            ["guard events_append_only", "missing from the log: 1", "without their miss: 1", "roll-up rows"],
        ),
    ],
)
async def test_the_audit_finds_tampering(filled, admin, tampering, findings):
    await admin.execute(tampering)
    for finding, problem in zip(findings, await filled.audit(), strict=True):
        assert finding in problem


async def test_any_text_comes_back_and_stays_distinct(store):
    texts = ["\0", "\x01", "\x01\x02", "\x01\x03", "\x01\0\x03", "\\0", "NULL", '{"a",b}', "😀?"]
    events = [replace(miss(text, intent=text, model=text), generation_id=text) for text in texts]
    entries = [entry(paid, context=paid.generation_id, form=paid.generation_id) for paid in events]
    await store.append(events, entries)
    assert await store.ledger.page(ALL, limit=99) == list(enumerate(events, 1))
    assert set(await store.ledger.totals(ALL, Grouping.INTENT)) == set(texts)
    for text in texts:
        (found,) = await store.entries.scan(Filter(model=text), limit=9)
        assert (found.context, found.form, found.generation_id) == (text, text, text)
        assert await store.tokens.add(AccessToken(text.encode(), text, text, 0))
    assert await store.audit() == []


async def test_a_bad_record_is_refused_without_being_quoted(store):
    paid = miss()
    for events, entries in (
        ([miss(tokens=2**40)], []),
        ([replace(miss(tokens=-1), generation_id="SECRET")], []),
        ([replace(paid, generation_id="SECRET\ud800")], []),
        ([paid], [entry(paid, content_type="SECRET\ud800")]),
        ([paid], [entry(paid, content_type=None, body=b"SECRET")]),
    ):
        with pytest.raises(RecordRefusedError) as refusal:
            await store.append(events, entries)
        assert "SECRET" not in str(refusal.value) and "\n" not in str(refusal.value)
    assert await store.ledger.totals(ALL) == {}
