"""Two `runic serve` processes on one PostgreSQL."""

import asyncio
import contextlib
import itertools
from collections import Counter

import aiohttp
import pytest

from benchmarks.launch import launched
from storage.postgres.database import LOOKUP_CONNECTIONS, REPORT_CONNECTIONS
from storage.records import Filter
from tests import answers
from tests.client import connected, question, runic, until

ADMIN = "admin-token-0123456789-0123456789"
PROMISED_S = 1.0
OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'runic %'"


@pytest.fixture
async def replicas(url, upstream):
    """Started together on an empty database. Each is a `Client` with its `process`."""
    flags = ("--store", url, "--upstream", upstream.url, "--admin-token", ADMIN, "--upstream-key", "sk-team")
    async with contextlib.AsyncExitStack() as stack:

        async def start():
            running = await stack.enter_async_context(launched(*flags))
            client = await stack.enter_async_context(connected(running.origin))
            client.process, client.log = running.process, running.log
            return client

        clients = await asyncio.gather(start(), start())
        yield clients
    assert not any("Traceback" in line for client in clients for line in client.log)


async def is_healthy(client):
    return (await client.get("/healthz")).json["status"] == "ok"


async def calls_under_way(client):
    metrics = (await client.get("/metrics", key=ADMIN)).body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in metrics if line.startswith("runic_calls_under_way"))


async def test_fifty_overlapping_requests_make_one_call(replicas, upstream):
    upstream.reply(answers.chat("Once."), after=(answer := asyncio.Event()))
    asking = asyncio.gather(*(replicas[n % 2].ask() for n in range(50)))
    await upstream.called()
    for replica in replicas:
        await until(lambda replica=replica: calls_under_way(replica))
    answer.set()
    replies = await asking
    assert len(upstream.calls) == 1
    assert {reply.body for reply in replies} == {answers.chat("Once.")}
    assert Counter(reply.cache for reply in replies) == {"miss": 1, "hit": 49}
    for replica in replicas:
        summary = await replica.summary()
        assert (summary["misses"], summary["hits"], summary["totalSaved"]) == (1, 49, 49 * answers.TOKENS)


async def test_waiting_calls_hold_no_connections_and_take_over_from_a_killed_replica(
    replicas, upstream, admin
):
    (doomed, heir), calls = replicas, 40
    for _ in range(calls):
        upstream.reply(after=asyncio.Event())
    lost = asyncio.gather(*(doomed.ask(question(f"Q{n}")) for n in range(calls)), return_exceptions=True)
    await upstream.called(calls)
    waiting = asyncio.gather(*(heir.ask(question(f"Q{n}")) for n in range(calls)))

    async def all_wait():
        return await calls_under_way(heir) == calls

    await until(all_wait)
    assert await admin.fetchval(f"SELECT COUNT(*) {OURS}") <= 2 * (
        1 + LOOKUP_CONNECTIONS + REPORT_CONNECTIONS
    )
    assert len(upstream.calls) == calls

    doomed.process.kill()
    replies = await asyncio.wait_for(waiting, 10)
    assert {(reply.status, reply.cache) for reply in replies} == {(200, "miss")}
    assert len(upstream.calls) == 2 * calls
    await lost


async def test_a_delete_a_refresh_and_a_revocation_hold_on_the_other_replica(replicas, url, store, admin):
    here, there = replicas
    for name, drop_connections in ("kept", False), ("dropped", True):
        token = (await runic("token", "create", name, "--team", "core", "--store", url)).out.strip()
        deleted, refreshed = question(f"delete {name}"), question(f"refresh {name}")
        for body, options in (deleted, {}), (refreshed, {}), (refreshed, {"key": token}):
            await here.ask(body, **options)
            assert (await there.ask(body, **options)).cache == "hit"
        signature = (await there.ask(deleted)).signature

        if drop_connections:
            await admin.execute(f"SELECT pg_terminate_backend(pid) {OURS}")
        assert await store.entries.delete(Filter(signature=signature)) == 1
        fresh = await here.ask(refreshed, cache="refresh")
        assert await store.tokens.revoke(name, 1)
        await asyncio.sleep(PROMISED_S)

        assert (await there.ask(deleted, cache="only")).status == 412
        assert (await there.ask(refreshed, cache="only")).body == fresh.body
        assert (await there.ask(refreshed, key=token)).status == 401


class Load:
    """Callers who repeat a few questions and ask some new ones, and count the answers by signature."""

    def __init__(self, client, session, callers=8):
        self.answered = Counter()
        self.broken = 0
        self._going = True
        self._numbers = itertools.count()
        self._callers = asyncio.gather(*(self._call(client, session) for _ in range(callers)))

    async def _call(self, client, session):
        while self._going:
            number = next(self._numbers)
            try:
                reply = await client.ask(
                    question(f"Q{number if number % 4 == 0 else number % 3}"), session=session
                )
            except aiohttp.ClientError:
                self.broken += 1
                return
            assert reply.status == 200
            self.answered[reply.signature] += 1

    async def answers(self, count):
        goal = self.answered.total() + count
        await until(lambda: self.answered.total() >= goal or self._callers.done())

    async def stop(self):
        self._going = False
        await self._callers


async def ledgered(store, session):
    page = await store.ledger.page(Filter(session=session), limit=10**6)
    return Counter(event.signature for _, event in page)


async def test_no_answered_event_is_lost_to_a_killed_replica_or_a_restarted_database(
    replicas, url, store, cluster
):
    doomed, survivor = replicas
    cut_short, steady = Load(doomed, "doomed"), Load(survivor, "survivor")
    await cut_short.answers(200)
    doomed.process.kill()
    await cut_short.stop()

    for crash in (True, False):
        await steady.answers(100)
        await asyncio.to_thread(cluster.stop, crash=crash)
        await steady.answers(100)  # Hits and misses alike, with no database.
        assert (await survivor.get("/healthz")).json["status"] == "degraded"
        await asyncio.to_thread(cluster.start)
        await until(lambda: is_healthy(survivor))
    await steady.stop()
    survivor.process.terminate()
    assert await survivor.process.wait() == 0

    assert steady.broken == 0
    assert await ledgered(store, "survivor") == steady.answered
    kept = await ledgered(store, "doomed")
    assert kept >= cut_short.answered
    assert kept.total() <= cut_short.answered.total() + cut_short.broken
    verified = await runic("verify", "--store", url)
    assert verified.status == 0, verified.out


async def test_callers_are_answered_while_the_database_is_silent(start_proxy, relay, store):
    proxy = await start_proxy(store=relay.url)
    assert [(await proxy.ask()).cache for _ in range(2)] == ["miss", "hit"]
    relay.silent = True
    assert [(await proxy.ask(question(text))).cache for text in ("Hi?", "New?", "New?")] == [
        "hit",
        "miss",
        "hit",
    ]
    assert not await is_healthy(proxy)
    relay.silent = False
    relay.cut()
    await until(lambda: is_healthy(proxy))
    summary = await proxy.summary()
    assert (summary["misses"], summary["hits"]) == (2, 3)
    assert await store.audit() == []
