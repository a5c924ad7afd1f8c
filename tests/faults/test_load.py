"""The limits on calls and bytes under way."""

import asyncio
import contextlib
import gzip

from proxy import limits
from proxy.limits import MIB
from tests import answers
from tests.client import CHAT, question, until
from tests.faults.rig import lowered, sized
from tests.faults.wire import (
    JSON,
    LAST_CHUNK,
    STREAM_HEAD,
    calling,
    chunk,
    drain,
    request,
    request_head,
    status_of,
    whole,
)

FRAMES = answers.chat_stream()
SMALL_BUFFER = lowered(MAX_BUFFERED_BYTES=32 * MIB)
BUFFER_BYTES = SMALL_BUFFER.get("MAX_BUFFERED_BYTES", limits.MAX_BUFFERED_BYTES)
PIECE_BYTES = sized(8, 60) * MIB
"""A large body or answer."""
CAP_BYTES = 2 * BUFFER_BYTES + 1024 * MIB
GROWTH_MIB = (BUFFER_BYTES * 3 // 2 + 16 * PIECE_BYTES) // MIB
CROWD = sized(40, 80)


def assert_busy(reply):
    assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    assert "x-should-retry" not in reply.headers


async def test_thousands_of_calls_at_once_and_429_past_the_limit(start_server, upstream):
    assert limits.MAX_CALLS >= 2000
    changed = lowered(MAX_CALLS=2000)
    most = changed.get("MAX_CALLS", limits.MAX_CALLS)
    server, full = await start_server(**changed), asyncio.Event()
    await server.ask()
    upstream.usual = (STREAM_HEAD, chunk(FRAMES[0]), full, chunk(b"".join(FRAMES[1:])) + LAST_CHUNK)

    def begin(number):
        return server.open("POST", CHAT, question(str(number), stream=True))

    responses = await asyncio.gather(*map(begin, range(most)))
    assert await server.gauge("calls_under_way") == most
    assert_busy(await server.ask(question("One more")))
    assert_busy(await server.get("/v1/models"))
    assert (await server.ask()).cache == "hit"
    responses.append(await begin(0))
    full.set()

    assert set(await asyncio.gather(*map(drain, responses))) == {(b"".join(FRAMES), True)}
    await server.settled()
    summary = await server.summary()
    assert (summary["misses"], summary["hits"], upstream.calls) == (most + 1, 2, most + 1)
    assert server.growth_mib() < 400


async def test_uploads_past_the_buffer_limit_get_429(start_server):
    server = await start_server(cap_bytes=CAP_BYTES, **SMALL_BUFFER)
    unfinished = request_head(f"Content-Length: {PIECE_BYTES + 1}") + b" " * PIECE_BYTES
    async with contextlib.AsyncExitStack() as stack:
        statuses = []
        for _ in range(BUFFER_BYTES // PIECE_BYTES + 1):
            reader, writer = await stack.enter_async_context(calling(server.origin, unfinished))
            await writer.drain()
            statuses.append(asyncio.create_task(status_of(reader)))
            stack.callback(statuses[-1].cancel)
        await until(lambda: any(status.done() for status in statuses))
        assert {status.result() for status in statuses if status.done()} == {429}
    await server.settled()
    assert (await server.ask()).status == 200
    assert server.growth_mib() < GROWTH_MIB


async def test_many_small_bodies_that_unpack_large_stay_within_the_buffer_limit(start_server):
    server = await start_server(cap_bytes=CAP_BYTES, **SMALL_BUFFER)
    packed = gzip.compress(b'{"input":"a"%b}' % (b" " * PIECE_BYTES))
    asking = (server.ask(packed, headers={"Content-Encoding": "gzip"}) for _ in range(CROWD))
    assert {reply.status for reply in await asyncio.gather(*asking)} <= {200, 429}
    assert server.growth_mib() < GROWTH_MIB
    await server.settled()
    assert (await server.ask(packed, headers={"Content-Encoding": "gzip"})).status == 200


async def test_stalled_readers_of_a_large_entry_stay_within_the_buffer_limit(start_server, upstream):
    server = await start_server(cap_bytes=CAP_BYTES, **SMALL_BUFFER, **lowered(HOT_ENTRY_BYTES=MIB))
    upstream.reply(whole(answers.chat("a" * PIECE_BYTES), JSON))
    await server.ask()
    async with contextlib.AsyncExitStack() as stack:
        statuses = set()
        for _ in range(CROWD):
            reader, _ = await stack.enter_async_context(calling(server.origin, request(question())))
            statuses.add(await status_of(reader))
        assert server.growth_mib() < GROWTH_MIB
        assert statuses == {200, 429}
    await server.settled()
    assert (await server.ask()).cache == "hit"
