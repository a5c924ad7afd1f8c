"""Presets by name and from files, and the flags, variables and headers that give rules."""

import json

import pytest

from benchmarks.launch import launched
from proxy import presets
from proxy.util.rules import Rules
from tests.client import connected, question, runic

FILE = "ignore = ['/user']\nmask = ['took (\\d{1,4}) ms']\nrename = ['é (\\S+)']\n"
RULES = Rules(preset_ignore=("/user",), mask=(r"took (\d{1,4}) ms",), rename=(r"é (\S+)",))


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.toml", FILE), ("A, b.TOML", FILE), ("a.toml", "\ufeff" + FILE.replace("\n", "\r\n"))],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert presets.load(str(tmp_path / name), files=True) == RULES


def test_one_item_may_stand_for_a_list_and_a_table_for_a_pattern(tmp_path):
    text = "ignore = '/user'\nmask = 'a+'\n[[rename]]\npattern = 'b+'\nat = ['system', '/input/0']\n"
    (tmp_path / "a.toml").write_text(text)
    expected = Rules(preset_ignore=("/user",), mask=("a+",), rename=("(?at=system,/input/0)b+",))
    assert presets.load(str(tmp_path / "a.toml"), files=True) == expected


def test_a_shipped_rule_is_traced_to_its_preset():
    assert {presets.preset_of(rule) for rule in presets.load("today").mask} == {"today"}
    assert [presets.preset_of(rule) for rule in ("${cwd}", "mine")] == ["cwd", None]


def test_names_and_files_add_up_in_any_case_and_spacing(tmp_path):
    (tmp_path / "a.toml").write_text(FILE, encoding="utf-8")
    assert presets.load(f" CWD , {tmp_path}/a.toml,", files=True) == RULES + presets.load("cwd")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (FILE.encode("utf-16"), "not UTF-8"),
        (rb'mask = ["\d"]', "single quotes"),
        (b"masks = []", "'masks' is unknown"),
        (b"mask = [1]", "line 1: each mask must be a pattern"),
        (b"# a*\r\nmask = [\r\n'a',\r\n'a*']", r"line 4: 'a\*' matches the empty string"),
        (b"\nmask = [\n{pattern = 'x+', at = 'sys'}]", "line 3: .*'sys' is no place"),
        (b"mask = 'a'\nrename = {pattern = 'x+', in = 'system'}", "line 2: each rename must be"),
        (b"ignore = ['user']", "not a JSON Pointer"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.toml: .*{cause}"):
        presets.load(str(tmp_path / "bad.toml"), files=True)


async def test_a_header_names_shipped_presets_and_no_file(proxy, tmp_path):
    (tmp_path / "a.toml").write_text(FILE, encoding="utf-8")
    assert (await proxy.ask(preset="Cwd")).status == 200
    for name, cause in ((tmp_path / "a.toml", "only --preset takes"), ("nope", "no preset 'nope'")):
        reply = await proxy.ask(preset=name)
        assert (reply.status, "X-Runic-Preset" in reply.message, cause in reply.message) == (400, True, True)


@pytest.mark.parametrize("listed", [",".join(presets.names()), *presets.names()])
def test_presets_are_printed_as_a_file_with_the_same_rules(tmp_path, listed):
    (tmp_path / "copy.toml").write_text(presets.as_file(listed), encoding="utf-8")
    assert presets.load(str(tmp_path / "copy.toml"), files=True) == presets.load(listed) != Rules()


async def test_the_command_prints_one_preset_or_all():
    assert (await runic("presets", "CWD")).out == presets.as_file("cwd")
    assert (await runic("presets")).out == presets.as_file(",".join(presets.names()))
    unknown = await runic("presets", "nope")
    assert (unknown.status, "no preset 'nope'" in unknown.err) == (2, True)


@pytest.mark.parametrize(
    "arguments", [("serve", "--mask", "(a"), ("run", "--rename", "a*", "true"), ("serve", "--preset", "nope")]
)
async def test_a_bad_flag_is_refused_by_name(arguments):
    ran = await runic(*arguments)
    assert (ran.status, arguments[1] in ran.err, f"'{arguments[2]}'" in ran.err) == (2, True, True)


async def test_a_variable_holds_one_pattern_a_line(upstream):
    env = {"RUNIC_MASK": "took (\\d{1,4}) ms\r\n\r\nat \\d+\r\n"}
    async with launched("--upstream", upstream.url, env=env) as running, connected(running.origin) as proxy:
        texts = ("took 11 ms at 5", "took 22 ms at 6", "took 11 ms by 5")
        assert [(await proxy.ask(question(text))).cache for text in texts] == ["miss", "hit", "miss"]
    assert json.loads(upstream.calls[0].body) == question(texts[0])
