"""A replay gives what the last recording gave, in any order of sessions. The programs are seeded."""

import json
import random

import pytest

from tests import answers
from tests.client import question
from tests.run.rig import text
from tests.upstream import STREAM, FakeUpstream

SESSIONS = ("a", "b", "c")
RECORDINGS = 4
WAYS = [{}] * 6 + [{"cache": "off"}, {"cache": "refresh"}, {"sample": "1"}]


class Moody(FakeUpstream):
    """Never says the same twice, and often fails."""

    def __init__(self, seed):
        super().__init__()
        self._chance = random.Random(seed)

    def _unscripted(self, request, call):
        number, mood = len(self.calls), self._chance.choice(["good"] * 5 + ["empty", 400, 429])
        if mood in (400, 429):
            return [b'{"error":{"message":"No %d"}}' % number], mood, {}, None
        if not request.path.endswith("completions"):
            return [b'{"id":"file-%d"}' % number], 200, {}, None
        said = f"Answer {number}" if mood == "good" else " " * number
        if json.loads(call.body)["stream"]:
            return answers.chat_stream(said), 200, STREAM, None
        return [answers.chat(said)], 200, {}, None


def new_step(chance):
    prompt = chance.choice(["Plan.", "Plan.", "Plan at {time}.", "Go on from {last}", "upload"])
    return prompt, chance.choice(WAYS), chance.random() < 0.2, chance.choice([{}, {}, {"temperature": 0}])


async def play(run, session, steps, times):
    """Run one session's steps, with a retry after each 429. Returns what it got."""
    got, last = [], ""
    for (prompt, way, stream, fields), time in zip(steps, times, strict=False):
        body = question(prompt.format(last=last, time=time), stream=stream, **fields)
        how = {"path": "/api/v1/files"} if prompt == "upload" else way
        while (reply := await run.ask(body, session=session, **how)).status == 429:
            pass
        got.append((reply.status, reply.body))
        if reply.status == 200 and not stream:
            last = reply.json["id"] if prompt == "upload" else text(reply)
    return got


@pytest.mark.parametrize("seed", [*range(8), 11, 30, 54, 59])
async def test_a_replay_gives_what_the_last_recording_gave(in_process, tmp_path, seed):
    chance = random.Random(seed)
    where = ("--cassette", f"{tmp_path}/{chance.choice(['llm/', 'llm.jsonl'])}", "--store", "memory")
    repeats = ("--repeats", chance.choice(["auto", "fresh", "same"]))
    mask = ("--mask", r"at \d+") * chance.randrange(2)
    programs, last = {session: [] for session in SESSIONS}, {}
    async with Moody(seed).serving() as upstream:
        for _ in range(RECORDINGS):
            flags = chance.choice([(), (), ("--refresh",), ("--prune", "--yes")])
            store = ("--store", tmp_path / "runic.db") * chance.randrange(2)
            last = {} if "--prune" in flags else last
            async with in_process(*where, *store, *repeats, *mask, *flags, "--upstream", upstream.url) as run:
                for session in chance.sample(SESSIONS, chance.randint(1, 3)):
                    steps = [step for step in programs[session] if chance.random() < 0.8]
                    for _ in range(chance.randint(1, 4)):
                        steps.insert(chance.randint(0, len(steps)), new_step(chance))
                    programs[session], times = steps, [chance.randint(100, 102) for _ in steps]
                    last[session] = times, await play(run, session, steps, times)
            assert run.status == 0, run.err

            async with in_process(*where, "--offline") as run:
                for session in chance.sample(sorted(last), len(last)):
                    times, recorded = last[session]
                    assert await play(run, session, programs[session], times) == recorded, programs[session]
            assert run.status == 0, run.err
