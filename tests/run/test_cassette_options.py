"""A cassette keeps what it was recorded with, and replays without flags."""

import json

from tests import answers
from tests.client import KEY, question
from tests.run.rig import batch, headers, lines, numbers, text, vectors

EMBEDDINGS, SPEECH = "/api/v1/embeddings", "/api/v1/audio/speech"
TIME = r"at (\d\d:\d\d)"


async def test_rules_and_repeats_need_no_flags_again(record, replay, upstream, cassette):
    async def twice(run, time):
        return [text(await run.ask(question(f"Sent at {time}", user=time))) for _ in range(2)]

    async with record("--mask", TIME, "--ignore", "/user", "--repeats", "fresh") as run:
        assert await twice(run, "09:00") == ["Answer 1", "Answer 2"]
    rules = {"ignore": ["/user"], "mask": [TIME]}
    assert headers(cassette) == [
        {"format": "runic-cassette", "version": 3, "rules": rules, "repeats": "fresh"}
    ]
    before = cassette.read_bytes()
    for start in (replay, record):
        async with start() as run:
            assert await twice(run, "10:30") == ["Answer 1", "Answer 2"]
        assert (run.status, cassette.read_bytes(), len(upstream.calls)) == (0, before, 2)


async def test_a_preset_that_has_changed_does_not_matter(record, replay, cassette, tmp_path):
    preset = tmp_path / "mine.toml"
    preset.write_text(f"mask = ['{TIME}']\nignore = ['/user']")
    async with record("--preset", preset) as run:
        await run.ask(question("Sent at 09:00", user="a"))
    preset.write_text("mask = ['Sent']")
    for flags in ((), ("--preset", preset)):
        async with replay(*flags) as run:
            assert text(await run.ask(question("Sent at 10:30", user="b"))) == "Answer 1"


async def test_a_preset_that_a_header_named_is_kept_for_that_header(record, replay, cassette):
    async with record() as run:
        await run.ask(question("Sent at 09:00"), mask=TIME)
    # Version 2 wrote down what the name stood for, which may be something else than today.
    header = {"format": "runic-cassette", "version": 2, "headerPresets": {"cwd": {"mask": [TIME]}}}
    cassette.write_text("".join(f"{json.dumps(line)}\n" for line in (header, *lines(cassette))))
    async with replay() as run:
        assert text(await run.ask(question("Sent at 10:30"), preset="cwd")) == "Answer 1"
        assert (await run.ask(question("Sent at 10:30"))).status == 412


async def test_in_another_folder_every_reply_has_that_folder(record, replay, upstream, tmp_path):
    async def in_folder(start, name):
        (folder := tmp_path / name).mkdir()
        upstream.reply(answers.chat(f"Edit {folder}/a.py"))
        upstream.reply(answers.chat(f"Ran in {folder}"))
        upstream.reply(b'{"error":{"message":"No such model"}}', status=400)
        async with start(*("--preset", "cwd") * (start is record), cwd=folder) as run:
            assert text(await run.ask(question(f"Fix {folder}"))) == f"Edit {folder}/a.py"
            assert text(await run.ask(question(f"Run {folder}"), cache="off")) == f"Ran in {folder}"
            assert (await run.ask(question(f"Break {folder}"))).status == 400
        assert run.status == 0

    await in_folder(record, "here")
    await in_folder(replay, "there")
    assert len(upstream.calls) == 3


async def test_lines_that_were_recorded_under_other_flags_still_replay(record, replay, upstream, cassette):
    async def older(run):
        return [text(await run.ask(question("Older", user="a"))) for _ in range(2)]

    async def newer(run, user):
        return [text(await run.ask(question("Newer at 09:00", user=user))) for _ in range(2)]

    async with record("--mask", TIME, "--repeats", "same") as run:
        assert await older(run) == ["Answer 1"] * 2
    async with record("--ignore", "/user", "--repeats", "fresh") as run:
        assert await newer(run, "a") == ["Answer 2", "Answer 3"]
    assert f"also keeps what it was recorded with: --mask '{TIME}'" in run.err and len(headers(cassette)) == 2

    async with replay() as run:
        assert await older(run) + await newer(run, "b") == ["Answer 1", "Answer 1", "Answer 2", "Answer 3"]
    async with record("--prune", "--repeats", "fresh") as run:
        await newer(run, "c")
    assert [header["repeats"] for header in headers(cassette)] == ["fresh"] and len(lines(cassette)) == 2


async def test_a_pattern_that_spells_a_key_is_not_written(record, cassette):
    async with record("--mask", KEY, "--mask", TIME) as run:
        await run.ask()
    assert KEY not in cassette.read_text() and headers(cassette)[0]["rules"] == {"mask": [TIME]}


async def test_vectors_replay_in_any_batch_and_are_pruned_one_by_one(record, replay, upstream, cassette):
    upstream.reply(vectors(1, 2, 3))
    upstream.reply(vectors(4))
    upstream.reply(vectors(5, 6))
    async with record() as run:
        assert numbers(await run.ask(batch("x", "y", "z"), path=EMBEDDINGS)) == [1, 2, 3]
    async with record("--embeddings", "per-input") as run:
        assert numbers(await run.ask(batch("a"), path=EMBEDDINGS)) == [4]
        assert numbers(await run.ask(batch("b", "a", "c"), path=EMBEDDINGS)) == [5, 4, 6]
    assert sorted(line.get("form", "plain") for line in lines(cassette)) == [
        "plain",
        "vector",
        "vector",
        "vector",
    ]

    async with replay("--prune") as run:
        assert numbers(await run.ask(batch("x", "y", "z"), path=EMBEDDINGS)) == [1, 2, 3]
        assert numbers(await run.ask(batch("c", "a"), path=EMBEDDINGS)) == [6, 4]
    assert "--prune dropped 1 call." in run.err and "Reused 2 embedding inputs" in run.err
    async with replay() as run:
        assert numbers(await run.ask(batch("a", "c"), path=EMBEDDINGS)) == [4, 6]
        assert (await run.ask(batch("a", "b"), path=EMBEDDINGS)).status == 412
    assert (run.status, len(upstream.calls)) == (1, 3)


async def test_a_sound_is_an_entry_under_media(record, replay, upstream, cassette):
    sound, asked = b"\xff\xfb\x00\x80", {"model": "acme/voice", "input": "Hello"}
    upstream.reply(sound, headers={"Content-Type": "audio/mpeg"})
    for start, flags in ((record, ["--media"]), (record, []), (replay, [])):
        async with start(*flags) as run:
            reply = await run.ask(asked, path=SPEECH)
        assert (reply.body, reply.headers["Content-Type"], run.status) == (sound, "audio/mpeg", 0)
    assert ([line["type"] for line in lines(cassette)], len(upstream.calls)) == (["entry"], 1)


async def test_media_from_before_it_was_cached_still_replays(record, replay, upstream):
    async def spoken(run, words):
        return (await run.ask({"model": "acme/voice", "input": words}, path=SPEECH)).body

    for sound in (b"\xff1", b"\xff2", b"\xff3"):
        upstream.reply(sound, headers={"Content-Type": "audio/mpeg"})
    async with record() as run:
        recorded = [await spoken(run, "Older") for _ in range(2)]
    async with record("--media") as run:
        recorded.append(await spoken(run, "Newer"))
    async with replay("--prune") as run:
        assert [await spoken(run, words) for words in ("Older", "Older", "Newer")] == recorded
    assert "dropped 0 calls" in run.err
