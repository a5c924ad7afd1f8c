"""An upstream that breaks: the caller can tell, nothing bad is stored, and nothing is left over."""

import asyncio
import gzip
import random

import pytest

from proxy.limits import MIB
from tests import answers
from tests.client import CHAT, question
from tests.faults.rig import sized
from tests.faults.wire import (
    CHUNKED,
    CLOSE,
    EVENTS,
    JSON,
    LAST_CHUNK,
    RESET,
    calling,
    chunk,
    drain,
    head,
    request_head,
    status_of,
    whole,
)

BODY = answers.chat()
FRAMES = answers.chat_stream()
PACKED = gzip.compress(BODY, mtime=0)
GZIP_HEAD = head(JSON, CHUNKED, "Content-Encoding: gzip", "Connection: close")
RUBBISH = random.Random(1).randbytes(3000)
RELAYED = "/api/v1/files"
SILENCE_S = 1.0

routes = pytest.mark.parametrize("path", [CHAT, RELAYED], ids=["cached", "relayed"])


def cases(**named):
    return pytest.mark.parametrize("steps", named.values(), ids=named)


async def assert_recovers(rig, outcomes, body=None):
    """The ledger holds `outcomes`, and a retry reaches the model."""
    await rig.settled()
    assert await rig.outcomes() == outcomes
    retry = await rig.ask(body)
    assert (retry.status, retry.cache, retry.body) == (200, "miss", BODY)


@routes
@cases(
    reset=[RESET],
    close=[CLOSE],
    rubbish=[RUBBISH, CLOSE],
    half_a_head=[head(JSON)[:25], CLOSE],
    endless_header=[b"HTTP/1.1 200 OK\r\nX-Long: " + b"a" * MIB],
    bad_length=[head("Content-Length: -5") + BODY],
)
async def test_no_reply_is_a_502_and_is_not_retried(rig, upstream, path, steps):
    upstream.reply(*steps)
    reply = await rig.ask(path=path)
    assert (reply.status, reply.json["error"]["code"], upstream.calls) == (502, 502, 1)
    await assert_recovers(rig, [])


@routes
@cases(
    reset=[head(JSON, CHUNKED), chunk(BODY[:50]), RESET],
    no_last_chunk=[head(JSON, CHUNKED), chunk(BODY), CLOSE],
    shorter_than_declared=[head(JSON, f"Content-Length: {len(BODY) + 1}"), BODY, CLOSE],
    bad_chunk=[head(JSON, CHUNKED), chunk(BODY[:50]) + b"zz\r\n" + RUBBISH],
    not_gzip=[GZIP_HEAD, chunk(RUBBISH) + LAST_CHUNK],
    gzip_bad_checksum=[GZIP_HEAD, chunk(PACKED[:-8] + bytes(8)) + LAST_CHUNK],
    gzip_cut_short=[GZIP_HEAD, chunk(PACKED[:-40]) + LAST_CHUNK],
)
async def test_a_body_that_breaks_reaches_the_caller_broken(rig, upstream, path, steps):
    heard = asyncio.Event()
    upstream.reply(steps[0], heard, *steps[1:])
    async with asyncio.timeout(10), rig.open("POST", path, question()) as response:
        heard.set()
        body, clean = await drain(response)
    assert BODY.startswith(body)
    assert not clean
    booked = ["bypassed"] if body == BODY else []  # A relayed reply is booked if its usage has arrived.
    await assert_recovers(rig, ["incomplete"] if path == CHAT else booked)


@routes
async def test_gzip_in_many_members_and_pieces_is_relayed_whole(rig, upstream, path):
    answer = answers.chat("a" * 3 * MIB)
    packed = gzip.compress(answer[:100]) + gzip.compress(answer[100:])
    upstream.reply(
        GZIP_HEAD, *(chunk(packed[at : at + 700]) for at in range(0, len(packed), 700)), LAST_CHUNK
    )
    reply = await rig.ask(path=path)
    assert (reply.body == answer, reply.headers.get("Content-Encoding")) == (True, None)


@pytest.mark.parametrize("ending", [RESET, CLOSE], ids=["reset", "close"])
async def test_all_who_share_a_broken_stream_see_it_break(rig, upstream, ending):
    heard, asked = asyncio.Event(), question(stream=True)
    upstream.reply(head(EVENTS, CHUNKED), chunk(FRAMES[0]), heard, ending)
    responses = [await rig.open("POST", CHAT, asked) for _ in range(3)]
    for response in responses:
        assert await response.content.readexactly(len(FRAMES[0])) == FRAMES[0]
    heard.set()
    assert [await drain(response) for response in responses] == [(b"", False)] * 3
    assert upstream.calls == 1
    await assert_recovers(rig, ["incomplete"], asked)


async def test_usage_that_arrived_with_the_break_is_recorded(rig, upstream):
    upstream.reply(head(EVENTS, CHUNKED) + b"".join(map(chunk, FRAMES[:-1])), CLOSE)
    async with rig.open("POST", CHAT, question(stream=True)) as response:
        assert not (await drain(response))[1]
    (event,) = await rig.events()
    assert (event["outcome"], event["tokensSpent"]) == ("incomplete", answers.TOKENS)


async def test_a_break_is_a_reset_for_an_http_1_0_caller(rig, upstream):
    heard = asyncio.Event()
    upstream.reply(head(JSON, CHUNKED), chunk(BODY[:50]), heard, CLOSE)
    old = request_head("Content-Length: 2").replace(b"HTTP/1.1", b"HTTP/1.0") + b"{}"
    async with calling(rig.origin, old) as (reader, _):
        assert await status_of(reader) == 200
        heard.set()
        with pytest.raises(ConnectionResetError):
            await reader.read()
    await assert_recovers(rig, ["incomplete"])


async def test_bytes_past_the_declared_length_reach_nobody(rig, upstream):
    heard = asyncio.Event()
    surplus = whole(answers.chat("For the next caller."), JSON)
    upstream.reply(head(JSON, "Content-Length: 50"), heard, BODY[:50] + surplus)
    async with rig.open("POST", CHAT, question()) as response:
        heard.set()
        assert (await drain(response))[0] == BODY[:50]
    assert (await rig.ask()).body == BODY
    assert (await rig.outcomes(), upstream.calls) == (["incomplete", "stored"], 2)
    await upstream.hang_up()  # The first connection may be idling in the pool.
    await rig.settled()


@pytest.mark.parametrize("content_type", [JSON, EVENTS])
async def test_rubbish_in_a_whole_reply_is_relayed_and_not_stored(rig, upstream, content_type):
    upstream.reply(whole(RUBBISH, content_type))
    asked = question(stream=content_type == EVENTS)
    assert (await rig.ask(asked)).body == RUBBISH
    await assert_recovers(rig, ["incomplete"], asked)


@routes
@pytest.mark.parametrize("odd", ["\xff\xfe", "a\x01b", "a\x7fb", "a\r\n b"])
async def test_odd_bytes_in_a_header_do_not_cost_the_answer(rig, upstream, path, odd):
    upstream.usual = (whole(BODY, f"{JSON}; note={odd}", f"X-Generation-Id: {odd}", f"X-Note: {odd}"),)
    for _ in range(2):
        reply = await rig.ask(path=path)
        assert (reply.status, reply.body) == (200, BODY)
    await rig.settled()
    assert await rig.outcomes() == (["stored", "hit"] if path == CHAT else ["bypassed"] * 2)


async def test_a_stream_left_open_after_its_last_event_is_ended_and_stored(start_rig, upstream):
    rig = await start_rig(AFTER_LAST_EVENT_S=0.1)
    upstream.reply(head(EVENTS, CHUNKED), *map(chunk, FRAMES))
    assert (await rig.ask(question(stream=True))).body == b"".join(FRAMES)
    await rig.settled()
    assert await rig.outcomes() == ["stored"]


@routes
async def test_silence_is_a_504_before_the_head_and_a_break_after_it(start_rig, upstream, path):
    rig = await start_rig(UPSTREAM_SILENCE_S=SILENCE_S)
    upstream.reply(head(JSON, CHUNKED), chunk(BODY[:50]))
    upstream.reply()
    async with asyncio.timeout(20), rig.open("POST", path, question()) as response:
        mute, (_, clean) = await asyncio.gather(rig.ask(question("Other"), path=path), drain(response))
    assert (mute.status, clean) == (504, False)
    assert "silent" in mute.message
    await assert_recovers(rig, ["incomplete"] * 2 if path == CHAT else [])


@routes
async def test_an_upstream_that_never_reads_gets_504(start_rig, upstream, path):
    rig = await start_rig(UPSTREAM_SILENCE_S=SILENCE_S)
    upstream.reads_bodies = False
    body = b'{"input": "%b"}' % (b"a" * 24 * MIB)
    async with calling(rig.origin, request_head(f"Content-Length: {len(body)}", path=path) + body) as caller:
        assert await status_of(caller[0], 15) == 504
    await upstream.hang_up()
    await rig.settled()


async def test_a_call_may_outlast_the_silence_limit_while_bytes_come(start_rig, upstream):
    rig = await start_rig(UPSTREAM_SILENCE_S=2 * SILENCE_S)
    beats = [asyncio.Event() for _ in range(sized(25, 100))]
    spaces = [step for beat in beats for step in (beat, chunk(b" "))]
    upstream.reply(head(JSON, CHUNKED, "Connection: close"), *spaces, chunk(BODY), LAST_CHUNK)
    async with rig.open("POST", CHAT, question()) as response:
        for beat in beats:
            await asyncio.sleep(SILENCE_S / 10)
            beat.set()
            assert await response.content.readexactly(1) == b" "
        assert await drain(response) == (BODY, True)
    assert await rig.outcomes() == ["stored"]
