"""Callers that leave, stop reading, stop sending or send what is no text."""

import asyncio

import pytest

from proxy.limits import MIB
from tests import answers
from tests.client import CHAT, question
from tests.faults.rig import sized
from tests.faults.wire import (
    CHUNKED,
    LAST_CHUNK,
    PLAIN_HEAD,
    STREAM_HEAD,
    calling,
    chunk,
    drain,
    request,
    request_head,
    reset,
    status_of,
)

FRAMES = answers.chat_stream()
STREAMED = question(stream=True)

routes = pytest.mark.parametrize("path", [CHAT, "/api/v1/files"], ids=["cached", "relayed"])


async def test_streams_that_all_callers_leave_are_cancelled_and_recorded(rig, upstream):
    upstream.usual = (STREAM_HEAD, chunk(FRAMES[0]))
    count = sized(20, 500)

    async def leave(number):
        async with calling(rig.origin, request(question(str(number), stream=True))) as (reader, writer):
            await reader.readuntil(FRAMES[0])
            if number % 2:
                reset(writer)

    await asyncio.gather(*map(leave, range(count)))
    await rig.settled()
    assert await rig.outcomes() == ["abandoned"] * count


async def test_a_stream_left_before_its_head_is_cancelled_and_booked(rig, upstream):
    upstream.reply()
    async with calling(rig.origin, request(STREAMED)):
        await upstream.called()
    await rig.settled()
    assert await rig.outcomes() == ["abandoned"]


async def test_a_plain_call_that_its_caller_leaves_is_finished_and_stored(rig, upstream):
    gone = asyncio.Event()
    upstream.reply(PLAIN_HEAD, gone, chunk(answers.chat()), LAST_CHUNK)
    async with calling(rig.origin, request(question())) as (reader, _):
        assert await status_of(reader) == 200
    assert await rig.gauge("calls_under_way") == 1
    gone.set()
    await rig.settled()
    assert ((await rig.ask()).cache, upstream.calls) == ("hit", 1)


async def test_one_who_leaves_and_one_who_stops_reading_do_not_hold_up_the_third(rig, upstream):
    joined, frames = asyncio.Event(), answers.chat_stream("a" * 16 * MIB)
    upstream.reply(STREAM_HEAD, joined, *map(chunk, frames), LAST_CHUNK)
    async with calling(rig.origin, request(STREAMED)) as (stalled, _):
        assert await status_of(stalled) == 200
        async with calling(rig.origin, request(STREAMED)) as (leaving, _):
            assert await status_of(leaving) == 200
            response = await rig.open("POST", CHAT, STREAMED)
        joined.set()
        assert await drain(response) == (b"".join(frames), True)
    await rig.settled()
    assert (await rig.outcomes(), upstream.calls) == (["stored", "hit"], 1)


async def test_a_caller_that_never_reads_is_dropped(start_server, upstream):
    rig = await start_server(CALLER_SILENCE_S=1)
    upstream.reply(PLAIN_HEAD, chunk(answers.chat("a" * 16 * MIB)), LAST_CHUNK)
    async with calling(rig.origin, request(question())) as (reader, writer):
        assert await status_of(reader) == 200
        await rig.settled()
        assert not writer.is_closing()
    assert await rig.outcomes() == ["stored"]


@routes
async def test_a_caller_that_leaves_in_mid_upload_leaves_nothing(rig, upstream, path):
    start = request_head("Content-Length: 1000", "Expect: 100-continue", path=path)
    async with calling(rig.origin, start) as (reader, writer):
        assert await status_of(reader) == 100
        writer.write(b'{"model":')
        await rig.health()
    await rig.settled()
    assert upstream.calls == 0


@routes
async def test_an_upload_that_stops_arriving_gets_408(start_rig, path):
    rig = await start_rig(CALLER_SILENCE_S=0.5)
    async with calling(rig.origin, request_head("Content-Length: 1000", path=path) + b"{") as (reader, _):
        assert await status_of(reader, 10) == 408
    await rig.settled()


@routes
async def test_an_upload_whose_chunks_go_wrong_gets_400(rig, upstream, path):
    start = request_head(CHUNKED, "Expect: 100-continue", path=path)
    async with calling(rig.origin, start) as (reader, writer):
        assert await status_of(reader) == 100
        writer.write(chunk(b"{") + b"zz\r\n")
        assert await status_of(reader, 10) == 400
    await rig.settled()
    assert upstream.calls == 0


async def test_a_refusal_that_quotes_bytes_which_are_no_text_is_still_listed(start_proxy):
    proxy = await start_proxy(admin_token="admin")
    sent = request(question(), "Content-Encoding: a?").replace(b"a?", b"a\xff")
    async with calling(proxy.origin, sent) as (reader, _):
        assert await status_of(reader) == 415
    proxy.service.activity.flush()
    (failure,) = (await proxy.get("/failures", key="admin")).json["failures"]
    assert failure["refusal"] == "Content-Encoding a\\udcff is not understood. Use gzip, deflate or zstd."
