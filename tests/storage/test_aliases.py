"""Literal keys and aliases, on every kind of store."""

from dataclasses import replace

from storage.records import ALL, Alias, Filter, Step
from tests.records import entry, miss, signature

KEY = b"k" * 32


async def add(store, literal, hidden, **changes):
    paid = miss("masked", run="r", run_id="r")
    alias = Alias(KEY, b"", 0, hidden)
    made = entry(paid, literal_signature=signature(literal), rules="[1]", alias=alias, **changes)
    step = Step(paid.id, paid.timestamp_ms, paid.labels, paid.signature, 200, event=paid, entries=(made,))
    await store.append([paid], [made], [step])
    return made


async def hidden(store, key=KEY):
    return [alias.hidden for alias in await store.aliases.find([key])]


async def test_an_entry_has_its_literal_key_and_an_alias(store):
    one, other = await add(store, "monday", "Mon\0\ud800"), await add(store, "tuesday", "Tue", sample=1)
    await add(store, "monday", "a rival's")
    first, second = await store.get([one.key, other.key, KEY])
    assert (first.signature, first.literal_signature, first.rules) == (
        signature("masked"),
        signature("monday"),
        "[1]",
    )
    assert await store.aliases.find([KEY, b"other"]) == [
        Alias(KEY, one.key, 0, "Mon\0\ud800", first.position),
        Alias(KEY, other.key, 1, "Tue", second.position),
    ]


async def test_an_alias_goes_with_its_entry(store):
    await add(store, "monday", "old")
    await add(store, "monday", "new", write_order=5, replaces=True)
    assert await hidden(store) == ["new"]
    await store.entries.delete(ALL)
    assert await hidden(store) == []


async def test_kept_entries_gain_aliases(store):
    made = await add(store, "monday", "Mon")
    (kept,) = await store.get([made.key])
    assert await store.aliases.progress(b"scan") is None
    for progress in ("1", "2"):
        found = [Alias(b"new", made.key, 0, progress, position) for position in (kept.position, 999)]
        await store.aliases.add(found, b"scan", progress)
    assert (await hidden(store, b"new"), await store.aliases.progress(b"scan")) == (["1"], "2")


async def test_a_scan_takes_bounds_and_finds_old_entries_that_were_keyed_under_rules(store):
    misses = [miss(n) for n in range(4)]
    contexts = ["{}", '{"mask":["a"]}', '{"model":"mask"}', '{"ignore":["/b"]}']
    await store.append(misses, [entry(m, context=c) for m, c in zip(misses, contexts, strict=True)])
    positions = [e.position for e in await store.entries.scan(ALL, limit=9)]
    for where in (Filter("key:a", session="default"), Filter(positions=positions)):
        between = await store.entries.scan(where, limit=9, before=positions[0], after=positions[3])
        assert [e.position for e in between] == positions[1:3]
    assert [e.context for e in await store.entries.scan(Filter(keyed_by_rules=True), limit=9)] == contexts[
        :0:-2
    ]


async def test_an_outdated_entry_stays_and_is_announced(store):
    kept, forgotten = miss("kept"), replace(miss("forgotten"), generation_id="resp_1")
    await store.append([kept, forgotten], [entry(kept), entry(forgotten, generation_id=None)])
    cursor, *_ = await store.removals(None)
    assert await store.entries.outdate(Filter("key:a"), "resp_1") == 1
    assert [e.outdated for e in await store.get([entry(kept).key, entry(forgotten).key])] == [
        False,
        True,
    ]
    assert (await store.removals(cursor)).keys == [entry(forgotten).key]
