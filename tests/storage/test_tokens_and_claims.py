"""Every store's access tokens and claims."""

import pytest

from storage.records import AccessToken, Budget, CalendarBudget


async def test_a_name_is_taken_until_its_token_is_revoked(store):
    first = AccessToken(b"1", "ci", "core", 10, Budget(5 * 10**10, 86_400))
    second = AccessToken(b"2", "ci", "core", 30)
    assert await store.tokens.add(first)
    assert not await store.tokens.add(second)
    assert await store.tokens.find(b"1") == first
    assert await store.tokens.find(b"2") is None
    assert await store.tokens.revoke("ci", 20)
    assert not await store.tokens.revoke("ci", 21)
    assert await store.tokens.add(second)
    assert await store.tokens.all() == [first._replace(revoked_ms=20), second]


async def test_a_claim_is_held_until_its_owner_releases_it(store):
    assert await store.claims.take([b"a", b"b"], b"one", 60_000) == {}
    lost = await store.claims.take([b"a", b"c"], b"two", 60_000)
    assert list(lost) == [b"a"] and 0 < lost[b"a"] <= 60_000
    assert await store.claims.take([b"a"], b"one", 60_000) == {}
    await store.claims.release([b"a", b"c"], b"one")
    assert set(await store.claims.take([b"a", b"b", b"c"], b"three", 60_000)) == {b"b", b"c"}


async def test_a_lapsed_claim_can_be_taken_over(store):
    await store.claims.take([b"a"], b"dead", 0)
    assert await store.claims.take([b"a"], b"heir", 60_000) == {}
    assert list(await store.claims.take([b"a"], b"dead", 60_000)) == [b"a"]


async def test_only_others_live_claims_under_a_prefix_are_listed(store):
    await store.claims.take([b"a\0", b"a\xff\xff", b"b\0"], b"other", 60_000)
    await store.claims.take([b"a\1"], b"own", 60_000)
    await store.claims.take([b"a\2"], b"dead", 0)
    assert sorted(await store.claims.held_by_others(b"a", b"own")) == [b"a\0", b"a\xff\xff"]


@pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)
async def test_a_claim_does_not_outlast_a_long_step_back_of_the_clock(store):
    await store.claims.take([b"a"], b"dead", 6000)
    store._database.now_ms += " - 3600000"
    assert await store.claims.take([b"a"], b"heir", 6000) == {}


async def test_a_budget_is_changed_and_keeps_its_kind(store):
    await store.tokens.add(AccessToken(b"d", "ci", "core", 1, CalendarBudget(5, 86_400)))
    assert type((await store.tokens.find(b"d")).budget) is CalendarBudget
    for budget in (Budget(7, 86_400), None, CalendarBudget(9, 86_400)):
        assert await store.tokens.set_budget("ci", budget)
        held = (await store.tokens.find(b"d")).budget
        assert (held, type(held)) == (budget, type(budget))
    await store.tokens.revoke("ci", 2)
    assert not await store.tokens.set_budget("ci", None)
