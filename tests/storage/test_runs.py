"""The run log, on every kind of store."""

import asyncio
from dataclasses import replace

import pytest

from storage.ids import new_id
from storage.interfaces import RecordRefusedError
from storage.location import Location, opened
from storage.records import ALL, Filter, Grouping, Outcome, Run, Spent, Step, Usage, scoped_run_id
from tests.records import LABELS, NOW_MS, entry, hit, miss, settlement

IN_RUN = {"run": "nightly", "run_id": "r1"}
LONG = b'{"q":"%b"}' % b" ".join(b"%d" % n**3 for n in range(2000))


def text(event, body=b"good", params=b'{"q":1}', **changes):
    return entry(event, body=body, params=None, params_text=params, **changes)


def step(event, **fields):
    return Step(event.id, event.timestamp_ms, event.labels, event.signature, 200, event=event, **fields)


async def pay(store, name="q", body=b"good", params=b'{"q":1}', labels=IN_RUN, **changes):
    paid = miss(name, **labels)
    answer = text(paid, body, params, **changes)
    await store.append([paid], [answer], [step(paid, entries=(answer,))])
    return paid, answer


async def fail(store, name="q", body=b"400", at=NOW_MS, params=b'{"q":1}', **labels):
    asked = miss(name, at=at, **IN_RUN | labels)
    reply = text(asked, body, params, miss_id=None)
    await store.append([], [], [Step(new_id(at), at, asked.labels, asked.signature, 400, entries=(reply,))])


async def read(store, run_id="r1", where=ALL):
    return await store.runs.steps(run_id, where, limit=99, bodies=True, params_text=True)


async def bodies(store, run_id="r1"):
    return [[source.body for source in each.entries] for each in await read(store, run_id)]


async def test_steps_come_back_in_order_with_their_events_and_text(store):
    paid, answer = await pay(store, params=LONG)
    again = replace(hit(paid), masked=True)
    fields = {"sample": 2, "form": "stream", "result": "hit", "broken": True, "differences": "a\0\ud800"}
    await store.append([again], [], [step(again, sources=(answer.ref,), **fields)])
    await fail(store, params=LONG)

    first, second, third = await read(store)
    assert [(s.number, s.event, s.status) for s in (first, second, third)] == [
        (1, paid, 200),
        (2, again, 200),
        (3, None, 400),
    ]
    assert replace(second, entries=()) == step(again, number=2, sources=(answer.ref,), **fields)
    assert [(e.body, e.params_text, e.run_only) for s in (first, second, third) for e in s.entries] == [
        (b"good", LONG, False),
        (b"good", LONG, False),
        (b"400", LONG, True),
    ]
    assert await store.entries.count(Filter(run_texts=True)) == 2  # The hit copied nothing.
    assert [e.body for e in await store.get([answer.key])] == [b"good"]
    assert (await store.entries.count(ALL), [s.entries for s in await store.entries.scopes()]) == (1, [1])
    (light,) = await store.runs.steps("r1", limit=1, after=1)
    assert (light.number, light.entries[0].body, light.entries[0].params_text) == (2, b"", None)


async def test_a_commit_is_whole_and_safe_to_repeat(store):
    paid = miss(**IN_RUN)
    with pytest.raises(RecordRefusedError):
        await store.append([paid, miss(tokens=-1)], [text(paid)], [step(paid, entries=(text(paid),))])
    assert await store.runs.page(ALL, limit=9) == []
    for _ in range(2):
        await store.append([paid], [text(paid)], [step(paid, entries=(text(paid),))])
    late = miss("late", **IN_RUN)
    await store.append([late], [], [step(late, number=1, entries=(text(late),))])
    assert await bodies(store) == [[b"good"]]
    assert await store.entries.count(Filter(run_texts=True)) == 1


async def test_steps_that_commit_out_of_order_keep_their_numbers(store):
    events = {number: miss(number, **IN_RUN) for number in (3, 1, 0)}
    for number, event in events.items():
        await store.append([event], [], [step(event, number=number)])
    assert [(s.number, s.event) for s in await read(store)] == [
        (1, events[1]),
        (3, events[3]),
        (4, events[0]),
    ]


async def test_workers_share_one_numbering(sql_address):
    async with opened(Location.parse(sql_address)) as one, opened(Location.parse(sql_address)) as other:
        await asyncio.gather(*(pay(store, n) for n, store in enumerate([one, other] * 6)))
        assert [each.number for each in await read(one)] == list(range(1, 13))


async def test_a_refresh_leaves_earlier_steps_their_answer(store):
    _, answer = await pay(store, body=b"old", params=LONG)
    await pay(store, "unused", labels=IN_RUN | {"run_id": "r0"})
    await pay(store, body=b"new", params=LONG, labels=IN_RUN | {"run_id": "r2"}, write_order=5, replaces=True)
    stale = hit(miss(**IN_RUN))
    stale = replace(stale, miss_id=answer.miss_id)
    await store.append([stale], [], [step(stale, sources=(answer.ref,))])
    assert (await bodies(store), await bodies(store, "r2")) == ([[b"old"], [b"old"]], [[b"new"]])
    assert [e.body for e in await store.get([answer.key])] == [b"new"]
    assert [(e.params_text, e.form) for e in (await read(store))[0].entries] == [(LONG, "plain")]


async def test_a_refresh_in_the_same_commit_does_too(store):
    kept = miss("kept")
    await store.append([kept], [text(kept, b"kept")])
    first, second, third = miss(**IN_RUN), miss(**IN_RUN), miss("kept", **IN_RUN)
    hits = [hit(kept, **IN_RUN), hit(first)]
    entries = [text(first, b"1"), *(text(e, b"2", write_order=5, replaces=True) for e in (second, third))]
    steps = [
        step(hits[0], sources=(text(kept).ref,)),
        step(first, entries=entries[:1]),
        step(hits[1], sources=(entries[0].ref,)),
        step(second, entries=entries[1:2]),
    ]
    await store.append([hits[0], first, hits[1], second, third], entries, steps)
    assert await bodies(store) == [[b"kept"], [b"1"], [b"1"], [b"2"]]


async def test_a_step_whose_answer_lost_to_a_rival_keeps_its_own(store):
    await pay(store, body=b"first")
    await pay(store, body=b"second")
    await fail(store, body=b"one failure")
    await fail(store, body=b"another")
    assert await bodies(store) == [[b"first"], [b"second"], [b"one failure"], [b"another"]]


async def test_a_step_may_have_several_sources(store):
    _, old = await pay(store, "a", b"A")
    paid = miss("b", **IN_RUN)
    new = text(paid, b"B")
    await store.append([paid], [new], [step(paid, sources=(new.ref, old.ref, new.ref), entries=(new,))])
    assert (await bodies(store))[1] == [b"B", b"A", b"B"]
    await store.entries.delete(Filter(signature=old.signature))
    assert [(len(s.entries), s.erased) for s in await read(store)] == [(0, True), (2, True)]


async def test_erasing_an_entry_erases_its_text_from_every_run(store):
    await store.runs.save(Run("r1", "nightly", NOW_MS, ("ask", "a secret")))
    paid, answer = await pay(store, body=b"old")
    again = hit(paid)
    await store.append([again], [], [step(again, sources=(answer.ref,), differences="a secret")])
    await fail(store)
    await pay(store, body=b"new", write_order=5, replaces=True)
    await pay(store, "other", labels=IN_RUN | {"run_id": "r2"})

    (newest,) = await store.get([answer.key])
    assert await store.entries.delete(Filter(positions=[newest.position])) == 1
    late = hit(paid)
    await store.append([late], [], [step(late, sources=(answer.ref,), differences="a secret")])
    assert [(s.entries, s.differences, s.erased) for s in await read(store)] == [((), "", True)] * 5
    assert [run.command for run in await store.runs.page(Filter(run_id="r1"), limit=1)] == [()]
    assert await bodies(store, "r2") == [[b"good"]]
    assert await store.entries.count(Filter(run_texts=True)) == 1


@pytest.mark.parametrize("where", [Filter(until_ms=NOW_MS), Filter(session="old"), Filter(caller="ann")])
async def test_a_filter_erases_the_text_that_steps_hold_themselves(store, where):
    await store.runs.save(Run("r1", "nightly", NOW_MS, ("ask",)))
    paid, answer = await pay(store)
    again = hit(paid, at=NOW_MS - 1, session="old", caller="ann")
    await store.append([again], [], [step(again, sources=(answer.ref,), differences="a secret")])
    await fail(store, "doomed", at=NOW_MS - 1, session="old", caller="ann")
    await fail(store, "spared")
    assert await store.entries.delete(where) == 0
    steps = await read(store)
    assert [(s.differences, s.erased) for s in steps] == [("", False), ("", True), ("", True), ("", False)]
    assert await bodies(store) == [[b"good"], [b"good"], [], [b"400"]]
    assert [run.command for run in await store.runs.page(ALL, limit=1)] == [("ask",)]


async def test_a_command_is_erased_for_good_by_its_id_or_by_time_if_its_run_has_no_text(store):
    runs = [Run(f"r{n}", "nightly", NOW_MS + n, ("ask", "a secret")) for n in range(4)]
    for run in runs:
        await store.runs.save(run)
    await pay(store, labels=IN_RUN | {"at": NOW_MS + 9})

    async def kept():
        return sorted(run.id for run in await store.runs.page(ALL, limit=9) if run.command)

    await store.entries.delete(Filter(scope="key:b"))
    assert await kept() == ["r0", "r1", "r2", "r3"]
    await store.entries.delete(Filter(until_ms=NOW_MS + 3))
    assert await kept() == ["r1", "r3"]
    await store.entries.delete(Filter(positions=[], command_ids=["r1"]))
    await store.runs.save(replace(runs[1], exit_status=0))
    assert await kept() == ["r3"]


async def test_runs_are_listed_newest_first_with_their_totals(store):
    first = Run("r1", "nightly", NOW_MS, ("python", "caf\udce9.py"), '{"repeats":"auto"}')
    await store.runs.save(first)
    paid, _ = await pay(store)
    await store.tidy()
    again = hit(paid, run_id="r2")
    await store.append([again, miss("outside")], [], [step(again)])
    await store.runs.save(Run("r3", "idle", NOW_MS, first.command))
    await store.runs.save(ended := replace(first, exit_status=3, ended_ms=NOW_MS + 9))

    async def ids(where=ALL, **more):
        return [run.id for run in await store.runs.page(where, **{"limit": 9} | more)]

    idle, second, first = await store.runs.page(ALL, limit=9)
    assert first == replace(ended, position=first.position, steps=1, totals=first.totals)
    assert [
        (r.name, r.steps, r.totals.spent_nano_usd, r.totals.saved_nano_usd) for r in (idle, second, first)
    ] == [
        ("idle", 0, 0, 0),
        ("nightly", 1, 0, 500),
        ("nightly", 1, 500, 0),
    ]
    assert await ids(Filter(run="nightly"), limit=1) == ["r2"]
    assert await ids(before=second.position) == ["r1"]
    assert await ids(command=first.command) == ["r3", "r1"]
    by_run = await store.ledger.totals(Filter(since_ms=0), Grouping.RUN)
    assert {name: totals.events for name, totals in by_run.items()} == {"nightly": 2, None: 1}


async def test_a_scope_sees_only_its_own_runs_and_steps(store):
    await pay(store)
    await pay(store, labels=IN_RUN | {"scope": "key:b"})
    await pay(
        store, "x", labels={"scope": "key:c", "run": "nightly", "run_id": scoped_run_id("key:c", "nightly")}
    )
    assert scoped_run_id("key:c", "nightly") != scoped_run_id("key:d", "nightly")
    own = Filter(scope="key:b")
    assert [(r.id, r.steps, r.totals.misses) for r in await store.runs.page(own, limit=9)] == [("r1", 1, 1)]
    assert [each.labels.scope for each in await read(store, where=own)] == ["key:b"]
    assert await store.runs.page(Filter(scope="key:d", run="nightly"), limit=9) == []
    assert await read(store, where=Filter(scope="key:c")) == []


async def test_a_step_shows_its_settled_cost(store):
    paid = miss(known=False, tokens=0, cost=0, outcome=Outcome.ABANDONED, **IN_RUN)
    await store.append([paid, settlement(paid)], [], [step(paid)])
    assert (await read(store))[0].event.usage == Usage(10, 500, True, True)
    assert (await store.runs.page(ALL, limit=1))[0].totals.spent_nano_usd == 500


async def test_list_prices_are_summed_apart_and_count_against_a_budget(store):
    labels = {"caller": "ann", "upstream": "openai"}
    priced = replace(miss(**labels), usage=Usage(10, 0, True, False, 3 * 10**9 + 1, True))
    free = replace(miss("free", **labels), usage=Usage(10, 0, True, False, 0, True))
    unpriced = miss("unpriced", cost=0, known=False, caller="ann")
    events = [priced, free, unpriced, hit(priced), hit(priced), hit(unpriced), settlement(free, cost=7)]
    await store.append(events, [entry(priced)])
    assert [event for _, event in await store.ledger.page(ALL, limit=9)] == events
    assert [(e.usage, e.labels) for e in await store.get([entry(priced).key])] == [
        (priced.usage, priced.labels)
    ]
    for _ in range(2):
        by_upstream = await store.ledger.totals(ALL, Grouping.UPSTREAM)
        assert {
            name: (
                t.spent_nano_usd,
                t.list_price_spent_nano_usd,
                t.list_price_saved_nano_usd,
                t.unpriced,
                t.unpriced_hits,
            )
            for name, t in by_upstream.items()
        } == {"openai": (7, 3 * 10**9 + 1, 6 * 10**9 + 2, 0, 0), "default": (0, 0, 0, 1, 1)}
        assert await store.ledger.spent(Filter(LABELS.scope, caller="ann")) == Spent(3 * 10**9 + 8, 1)
        await store.tidy()


async def test_judged_totals_include_settlements(store):
    bad = replace(miss(known=False, cost=0, outcome=Outcome.BYPASSED), judged=Outcome.OFF_SCHEMA)
    other = miss("other", known=False, cost=0, outcome=Outcome.BYPASSED)
    await store.append([bad, other, settlement(bad), settlement(other)])
    totals = (await store.ledger.totals(Filter(judged=[Outcome.OFF_SCHEMA])))[None]
    assert (totals.misses, totals.spent_nano_usd, totals.unknown_cost) == (1, 500, 0)


async def test_a_delete_may_name_the_steps_whose_differences_go(store):
    paid, answer = await pay(store)
    hits = [hit(paid), hit(paid)]
    await store.append(hits, [], [step(each, sources=(answer.ref,), differences="x") for each in hits])
    assert await store.entries.delete(Filter(positions=[], step_ids=[hits[0].id])) == 0
    assert [(s.differences, s.erased) for s in await read(store)] == [("", False), ("", True), ("x", False)]
