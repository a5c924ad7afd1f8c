"""While the store cannot be written, callers are answered and their events wait."""

import asyncio
import contextlib
import resource
import stat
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


def spill_files(store):
    return list(store.parent.glob("*.spill"))


async def kill_in_an_outage(start_server, store, outage, asked):
    """Leaves one miss in the store, and a miss and a hit for each of `asked` in a spill file."""
    server = await start_server(**lowered(STORE_WAIT_S=0.3))
    await server.ask(question("Before"))
    await server.settled()
    with outage(server, store):
        for text in asked * 2:
            assert (await server.ask(question(text), intent=text)).status == 200
        server.process.kill()
        await server.exit_status()
    assert stored_outcomes(store) == ["stored"]


@outages
async def test_a_kill_in_an_outage_loses_nothing_and_doubles_nothing(
    start_server, upstream, store_path, outage
):
    await kill_in_an_outage(start_server, store_path, outage, ["During"])
    (file,) = spill_files(store_path)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    spilled = file.read_bytes()
    for tail in (b"", spilled[:40]):  # Then as after a start that was killed before it removed the file.
        file.write_bytes(spilled + tail)
        server = await start_server()
        assert stored_outcomes(store_path) == ["stored", "stored", "hit"]
        assert not list(store_path.parent.glob(f"{file.stem}*"))
    assert (await server.ask(question("During"), intent="During")).cache == "hit"
    assert upstream.calls == 2
    await assert_sound(store_path)


async def test_a_start_during_the_outage_takes_the_file_in_when_it_can(start_server, store_path):
    await kill_in_an_outage(start_server, store_path, locked_store, ["During"])
    with locked(store_path):
        server = await start_server()
        assert (await server.ask(question("Before"))).cache == "hit"
    await until(lambda: not spill_files(store_path), 30)
    assert sorted(stored_outcomes(store_path)) == ["hit", "hit", "stored", "stored"]


@pytest.mark.parametrize("sees_the_file", [True, False])
async def test_a_delete_covers_the_file_of_an_ended_process(start_server, store_path, sees_the_file):
    await kill_in_an_outage(start_server, store_path, locked_store, ["doomed", "spared"])
    (file,) = spill_files(store_path)
    if not sees_the_file:  # As on another machine.
        file.rename(hidden := file.with_suffix(".hidden"))
    assert (await runic("entries", "delete", "--intent", "doomed", "--store", store_path)).status == 0
    assert not spill_files(store_path)
    if not sees_the_file:
        hidden.rename(file)
    server = await start_server()
    assert (await server.summary())["misses"] == 3
    assert [(await server.ask(question(t), intent=t)).cache for t in ("doomed", "spared")] == ["miss", "hit"]


async def test_a_delete_erases_the_text_from_a_live_file(start_proxy, store_path, monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_S", 0.3)
    monkeypatch.setattr("storage.sqlite.writer.BUSY_TIMEOUT_S", 0.1)
    proxy = await start_proxy()
    with locked(store_path):
        for name in ("doomed", "spared"):
            await proxy.ask(question(f"{name} text"), intent=name)
        assert (await proxy.send("DELETE", "/entries?intent=doomed")).status == 503
        (file,) = spill_files(store_path)
        assert b"doomed text" not in file.read_bytes() and b"spared text" in file.read_bytes()
    await until(lambda: not spill_files(store_path))
    assert stored_outcomes(store_path) == ["stored"] * 2


async def test_a_stop_in_an_outage_is_clean_and_loses_nothing(start_server, store_path):
    server = await start_server(**lowered(STORE_WAIT_S=0.3))
    await server.ask(question("Before"))
    with full_disk(server, store_path):
        await server.ask(question("During"))
        server.process.terminate()
        assert await server.exit_status(60) == 0
    assert (await (await start_server()).ask(question("During"))).cache == "hit"


async def test_with_no_file_either_misses_are_refused_before_any_call(start_server, upstream, store_path):
    server = await start_server(**lowered(STORE_WAIT_S=0.3))
    await server.ask(question("Before"))
    soft, hard = server.os_process.rlimit(resource.RLIMIT_FSIZE)
    server.os_process.rlimit(resource.RLIMIT_FSIZE, (10, hard))
    assert (await server.ask(question("Paid for"))).status == 200
    refused = await server.ask(question("New"))
    assert (refused.status, upstream.calls, await server.health()) == (503, 2, (503, "refusing"))
    assert (await server.ask(question("Paid for"))).cache == "hit"
    server.os_process.rlimit(resource.RLIMIT_FSIZE, (soft, hard))
    await server.settled()
    assert (await server.ask(question("New"))).cache == "miss"
    assert stored_outcomes(store_path) == ["stored", "stored", "hit", "stored"]


if SOAK:  # It takes as long as the server's patience.

    async def test_a_stop_that_loses_queued_events_says_so(start_server, store_path):
        server = await start_server()
        await server.ask(question("Before"))
        server.os_process.rlimit(resource.RLIMIT_FSIZE, (10, 10))
        await promptly(server.ask(question("During")))
        server.process.terminate()
        assert await server.exit_status(60) != 0
        await until(lambda: server.keep_log() or "unwritten" in server.log[-1])
        await assert_sound(store_path)
