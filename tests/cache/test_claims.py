"""Claims between processes."""

import asyncio
import contextlib

import pytest

from proxy import limits
from proxy.cache.claims import Claims
from proxy.cache.health import CLAIM, Health
from proxy.util.jobs import in_background
from storage.memory import MemoryStore
from tests.client import until

A, B, C = b"a", b"b", b"c"


@pytest.fixture
def claims():
    return MemoryStore().claims


@pytest.fixture
async def start_lock(claims):
    async with contextlib.AsyncExitStack() as stack:

        async def start(health=None):
            lock = Claims(claims, health or Health())
            await stack.enter_async_context(in_background(lock.run))
            return lock

        yield start


async def test_one_process_has_a_slot_until_its_interest_ends(start_lock):
    one, other = await start_lock(), await start_lock()
    with other.keep_claims({B, C}):
        with one.keep_claims({A, B}):
            assert await one.take({A, B}) == {A, B}
            assert await other.take({B, C}) == {C}
        await until(lambda: other.take({B}))


async def test_a_claim_is_renewed_past_its_lease(start_lock, monkeypatch):
    monkeypatch.setattr(limits, "CLAIM_LEASE_S", 1.0)
    one, other = await start_lock(), await start_lock()
    with one.keep_claims({A}), other.keep_claims({A}):
        await one.take({A})
        await asyncio.sleep(1.3)
        assert await other.take({A}) == set()


async def test_the_claim_of_a_process_that_died_lapses(start_lock, claims):
    await claims.take({A}, b"dead", 100)
    lock = await start_lock()
    with lock.keep_claims({A}):
        await until(lambda: lock.take({A}))


@pytest.mark.parametrize("trouble", ["hangs", "fails"])
async def test_while_the_store_cannot_say_every_claim_is_won(start_lock, claims, monkeypatch, trouble):
    async def take(*_):
        await asyncio.sleep(0 if trouble == "fails" else 60)
        raise KeyError("unexpected")

    monkeypatch.setattr(limits, "STORE_WAIT_S", 0.05)
    monkeypatch.setattr(claims, "take", take)
    lock = await start_lock(health := Health())
    assert [await lock.take({A}), await lock.take({B})] == [{A}, {B}]
    assert CLAIM in health.faults
