"""What passed while recording passes in replay."""

import asyncio

import aiohttp
import pytest

from tests import answers
from tests.client import CHAT, question
from tests.run.rig import lines, text
from tests.upstream import RESET, STREAM


async def awkward_requests(run):
    seen = [
        await run.ask(question("Refused")),
        *[await run.ask(question("Empty at first")) for _ in range(3)],
        await run.get("/api/v1/models"),
        await run.get("/api/v1/models?category=code"),
        await run.send("POST", "/api/v1/audio/speech", {"input": "Hello"}),
        *[await run.ask(question("Off"), cache="off") for _ in range(2)],
        await run.ask(question("Acts", tools=[{"type": "mcp"}])),
        *[await run.ask(question("Renewed"), **how) for how in ({}, {}, {"cache": "refresh"}, {})],
        *[await run.ask(question("Only"), **how) for how in ({"cache": "only"}, {}, {"cache": "only"})],
        *[await run.ask(question("Both forms", stream=stream)) for stream in (True, False)],
    ]
    return [
        (reply.status, reply.headers["Content-Type"], reply.body.partition(b"cache only.")[0])
        for reply in seen
    ]


async def test_what_the_cache_would_not_keep_is_replayed_offline_only(record, replay, upstream, cassette):
    upstream.reply(b'{"error":{"message":"No such model"}}', status=400)
    for body in (answers.chat(" "), answers.chat("Good"), b'{"data":[1]}', b'{"data":[2]}'):
        upstream.reply(body)
    upstream.reply(b"\xff\xfb\x00", headers={"Content-Type": "audio/mpeg"})
    async with record("--repeats", "same") as run:
        recorded = await awkward_requests(run)
    assert run.status == 0 and [status for status, _, _ in recorded if status != 200] == [400, 412]

    before = cassette.read_bytes()
    async with replay("--prune") as run:
        assert await awkward_requests(run) == recorded
    assert (run.status, cassette.read_bytes()) == (0, before), run.err

    async with record() as run:
        assert (await run.ask(question("Refused"))).status == 200
        assert text(await run.ask(question("Empty at first"))) == "Good"
        assert (await run.get("/api/v1/models")).json == {"data": [{"id": "acme/small"}]}
    assert not [line for line in lines(cassette) if line.get("status") == 400]


async def test_a_stream_that_was_left_or_broke(record, replay, upstream):
    first = answers.chat_stream()[0]

    async def both(run):
        async with run.open("POST", CHAT, question("Left", stream=True)) as response:
            assert await response.content.readexactly(len(first)) == first
        with pytest.raises(aiohttp.ClientPayloadError):
            await run.ask(question("Broken", stream=True))

    upstream.reply(first, asyncio.Event(), headers=STREAM)
    upstream.reply(first, RESET, headers=STREAM)
    for start in (record, replay):
        async with start() as run:
            await both(run)
        assert run.status == 0


async def test_passing_faults_are_left_out_and_listed(record, replay, upstream, cassette):
    statuses = (401, 402, 408, 429, 500, 503)
    async with record() as run:
        for status in statuses:
            upstream.reply(b'{"error":{}}', status=status)
            assert (await run.ask()).status == status
        good = await run.ask()
    assert all(f"{status} for chat/completions {good.signature[:12]}" in run.err for status in statuses)
    assert [line["type"] for line in lines(cassette)] == ["entry"]
    async with replay() as run:
        assert (await run.ask(key=None)).body == good.body


async def test_a_swallowed_miss_fails_the_run(record, replay, cassette):
    async with record() as run:
        await run.ask(question("Be brief.", seed=1))
    before = cassette.read_bytes()
    async with replay("--prune") as run:
        assert (await run.ask(question("Be \x1b[2Jlong.", seed=2))).status == 412
        assert (await run.get("/api/v1/models")).status == 412
    assert (run.status, cassette.read_bytes()) == (1, before)
    for part in (
        "2 requests had no",
        "/messages/0/content",
        "Be brief.",
        "/seed",
        "GET /models",
        "nothing was",
    ):
        assert part in run.err
    assert "\x1b" not in run.err


async def test_fresh_repeats_leave_no_gap_for_a_retry(record, replay, upstream, cassette):
    async def patiently(run):
        while (reply := await run.ask()).status == 429:
            pass
        return text(reply)

    async with record("--repeats", "fresh") as run:
        upstream.reply(answers.chat("First"))
        upstream.reply(b"{}", status=429)
        in_turn = [await patiently(run) for _ in range(2)]
        for n, status in enumerate((429, 200, 429, 200), 1):
            upstream.reply(answers.chat(f"Rival {n}"), status=status, after=(gate := asyncio.Event()))
            asyncio.create_task(upstream.called(7)).add_done_callback(lambda _, gate=gate: gate.set())
        at_once = await asyncio.gather(*(patiently(run) for _ in range(4)))
    assert len({*in_turn, *at_once}) == 6
    assert sorted(line.get("sample", 0) for line in lines(cassette)) == [0, 1, 2, 3, 4, 5]

    async with replay("--repeats", "fresh") as run:
        assert [await patiently(run) for _ in range(2)] == in_turn
        assert set(await asyncio.gather(*(patiently(run) for _ in range(4)))) == set(at_once)
    assert run.status == 0


async def test_a_callers_own_artifact(record, replay):
    decision = {"intent": "plan", "params": {"n": 1}}
    async with record() as run:
        await run.ask(decision | {"artifact": {"steps": 2}, "tokensSpent": 500}, path="/decisions/store")
    assert "1 miss spent 500 tokens" in run.err
    async with replay("--prune") as run:
        found = await run.ask(decision, path="/decisions/lookup", key="another")
    assert (found.json["artifact"], run.status) == ({"steps": 2}, 0)
    assert "1 hit saved 500 tokens" in run.err and "removed" not in run.err


async def test_another_route_replays_where_a_rule_ignores_a_field(record, replay):
    for start in (record, replay):
        async with start("--ignore", "/user", "--no-keep-params") as run:
            assert (await run.get("/api/v1/models")).json == {"data": [{"id": "acme/small"}]}
