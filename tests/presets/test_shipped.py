"""What each shipped preset hides, and what none may. In a line, «a¦b» is a in one run and b in the other."""

import re

import pytest

from proxy import presets
from tests.decision.test_rules import saying, with_params

EVERY = ",".join(presets.names())
SESSIONS = f"«{'1' * 8}-{'1' * 27}¦{'2' * 8}-{'2' * 27}»"
CHUNK = "Chunk ID: «a1b2c3¦99ff00»\nWall time: «0.1000¦12.5000» seconds\n"

NOISE = {
    "shell": [
        "-rw-r--r-- 1 ann staff 32 «Mar  5 14:02¦Dec 25  2024» a.py",
        "drwxr-xr-x@ 3 ann  staff  96 «Mar  5 14:02:11 2025¦Mar 15 09:00:00 2026» src",
        "-rw-r--r--. 1 ann all users 4.0K «5 Mar 14:02¦25 Dec  2024» a b.py",
        "lrwxrwxrwx 1 0 0 7 «2025-03-05 14:02¦2026-01-01 00:00:01.000000001 +0100» a -> b",
        r'{"out":"total 4\n-rw-r--r-- 1 ann ann 32 «Mar  5 14:02¦Mar  6 10:00» a.py\n"}',
        "«=====¦====» 1 failed, 2 passed in «0.34s =====¦61.20s (0:01:01) ===»\n",
        "..\r\n2 passed, 1 warning in «0.34s¦10.01s»\r\n",
        "no tests ran in «0.01s¦0.02s»",
        "\x1b[32m«===¦==» \x1b[32m\x1b[1m2 passed\x1b[0m\x1b[32m in «0.34s¦10.01s»\x1b[0m\x1b[32m ===\x1b[0m",
        r'{"out":"..\n«===¦==» 2 passed in «0.34s¦10.01s» ===\n"}',
        "«0.52s¦0.61s» call     test_a.py::test_x",
        "Ran 2 tests in «0.001s¦0.120s»\n\nOK",
        "PASS src/a.test.ts«¦ (5.2 s)»\n  ✓ adds«¦ (3 ms)»\n  ✕ divides« (1 ms)¦ (12 ms)»\n",
        "Time:        «0.41 s¦1.2 s, estimated 2 s»\n",
        " ✓ a.test.js (2 tests) «3ms¦14ms»\n   Start at  «10:00:00¦23:59:01»\n",
        "   Duration  «300ms (transform 20ms, setup 0ms)¦1.20s (transform 1.01s, setup 1ms)»\n",
        "  ✔ adds«¦ (51ms)»\n\n  2 passing («5ms¦2s»)",
        "  ---\n  duration_ms: «0.5¦1.25»\n# duration_ms «45.1¦50»",
        "--- FAIL: TestAdd («0.00s¦0.12s»)\nFAIL\tcalc\t«0.003s¦0.120s»\nok  \tmore\t«0.002s¦(cached)»",
        "    Finished `test` profile [unoptimized] target(s) in «0.71s¦1m 02s»",
        "test result: ok. 2 passed; 0 failed; finished in «0.00s¦0.10s»",
        "thread 'adds' («281¦30112») panicked at src/lib.rs:1:3:",
        "self = <calc.Calc object at «0x7f4cea33bcd0¦0x102f3c0d0»>",
        "assert <calc.Calcula...x«7f4cea33bcd0¦7f2403700090»> == 1",
        "FAILED a.py::test_x - assert <object object at «0x7fcf611a5¦0x7fda5b34d»...",
        "<MagicMock name='send' id='«140234567890123¦139871230000456»'>",
    ],
    "pytest": [
        "Read «/tmp/pytest-of-ann/pytest-3/test_x0¦/tmp/pytest-of-ci/pytest-12/popen-gw1/test_x1»/a.txt.",
        "In '«/private/var/folders/a_/T/pytest-of-ann/pytest-0/test_é_0¦/t/pytest-of-b/pytest-1/test_é_0»'",
        r"«C:\Users\A B\Temp\pytest-of-A B\pytest-3\test_x0¦D:\t\pytest-of-c\pytest-4\test_x0»\a.txt",
    ],
    "today": [
        "Today's date is «2025-03-05¦2026-12-25».",
        "  Today's date: «Wed Mar 05 2025¦Fri Dec 25 2026»",
        "<current_date>«2025-03-05¦2026-12-25»</current_date>\n  <timezone>«Etc/UTC¦Asia/Tokyo»</timezone>",
        "- Current date: «2025-03-05¦2026-12-25»",
        "CWD: /a\nDate: «2025-03-05¦2026-12-25»",
        "- The current month is «March 2025¦December 2026».",
    ],
    "claude-code": [
        " - Primary working directory: «/a/one¦/b/my (2)»\nOpen «/a/one¦/b/my (2)»/a.py",
        "memory at `«/h/.claude¦/i/conf»/projects/«-a-one¦-b-my--2-»/memory/`",
        "x-anthropic-billing-header: cc_version=2.1.0.«c47¦0aa»; cch=«00000¦1f2e3»;",
        "Recent commits:\n«1111111¦aaaaaaa» Two\n«2222222¦bbbbbbb» One\n\ngit show «2222222¦bbbbbbb»",
        f"in background with ID: «b1aa¦b2bb». «/tmp/claude-0/-a¦/t/claude-9/-b-two»/{SESSIONS}/tasks/x",
        "agentId: «a111¦a222»\n<usage>tool_uses: 2\nduration_ms: «51¦1200»</usage>",
    ],
    "codex": [
        "<cwd>«/a/one¦/b/two»</cwd> «/a/one¦/b/two»/a.py\n- `r0` = `«/h/.codex¦/i/conf»/skills/.system`",
        f"{CHUNK}Process exited with code 0\nOriginal token count: «44¦45»\nOutput:\nok",
        f"{CHUNK}Process running with session ID «1605¦61770»\n",
        "Exit code: 0\nWall time: «0¦0.3» seconds\nOutput:\n",
        '{"chunk_id":"«a1¦b2»","wall_time_seconds":«2.09¦4e-6»,"original_token_count":«4¦5»,"output":""}',
    ],
    "opencode": [
        "  Working directory: «/a/one/sub¦/b/sub»\n  Workspace root folder: «/a/one¦/b/two»\n",
        f'<task id="ses_«{"a" * 26}¦{"b" * 26}»">',
        "Full output saved to: «/h/tool-output/tool_1a¦/i/tool-output/tool_2b»\n",
    ],
    "aider": [
        "git hash «5034a24¦eb61a3c» is the latest",
        "rootdir: «/a/one¦/b/two»\r\n«/a/one¦/b/two»/a.py",
        '  File "«/a/one¦/b/two»/tests/test_a.py", line 3\n  File "«/a/one¦/b/two»/a.py", line 1',
    ],
    "inspect": ["The code is «3f9a1c7e¦00000001». [BEGIN ANSWER («3f9a1c7e¦00000001»)]"],
}

RESULTS = [
    "-rw-r--r-- 1 ann staff «32¦33» Mar  5 14:02 a.py",
    "-rw-r--r-- 1 ann staff «12¦13» 5 Mar 14:02 a.py",
    "-rw-r--r-- 1 ann staff «4.0K¦4.1K» 2025-03-05 14:02 a.py",
    "«-rw-r--r--¦-rwxr-xr-x» 1 ann staff 32 Mar  5 14:02 a.py",
    "-rw-r--r-- 1 ann staff 32 Mar  5 14:02 notes 1 Mar «5¦6» 2024 .txt",
    "total «8¦12»\n",
    "=== 2 «passed¦failed» in 0.34s ===",
    "=== «2¦3» passed in 0.34s ===",
    "2 passed«¦, 1 skipped» in 0.34s",
    "Ran «2¦3» tests in 0.001s",
    "Ran 2 tests in 0.001s\n\n«OK¦FAILED (failures=1)»",
    "  «✓¦✕» adds (3 ms)\n",
    "  ✓ adds «2¦3» (3 ms)\n",
    "«PASS¦FAIL» a.test.js (5.2 s)\n",
    " ❯ a.test.js (3 tests | «1¦2» failed) 69ms\n",
    "  «2¦3» passing (5ms)",
    "«ok  ¦FAIL»\tcalc\t0.003s",
    "ok  \tcalc\t0.003s\tcoverage: «80.0¦75.0»% of statements",
    "--- «PASS¦FAIL»: TestAdd (0.00s)",
    "test result: ok. «2¦3» passed; 0 failed; finished in 0.00s",
    "Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code «0¦1»\nOriginal token count: 4\n",
    "Chunk ID: a1\nWall time: 0.1 seconds\nOutput:\nWall time: «3.2¦9.9» seconds\n",
    "Exit code: «0¦1»\nWall time: 0.3 seconds\n",
    '{"chunk_id":"a1","wall_time_seconds":2.0,"exit_code":«0¦1»,"original_token_count":4,"output":""}',
    "Recent commits:\n1111111 «Add¦Remove» the cache\n",
    "x-anthropic-billing-header: cc_version=2.1.«0¦1».c47;",
    "[BEGIN ANSWER (3f9a1c7e)]\nIt is («12345678¦87654321»)",
    "/tmp/pytest-of-ann/pytest-3/test_x0/«a1¦a2»",
    "<«Calc¦Other» object at 0x7f4cea33bcd0>",
    "assert «0x7f4cea33bcd0¦0x7f4cea33bcd8» == 0",
    "# The register is at «0x40021000¦0x40022000», on the bus",
    'TIMEOUT = "«0.34s¦5.00s»"  # retry in «1.5s¦2.5s»',
    '    assert last == "2 passed in «0.34s¦0.35s»"',
    "7\t2 passed in «0.34s¦0.35s»",
    "FAIL expected «100ms¦200ms»\n",
    "Time: «5¦6» s",
    "released = «2025-03-05¦2026-12-25» 14:02",
    "The meeting is on «Mar  5 14:02¦Mar  6 14:02» sharp",
    "commit «5034a24¦eb61a3c»",
]


def runs(line):
    return [re.sub("«(.*?)¦(.*?)»", side, line) for side in (r"\1", r"\2")]


def in_each_place(text):
    """A request for each kind of place, with the text there."""
    question, answer = {"role": "user", "content": "Go."}, {"role": "assistant", "content": "Yes."}
    return {
        "system": {"messages": [{"role": "system", "content": text}, question]},
        "tools": {"messages": [question], "tools": [{"description": text}]},
        "question": {"messages": [{"role": "user", "content": text}]},
        "follow-up": {"messages": [question, answer, {"role": "user", "content": text}]},
        "tool-result": {"messages": [question, answer, {"role": "tool", "content": text}]},
    }


def places_that_hide(line, listed):
    one, other = map(in_each_place, runs(line))
    return {place for place in one if share_an_entry([one[place], other[place]], listed)}


def share_an_entry(bodies, listed):
    return len({with_params(body, presets.load(listed))[0].shared for body in bodies}) == 1


@pytest.mark.parametrize(("name", "line"), [(name, line) for name in NOISE for line in NOISE[name]])
def test_a_preset_hides_what_changes_from_run_to_run(name, line):
    assert set() == places_that_hide(line, "") < places_that_hide(line, name) <= places_that_hide(line, EVERY)


@pytest.mark.parametrize("name", sorted(NOISE.keys() - {"pytest", "inspect"}))
def test_a_preset_never_reaches_the_users_question(name):
    assert [line for line in NOISE[name] if "question" in places_that_hide(line, name)] == []


def test_today_reaches_only_what_the_agent_wrote():
    assert [places_that_hide(line, "today") for line in NOISE["today"]] == [{"system"}] * 5 + [{"tools"}]
    note = f"<system-reminder>\n{NOISE['today'][0]}\n</system-reminder>\n"
    assert "question" in places_that_hide(note, "today")
    assert "question" not in places_that_hide(note + "What is due?", "today")


@pytest.mark.parametrize(
    "line", ["<A object at 0x{}> is <A object at 0x{}>", "<Mock id='{}'> == <Mock id='{}'>"]
)
def test_addresses_keep_which_ones_are_equal(line):
    a, b, c, d = (f"14023456789{n}" for n in range(4))
    assert places_that_hide(line.format(f"«{a}¦{c}»", f"«{b}¦{d}»"), "shell")
    assert places_that_hide(line.format(f"«{a}¦{c}»", f"«{a}¦{c}»"), "shell")
    assert not places_that_hide(line.format(f"«{a}¦{c}»", f"«{a}¦{d}»"), "shell")


@pytest.mark.parametrize("line", RESULTS)
def test_no_preset_hides_an_outcome_a_count_or_a_size(line):
    assert [listed for listed in (*presets.names(), EVERY) if places_that_hide(line, listed)] == []


@pytest.mark.parametrize("line", NOISE["today"])
def test_only_today_hides_the_date(line):
    assert not places_that_hide(line, EVERY.replace("today", ""))


CODEX_METADATA = "internal_chat_message_metadata_passthrough"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("claude-code", lambda id: {"metadata": {"user_id": id}}),
        ("codex", lambda id: {"prompt_cache_key": id, "client_metadata": {"a": id}}),
        ("codex", lambda id: {"input": [{"id": id, "role": "user", "content": "hi"}]}),
        ("codex", lambda id: {"input": [{CODEX_METADATA: {"turn_id": id, "create_time": id}}]}),
        ("opencode", lambda id: {"prompt_cache_key": id}),
    ],
)
def test_a_preset_ignores_its_programs_ids(name, fields):
    assert share_an_entry([saying("hi", **fields(id)) for id in "ab"], name)


@pytest.mark.parametrize("item", [{"type": "item_reference"}, {}, {"type": "reasoning", "summary": []}])
def test_an_id_that_stands_for_an_earlier_item_is_never_ignored(item):
    assert not share_an_entry([saying("hi", input=[item | {"id": id}]) for id in "ab"], "codex")


def test_the_presets_leave_an_ordinary_request_as_it_is():
    assert with_params("What is 2 + 2?", presets.load(EVERY)) == with_params(
        "What is 2 + 2?", presets.load("")
    )
