"""Whatever way a store packs an entry, it gives it back as it was."""

import random
from dataclasses import replace

import pytest

from storage.packing import pack
from storage.records import Filter, Share
from storage.sql import entries as sql_entries
from tests.conversations import conversation, prose
from tests.records import entry, miss, signature

ALL = Filter()


async def add(store, name, text, **changes):
    paid = miss(name, scope=changes.pop("scope", "key:a"))
    stored = entry(paid, params=None, params_text=text, **changes)
    await store.append([paid], [stored])
    return stored


async def texts_of(store):
    return [found.params_text for found in await store.entries.scan(ALL, limit=999, params_text=True)][::-1]


@pytest.mark.parametrize("size", [0, 1, 511, 512, 4095, 4096, 300_000, 3_000_000])
async def test_an_entry_of_any_size_comes_back_whole(store, size):
    text, body = b"{" + random.Random(size).randbytes(size), prose(random.Random(1), 999).encode() * 3100
    stored = await add(store, "q", text, body=body[:size], names=("/tmp/é", "\ud83d\0"))
    (got,) = await store.get([stored.key])
    assert (got.form, got.body, got.names, got.size) == ("plain", stored.body, stored.names, size)
    (found,) = await store.entries.scan(ALL, limit=1, params_text=True)
    assert (found.params_text, found.body) == (text, b"")
    assert await texts_of(store) == [text]


async def test_params_that_came_packed_are_given_as_text_too(store):
    paid = miss()
    await store.append([paid], [entry(paid, params=pack(b"{}")), entry(paid, params=None, sample=1)])
    assert await texts_of(store) == [b"{}", None]


async def test_the_first_answer_stays_however_each_is_packed(store):
    long = prose(random.Random(0), 9000).encode()
    for name, bodies in (("a", (b"small", long)), ("b", (long, b"small"))):
        first = await add(store, name, long + b"1", body=bodies[0])
        await add(store, name, long + b"2", body=bodies[1])
        assert [found.body for found in await store.get([first.key])] == [bodies[0]]
    assert await texts_of(store) == [long + b"1"] * 2


async def test_turns_outlive_those_that_they_share_text_with(store):
    turns = list(conversation(30, stamped=True))
    for n, turn in enumerate(turns):
        await add(store, n, turn)
    await add(store, 29, turns[29], replaces=True, write_order=1)
    await store.entries.delete(Filter(signatures={signature(n) for n in range(0, 30, 2)}))
    assert await texts_of(store) == turns[1::2]


async def test_the_vectors_of_a_batch_are_found_by_their_miss(store):
    paid, other = miss(), await add(store, "other", b"{}")
    vectors = [entry(paid, signature=signature(n), share=Share(n, 0), batch_inputs=3) for n in range(3)]
    await store.append([paid], vectors)
    await store.entries.delete(Filter(signature=signature(1)))
    found = await store.entries.scan(Filter(miss_ids=[paid.id]), limit=9)
    assert [(each.share, each.batch_inputs) for each in found] == [((2, 0), 3), ((0, 0), 3)]
    assert await store.entries.count(Filter(miss_ids=[paid.id, other.miss_id])) == 3


@pytest.mark.parametrize("small_scope", [1, 99])
async def test_filters_count_and_list_the_same_entries(store, monkeypatch, small_scope):
    monkeypatch.setattr(sql_entries, "SMALL_SCOPE", small_scope)
    monkeypatch.setattr(sql_entries, "ROWS_PER_READ", 2)
    for n in range(7):
        await add(store, n, b"{}", scope="ab"[n % 2])
    everything = await store.entries.scan(ALL, limit=99)
    filters = {
        Filter(scope="a"): 4,
        Filter(route="embeddings"): 0,
        Filter(signature_prefix=signature(3)[:5]): 1,
        Filter(scope="a", positions=tuple(each.position for each in everything[:3])): 2,
        Filter(positions=()): 0,
        Filter(signatures=(), miss_ids=()): 0,
    }
    for where, count in filters.items():
        assert await store.entries.count(where) == count
        assert await store.entries.scan(where, limit=99) == list(filter(where.matches_entry, everything))


async def test_an_order_is_above_all_that_came_before(store):
    stored = replace(entry(miss(), miss_id=None), write_order=500)
    await store.append([], [stored])
    many = [*(bytes([n]) for n in range(200)), stored.key]
    asked = [([b"k"], 7), ([b"k"], 3), (many, 3), ([], 3), ([stored.key], 2**60)]
    first, second, third, fourth, fifth = [await store.next_order(*each) for each in asked]
    assert 7 == first < second < 500 < third < fourth < fifth == 2**60
