"""Every store's cache."""

from dataclasses import replace

from storage.memory.store import MemoryStore
from storage.records import Filter, ScopeInfo, Usage
from tests.records import NOW_MS, entry, miss

ALL = Filter()


async def put(store, name="q", labels=None, **changes):
    paid = miss(name, **labels or {})
    stored = entry(paid, **changes)
    await store.append([paid], [stored])
    return stored


async def bodies(store, stored):
    return {found.form: found.body for found in await store.get([stored.key])}


async def test_an_entry_comes_back_with_the_numbers_of_its_miss(store):
    stored = await put(store, body=bytes(range(256)), sample=3, write_order=5, replaces=True)
    (found,) = await store.entries.scan(ALL, limit=9, bodies=True, params_text=True)
    assert found == replace(
        stored,
        params=None,
        params_text=b'{"q":1}',
        usage=Usage(10, 500, True, True),
        upstream_ms=40,
        position=found.position,
    )
    assert await store.get([stored.key, b"other"]) == [replace(found, params_text=None)]
    assert await store.entries.scan(ALL, limit=9) == [replace(found, params_text=None, body=b"")]


async def test_an_entry_without_a_miss_repeats_nothing(store):
    stored = entry(miss(), miss_id=None)
    await store.append([], [stored])
    (found,) = await store.get([stored.key])
    assert (found.miss_id, found.usage) == (None, Usage())


async def test_the_first_answer_of_a_form_stays(store):
    stored = await put(store, body=b"first", write_order=2)
    await put(store, body=b"second", write_order=3)
    await put(store, body=b"streamed", form="stream", write_order=1)
    assert await bodies(store, stored) == {"plain": b"first", "stream": b"streamed"}


async def test_a_replacement_removes_every_form_and_keeps_earlier_calls_out(store):
    stored = await put(store, write_order=1)
    await put(store, form="stream", write_order=2)
    await put(store, body=b"fresh", write_order=9, replaces=True)
    await put(store, body=b"late", form="stream", write_order=3)
    await put(store, body=b"late refresh", write_order=4, replaces=True)
    assert await bodies(store, stored) == {"plain": b"fresh"}


async def test_scan_filters_and_pages_newest_first(store):
    stored = [await put(store, n, {"intent": "ab"[n % 2], "at": NOW_MS + n}) for n in range(5)]

    async def found(where, **options):
        return [e.signature for e in await store.entries.scan(where, **{"limit": 9} | options)]

    assert await found(Filter(intent="a")) == [stored[n].signature for n in (4, 2, 0)]
    assert await found(Filter(since_ms=NOW_MS + 1, until_ms=NOW_MS + 2)) == [stored[1].signature]
    assert await found(Filter(signature=stored[3].signature, scope="key:a")) == [stored[3].signature]
    page = await store.entries.scan(ALL, limit=2)
    assert await found(ALL, before=page[-1].position, limit=1) == [stored[2].signature]


async def test_delete_removes_entries_and_never_events(store):
    misses = [miss(n, scope="key:b" if n == 0 else "key:a") for n in range(1201)]
    await store.append(misses, [entry(paid) for paid in misses])
    assert await store.entries.delete(Filter(scope="key:a")) == 1200
    assert await store.entries.scopes() == [ScopeInfo("key:b", 1, NOW_MS)]
    assert (await store.ledger.totals(ALL))[None].misses == 1201


async def test_a_shared_store_lists_the_filters_of_deletes_though_they_found_nothing(store):
    start = await store.removals(None)
    where = Filter(intent="ü", signature_prefix="ab", until_ms=5)
    for each in (where, Filter(positions=[1]), Filter()):
        assert await store.entries.delete(each) == 0
    end = await store.removals(start.cursor)
    assert list(end.deletes) == ([] if isinstance(store, MemoryStore) else [where, Filter()])
    assert (end.keys, (await store.removals(end.cursor)).deletes) == ([], ())


async def test_removals_list_deletes_and_replacements(store):
    start = await store.removals(None)
    deleted, replaced = await put(store, "a"), await put(store, "b")
    assert (await store.removals(start.cursor)).keys == []
    await store.entries.delete(Filter(signature=deleted.signature))
    await put(store, "b", write_order=1, replaces=True)
    removals = await store.removals(start.cursor)
    assert removals.keys == [deleted.key, replaced.key]
    assert await store.removals(removals.cursor) == (removals.cursor, [], ())
