"""The recipe for pytest: a session for each test, so that each has answers of its own."""

import getpass
import sys
from pathlib import Path

import pytest

from tests import answers
from tests.client import KEY, runic

MANUAL = (Path(__file__).parents[2] / "docs" / "testing.md").read_text("utf-8")
CONFTEST = MANUAL.partition("```python")[2].partition("```")[0]
SUITE = """
def ask(llm, *texts):
    messages = [{"role": "user", "content": text} for text in texts]
    return llm.chat.completions.create(model="acme/small", messages=messages).choices[0].message.content
"""
CONVERSATION = """
def test_{}(llm):
    opening = [ask(llm, "Name a colour.") for _ in range(2)]
    assert opening[0] != opening[1]
    assert ask(llm, *opening, "Why?")
"""
WITH_A_FOLDER = """
def test_folder(llm, tmp_path):
    assert ask(llm, f"Name a file in {tmp_path}") == f"Take {tmp_path}/notes.txt"
"""


@pytest.fixture
def run_suite(tmp_path, upstream):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "temp").mkdir()
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENAI_API_KEY": KEY, "TMPDIR": str(tmp_path / "temp")}

    async def run(tests, flags, *options):
        (tmp_path / "test_mine.py").write_text(SUITE + "".join(tests), "utf-8")
        command = (sys.executable, "-Bm", "pytest", "-q", "-p", "xdist.plugin", "test_mine.py", *options)
        ran = await runic(
            "run",
            "--cassette",
            "llm/",
            "--upstream",
            upstream.url,
            *flags,
            "--",
            *command,
            env=env,
            cwd=tmp_path,
        )
        assert ran.status == 0 and "warning" not in ran.err, ran
        return ran

    return run


async def test_two_branches_merge_and_any_part_replays_in_any_order(run_suite, upstream, tmp_path):
    ours, theirs = CONVERSATION.format("ours"), CONVERSATION.format("théirs" + "_" * 300)
    for name, test in (("ours", ours), ("theirs", theirs)):
        await run_suite([test], [])
        (tmp_path / "llm").rename(tmp_path / name)
    (added,) = (tmp_path / "theirs").iterdir()
    added.rename(tmp_path / "ours" / added.name)
    assert len(list((tmp_path / "ours").rename(tmp_path / "llm").iterdir())) == 2

    assert "2 passed" in (await run_suite([theirs, ours], ["--offline"], "-n", "2")).out
    assert "1 passed" in (await run_suite([theirs, ours], ["--offline"], "-k", "ours")).out
    assert len(upstream.calls) == 6


async def test_a_prompt_may_hold_tmp_path(run_suite, upstream, tmp_path):
    folder = tmp_path / "temp" / f"pytest-of-{getpass.getuser()}" / "pytest-0" / "test_folder0"
    upstream.reply(answers.chat(f"Take {folder}/notes.txt"))
    await run_suite([WITH_A_FOLDER], ["--preset", "pytest"])
    await run_suite([WITH_A_FOLDER], ["--offline"], "-n", "1")
    assert len(upstream.calls) == 1
