"""Every store's ledger."""

import asyncio
import random
from dataclasses import replace

import pytest

from storage.ids import new_id
from storage.interfaces import RecordRefusedError
from storage.memory import MemoryStore
from storage.records import (
    BAD_OUTCOMES,
    DAY_MS,
    HOUR_MS,
    MAX_COST_NANO_USD,
    Event,
    Filter,
    Grouping,
    Outcome,
    Share,
    Totals,
    Usage,
)
from tests.records import LABELS, NOW_MS, entry, hit, miss, settlement, signature

ALL = Filter()


async def events_of(store, where=ALL, **options):
    return [event for _, event in await store.ledger.page(where, **{"limit": 1000} | options)]


async def test_events_come_back_as_they_went_in(store):
    first = miss(intent="要約 \x00 \\0 '?' $1", model=None, caller="ci")
    orphan = Event(new_id(NOW_MS), NOW_MS, signature("orphan"), LABELS, Usage())
    events = [first, hit(first, caller="laptop"), orphan, miss("r", outcome=Outcome.EMPTY, known=False)]
    await store.append(events)
    assert await store.ledger.page(ALL, limit=10) == list(enumerate(events, 1))
    assert await events_of(store, Filter(intent=first.labels.intent)) == events[:2]


async def test_totals(store):
    paid = miss(tokens=100, cost=1_500_000_000)
    unknown = miss("r", tokens=0, cost=0, known=False, outcome=Outcome.ERROR)
    assert await store.ledger.totals(ALL) == {}
    await store.append([paid, hit(paid), hit(paid), unknown])
    assert await store.ledger.totals(ALL) == {
        None: Totals(2, 2, 100, 200, 1_500_000_000, 3_000_000_000, 1, 1, 80, 80, unpriced=1)
    }
    by_outcome = await store.ledger.totals(ALL, Grouping.OUTCOME)
    assert {key: (t.hits, t.misses) for key, t in by_outcome.items()} == {
        None: (2, 0),
        "stored": (0, 1),
        "error": (0, 1),
    }


async def test_every_summary_is_the_same_before_and_after_upkeep(store):
    rng, reference = random.Random(7), MemoryStore()

    def moment():
        return NOW_MS + rng.choice([rng.randrange(4 * DAY_MS), rng.randrange(96) * HOUR_MS])

    def labels():
        choices = {
            "scope": ["a", "b", "team:t"],
            "route": "rq",
            "intent": "xyz",
            "model": ["m", None],
            "session": "st",
            "caller": ["c", None],
        }
        return {name: rng.choice(values) for name, values in choices.items()}

    def detailed(event):
        judged = rng.choice([None, Outcome.EMPTY, Outcome.ERROR]) if event.outcome else None
        return replace(
            event,
            judged=judged,
            inputs_reused=3,
            apportioned=Share(rng.randrange(99), rng.randrange(3 * 10**9)),
        )

    unknown = []
    for _ in range(4):
        await store.tidy()
        misses = [
            miss(
                rng.randrange(5),
                tokens=rng.randrange(999),
                cost=rng.randrange(3 * 10**9),
                at=moment(),
                outcome=rng.choice([Outcome.STORED, Outcome.BYPASSED, *BAD_OUTCOMES]),
                known=rng.random() < 0.8,
                **labels(),
            )
            for _ in range(40)
        ]
        events = misses + [hit(rng.choice(misses), at=moment(), **labels()) for _ in range(80)]
        events = [detailed(event) if rng.random() < 0.3 else event for event in events]
        unknown += [event for event in misses if not event.usage.cost_known]
        events += [settlement(rng.choice(unknown), tokens=1000, cost=4 * 10**9) for _ in range(6)]
        await store.append(events)
        await reference.append(events)
        for _ in range(80):
            choices = labels() | {"since_ms": moment(), "until_ms": moment(), "signature": signature(1)}
            rarer = {
                "signature_prefix": signature(1)[:3],
                "signatures": {signature(1), signature(2)},
                "miss_ids": {event.id for event in rng.sample(unknown, 3)},
                "kind": rng.choice(["hit", "miss"]),
                "outcome": rng.choice([Outcome.SETTLED, Outcome.STORED]),
                "judged": [Outcome.EMPTY],
            }
            where = Filter(
                **{name: value for name, value in choices.items() if rng.random() < 0.2},
                **{name: value for name, value in rarer.items() if rng.random() < 0.08},
            )
            by = rng.choice([None, *Grouping])
            assert await store.ledger.totals(where, by) == await reference.ledger.totals(where, by), (
                where,
                by,
            )
            assert await events_of(store, where) == await events_of(reference, where)
        for _ in range(10):
            where, since_ms = Filter(scope="a", since_ms=moment()), rng.choice([None, moment(), moment()])
            assert await store.ledger.spent(
                Filter("a", caller="c", since_ms=since_ms)
            ) == await reference.ledger.spent(Filter("a", caller="c", since_ms=since_ms))
            bad = replace(where, judged=BAD_OUTCOMES[::2])
            assert await store.ledger.totals(bad) == await reference.ledger.totals(bad)
            assert await store.ledger.unsettled(where, limit=9) == await reference.ledger.unsettled(
                where, limit=9
            )
        ids = [event.id for event in misses]
        assert await store.ledger.misses(ids) == await reference.ledger.misses(ids)
        assert await store.ledger.hit_counts(ids) == await reference.ledger.hit_counts(ids)


async def test_the_time_range_includes_its_start_and_not_its_end(store):
    await store.append([miss(n, tokens=10**n, at=NOW_MS + n) for n in range(3)])
    totals = await store.ledger.totals(Filter(since_ms=NOW_MS + 1, until_ms=NOW_MS + 2))
    assert totals[None].tokens_spent == 10


async def test_paging_in_both_directions(store):
    events = [miss(n) for n in range(5)]
    await store.append(events)
    assert await events_of(store, limit=2, after=2) == events[2:4]
    assert await events_of(store, limit=2, newest_first=True) == [events[4], events[3]]
    assert await events_of(store, after=3, newest_first=True) == [events[1], events[0]]
    assert await events_of(store, after=5) == []


async def test_a_miss_is_never_counted_twice(store):
    paid, other = miss(), miss("r")
    await store.append([paid, paid])
    await store.append([paid, other])
    assert await store.ledger.page(ALL, limit=10) == [(1, paid), (2, other)]
    assert await store.ledger.misses([paid.id, bytes(16)]) == {paid.id: paid}


@pytest.mark.parametrize("bad", [{"tokens": -1}, {"tokens": 10**9 + 1}, {"cost": MAX_COST_NANO_USD + 1}])
async def test_a_bad_number_refuses_the_whole_commit(store, bad):
    good = miss()
    with pytest.raises(RecordRefusedError):
        await store.append([good, miss("r", **bad)], [entry(good)])
    assert await events_of(store) == []
    assert await store.entries.scan(ALL, limit=10) == []


async def test_concurrent_and_large_appends(store):
    paid = miss()
    await store.append([paid])
    batches = [[hit(paid, session=f"s{n}") for _ in range(300)] for n in range(8)]
    await asyncio.gather(*map(store.append, batches))
    await store.tidy()
    assert await store.ledger.hit_counts([paid.id]) == {paid.id: 2400}
