"""A miss whose cost is unknown is completed once, by appending."""

import asyncio
from dataclasses import replace

import pytest

from storage.location import Location, opened
from storage.records import Filter, Grouping, Outcome, Share, Spent, Totals, Usage
from tests.records import NOW_MS, entry, hit, miss, settlement

ALL = Filter()


def unknown(name="q", **more):
    return miss(name, tokens=0, cost=0, known=False, **more)


@pytest.mark.parametrize("folded", [False, True])
async def test_it_adds_to_the_sums_and_is_no_miss(store, folded):
    dropped = unknown(outcome=Outcome.ABANDONED, caller="ci")
    await store.append([dropped, unknown("other", caller="ci", outcome=Outcome.ABANDONED)])
    await store.append([settlement(dropped), settlement(dropped, cost=9), settlement(unknown("lost"))])
    if folded:
        await store.tidy()
    expected = Totals(0, 2, 10, 0, 500, 0, 1, 1, 80, settlements=1, unpriced=1)
    assert await store.ledger.totals(ALL, Grouping.OUTCOME) == {"abandoned": expected}
    assert await store.ledger.spent(Filter("key:a", caller="ci", since_ms=NOW_MS)) == Spent(500, 1)
    assert await store.ledger.spent(Filter("key:a", caller="ci", since_ms=NOW_MS + 1)) == Spent(0, 0)
    assert await store.ledger.hit_counts([dropped.id]) == {}
    assert [position for position, _ in await store.ledger.unsettled(ALL, limit=9)] == [2]


async def test_of_many_processes_one_settles(store, address):
    first = unknown()
    await store.append([first])
    rivals = [settlement(first, cost=cost) for cost in range(4)]

    async def settle(event):
        async with opened(Location.parse(address)) as other:
            await (store if address == "memory" else other).append([event])

    await asyncio.gather(*map(settle, rivals))
    ((position, kept),) = await store.ledger.page(
        Filter(outcome=Outcome.SETTLED, miss_ids=[first.id]), limit=9
    )
    assert position == 2
    assert kept in rivals
    assert await store.ledger.settlements([first.id, kept.id]) == {first.id: kept}


async def test_entries_take_the_settled_numbers_and_earlier_hits_keep_theirs(store):
    first = replace(miss(tokens=7, cost=0), usage=Usage(7, 0, True, False))
    stored = entry(first)
    await store.append([first, hit(first)], [stored])
    cursor, *_ = await store.removals(None)
    await store.append([settlement(first)])
    assert (await store.removals(cursor)).keys == [stored.key]
    (found,) = await store.get([stored.key])
    assert found.usage == (await store.ledger.misses([first.id]))[first.id].usage == Usage(7, 500, True, True)
    await store.append([hit(replace(first, usage=found.usage))])
    assert [event.usage.cost_nano_usd for _, event in await store.ledger.page(ALL, limit=9)] == [
        0,
        0,
        500,
        500,
    ]


@pytest.mark.parametrize("path", ["videos/1", "videos/\0é" + "x" * 9000])
async def test_a_job_is_found_in_its_scope_until_it_is_settled(store, path):
    started = replace(unknown(), job=path)
    await store.append([replace(unknown(), job=path + "2"), started])
    assert await store.ledger.miss_of_job("key:b", path) is None
    found = await store.ledger.miss_of_job("key:a", path)
    assert found == started
    await store.append([settlement(started)])
    assert await store.ledger.miss_of_job("key:a", path) is None


async def test_details_are_kept_and_summed(store):
    paid = replace(miss(), reason="new", inputs_reused=2, apportioned=Share(3, 4))
    events = [
        paid,
        replace(miss(), reason="refresh"),
        replace(miss(outcome=Outcome.BYPASSED), reason="off", judged=Outcome.EMPTY),
        replace(hit(paid), renamed=True),
        replace(hit(paid), signature="ab" * 32),
    ]
    await store.append(events)
    await store.tidy()
    assert [event for _, event in await store.ledger.page(ALL, limit=9)] == events
    totals = (await store.ledger.totals(ALL))[None]
    assert (totals.inputs_reused, totals.apportioned_tokens_saved, totals.apportioned_saved_nano_usd) == (
        2,
        3,
        4,
    )
    assert (await store.ledger.totals(Filter(judged=[Outcome.EMPTY])))[None].misses == 1


async def test_groups_by_team_and_month(store):
    leap_day_ms, february_ms, march_ms = 1_709_251_199_999, 1_706_745_600_000, 1_709_251_200_000
    await store.append(
        [miss(at=leap_day_ms, scope="team:x"), miss(at=march_ms), miss(at=march_ms, scope="b")]
    )
    for by, counts in {
        Grouping.TEAM: {"x": 1, None: 2},
        Grouping.MONTH: {february_ms: 1, march_ms: 2},
    }.items():
        assert {key: totals.misses for key, totals in (await store.ledger.totals(ALL, by)).items()} == counts


async def test_a_cost_that_is_reported_only_in_part_is_booked_and_stays_unknown(store):
    first = unknown()
    await store.append([first, first.settlement(b"s" * 16, Usage(0, 70, False, False))])
    totals = (await store.ledger.totals(ALL))[None]
    assert (totals.spent_nano_usd, totals.unknown_cost) == (70, 1)
