"""The folder form, which is for people to review."""

import difflib
import functools
import json

import pytest

from proxy.cassette.cassette import Cassette
from proxy.cassette.files import file_name
from proxy.errors import UsageError
from tests import answers
from tests.client import question, runic
from tests.run.rig import text
from tests.upstream import STREAM

RULES = [f"Rule {n}: be exact about point number {n}." for n in range(40)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "llm"


@pytest.fixture
def record(in_process, folder, upstream):
    return functools.partial(in_process, "--cassette", f"{folder}/", "--upstream", upstream.url)


@pytest.fixture
def replay(in_process, folder):
    return functools.partial(in_process, "--cassette", folder, "--offline")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


async def converse(run, rules=RULES, turns=5, session="test"):
    messages = [{"role": "system", "content": "\n".join(rules)}]
    for n in range(turns):
        messages.append({"role": "user", "content": f"Question {n}: " + "and so on, " * 100})
        reply = await run.ask({"model": "acme/small", "messages": messages}, session=session)
        messages.append({"role": "assistant", "content": text(reply)})
    return messages


async def test_a_changed_line_of_a_prompt_is_one_line_of_the_diff(record, upstream, folder):
    versions = []
    for rules in (RULES, [rule.replace("number 7.", "number 7!") for rule in RULES]):
        for n in range(5):
            upstream.reply(answers.chat(f"Reply {n}"))
        async with record("--prune") as run:
            await converse(run, rules)
        (version,) = contents(folder).values()
        versions.append(version.decode().splitlines())
    changed = [line for line in difflib.unified_diff(*versions, n=0) if line[:2] in ("+ ", "- ")]
    assert [line.strip(' +-",') for line in changed if '"miss"' not in line] == [
        RULES[7],
        RULES[7][:-1] + "!",
    ]
    assert len(changed) == 2 + 2 * 5  # And for each call, the line that says what was paid.


async def test_a_turn_does_not_repeat_its_history(record, replay, folder):
    async with record() as run:
        said = await converse(run, turns=40)
    (written,) = contents(folder).values()
    assert written.count(b"Question 3:") == written.count(RULES[0].encode()) == 1
    assert len(written) < len(json.dumps(said)) + 40 * 1500
    async with replay() as run:
        assert await converse(run, turns=40) == said


async def test_conversations_that_take_turns_do_not_repeat_theirs(record, folder):
    histories = {name: [{"role": "system", "content": "\n".join(RULES)}] for name in "abc"}
    async with record() as run:
        for n in range(6):
            for name, messages in histories.items():
                messages.append({"role": "user", "content": f"{name * 80} {n}"})
                messages.append({"role": "user", "content": f"The same for all, {n}. " * 5})
                reply = await run.ask({"model": "acme/small", "messages": messages})
                messages.append({"role": "assistant", "content": text(reply)})
    (written,) = contents(folder).values()
    assert [written.count(f"{name * 80} 1".encode()) for name in "abc"] == [1, 1, 1]


async def test_answers_read_as_text_and_replay_byte_for_byte_from_any_checkout(
    record, replay, upstream, folder
):
    async def ask(run):
        odd = question("Olá\r\n\u2028\ud83d", seed=2**70, metadata={"$same": True})
        replies = [await run.ask(odd), await run.ask(question(stream=True)), await run.get("/api/v1/file")]
        return [(reply.status, reply.headers["Content-Type"], reply.body) for reply in replies]

    upstream.reply(b"\n \r\n" + answers.chat("Première ligne\nSecond line"))
    upstream.reply(
        *(f.replace(b"\n", b"\r\n") for f in answers.chat_stream("Streamed words")), headers=STREAM
    )
    upstream.reply(b"\xff\r\n\x00", headers={"Content-Type": "audio/mpeg"})
    async with record() as run:
        recorded = await ask(run)
    (path,) = folder.iterdir()
    assert {"Première ligne", "Second line", "Streamed words"} <= {
        line.strip(' ",') for line in path.read_text().split("\n")
    }

    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    before = contents(folder)
    upstream.reply(b"\xff\r\n\x00", headers={"Content-Type": "audio/mpeg"})
    for start in (replay, record):
        async with start() as run:
            assert await ask(run) == recorded
        assert (run.status, contents(folder)) == (0, before)


async def test_a_new_session_changes_no_other_file(record, folder):
    async with record("--mask", "at [0-9]+") as run:
        await run.ask(session="a")
    before = contents(folder)
    async with record("--mask", "at [0-9]+") as run:
        await run.ask(session="b")
        await run.ask(session="a")
    assert contents(folder).items() > before.items() and len(contents(folder)) == 2


def test_file_names_are_safe_readable_and_distinct():
    sessions = [
        "tests/a.py::test_B[1]",
        "tests/a.py::test_b[1]",
        "../../x",
        "CON",
        "名前",
        "é" * 128,
        ".",
        "a b",
    ]
    names = [file_name(session) for session in sessions]
    assert len({name.lower() for name in names}) == len(names) and names[0].startswith("tests-a-py-test_b-1-")
    for name in names:
        assert len(name) < 100 and name.isascii() and name[0].isalnum() and "/" not in name
        assert name.partition(".")[0] != "con"


async def test_adding_or_removing_a_rule_costs_nothing(record, replay, upstream, tmp_path):
    async def at(start, times, *flags):
        async with start(*flags, "--store", "memory") as run:
            replies = [await run.ask(question(f"Sent at 900{time}")) for time in times]
        return [text(reply) if reply.status == 200 else reply.status for reply in replies]

    mask = ("--mask", r"at \d+")
    assert await at(record, (1, 2)) == ["Answer 1", "Answer 2"]
    assert await at(replay, (2, 1), *mask) == ["Answer 2", "Answer 1"]
    assert await at(record, (3, 4), *mask) == ["Answer 1", "Answer 2"]
    assert await at(replay, (5, 6)) == ["Answer 1", "Answer 2"]
    assert await at(record, (1, 2)) == ["Answer 1", "Answer 2"]
    assert await at(replay, (1, 5)) == ["Answer 1", 412] and len(upstream.calls) == 2


async def test_commands_open_a_cassette(record, folder, tmp_path):
    async with record() as run:
        await run.ask(question("Name a colour."))
        edited = await run.ask(question("Name a color."))
    opened = ("--cassette", folder, "--json")
    assert len((await runic("entries", "list", *opened)).json["entries"]) == 2
    assert "Name a color." in (await runic("entries", "show", edited.signature[:12], *opened)).out
    assert "colour" in (await runic("explain", edited.signature, *opened)).out
    assert [call["n"] for call in (await runic("runs", "show", *opened)).json["calls"]] == [1, 2]
    ran = await runic("import", folder, "--scope", "ci", "--store", tmp_path / "other.db")
    assert "Added 2 entries" in ran.out


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "<<<<<<< HEAD\n" + text, "merge conflict"),
        (lambda text: text.replace('"after": 1', '"after": 2'), "call 2: after"),
        (lambda text: text.replace('"version":3', '"version":4'), "upgrade Runic"),
        (lambda text: text.replace("Rule 7", "Rule seven"), "call 1: .*record it again"),
        (lambda text: text[:-9], "not JSON"),
        (lambda text: "[]", "not a Runic cassette"),
    ],
)
async def test_a_bad_file_is_named(record, folder, edit, cause):
    async with record() as run:
        await converse(run, turns=2)
    (path,) = folder.iterdir()
    path.write_text(edit(path.read_text()))
    with pytest.raises(UsageError, match=f"{path.name}.*{cause}"):
        Cassette(folder)
