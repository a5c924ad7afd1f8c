"""Commits: their order, their cost in round trips, and their fate when a reply is lost."""

import asyncio
import contextlib

import pytest

from storage.interfaces import RecordRefusedError, StoreError
from storage.records import Filter
from tests.records import entry, hit, miss

ALL = Filter()


async def test_paging_skips_nothing_while_replicas_write(open_store, url):
    reader, *writers = [await open_store(url) for _ in range(4)]
    paid = miss()
    await reader.append([paid])
    written = [paid]

    async def write(store):
        for n in range(40):
            with contextlib.suppress(RecordRefusedError):  # A refused batch must leave no gap.
                batch = [hit(paid) for _ in range(n)] + [miss(n, tokens=-1 if n % 13 == 1 else 1)]
                await store.append(batch, [entry(batch[-1])] if n % 2 else [])
                written.extend(batch)

    writing, seen = asyncio.gather(*map(write, writers)), []
    while not writing.done() or len(seen) < len(written):
        page = await reader.ledger.page(ALL, limit=500, after=len(seen))
        assert [position for position, _ in page] == list(range(len(seen) + 1, len(seen) + 1 + len(page)))
        seen += [event for _, event in page]
    await writing
    assert sorted(seen, key=lambda event: event.id) == sorted(written, key=lambda event: event.id)
    assert await reader.audit() == []


async def test_round_trips_do_not_grow_with_the_batch(open_store, relay):
    store = await open_store(relay.url)

    async def trips(batch):
        await store.append(*batch("to prepare the statements"))
        before = relay.round_trips
        await store.append(*batch("to count"))
        return relay.round_trips - before

    def answers(name, **changes):
        misses = [miss((name, n)) for n in range(20)]
        return misses, [entry(paid, **changes) for paid in misses]

    paid = miss()
    await store.append([paid])
    assert await trips(lambda _: ([hit(paid) for _ in range(200)],)) == 1
    assert await trips(answers) == 4
    assert await trips(lambda name: answers(name, replaces=True, write_order=1)) == 9
    assert await trips(lambda name: ([hit(paid, session=f"{name} {n}") for n in range(20)],)) == 5


@pytest.mark.parametrize("with_entry", [False, True])
async def test_an_append_repeated_after_a_lost_reply_doubles_nothing(open_store, relay, store, with_entry):
    writer, first, second = await open_store(relay.url), miss("a"), miss("b")
    await writer.append([first, hit(first)], [entry(first)])
    events = [hit(first), second, hit(second), hit(first)]
    entries = [entry(second, replaces=True, write_order=1)] if with_entry else []

    relay.lose_commit_replies = 2  # The second is of the attempt to connect again.
    with pytest.raises(StoreError) as failure:
        await writer.append(events, entries)
    assert not isinstance(failure.value, RecordRefusedError)
    assert await store.ledger.page(ALL, limit=9, after=2) == list(enumerate(events, 3))

    relay.lose_commit_replies = 0
    await store.append([between := hit(first)])
    await writer.append(events, entries)
    await writer.append([after := hit(first)])
    assert await store.ledger.page(ALL, limit=9, after=2) == list(enumerate([*events, between, after], 3))
    assert len(await store.entries.scan(ALL, limit=9)) == 1 + with_entry
    assert await store.audit() == []


async def test_replacements_in_one_batch_keep_their_order(store):
    paid = [miss() for _ in range(3)]
    changes = [{"form": "stream", "write_order": 1}, {"write_order": 9, "replaces": True}, {"form": "late"}]
    await store.append(paid, [entry(one, **change) for one, change in zip(paid, changes, strict=True)])
    assert [found.miss_id for found in await store.entries.scan(ALL, limit=9)] == [paid[1].id]


async def test_a_crash_takes_no_commit_back_even_if_the_server_would_allow_it(open_store, url, cluster):
    store = await open_store(url + "?options=-csynchronous_commit%3Doff")
    assert await store._database.write(("SHOW synchronous_commit", ())) == [[("on",)]]
    await store.append([paid := miss()])
    await asyncio.to_thread(cluster.restart, crash=True)
    assert await store.ledger.page(ALL, limit=9) == [(1, paid)]
