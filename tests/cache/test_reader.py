"""Batched reads."""

import asyncio

import pytest

from proxy import limits
from proxy.cache.health import READ, Health
from proxy.cache.reader import KEYS_PER_READ, BatchReader
from proxy.util.jobs import in_background
from storage.interfaces import StoreError
from tests.records import entry, miss

ENTRIES = [entry(miss(n)) for n in range(KEYS_PER_READ + 6)]


class Rig:
    def __init__(self):
        self.health = Health()
        self.reads = []
        self.damaged = {}
        self.answers = asyncio.Event()
        self.answers.set()
        self.reader = BatchReader(self.get, self.health)

    async def get(self, keys):
        self.reads.append(len(keys))
        await self.answers.wait()
        for key in self.damaged.keys() & keys:
            raise self.damaged[key]
        return [each for each in ENTRIES if each.key in keys]

    async def read(self, entries):
        return await asyncio.gather(*(self.reader.get(each.key) for each in entries))


@pytest.fixture
async def rig():
    rig = Rig()
    async with in_background(rig.reader.run):
        yield rig


async def test_look_ups_that_come_together_share_a_read_and_each_gets_its_own(rig):
    assert await rig.read([*ENTRIES, entry(miss("absent"))]) == [[each] for each in ENTRIES] + [[]]
    assert rig.reads == [KEYS_PER_READ, 7]


async def test_a_caller_who_leaves_takes_nothing_from_the_others(rig):
    leaving, staying = rig.reader.get(ENTRIES[0].key), rig.reader.get(ENTRIES[0].key)
    leaving.cancel()
    assert await staying == ENTRIES[:1]


async def test_a_row_that_cannot_be_read_is_a_miss_for_its_own_caller_alone(rig):
    rig.damaged[ENTRIES[1].key] = AttributeError("not what a row should be")
    assert await rig.read(ENTRIES[:3]) == [ENTRIES[:1], [], ENTRIES[2:3]]
    assert READ in rig.health.faults


async def test_a_store_that_fails_has_nothing(rig):
    rig.damaged[ENTRIES[1].key] = StoreError("down")
    assert await rig.read(ENTRIES[:2]) == [[], []]
    assert (rig.reads, rig.health.faults) == ([2], {READ: "down"})


async def test_a_silent_store_is_waited_for_once(rig, monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_S", 0.05)
    rig.answers.clear()
    assert [await rig.read(ENTRIES[:1]), await rig.read(ENTRIES[:1])] == [[[]], [[]]]
    assert (rig.reads, rig.health.stalled) == ([1], {READ})
