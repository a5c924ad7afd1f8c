"""What only the SQL stores do with an entry's bytes: share them, erase them, and notice damage."""

import random

import pytest

from storage.location import Location, opened
from storage.packing import unpack
from storage.records import Filter
from storage.splitting import split
from storage.sql import texts
from tests.conversations import conversation, prose
from tests.records import entry, miss, signature

ALL = Filter()
LONG = prose(random.Random(0), 9000).encode()


@pytest.fixture
def address(sql_address):
    return sql_address


async def add(store, name, text, body=LONG, **labels):
    paid = miss(name, **labels)
    stored = entry(paid, params=None, params_text=text, body=body)
    await store.append([paid], [stored])
    return stored


async def pieces(store):
    rows = await store._database.lookup("SELECT packed FROM pieces")
    return [packed for (packed,) in rows]


@pytest.mark.parametrize("stamped", [False, True])
async def test_a_long_conversation_takes_little_more_than_its_last_request(store_path, stamped):
    async with opened(Location.parse(str(store_path))) as store:
        for n, turn in enumerate(conversation(200, stamped=stamped)):
            await add(store, n, turn, LONG[:900])
    assert store_path.stat().st_size < 3 * len(turn)


@pytest.mark.parametrize("seed", range(5))
def test_an_edit_anywhere_in_one_long_string_changes_few_pieces(seed):
    rng = random.Random(seed)
    text, place = prose(rng, 100_000).encode(), rng.randrange(100_000)
    before, after = (
        {piece.digest: piece.text for group in split("s", each).groups for piece in group.pieces}
        for each in (text, text[:place] + b"something new" + text[place:])
    )
    assert b"".join(before.values()) == text
    assert 0 < sum(len(after[digest]) for digest in after.keys() - before.keys()) < 12_000


@pytest.mark.parametrize("unit", [b"x", b"{},", b"[{}],"])
def test_a_huge_text_has_few_pieces(unit):
    assert sum(len(group.pieces) for group in split("s", unit * 2_000_000).groups) < 5000


async def test_text_is_shared_within_a_scope_and_never_across(store):
    await add(store, 1, LONG)
    once = await pieces(store)
    await add(store, 2, LONG, session="other")
    assert await pieces(store) == once
    await add(store, 1, LONG, scope="key:b")
    assert sorted(await pieces(store)) == sorted(once * 2)


async def test_a_deleted_turns_own_text_is_gone_from_the_file(store_path):
    *_, first, second = conversation(9)
    async with opened(Location.parse(str(store_path))) as store:
        await add(store, 1, first)
        shared = set(await pieces(store))
        await add(store, 2, second)
        own = set(await pieces(store)) - shared
        await store.entries.delete(Filter(signature=signature(2)))
        assert set(await pieces(store)) == shared
        on_disk = b"".join(file.read_bytes() for file in store_path.parent.glob("*.db*"))
    assert sum(len(unpack(piece)) for piece in own) > 1900
    assert not any(piece[20:60] in on_disk for piece in own)
    assert any(piece[20:60] in on_disk for piece in shared)


async def test_text_that_is_erased_during_a_write_is_sent_again(store, monkeypatch):
    *_, first, second = conversation(40)
    await add(store, 1, first)
    find_held_groups = texts.find_held_groups

    async def erased_meanwhile(*arguments):
        held = await find_held_groups(*arguments)
        assert held
        await store.entries.delete(ALL)
        return held

    monkeypatch.setattr(texts, "find_held_groups", erased_meanwhile)
    await add(store, 2, second)
    assert [found.params_text for found in await store.entries.scan(ALL, limit=9, params_text=True)] == [
        second
    ]


@pytest.mark.parametrize(
    "damage",
    [
        "packed = substr(packed, 1, 99)",
        "packed = NULL",
        "body = 'text'",
        "checksum = checksum + 1",
        """names = '["a"]'""",
        "session = 'other'",
    ],
)
async def test_a_damaged_entry_is_a_miss_alone_until_its_next_answer(store, damage):
    whole, damaged = await add(store, 1, LONG), await add(store, 2, LONG)
    await store._database.write((f"UPDATE entries SET {damage} WHERE key = ?", (damaged.key,)))
    assert [found.key for found in await store.get([whole.key, damaged.key])] == [whole.key]
    assert [found.key for found in await store.entries.scan(ALL, limit=1, bodies=True)] == [whole.key]
    assert await store.audit() == [f"entries that were altered or cut short: 1 ({signature(2)})"]
    await add(store, 2, LONG, b"new")
    assert [found.body for found in await store.get([damaged.key])] == [b"new"]


@pytest.mark.parametrize("column", ["content_type", "generation_id", "model", "caller", "sample"])
async def test_a_value_of_another_type_is_damage_too(store_path, column):
    async with opened(Location.parse(str(store_path))) as store:
        damaged = await add(store, 1, LONG)
        await store._database.write((f"UPDATE entries SET {column} = x'ff'", ()))
        assert await store.get([damaged.key]) == await store.entries.scan(ALL, limit=9) == []
        assert await store.audit() == [f"entries that were altered or cut short: 1 ({signature(1)})"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE pieces SET packed = substr(packed, 1, 99) WHERE id = 1",
        "UPDATE pieces SET packed = (SELECT packed FROM pieces WHERE id = 2) WHERE id = 1",
        "DELETE FROM pieces WHERE id = 1",
    ],
)
async def test_damaged_params_are_not_given_and_the_answer_still_is(store, damage):
    await add(store, 1, LONG)
    await store._database.write((damage, ()))
    (found,) = await store.entries.scan(ALL, limit=9, bodies=True, params_text=True)
    assert (found.body, found.params, found.params_text) == (LONG, None, None)
    assert await store.audit() == [f"entries whose params are damaged: 1 ({signature(1)})"]
    assert await store.entries.delete(ALL) == 1


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("UPDATE texts SET uses = 2 WHERE id = 1", "users are miscounted"),
        ("INSERT INTO pieces SELECT id + 999, packed FROM pieces WHERE id = 1", "belong to no entry: 1"),
    ],
)
async def test_text_that_no_delete_would_erase_is_found(sql_address, tampering, finding):
    async with opened(Location.parse(sql_address)) as store:
        await add(store, 1, LONG)
        await store._database.write((tampering, ()))
        (problem,) = await store.audit()
    assert finding in problem


async def test_one_changed_bit_in_short_params_is_noticed(store):
    await add(store, 1, b'{"q":"yes"}')
    ((packed,),) = await store._database.lookup("SELECT params FROM entries")
    await store._database.write(("UPDATE entries SET params = ?", (packed.replace(b"yes", b"yer"),)))
    assert await store.audit() == [f"entries whose params are damaged: 1 ({signature(1)})"]
    assert await store.entries.delete(ALL) == 1


async def test_a_packed_answer_that_became_text_spoils_no_other(store_path):
    async with opened(Location.parse(str(store_path))) as store:
        whole, damaged = await add(store, 1, b"{}"), await add(store, 2, b"{}")
        await store._database.write(("UPDATE entries SET packed = packed || 'x' WHERE id = 2", ()))
        assert [found.key for found in await store.get([whole.key, damaged.key])] == [whole.key]
        assert await store.audit() == [f"entries that were altered or cut short: 1 ({signature(2)})"]
