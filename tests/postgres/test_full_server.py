"""A server that has no room for a write."""

import os

import pytest

from storage.interfaces import StoreFullError
from tests.records import entry, miss

NO_ROOM = """
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
    CREATE TRIGGER no_room AFTER INSERT ON entries EXECUTE FUNCTION no_room()"""
SIZE = "SELECT pg_database_size(current_database())"


async def test_an_answer_too_large_for_the_disk_gives_its_room_back(store, admin):
    await admin.execute(NO_ROOM)
    before, paid = await admin.fetchval(SIZE), miss()
    with pytest.raises(StoreFullError):
        await store.append([paid], [entry(paid, body=os.urandom(4 * 2**20))])
    assert await admin.fetchval(SIZE) < before + 2**20
    await store.append([paid])
    assert await store.audit() == []
