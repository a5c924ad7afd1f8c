"""The search index never loses a match, rules out most of the rest, and goes with its entries."""

import json
import random

import pytest

from storage.location import Location, opened
from storage.records import ALL, Filter
from tests.records import entry, miss

pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)


def text_of(stored):
    return "\n".join(json.loads(stored.params_text))


def prose(rng, words):
    return " ".join(
        "".join(rng.choices("abcdefghijklmnopqrstuvwxyzé漢", k=rng.randint(2, 8))) for _ in range(words)
    )


async def add(store, requests, **labels):
    misses = [miss(lines, **labels) for lines in requests]
    params = [json.dumps(lines).encode() for lines in requests]
    await store.append(
        misses, [entry(m, params=None, params_text=p) for m, p in zip(misses, params, strict=True)]
    )


async def index_all(store):
    while await store.entries.index(text_of):
        pass


async def candidates(store, phrase, where=ALL):
    return await store.entries.scan(await store.entries.narrow(where, phrase), limit=999, params_text=True)


async def index_bytes(store):
    return (await store._database.lookup("SELECT COALESCE(SUM(length(bits)), 0) FROM search_index"))[0][0]


def conversation(rng, turns, *, one_line=False):
    lines = [prose(rng, 400), *(prose(rng, 80) for _ in range(turns))]
    return [[" ".join(lines[:n])] if one_line else lines[:n] for n in range(2, turns + 2)]


async def test_no_match_is_lost_while_entries_come_and_go(store):
    rng = random.Random(1)

    async def check():
        kept = await store.entries.scan(ALL, limit=999, params_text=True)
        for _ in range(12):
            line = rng.choice(text_of(rng.choice(kept)).split("\n"))
            start = rng.randrange(len(line))
            phrase = line[start : start + rng.choice([2, 5, 20, 700])]
            found = {e.position for e in await candidates(store, phrase)}
            assert {e.position for e in kept if phrase in text_of(e)} <= found
        return kept

    for _ in range(3):
        talks = [conversation(rng, 12), conversation(rng, 12, one_line=True)]
        await add(store, [turn for turns in zip(*talks, strict=True) for turn in turns])
        await store.entries.index(text_of)
        kept = await check()
        await store.entries.delete(Filter(positions=[e.position for e in rng.sample(kept, 8)]))
        await check()
        await index_all(store)
        await check()


async def test_a_rare_phrase_leaves_few_candidates_though_all_share_a_system_prompt(store):
    rng = random.Random(2)
    system = prose(rng, 500)
    requests = [[system, prose(rng, 30)] for _ in range(60)]
    await add(store, requests)
    await add(store, requests[:1], scope="key:b")
    assert len(await candidates(store, "held by no entry")) == 61
    await index_all(store)
    assert await candidates(store, "held by no entry") == []
    found = await candidates(store, requests[0][1][:30], Filter("key:a"))
    assert [json.loads(e.params_text) for e in found] == requests[:1]


@pytest.mark.parametrize("one_line", [False, True])
async def test_a_conversations_index_grows_with_its_new_text_and_is_erased_with_it(store, one_line):
    turns = conversation(random.Random(3), 80, one_line=one_line)
    await add(store, turns[:40])
    await index_all(store)
    half = await index_bytes(store)
    await add(store, turns[40:])
    await index_all(store)
    assert await index_bytes(store) < 2.2 * half
    await store.entries.delete(ALL)
    assert await store._database.lookup("SELECT * FROM search_index") == []


async def test_two_processes_may_index_at_once(store, address):
    turns = conversation(random.Random(4), 40)
    await add(store, turns)
    async with opened(Location.parse(address)) as other:
        while await store.entries.index(text_of) | await other.entries.index(text_of):
            pass
    assert len(await candidates(store, turns[20][-1][:30])) == 20


async def test_a_turn_whose_base_was_erased_before_it_was_indexed_is_found(store):
    first, second = conversation(random.Random(5), 2)
    await add(store, [first])
    await index_all(store)
    await store.entries.delete(ALL)
    await add(store, [second])
    await index_all(store)
    assert len(await candidates(store, first[0][:30])) == 1
    assert await candidates(store, "held by no entry") == []
