"""A hit under a rename has the caller's own names."""

import asyncio
import json

import pytest

from tests import answers
from tests.client import question, until
from tests.relay.test_flights import outcomes, pausing
from tests.upstream import STREAM

RULE = {"rename": r"/work/\w+"}


def asking(folder, **fields):
    return question(f"Fix the test in {folder}.", **fields)


def text_of(reply):
    return reply.json["choices"][0]["message"]["content"]


@pytest.mark.parametrize("stream", [False, True])
async def test_the_answer_has_this_requests_names(proxy, upstream, stream):
    said = "/work/first is fixed."
    upstream.reply(
        *answers.chat_stream(said) if stream else [answers.chat(said)], headers=STREAM if stream else {}
    )
    first = await proxy.ask(asking("/work/first", stream=stream), **RULE)
    for folder in ("/work/second", "/work/third", "/work/second"):
        renamed = await proxy.ask(asking(folder), **RULE)
        assert (text_of(renamed), renamed.headers["X-Runic-Renamed"]) == (f"{folder} is fixed.", "true")
    same = await proxy.ask(asking("/work/first", stream=stream), **RULE)
    assert (same.body, "X-Runic-Renamed" in same.headers) == (first.body, False)
    assert [event["renamed"] for event in await proxy.events()] == [False, True, True, True, False]


async def test_an_answer_that_cannot_be_rewritten_is_a_miss_that_replaces_nothing(proxy, upstream):
    answer = json.loads(answers.chat("/work/first is fixed."))
    answer["choices"][0]["logprobs"] = {"content": [{"token": "/work", "logprob": -1}]}
    upstream.reply(json.dumps(answer).encode())
    await proxy.ask(asking("/work/first"), **RULE)
    replies = [await proxy.ask(asking(f"/work/{name}"), **RULE) for name in ("second", "first", "second")]
    assert [reply.reason or reply.cache for reply in replies] == ["names", "hit", "hit"]
    assert [text_of(reply) for reply in replies] == ["Answer 2", "/work/first is fixed.", "Answer 2"]


async def test_callers_whom_no_answer_can_serve_do_not_wait_for_one_another(proxy, upstream):
    upstream.reply(answers.chat("rm -r first"))
    await proxy.ask(asking("/work/first"), **RULE)
    go_on = asyncio.Event()
    for _ in range(3):
        upstream.reply(answers.chat("Done."), after=go_on)
    asked = asyncio.gather(*(proxy.ask(asking(f"/work/next{n}"), **RULE) for n in range(3)))
    await upstream.called(4)
    go_on.set()
    assert {reply.reason for reply in await asked} == {"names"}


async def test_a_caller_who_joins_a_call_gets_its_own_names(proxy, upstream):
    go_on = pausing(upstream, [b" ", answers.chat("/work/first is fixed.")])
    folders = ["/work/first", "/work/second", "/work/first"]
    asked = []
    for folder in folders:
        asked.append(asyncio.create_task(proxy.ask(asking(folder), **RULE)))
        await upstream.called()
    await until(lambda: proxy.service.admission.requests == 3)
    go_on.set()
    assert [text_of(await reply) for reply in asked] == [f"{folder} is fixed." for folder in folders]
    assert await outcomes(proxy) == ["stored", "hit", "hit"]
