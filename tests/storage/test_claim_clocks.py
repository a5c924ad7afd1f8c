"""Claims between processes, while the wall clock steps. The test moves each clock by hand."""

import contextlib
from types import SimpleNamespace

import pytest

from storage.location import Location, opened
from storage.sql import claims

LEASE_MS = 6000
HOUR_MS = 3_600_000
pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)


class World:
    def __init__(self):
        self.stores, self.monotonic, self.wall_ms = [], 0.0, 10**12

    def move(self, seconds, *, step_ms=0):
        self.monotonic += seconds
        self.wall_ms += int(seconds * 1000) + step_ms
        for store in self.stores:
            store._database.now_ms = str(self.wall_ms)

    async def takes(self, process, slot=b"a"):
        return bool(await self.stores[process].claims.take([slot], bytes([process]), LEASE_MS))


@pytest.fixture
async def world(address, monkeypatch):
    world = World()
    clocks = SimpleNamespace(monotonic=lambda: world.monotonic, time=lambda: world.wall_ms / 1000)
    monkeypatch.setattr(claims, "time", clocks, raising=False)
    async with contextlib.AsyncExitStack() as stack:
        world.stores = [await stack.enter_async_context(opened(Location.parse(address))) for _ in range(2)]
        world.move(0)
        yield world


@pytest.mark.parametrize("step_ms", [0, -5000, -HOUR_MS, 400])
async def test_a_dead_owners_claim_lapses_after_one_lease(world, step_ms):
    assert await world.takes(0)
    world.move(0, step_ms=step_ms)
    for _ in range(6):
        assert not await world.takes(1)
        world.move(1)
    assert await world.takes(1)
    assert not await world.takes(0)


@pytest.mark.parametrize("step_ms", [HOUR_MS, -HOUR_MS, -1500])
async def test_a_live_owner_keeps_its_claim_through_every_step(world, step_ms):
    for _ in range(6):
        assert await world.takes(0)
        world.move(0, step_ms=step_ms)
        for _ in range(3):
            world.move(0.5)
            assert not await world.takes(1)


async def test_a_claim_that_nobody_watched_lapses_on_time_too(world):
    await world.takes(0)
    await world.takes(0, b"b")
    world.move(6)
    assert await world.takes(1, b"b")
    assert await world.stores[1]._database.lookup("SELECT slot FROM claims") == [(b"b",)]


@pytest.mark.parametrize("step_ms", [0, -HOUR_MS, HOUR_MS])
async def test_only_others_live_claims_under_a_prefix_are_counted(world, step_ms):
    for process, slot in [(0, b"a\0"), (0, b"a\xff\xff"), (0, b"b\0"), (1, b"a\1")]:
        await world.takes(process, slot)
    world.move(0, step_ms=step_ms)
    assert await world.stores[1].claims.count(b"a", b"\1") == 2
    world.move(3)
    await world.takes(0, b"a\0")
    world.move(3)
    assert await world.stores[1].claims.count(b"a", b"\1") == 1
