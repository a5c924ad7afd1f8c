"""Answers past the entry limit are relayed whole in bounded memory. Long lines below it are stored."""

import asyncio
import zlib

import pytest

from proxy import limits
from proxy.limits import MIB
from tests import answers
from tests.client import CHAT, question
from tests.faults.rig import sized
from tests.faults.wire import LAST_CHUNK, PLAIN_HEAD, STREAM_HEAD, chunk, drain

ANSWER_MIB = sized(160, 1024)
TEXT = b"a" * MIB
FRAMES = answers.chat_stream("..@")


def around(text):
    before, after = text.split(b"@")
    return [before, *[TEXT] * ANSWER_MIB, after]


PIECES = {
    "plain": around(answers.chat("@")),
    "stream": [FRAMES[0], *[FRAMES[1].replace(b"@", TEXT[:16_000]) * 66] * ANSWER_MIB, *FRAMES[2:]],
    "one-line": around(b"".join(FRAMES)),
}


def script(upstream, form, *first):
    framed = {id(piece): chunk(piece) for piece in PIECES[form]}
    pieces = (framed[id(piece)] for piece in PIECES[form])
    upstream.reply(PLAIN_HEAD if form == "plain" else STREAM_HEAD, *first, *pieces, LAST_CHUNK)


async def assert_whole(response, form):
    got = due = 0
    async for data in response.content.iter_any():
        got = zlib.crc32(data, got)
    for piece in PIECES[form]:
        due = zlib.crc32(piece, due)
    assert got == due


async def until_it_waits(upstream):
    before = None
    while before != (before := upstream.sent_bytes):
        await asyncio.sleep(0.3)


@pytest.mark.parametrize("form", sized(["plain", "stream"], list(PIECES)))
async def test_an_answer_past_the_limit_goes_at_its_readers_pace(start_server, upstream, form):
    server = await start_server()
    script(upstream, form)
    async with server.open("POST", CHAT, question(stream=form != "plain")) as response:
        await until_it_waits(upstream)
        assert upstream.sent_bytes < 2 * limits.MAX_ENTRY_BYTES
        await assert_whole(response, form)
    await server.settled()
    (event,) = await server.events()
    assert (event["outcome"], event["tokensSpent"]) == ("too-large", answers.TOKENS)
    assert (await server.ask()).cache == "miss"
    assert server.growth_mib() < 320


async def test_a_reader_that_falls_a_whole_entry_behind_is_cut_off(start_server, upstream):
    server, joined = await start_server(), asyncio.Event()
    script(upstream, "stream", joined)
    slow, quick = [await server.open("POST", CHAT, question(stream=True)) for _ in range(2)]
    joined.set()
    await assert_whole(quick, "stream")
    assert not (await drain(slow))[1]
    await server.settled()
    assert await server.outcomes() == ["too-large"]
    assert server.growth_mib() < 320


async def test_a_stream_line_may_be_nearly_as_long_as_an_entry(start_server, upstream):
    server = await start_server()
    frames = answers.chat_stream("a" * sized(20 * MIB, limits.MAX_ENTRY_BYTES - 2000))
    upstream.reply(STREAM_HEAD, *map(chunk, frames), LAST_CHUNK)
    for cache in ("miss", "hit"):
        reply = await server.ask(question(stream=True))
        assert (reply.cache, reply.body == b"".join(frames)) == (cache, True)
    assert server.growth_mib() < 640
