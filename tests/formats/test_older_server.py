"""A server of format 1 that is still running on an upgraded store. Its statements are frozen beside this."""

import json
import random
import zlib
from pathlib import Path

import pytest

from storage.interfaces import StoreError
from storage.packing import pack
from storage.records import AccessToken, CalendarBudget, Details, Filter, Share
from tests.conversations import conversation, prose
from tests.records import entry, hit, miss, settlement

SQL = json.loads((Path(__file__).parent / "statements-1.json").read_text())
LONG = prose(random.Random(0), 9000).encode()
ALL = Filter()


class OlderServer:
    def __init__(self, database):
        self._database = database

    async def answers(self, stored):
        """By form."""
        return {row[9]: row[11] for row in await self._database.lookup(SQL["get"], (stored.key,))}

    async def store(self, e):
        own = (bytes.fromhex(e.signature), e.sample, e.context, e.miss_id, e.created_ms, e.asked_us, 0)
        rest = (e.content_type, e.generation_id, zlib.crc32(e.body), e.params, e.body)
        await self._database.write(
            (SQL["insert"], (e.key, e.form, *e.labels, *own, *rest, e.key, e.asked_us))
        )

    async def delete(self, position):
        await self._database.write(*((sql, [position] * sql.count("?")) for sql in SQL["delete"]))

    async def fold(self):
        await self._database.write(*((sql, ()) for sql in SQL["fold"]))

    async def read(self, name, *args):
        (rows,) = await self._database.read((SQL[name], args))
        return rows


@pytest.fixture
def older(store):
    return OlderServer(store._database)


@pytest.mark.parametrize(
    ("route", "changes", "served"),
    [
        ("responses", {}, True),
        ("responses", {"body": LONG}, False),
        ("responses", {"names": ("/tmp/a",)}, False),
        ("decisions", {"body": LONG}, True),
    ],
)
async def test_it_serves_an_answer_rightly_or_not_at_all(store, older, route, changes, served):
    paid = miss(route=route)
    stored = entry(paid, **changes)
    await store.ledger.append([paid], [stored])
    assert (await older.answers(stored)).get("plain") == (stored.body if served else None)


async def test_it_keeps_what_it_paid_for_beside_what_it_cannot_read(store, older):
    first, second = miss(), miss()
    await store.ledger.append([first, second], [entry(first, body=LONG)])
    await older.store(own := entry(second, body=LONG + b"!"))
    await store.compact()
    assert (await older.answers(own))["plain"] == own.body
    assert [found.body for found in await store.cache.get([own.key])] == [LONG, own.body]


async def test_its_deletes_erase_shared_text_with_its_last_entry(store, older):
    turns = list(conversation(4))
    for n, turn in enumerate(turns):
        await store.ledger.append([paid := miss(n)], [entry(paid, params_text=turn)])
    last, *others = await store.cache.scan(ALL, limit=9)
    for found in others:
        await older.delete(found.position)
    assert [found.params_text for found in await store.cache.scan(ALL, limit=9, params_text=True)] == turns[
        -1:
    ]
    await older.delete(last.position)
    assert await store._database.lookup("SELECT id FROM texts UNION SELECT id FROM pieces") == []


async def test_it_does_not_see_a_settlement(store, older):
    dropped = miss(tokens=0, cost=0, known=False)
    await store.ledger.append([dropped])
    before = await older.read("events"), await older.read("totals")
    await store.ledger.append([settlement(dropped)])
    for _ in range(2):
        assert (await older.read("events"), await older.read("totals")) == before
        await store.tidy()


@pytest.mark.parametrize(
    "news", [settlement, lambda m: hit(m).with_details(Details(None, None, 2, Share(3, 4)))]
)
async def test_it_folds_only_what_it_can_sum(store, older, news):
    dropped = miss(tokens=0, cost=0, known=False, caller="ci")
    await store.ledger.append([dropped, miss(caller="ci")])
    await older.fold()
    await store.ledger.append([news(dropped)])
    totals, spent = await store.ledger.totals(ALL), await store.ledger.spent("key:a", "ci")
    with pytest.raises(StoreError):
        await older.fold()
    await store.tidy()
    await older.fold()
    assert (await store.ledger.totals(ALL), await store.ledger.spent("key:a", "ci")) == (totals, spent)
    assert spent.nano_usd == totals[None].spent_nano_usd >= 500


async def test_it_takes_a_calendar_budget_for_a_rolling_one(store, older):
    await store.tokens.add(AccessToken(b"d", "ci", "core", 1, CalendarBudget(5, 31 * 86_400)))
    assert await older.read("token", b"d") == [(b"d", "ci", "core", 1, 5, 31 * 86_400, None)]


async def test_compacting_repacks_what_it_stored_once(store, older):
    turns = list(conversation(20))
    for n, turn in enumerate(turns):
        await store.ledger.append([paid := miss(n)])
        await older.store(entry(paid, params=pack(turn), body=LONG[: 100 * n]))
    await older.store(entry(paid, sample=1))
    before = await store.cache.scan(ALL, limit=99, bodies=True, params_text=True)
    first, second = await store.compact(), await store.compact()
    assert (first.repacked, second.repacked) == (20, 0)
    assert first.bytes_after < first.bytes_before
    assert await store.cache.scan(ALL, limit=99, bodies=True, params_text=True) == before
