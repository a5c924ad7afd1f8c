"""A store whose disk is full, or nearly."""

import os
import resource
import shutil
from types import SimpleNamespace

import pytest

from storage.interfaces import StoreFullError
from storage.location import Location, opened
from storage.records import Filter
from tests.client import runic
from tests.records import entry, miss

MIB = 2**20
pytestmark = pytest.mark.parametrize("address", ["sqlite"], indirect=True)


async def add(store, name, size):
    paid = miss(name, at=1000)
    await store.append([paid], [entry(paid, body=os.urandom(size))])


@pytest.fixture
def free_bytes(tmp_path, monkeypatch):
    """The store's folder is reported as a disk of 8 MiB."""

    def free():
        return 8 * MIB - sum(file.stat().st_size for file in tmp_path.iterdir())

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free()))
    return free


async def test_a_prune_needs_little_room(address):
    async with opened(Location.parse(address)) as store:
        for n in range(80):
            await add(store, n, 600_000)
    largest = os.path.getsize(address) + 8192  # The log cannot hold all that is erased.

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))

    ran = await runic("prune", "--older-than", "1d", "--json", "--store", address, preexec_fn=limit)
    assert (ran.status, ran.json) == (0, {"deleted": 80})


async def test_an_answer_too_large_for_the_disk_is_refused_alone(free_bytes, store):
    with pytest.raises(StoreFullError):
        await add(store, "large", 6 * MIB)
    await add(store, "small", MIB)
    assert len(await store.entries.scan(Filter(), limit=9)) == 1


async def test_a_store_that_fills_its_disk_keeps_room_to_erase(free_bytes, store, tmp_path):
    with pytest.raises(StoreFullError):
        for n in range(80):
            await add(store, n, 200_000)
    assert n > 25 and free_bytes() > 0
    assert (tmp_path / "runic.db-spare").stat().st_size > 200_000
    assert await store.entries.delete(Filter()) == n
    await add(store, "again", 200_000)


async def test_erasing_first_gives_the_file_the_pages_that_the_log_holds(store, address):
    await add(store, "new", MIB)
    assert os.path.getsize(address) < MIB
    await store._database.erase(("DELETE FROM claims", ()))
    assert os.path.getsize(address) > MIB
