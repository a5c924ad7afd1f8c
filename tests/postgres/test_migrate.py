"""runic migrate"""

from dataclasses import replace

import pytest

from storage import transfer as transferring
from storage.interfaces import StoreError
from storage.records import AccessToken, Budget, Filter, Grouping, Outcome
from storage.transfer import transfer
from tests.client import runic
from tests.records import NOW_MS, entry, hit, miss

ALL = Filter()


@pytest.fixture
async def source(open_store, store_path, monkeypatch):
    monkeypatch.setattr(transferring, "EVENTS_PER_COMMIT", 25)
    monkeypatch.setattr(transferring, "LISTED_ENTRIES", 7)
    source = await open_store(store_path)
    for n in range(20):
        paid = miss(n, tokens=n, cost=n * 10**8, at=NOW_MS - n, intent=f"i\0{n % 3}")
        failed = miss(n, outcome=Outcome.ERROR, known=False, tokens=0, cost=0)
        forms = [
            entry(paid, body=b"%d" % n, write_order=n, replaces=n % 2 == 1),
            entry(paid, form="s", write_order=99),
        ]
        await source.append([failed, paid, hit(paid, caller="ci")], forms)
    await source.tokens.add(AccessToken(b"old", "ci", "core", 1, None, 2))
    await source.tokens.add(AccessToken(b"new", "ci", "core", 3, Budget(5, 60)))
    return source


async def contents(store):
    entries = await store.entries.scan(ALL, limit=999, bodies=True, params_text=True)
    return (
        await store.ledger.page(ALL, limit=999),
        await store.ledger.totals(ALL, Grouping.INTENT),
        [replace(found, position=0) for found in entries],
        await store.tokens.all(),
        await store.audit(),
    )


def quietly(*_):
    pass


async def test_the_command_copies_everything_in_order(source, store_path, url, store):
    ran = await runic("migrate", store_path, url)
    assert (ran.status, ran.err) == (0, "")
    assert "Events: 60. Entries: 40. Access tokens: 2.\nThe totals are equal: 40 misses spent 190" in ran.out
    assert "runic:" not in ran.out and "elsewhere" not in ran.out and "of its own" not in ran.out
    assert await contents(store) == await contents(source)


@pytest.mark.parametrize("stop_at", ["Events", "Entries", "Adding up"])
async def test_it_can_be_run_again_after_an_interruption(source, store, stop_at):
    def interrupt(stage, *_):
        if stage == stop_at:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await transfer(source, store, interrupt)
    assert await store.audit() == []
    await source.tokens.revoke("ci", 4)
    await source.tokens.add(AccessToken(b"newest", "ci", "core", 5))
    await transfer(source, store, quietly)
    assert await contents(store) == await contents(source)


async def test_a_target_keeps_its_own_events_and_answers(source, store):
    own = miss(0, tokens=1000)
    await store.append([own, hit(own)], [stored := entry(own, body=b"own")])
    copied = await transfer(source, store, quietly)
    assert (copied.other_events, copied.rival_entries, copied.totals.tokens_spent) == (2, 1, 190)
    assert (await store.ledger.totals(ALL))[None].tokens_spent == 1190
    assert (await store.get([stored.key]))[0].body == b"own"
    assert await store.audit() == []


async def test_a_source_in_use_is_not_called_done(source, store, monkeypatch):
    append, late = store.append, miss("late")

    async def append_while_the_source_grows(*batch):
        await source.append([late], [entry(late)])
        await append(*batch)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"still in use.*run this again"):
        patch.setattr(store, "append", append_while_the_source_grows)
        await transfer(source, store, quietly)
    assert await store.audit() == []
    await transfer(source, store, quietly)
    assert await contents(store) == await contents(source)


async def test_totals_that_differ_are_an_error(source, store):
    ((_, first),) = await source.ledger.page(ALL, limit=1)
    await store.append([replace(first, usage=first.usage._replace(tokens=7))])
    with pytest.raises(StoreError, match="totals differ"):
        await transfer(source, store, quietly)


async def test_a_damaged_source_or_a_clash_of_names_copies_no_event(source, store):
    await store.tokens.add(AccessToken(b"theirs", "ci", "core", 1))
    with pytest.raises(StoreError, match="own token named 'ci'"):
        await transfer(source, store, quietly)
    await source._database.write(("UPDATE entries SET body = x'00'", ()))
    with pytest.raises(StoreError, match=r"fails its checks.*altered"):
        await transfer(source, store, quietly)
    assert await store.ledger.totals(ALL) == {}


async def test_a_mistake_gets_one_line_and_changes_nothing(store_path, url, admin):
    for arguments, complaint in (
        ((url, store_path), "FROM must be a SQLite file"),
        (("", url), "FROM must be a SQLite file"),
        ((store_path, "other.db"), "TO must be a PostgreSQL URL"),
        ((store_path, url), "no such file"),
    ):
        ran = await runic("migrate", *arguments)
        assert (ran.status, ran.err.count("\n")) == (1, 1) and complaint in ran.err
    assert not store_path.exists()
    assert await admin.fetchval("SELECT to_regclass('events')") is None
