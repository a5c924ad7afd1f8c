"""SIGTERM lets what is under way finish, for a time."""

import asyncio
import json
import signal
import time

import psutil

from proxy import limits
from tests import answers
from tests.client import CHAT, question, until
from tests.faults.rig import assert_sound, lowered, stored_outcomes
from tests.faults.wire import (
    JSON,
    LAST_CHUNK,
    PLAIN_HEAD,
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


async def begin_to_stop(server):
    server.process.terminate()
    sockets = server.os_process.net_connections
    await until(lambda: all(socket.status != psutil.CONN_LISTEN for socket in sockets("tcp")))


async def test_streams_uploads_and_left_calls_all_finish(start_server, upstream, store_path):
    server, stopping = await start_server(), asyncio.Event()
    upstream.reply(STREAM_HEAD, chunk(FRAMES[0]), stopping, *map(chunk, FRAMES[1:]), LAST_CHUNK)
    streams = [await server.open("POST", CHAT, question("Streamed", stream=True)) for _ in range(2)]
    upstream.reply(PLAIN_HEAD, stopping, chunk(answers.chat()), LAST_CHUNK)
    (await server.open("POST", CHAT, question("Left"))).close()
    body = json.dumps(question("Uploaded")).encode()
    start = request_head(f"Content-Length: {len(body)}", "Expect: 100-continue")

    async with calling(server.origin) as late, calling(server.origin, start) as (reader, writer):
        assert await status_of(reader) == 100
        writer.write(body[:10])
        await begin_to_stop(server)
        late[1].write(request(question("Late")))
        assert await status_of(late[0]) == 503
        stopping.set()
        assert [await drain(stream) for stream in streams] == [(b"".join(FRAMES), True)] * 2
        writer.write(body[10:])
        assert await status_of(reader) == 200
        assert (await reader.read()).endswith(LAST_CHUNK)

    assert await server.exit_status() == 0
    assert sorted(stored_outcomes(store_path)) == ["hit", "stored", "stored", "stored"]


async def test_a_hit_that_is_still_being_sent_is_delivered(start_server, upstream):
    server, answer = await start_server(), answers.chat("a" * 12 * limits.MIB)
    upstream.reply(whole(answer, JSON))
    await server.ask()
    async with server.open("POST", CHAT, question()) as response:
        await begin_to_stop(server)
        assert await drain(response) == (answer, True)
    assert await server.exit_status() == 0


async def test_what_outlasts_the_grace_is_broken_off_and_recorded(start_server, upstream, store_path):
    changed = lowered(SHUTDOWN_S=0.5)
    grace_s = changed.get("SHUTDOWN_S", limits.SHUTDOWN_S)
    server = await start_server(**changed)
    upstream.reply(STREAM_HEAD, *map(chunk, FRAMES[:-1]))
    stream = await server.open("POST", CHAT, question(stream=True))
    upstream.reply()
    unanswered = asyncio.create_task(server.ask(question("No head")))
    await upstream.called(2)

    async with calling(server.origin, request_head("Content-Length: 99", "Expect: 100-continue")) as upload:
        assert await status_of(upload[0]) == 100
        started = time.monotonic()
        server.process.terminate()
        assert await drain(stream) == (b"".join(FRAMES[:-1]), False)
        assert time.monotonic() - started >= grace_s
        assert (await unanswered).status == 503
        assert await server.exit_status(10) == 0
    assert stored_outcomes(store_path) == ["incomplete"] * 2
    await assert_sound(store_path)


async def test_ctrl_c_during_a_stop_does_not_wait(start_server, upstream, store_path):
    server = await start_server()
    upstream.reply(STREAM_HEAD, chunk(FRAMES[0]))
    stream = await server.open("POST", CHAT, question(stream=True))
    await begin_to_stop(server)
    server.process.send_signal(signal.SIGINT)
    assert await server.exit_status(limits.SHUTDOWN_S / 2) == 0
    assert not (await drain(stream))[1]
    assert stored_outcomes(store_path) == ["incomplete"]
