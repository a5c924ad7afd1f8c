"""Which answer stays, and for how long."""

import asyncio
import time

import pytest

from proxy import limits
from proxy.cache import cache
from storage.interfaces import StoreError
from tests import answers
from tests.client import question, until
from tests.relay.test_flights import STREAMED, begin, leave, outcomes, pausing
from tests.upstream import STREAM

HOUR_NS = 3600 * 10**9


@pytest.fixture
def step_clock(monkeypatch):
    def step(by_ns):
        monkeypatch.setattr(cache, "time_ns", lambda: time.time_ns() + by_ns)

    return step


async def served(proxy, body):
    async def is_served():
        return (await proxy.ask()).body == body

    await until(is_served, 5)


@pytest.mark.parametrize("control", [{"cache": "refresh"}, {"max_age": 0}])
async def test_a_replacement_holds_when_its_clock_is_behind(start_proxy, upstream, step_clock, control):
    ahead, behind = await start_proxy(), await start_proxy()
    step_clock(HOUR_NS)
    await ahead.ask(cache="refresh")
    step_clock(-HOUR_NS)
    fresh = await behind.ask(**control)
    assert upstream.calls[-1].headers["X-OpenRouter-Cache"] == "false"
    assert (await behind.ask()).body == fresh.body
    await served(ahead, fresh.body)


@pytest.mark.parametrize("earlier_ends_first", [True, False])
@pytest.mark.parametrize("earlier", [{}, {"cache": "refresh"}], ids=["miss", "refresh"])
async def test_an_earlier_call_never_wins_over_a_refresh(
    start_proxy, upstream, step_clock, earlier, earlier_ends_first
):
    ahead, behind = await start_proxy(), await start_proxy()
    calls = []
    for proxy, text, controls, by_ns in [
        (ahead, "Old", earlier, HOUR_NS),
        (behind, "New", {"cache": "refresh"}, 0),
    ]:
        step_clock(by_ns)
        go_on = pausing(upstream, [b" ", answers.chat(text)])
        calls.append((go_on, asyncio.create_task(proxy.ask(**controls))))
        await upstream.called(len(calls))
    for go_on, asking in calls if earlier_ends_first else calls[::-1]:
        go_on.set()
        await asking
    assert [(await proxy.ask()).body for proxy in (ahead, behind)] == [b" " + answers.chat("New")] * 2


async def test_storing_an_artifact_again_holds_when_the_clock_steps_back(start_proxy, step_clock):
    decision = {"intent": "plan", "params": {}}
    for artifact, by_ns in [("old", HOUR_NS), ("new", 0)]:
        step_clock(by_ns)
        proxy = await start_proxy()
        await proxy.send("POST", "/decisions/store", decision | {"artifact": artifact, "tokensSpent": 1})
    assert (await proxy.send("POST", "/decisions/lookup", decision)).json["artifact"] == "new"


async def test_a_delete_covers_an_answer_whose_write_is_queued(proxy, monkeypatch):
    async def failing(*_):
        raise StoreError("full")

    with monkeypatch.context() as outage:
        outage.setattr(limits, "STORE_WAIT_S", 0.05)
        outage.setattr(proxy.service.store, "append", failing)
        doomed, kept = await proxy.ask(), await proxy.ask(question("Other"))
        assert (await proxy.send("DELETE", f"/entries/{doomed.signature}")).json["deleted"] == 1
        assert (await proxy.ask(cache="only")).status == 412
    await until(lambda: not proxy.service.cache.queued_events)
    assert [entry["signature"] for entry in (await proxy.get("/entries")).json["entries"]] == [kept.signature]
    assert await outcomes(proxy) == ["stored", "stored"]


async def test_retain_erases_old_answers_and_no_event(start_proxy, monkeypatch):
    monkeypatch.setattr(cache, "ERASE_EVERY_S", (0.02, 0.02))
    proxy = await start_proxy(retain_s=3600)
    await proxy.ask()
    await asyncio.sleep(0.1)
    assert (await proxy.ask()).cache == "hit"
    monkeypatch.setattr(cache, "now_ms", lambda: (time.time_ns() + HOUR_NS) // 10**6 + 1000)

    async def erased():
        return not (await proxy.get("/entries")).json["entries"]

    await until(erased)
    assert (await proxy.ask(cache="only")).status == 412
    assert await outcomes(proxy) == ["stored", "hit"]


def finish_then_usage():
    *deltas, last, done = answers.chat_stream()
    finish = last[: last.index(b', "usage"')] + b"}\n\n"
    return b"".join([*deltas, finish]), last + done


async def test_a_loop_that_stops_at_the_finish_reason_is_stored_and_booked(proxy, upstream):
    output, rest = finish_then_usage()
    go_on = pausing(upstream, [output, rest])
    await leave(proxy, await begin(proxy, STREAMED, output))
    go_on.set()
    assert await outcomes(proxy) == ["stored"]
    assert (await proxy.summary())["costSpentUsd"] == answers.COST
    assert (await proxy.ask(STREAMED)).body == output + rest


async def test_a_usage_that_never_comes_is_not_waited_for_for_ever(proxy, upstream, monkeypatch):
    monkeypatch.setattr(limits, "AFTER_OUTPUT_S", 0.05)
    output, rest = finish_then_usage()
    pausing(upstream, [output, rest])
    await leave(proxy, await begin(proxy, STREAMED, output))
    assert await outcomes(proxy) == ["abandoned"]
    await upstream.calls[0].dropped.wait()


async def test_a_stream_without_usage_serves_a_plain_request_only_where_no_call_may_be_made(proxy, upstream):
    upstream.reply(finish_then_usage()[0], b"data: [DONE]\n\n", headers=STREAM)
    await proxy.ask(STREAMED)
    assert (await proxy.ask(cache="only")).json["choices"][0]["message"]["content"] == "Hello."
    plain = await proxy.ask()
    assert (plain.cache, plain.json["usage"]["total_tokens"]) == ("miss", answers.TOKENS)


async def test_a_miss_keeps_its_reason_and_a_bypass_what_it_would_have_been(proxy, upstream):
    await proxy.ask()
    await proxy.ask(cache="refresh")
    upstream.reply(answers.chat(" "))
    await proxy.ask(cache="off")
    told = [(event["outcome"], event["reason"], event["judged"]) for event in await proxy.events()]
    assert told == [("stored", "new", None), ("stored", "refresh", None), ("bypassed", "off", "empty")]
