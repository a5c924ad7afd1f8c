"""While the store cannot be written, callers are answered and their events wait."""

import asyncio
import contextlib
import resource
import time

import psutil
import pytest

from proxy import limits
from tests import answers
from tests.client import connected, question, runic, until
from tests.faults.rig import SOAK, assert_sound, locked, lowered, rows, stored_outcomes
from tests.faults.wire import EVENTS, JSON, whole

# The promise is that the store delays an answer by 2 s at most. The rest is for the call itself.
ANSWER_WITHIN_S = 2.25


@contextlib.contextmanager
def full_disk(server, store):
    """No file of the server's may grow past a point inside the next page of the write-ahead log."""
    soft, hard = server.os_process.rlimit(resource.RLIMIT_FSIZE)
    room = store.with_name(store.name + "-wal").stat().st_size + 2000
    server.os_process.rlimit(resource.RLIMIT_FSIZE, (room, hard))
    yield
    if server.process.returncode is None:
        server.os_process.rlimit(resource.RLIMIT_FSIZE, (soft, hard))


def locked_store(server, store):
    return locked(store)


outages = pytest.mark.parametrize("outage", [full_disk, locked_store])


async def promptly(asking):
    started = time.monotonic()
    reply = await asking
    assert time.monotonic() - started < ANSWER_WITHIN_S
    assert reply.status == 200
    return reply


async def hit_many_times(server, times):
    turns = iter(range(times))

    async def call(client):
        for _ in turns:
            assert (await client.ask(question("Before"))).cache == "hit"
            server.keep_log()

    async with connected(server.origin) as client:
        await asyncio.gather(*(call(client) for _ in range(16)))


@outages
async def test_an_outage_from_start_to_end(start_server, upstream, store_path, outage):
    changed = lowered(MAX_QUEUED_EVENTS=60)
    queue_limit = changed.get("MAX_QUEUED_EVENTS", limits.MAX_QUEUED_EVENTS)
    server = await start_server(**changed)
    await server.ask(question("Before"))
    assert await server.health() == (200, "ok")
    stream = b"".join(answers.chat_stream())

    with outage(server, store_path):
        upstream.reply(whole(stream, EVENTS))
        started = time.monotonic()
        assert (await promptly(server.ask(question("Streamed", stream=True)))).body == stream
        print(f"first answer after {time.monotonic() - started:.2f} s")
        assert await server.health() == (200, "degraded")
        assert (await promptly(server.ask(question("Plain")))).cache == "miss"

        again = [question("Before"), question("Plain"), question("Streamed", stream=True)]
        replies = [await promptly(server.ask(body)) for body in again]
        assert [reply.body for reply in replies] == [answers.chat(), answers.chat(), stream]
        assert {reply.headers["X-Runic-Tokens-Saved"] for reply in replies} == {str(answers.TOKENS)}
        assert await server.gauge("queued_writes") == 5

        await hit_many_times(server, queue_limit - 5)
        for text in ("Before", "New"):
            refused = await server.ask(question(text))
            assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
            assert "store" in refused.message
        assert await server.health() == (503, "refusing")
        assert upstream.calls == 3
        assert stored_outcomes(store_path) == ["stored"]

    await server.settled()
    assert await server.health() == (200, "ok")
    summary = await server.summary()
    assert (summary["misses"], summary["hits"]) == (3, queue_limit - 2)
    assert summary["totalSaved"] == (queue_limit - 2) * answers.TOKENS
    assert [(await server.ask(question(text))).cache for text in ("Plain", "New")] == ["hit", "miss"]
    server.check_log()
    assert sum("cannot write to the store" in line for line in server.log) == 1
    await assert_sound(store_path)


@pytest.mark.parametrize("after_the_delete", [locked, contextlib.nullcontext])
async def test_another_processs_delete_covers_the_queue(start_server, store_path, after_the_delete):
    server = await start_server(STORE_WAIT_S=0.1)
    await server.ask(question("Before"))
    doomed, spared = ({"X-Runic-Intent": intent} for intent in ("doomed", "spared"))

    async def is_gone():
        return (await server.ask(headers=doomed | {"X-Runic-Cache": "only"})).status == 412

    with locked(store_path):
        for headers in (doomed, spared):
            await server.ask(headers=headers)
        server.os_process.suspend()  # So that the delete comes before its commit.
        threads = [psutil.Process(thread.id) for thread in server.os_process.threads()]
        await until(lambda: {thread.status() for thread in threads} == {psutil.STATUS_STOPPED})
    assert (await runic("entries", "delete", "--intent", "doomed", "--store", store_path)).status == 0
    with after_the_delete(store_path):
        server.os_process.resume()
        await until(is_gone)

    await server.settled()
    assert rows(store_path, "SELECT intent FROM entries ORDER BY 1") == [("chat/completions",), ("spared",)]
    assert [(await server.ask(headers=doomed)).cache for _ in range(2)] == ["miss", "hit"]
    assert (await server.summary())["misses"] == 4


async def test_the_queue_is_bounded_in_bytes_too(start_server, upstream, store_path):
    changed = lowered(MAX_QUEUED_BYTES=limits.MIB, STORE_WAIT_S=0.1)
    server = await start_server(**changed)
    eighth = changed.get("MAX_QUEUED_BYTES", limits.MAX_QUEUED_BYTES) // 8
    upstream.usual = (whole(answers.chat("a" * eighth), JSON),)

    with locked(store_path):
        statuses = [(await server.ask(question(str(n)))).status for n in range(10)]
    assert statuses == [200] * 8 + [503] * 2
    assert upstream.calls == 8
    await server.settled()
    assert await server.outcomes() == ["stored"] * 8


async def test_a_stop_waits_for_the_queue(start_server, store_path):
    server = await start_server(**lowered(STORE_WAIT_S=0.1))
    with locked(store_path):
        await promptly(server.ask())
        server.process.terminate()
        await until(lambda: not server.os_process.net_connections("tcp"))
    assert await server.exit_status() == 0
    assert stored_outcomes(store_path) == ["stored"]


@outages
async def test_a_kill_in_an_outage_loses_only_the_queue(start_server, store_path, outage):
    server = await start_server(**lowered(STORE_WAIT_S=0.1))
    await server.ask(question("Before"))
    await server.settled()
    with outage(server, store_path):
        await promptly(server.ask(question("During")))
        server.process.kill()
        await server.exit_status()
    assert stored_outcomes(store_path) == ["stored"]
    await assert_sound(store_path)


if SOAK:  # It takes as long as the server's patience.

    @outages
    async def test_a_stop_that_loses_queued_events_says_so(start_server, store_path, outage):
        server = await start_server()
        await server.ask(question("Before"))
        with outage(server, store_path):
            await promptly(server.ask(question("During")))
            server.process.terminate()
            assert await server.exit_status(60) != 0
        await until(lambda: server.keep_log() or "unwritten" in server.log[-1])
        await assert_sound(store_path)
