"""Cassettes that each format's own release wrote. They never change, and replay in every later one."""

import shutil
from pathlib import Path

import pytest

from tests.client import question
from tests.run.rig import batch, numbers, running, text

HERE = Path(__file__).parent
SPEECH = {"model": "acme/voice", "input": "Hello"}


@pytest.fixture
def replay(upstream, tmp_path):
    def start(name, *flags):
        cassette = shutil.copy(HERE / name, tmp_path)
        flags += ("--cassette", cassette, "--upstream", upstream.url, "--offline", "--prune")
        return running(*flags, cwd=tmp_path)

    return start


async def ask_of_format_1(run):
    assert [text(await run.ask(question(user=user))) for user in "ab"] == ["One", "Two"]
    assert (await run.ask(question("Refused"))).status == 400
    assert (await run.ask(SPEECH, path="/api/v1/audio/speech")).body == b"\xff\xfb"


async def ask_of_format_2(run, folder, time):
    asked = question(f"Fix {folder}/a.py at {time}", user=time)
    assert [text(await run.ask(asked)) for _ in range(2)] == [f"Edited {folder}/a.py", "Two"]
    assert text(await run.ask(question(f"Run {folder}"), cache="off")) == f"Ran {folder}"
    assert numbers(await run.ask(batch("a", "b"), path="/api/v1/embeddings")) == [1, 2]
    assert (await run.ask(SPEECH, path="/api/v1/audio/speech")).body == b"\xff\xfb"


async def test_format_1(replay):
    async with replay("cassette-1.jsonl", "--ignore", "/user", "--repeats", "fresh") as run:
        await ask_of_format_1(run)
    assert run.status == 0 and "dropped 0 calls" in run.err and "2 hits saved 60 tokens" in run.err


async def test_format_2(replay, tmp_path):
    async with replay("cassette-2.jsonl") as run:
        await ask_of_format_2(run, tmp_path, "17:45")
    assert (
        run.status == 0
        and "dropped 0 calls" in run.err
        and "4 hits, 2 under a rule, saved 80 tokens" in run.err
    )
