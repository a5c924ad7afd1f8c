"""`kill -9` loses nothing that a caller has received."""

import asyncio
import bisect
import contextlib
import json
import random
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
import pytest

from proxy.util.units import now_ms
from storage.location import Location, opened
from storage.records import Filter
from tests import answers
from tests.client import connected, question, until
from tests.faults.rig import assert_sound, locked, server_process, sized, stored_outcomes
from tests.faults.wire import LAST_CHUNK, PLAIN_HEAD, STREAM_HEAD, chunk, drain
from tests.upstream import STREAM, FakeUpstream

KILLS = sized(5, 200)
CALLERS = 16
# A route, and the terminal event if it is streamed.
KINDS = [
    ("chat/completions", None),
    ("chat/completions", b"data: [DONE]"),
    ("messages", b"event: message_stop"),
    ("responses", b'data: {"type": "response.completed"'),
    ("embeddings", None),
]


def kind_of(number):
    return KINDS[number % len(KINDS)]


def answer_to(number, generation):
    """The frames. Some span many pages of the store."""
    route, terminal = kind_of(number)
    text = f"{generation} " * (5000 if number % 7 == 0 else 5)
    answer = answers.good(route, text, stream=bool(terminal))
    return answer if terminal else [answer]


class Model(FakeUpstream):
    def _unscripted(self, request, call):
        number = int(json.loads(call.body)["messages"][0]["content"])
        return answer_to(number, f"gen-{len(self.calls)}"), 200, STREAM if kind_of(number)[1] else {}, None


def has_its_end(number, body):
    if terminal := kind_of(number)[1]:
        return terminal in body
    with contextlib.suppress(ValueError):
        return bool(json.loads(body))
    return False


@dataclass
class Life:
    """What callers saw of one process. Counts are by `(kind of event, generation id)`."""

    started_ms: int = field(default_factory=now_ms)
    answered: Counter = field(default_factory=Counter)
    cut_off: Counter = field(default_factory=Counter)
    """By question."""
    joined: int = 0


class Traffic:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.newest = 0
        self.paid = {}
        """For each question that was answered, the generation id."""
        self.lives = []

    def _pick(self):
        """A new question, one that is likely still under way, or an old one."""
        roll = self.random.random()
        self.newest += roll < 0.3
        return self.newest if roll < 0.55 else self.random.randint(0, self.newest)

    async def ask(self, client, number):
        life, (route, terminal) = self.lives[-1], kind_of(number)
        paid_before, body = self.paid.get(number), b""
        with contextlib.suppress(aiohttp.ClientError):
            asked = question(str(number), stream=bool(terminal))
            async with client.open("POST", f"/v1/{route}", asked) as response:
                assert response.status == 200
                body, _ = await drain(response)
        if not has_its_end(number, body):
            life.cut_off[number] += 1
            return False
        kind, generation = response.headers["X-Runic-Cache"], response.headers["X-Generation-Id"]
        assert b"".join(answer_to(number, generation)).startswith(body)
        assert paid_before is None or kind == "hit", f"question {number} was paid for twice"
        assert self.paid.setdefault(number, generation) == generation
        life.answered[kind, generation] += 1
        life.joined += "X-Runic-Coalesced" in response.headers
        return True

    async def until_killed(self, server):
        self.lives.append(life := Life())
        enough = self.random.randint(20, 400)

        async def call(client):
            while await self.ask(client, self._pick()):
                pass

        async with connected(server.origin) as client, asyncio.TaskGroup() as group:
            for _ in range(CALLERS):
                group.create_task(call(client))
            await until(lambda: life.answered.total() >= enough, 60)
            server.process.kill()
        assert await server.exit_status() == -9


def check_ledger(lives, events, calls):
    question_of = {
        f"gen-{n}": int(json.loads(call.body)["messages"][0]["content"]) for n, call in enumerate(calls, 1)
    }
    assert len({event["id"] for event in events}) == len(events)
    misses = Counter(event["generationId"] for event in events if event["kind"] == "miss")
    assert set(misses.values()) == {1}
    assert {event["tokensSpent"] for event in events} == {answers.TOKENS}

    starts, recorded = [life.started_ms for life in lives], [Counter() for _ in lives]
    for event in events:
        recorded[bisect.bisect(starts, event["timestamp"]) - 1][event["kind"], event["generationId"]] += 1
    for life, ledgered in zip(lives, recorded, strict=True):
        assert not life.answered - ledgered, "answered, but not in the ledger"
        # A request that the kill cut off may have been committed just before it.
        surplus = Counter(question_of[generation] for _, generation in (ledgered - life.answered).elements())
        assert not surplus - life.cut_off, "in the ledger more often than it was asked"


async def test_kills_under_mixed_load_lose_and_double_nothing(store_path):
    traffic = Traffic(seed=9)
    async with Model().serving() as model:
        for _ in range(KILLS):
            async with server_process(store_path, model.url) as server:
                await traffic.until_killed(server)

        async with server_process(store_path, model.url) as server, connected(server.origin) as client:
            traffic.lives.append(Life())
            for number in list(traffic.paid):
                assert await traffic.ask(client, number)
            export = await client.get("/ledger", params={"format": "jsonl"})

    events = [json.loads(line) for line in export.body.splitlines()]
    check_ledger(traffic.lives, events, model.calls)
    async with opened(Location.parse(str(store_path))) as store:
        stored = await store.entries.scan(Filter(), limit=len(events), bodies=True)
    entries = {entry.generation_id: entry.body for entry in stored}
    assert entries.keys() == {event["generationId"] for event in events if event["kind"] == "miss"}
    for generation, body in entries.items():
        asked = json.loads(model.calls[int(generation.removeprefix("gen-")) - 1].body)
        assert body == b"".join(answer_to(int(asked["messages"][0]["content"]), generation))
    await assert_sound(store_path)

    killed = traffic.lives[:-1]
    assert sum(life.joined for life in killed), "no requests overlapped"
    print(
        f"{KILLS} kills: {sum(life.answered.total() for life in killed)} answered,",
        f"{sum(life.joined for life in killed)} of them joined,",
        f"{sum(life.cut_off.total() for life in killed)} cut off,",
        f"{len(traffic.paid)} asked again at the end, {len(events)} events, {len(entries)} entries",
    )


@pytest.mark.parametrize("number", range(len(KINDS)))
async def test_the_end_of_an_answer_waits_for_its_commit(start_rig, upstream, store_path, number):
    rig = await start_rig(STORE_WAIT_S=60)
    route, terminal = kind_of(number)
    frames, received = answer_to(number, "gen-1"), bytearray()
    upstream.reply(STREAM_HEAD if terminal else PLAIN_HEAD, *map(chunk, frames), LAST_CHUNK)
    answer = b"".join(frames)
    before_the_end = answer[: answer.index(terminal) if terminal else -1]

    with locked(store_path):
        response = await rig.open("POST", f"/v1/{route}", question(stream=bool(terminal)))
        reading = asyncio.create_task(drain(response, received))
        await rig.reaches("queued_writes", 1)
        await until(lambda: len(received) >= len(before_the_end))
        assert (await rig.summary())["misses"] == 0
        assert received == before_the_end

    assert await reading == (answer, True)
    assert stored_outcomes(store_path) == ["stored"]
