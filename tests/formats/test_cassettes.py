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
    def start(name, *flags, **options):
        cassette = (shutil.copytree if (HERE / name).is_dir() else shutil.copy)(HERE / name, tmp_path / name)
        flags += ("--cassette", cassette, "--upstream", upstream.url, "--offline", "--prune")
        return running(*flags, cwd=tmp_path, **options)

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


async def ask_of_format_3(run, folder, time, password):
    await ask_of_format_2(run, folder, time)
    asked = question(f"Log in.\nThe password is {password}")
    assert [text(await run.ask(asked, session="b")) for _ in range(2)] == [" ", f"Use {password}"]
    asked["messages"].append({"role": "user", "content": "Why?"})
    assert text(await run.ask(asked, session="b")) == "Because"
    replies = [await run.ask(question(seed=1), session="b", cache=mode) for mode in ("on", "on", "off")]
    assert list(map(text, replies)) == ["Same", "Same", "Other"]
    assert (await run.ask({"file": 1}, path="/api/v1/files", session="b")).json == {"id": "file-1"}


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


@pytest.mark.parametrize("name", ["cassette-3.jsonl", "cassette-3"])
async def test_format_3(replay, tmp_path, name):
    async with replay(name, env={"DB_PASSWORD": "not-a-secret"}) as run:
        await ask_of_format_3(run, tmp_path, "17:45", "not-a-secret")
    assert run.status == 0 and "dropped 0 calls" in run.err


async def test_an_old_cassette_replays_as_it_did_and_takes_a_recording(replay, upstream, tmp_path):
    """Version 2 numbered the bypasses, kept no session for an upload, and no order of properties."""

    async def ask(run):
        replies = [await run.ask(question(), cache=mode) for mode in ("on", "off", "off")]
        replies += [await run.ask({"file": 1}, path="/api/v1/files", session=session) for session in "ab"]
        return [reply.json["id"] if "choices" not in reply.json else text(reply) for reply in replies]

    def scored(*names):
        schema = {"type": "object", "properties": {name: {} for name in names}}
        return question(response_format={"type": "json_schema", "json_schema": {"schema": schema}})

    async with replay("cassette-2-turns.jsonl") as run:
        assert await ask(run) == ["One", "Two", "Three", "file-a", "file-b"]
    flags = ("--cassette", shutil.copy(HERE / "cassette-2-turns.jsonl", tmp_path), "--upstream", upstream.url)
    async with running(*flags) as run:
        assert (await run.ask(scored("why", "score"))).cache == "hit"
        assert (await run.ask(scored("score", "why"))).cache == "miss"
    async with running(*flags, "--offline") as run:
        assert await ask(run) == ["One", "Two", "Three", "file-a", "file-b"]
