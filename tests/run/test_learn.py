"""`runic learn`, as a user runs it."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from proxy.cli.rules_file import add_rules
from proxy.decision.rules.reading import rules_from_table
from proxy.explain.offers import Offer
from tests import answers
from tests.client import runic
from tests.upstream import STREAM, FakeUpstream

AGENT = ("--", sys.executable, "-IS", Path(__file__).with_name("twelve_turns.py"))
CALLS = 24


class Model(FakeUpstream):
    """Passes the ids and paths of tool results into its next calls, for 12 turns."""

    def _unscripted(self, request, call):
        asked = json.loads(call.body)
        system, task, *_ = said = [message["content"] for message in asked["messages"]]
        turn = len(said) // 2 - 1
        if turn >= 9:
            folder = re.search(r"is in (.*)\.\n", system)[1]
            text = "done" if turn == 11 else f"report {folder}/{task.split()[-1]}txt"
        elif turn % 3:
            text = (
                f"count {said[-1].split()[1]}" if turn % 3 == 2 else f"fetch {json.loads(said[-1])['job_id']}"
            )
        else:
            text = "start"
        answer = answers.good("chat/completions", text, stream=asked["stream"])
        return (answer, 200, STREAM, None) if asked["stream"] else ([answer], 200, {}, None)


@pytest.fixture
async def model():
    async with Model().serving() as model:
        yield model


@pytest.fixture
def project(tmp_path, model):
    """Runs a command of Runic's on the agent, in a folder of a repository."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "runic.toml").write_text(f"# Ours.\nupstream = '{model.url}'\n")

    async def command(*arguments, folder="first", **world):
        (cwd := tmp_path / folder).mkdir(exist_ok=True)
        (scratch := tmp_path / f"scratch-of-{folder}").mkdir(exist_ok=True)
        env = {"OPENAI_API_KEY": "sk-test", "TMPDIR": str(scratch), **world}
        return await runic(*arguments, *AGENT, cwd=cwd, env=env)

    return command


@pytest.mark.parametrize("flags", [(), ("--cassette", "../llm/")])
async def test_pay_once_then_free_on_any_day_and_in_any_folder(project, model, tmp_path, flags):
    assert (await project("run", *flags)).status == 0
    learned = await project("learn", "--yes", *flags)
    assert learned.status == 0, learned.err
    assert all(
        kind in learned.out for kind in ("a date", "a time", "a duration", "an id", "temporary", "working")
    )
    assert (tmp_path / "runic.toml").read_text().startswith("# Ours.\n")

    rerun = await project("run", *flags, folder="second", DAY="285", TOOK="11")
    assert (rerun.status, len(model.calls)) == (0, CALLS), rerun.err
    assert sorted(file.name for file in (tmp_path / "second").iterdir()) == ["orders.txt", "refunds.txt"]
    assert "No rule is needed" in (await project("learn", *flags, folder="third", DAY="3")).out

    assert (await project("run", *flags, ROWS="4")).status == 0
    assert len(model.calls) == CALLS + 2 * 9


async def test_nothing_is_written_for_a_changed_result_or_without_consent(project, model, tmp_path):
    before = (tmp_path / "runic.toml").read_text()
    assert "first run `runic run --" in (await project("learn")).err
    await project("run")
    changed = await project("learn", "--yes", ROWS="4")
    assert changed.status == 1 and '"3 rows"' in changed.err and '"4 rows"' in changed.err
    unasked = await project("learn", folder="second", DAY="1")
    assert unasked.status == 1 and "--yes" in unasked.err
    assert f"{tmp_path}/first → {tmp_path}/second" in unasked.out
    assert "may be a fact" not in (await project("learn")).out
    assert "may be a fact" in (await project("learn", DAY="40")).out
    assert ((tmp_path / "runic.toml").read_text(), len(model.calls)) == (before, CALLS)


@pytest.mark.parametrize(
    "text",
    [
        "mask = 'a+' # mine",
        "mask = ['a+'] # mine\n",
        "\ufeffMask = [\r\n  'a+' # mine\r\n]\r\n",
        "mask = {pattern = 'a+'} # mine\n",
        "# mine\n[[mask]]\npattern = 'a+'\n",
    ],
)
def test_rules_are_added_to_a_file_as_people_save_it(tmp_path, text):
    (file := tmp_path / "runic.toml").write_bytes(text.encode())
    mask, rename = r"(?at=system)It's (\d+)", r'"id": "(\w+)'
    add_rules(file, [(Offer("mask", mask, ""), "One."), (Offer("rename", rename, ""), "Two.")])
    written = file.read_bytes().decode()
    assert all(comment in written for comment in ("# mine", "# One.", "# Two."))
    assert written.startswith("\ufeff") == ("\n" not in written.replace("\r\n", "")) == ("\r" in text)
    rules = rules_from_table({k.lower(): v for k, v in tomllib.loads(written.lstrip("\ufeff")).items()})
    assert (set(rules.mask), rules.rename) == ({"a+", mask}, (rename,))
