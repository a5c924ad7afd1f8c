"""GET /summary"""

import pytest

from proxy.util.units import now_ms, parse_moment_ms
from storage.records import Outcome
from tests import answers
from tests.client import question
from tests.records import hit, miss

COUNTS = ("totalSpent", "totalSaved", "tokensWithoutRunic", "hits", "misses", "unknownUsage", "unknownCost")


@pytest.fixture
async def filled(proxy):
    midnight = parse_moment_ms("2026-01-31", 0)
    first = miss(tokens=1, at=midnight - 1)
    second = miss(tokens=10, at=midnight, intent="review", model="acme/large", outcome=Outcome.EMPTY)
    third = miss(tokens=100, at=midnight + 5_400_000, session="a b", caller="al")
    await proxy.service.store.append([first, second, third, hit(first, at=midnight)])
    return proxy


async def test_an_empty_ledger_is_all_zeros(proxy):
    summary = await proxy.summary()
    assert {summary[name] for name in (*COUNTS, "savingsPercent", "costSpentUsd", "costSavedUsd")} == {0}
    assert ("groups" in summary, (await proxy.summary(by="day"))["groups"]) == (False, [])


async def test_totals_repeat_what_was_reported_and_dollars_add_up_exactly(proxy, upstream):
    upstream.reply(answers.chat(tokens=100, cost=0.1))
    upstream.reply(answers.chat(tokens=200, cost=0.2))
    upstream.reply(answers.chat(tokens=100, cost=None))
    upstream.reply(answers.chat(tokens=-5, cost=10_001))
    for text in "abcdaaad":
        await proxy.ask(question(text))
    summary = await proxy.summary()
    assert [summary[name] for name in COUNTS] == [400, 300, 700, 4, 4, 1, 2]
    assert (summary["savingsPercent"], summary["costSpentUsd"], summary["costSavedUsd"]) == (3 / 7, 0.3, 0.3)


async def test_filters(filled):
    for query, spent in [
        ({"intent": "review"}, 10),
        ({"intent": "Review"}, 0),
        ({"model": "acme/small"}, 101),
        ({"session": "a b"}, 100),
        ({"caller": "al"}, 100),
        ({"caller": "al", "intent": "review"}, 0),
        ({"since": "2026-01-31"}, 110),
        ({"until": "2026-01-31"}, 1),
        ({"since": "2026-01-31T01:00+01:00", "until": "2026-01-31t01:30z"}, 10),
    ]:
        assert (await filled.summary(None, **query))["totalSpent"] == spent, query


async def test_a_time_may_be_an_age(proxy):
    await proxy.service.store.append([miss(tokens=days, at=now_ms() - days * 86_400_000) for days in (8, 6)])
    assert [(await proxy.summary(None, **{name: "7d"}))["totalSpent"] for name in ("since", "until")] == [
        6,
        8,
    ]


@pytest.mark.parametrize(
    ("by", "spent"),
    [
        ("intent", {"review": 10, "summarize": 101}),
        ("Model", {"acme/large": 10, "acme/small": 101}),
        ("session", {"a b": 100, "default": 11}),
        ("caller", {"al": 100, None: 11}),
        ("outcome", {"empty": 10, "stored": 101, None: 0}),
        ("day", {"2026-01-30": 1, "2026-01-31": 110}),
        ("hour", {"2026-01-30T23:00:00Z": 1, "2026-01-31T00:00:00Z": 10, "2026-01-31T01:00:00Z": 100}),
    ],
)
async def test_groups_have_the_same_fields_and_add_up(filled, by, spent):
    summary = await filled.summary(None, by=by)
    groups = summary.pop("groups")
    assert summary == await filled.summary(None)
    assert {group["key"]: group["totalSpent"] for group in groups} == spent
    assert all(group.keys() == {"key", *summary} for group in groups)
    assert [sum(group[name] for group in groups) for name in COUNTS] == [summary[name] for name in COUNTS]


async def test_a_bad_query_gets_a_400_that_names_it(proxy):
    for query in (
        "by=week",
        "since=yesterday",
        "until=2026",
        "intent=",
        "modle=a",
        "model=a&model=b",
        "caller",
    ):
        reply = await proxy.get(f"/summary?{query}")
        assert (reply.status, query.partition("=")[0] in reply.message) == (400, True), query


async def test_extreme_queries_are_answered(filled):
    for query in ({"since": "0001-01-01"}, {"since": "999999999999w"}, {"until": "9999-12-31T23:59-23:00"}):
        assert (await filled.summary(None, by="hour", **query))["totalSpent"] == 111
    assert (await filled.summary(None, intent="' OR ''='\0"))["totalSpent"] == 0
