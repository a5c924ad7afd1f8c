import shlex

import pytest

from proxy.decision.rules.patterns import check_patterns
from proxy.util.rules import Rules
from tests.explain.filling import advised, asking, chat

TIMES = ("14:03", "9:41")
STAMPS = ("2026-03-02T14:03:11.20Z", "2026-04-11T09:41:05.734Z")
DATES = ("2026-03-02", "2026-04-11")
UUIDS = ("0b8f6c1e-52aa-4c7d-9d11-7f3a2b9c4e50", "e41d07aa-9b3c-4f02-8a6e-c05d91f2b7a3")
FOLDERS = ("/tmp/tmpk3x_9abq", "/tmp/tmpw71mzz0e")


def user(text):
    return chat(text)


def system(text):
    return chat("Go on.", system=text)


def tool(text):
    call = {"id": "1", "type": "function", "function": {"name": "run", "arguments": "{}"}}
    turns = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": text},
    ]
    return chat("Go on.") | {"messages": chat("Go on.")["messages"] + turns, "tools": [{"type": "function"}]}


def model(text):
    return chat("Go on.", text, "And?")


@pytest.mark.parametrize(
    ("place", "template", "values", "flag"),
    [
        (system, "Be brief. The time is {}.", TIMES, r"--mask 'The time is (\d+:\d+)'"),
        (user, "Today is {}. Plan my week.", ("Thursday", "Friday"), "--mask 'Today is ([A-Z][a-z]+day)'"),
        (user, "Report generated at {}\nSum it up.", STAMPS, "--mask 'Report generated at"),
        (user, "現在の時刻は{}です。要約して、短く、丁寧に。", ("14時03分", "14時05分"), r"(\d+時\d+分)"),
        (
            system,
            "It's {} (UTC)",
            ("Monday, 2 March 2026 2:03 PM", "Friday, 10 April 2026 11:41 AM"),
            "--mask",
        ),
        (user, "[{}] Where is my parcel?", STAMPS, r"\d+)Z\] Where'"),
        (tool, "Build finished at {}", STAMPS, "--mask 'Build finished at ("),
        (tool, "real\t{}", ("0m1.204s", "0m0.930s"), r"--mask 'real\t([\d.]+m[\d.]+s)'"),
        (system, "Snapshot ($HOME) {}", STAMPS, "--mask"),
        (system, "Now: {}", ("1772460191", "1775900465"), r"--mask 'Now: (\d+)'"),
        (system, "Request ID: {}", UUIDS, r"--mask 'Request ID: ([\w-]+)'"),
        (system, "Run id: {0}\nWrite to out/{0}.txt", UUIDS, "--rename"),
        (tool, "Built 3 targets in {}", ("1.25s", "12.5s"), r"--mask 'targets in ([\d.]+s)'"),
        (tool, '{{"rows":3,"elapsed_ms":{}}}', (35, 120), r"""--mask 'elapsed_ms":([\d.]+)'"""),
        (tool, '{{"ok":true,"requestId":"{}"}}', ("req_8Fk2a9", "req_Zp01xq"), "--mask"),
        (tool, "[{0}] INFO up\n[{0}] INFO ready", ("14:03:11", "09:41:05"), r"(\d+:\d+:\d+)\] INFO"),
        (user, "Sum up {}/notes.txt", FOLDERS, r"--mask '/tmp/(tmp\w{8})'"),
        (tool, "Wrote {}/notes.txt", FOLDERS, r"--rename '/tmp/(tmp\w{8})'"),
    ],
)
async def test_incidental_text_gets_a_mask_that_makes_the_miss_a_hit(place, template, values, flag):
    bodies = [place(template.format(value)) for value in values]
    (rule,) = (await advised(*bodies)).rules
    assert flag in rule.flag
    option, pattern = shlex.split(rule.flag)
    rules = Rules(**{option.removeprefix("--"): check_patterns([pattern])})
    assert len({asking(body, rules=rules).key for body in bodies}) == 1


@pytest.mark.parametrize(
    ("place", "template", "values"),
    [
        (user, "What happened on {}?", DATES),
        (user, "List the orders created on {}", DATES),
        (user, "Remind me today at {}", TIMES),
        (user, "Convert {} to Tokyo time.", STAMPS),
        (user, "If today is {}, what is tomorrow?", ("Monday", "Friday")),
        (user, "Look up order {}", UUIDS),
        (user, "Explain request id {}", UUIDS),
        (user, "Set a timer that rings in {}", ("5 seconds", "9 seconds")),
        (user, "Read /tmp/{}", ("report_january", "report_february")),
        (user, "The time is {}", ("14:03. Name a bird.", "9:41. Name a fish.")),
        (system, "The shop closes at {}.", TIMES),
        (system, "Customer id: {}", UUIDS),
        (system, "The timeout is {}.", ("30s", "60s")),
        (tool, "{}", STAMPS),
        (tool, "Current time: {}", TIMES),
        (tool, "Flight 12 to Oslo\nDeparture time: {}", TIMES),
        (tool, '{{"flight":"to Oslo","departure":"{}"}}', STAMPS),
        (tool, '{{"time":"{}","zone":"Europe/Oslo"}}', STAMPS),
        (tool, "Order 12 was created on {}", DATES),
        (tool, "The next bus arrives in {}", ("45 seconds", "20 seconds")),
        (tool, "sha256: {}", ("ab12cd34ef", "99ffe01b2c")),
        (tool, "p99 latency: {}", ("35ms", "900ms")),
        (tool, "{}", ("3 passed in 0.34s", "3 failed in 0.41s")),
        (tool, "{}", ("3 passed in 0.34s", "4 passed in 0.41s")),
        (tool, "exit status {}", (0, 1)),
        (model, "Well. The time is {}.", TIMES),
    ],
)
async def test_the_question_and_results_are_never_hidden(place, template, values):
    advice = await advised(*(place(template.format(value)) for value in values))
    assert (advice.rules, advice.suggestions) == ([], [])


async def test_one_flag_holds_all_that_it_takes():
    text = "Today is {}. " + "Keep to the policy. " * 55 + "The time is {}."
    runs = (("Thursday", "14:03", "a"), ("Friday", "15:20", "b"))
    (rule,) = (await advised(*(chat(text.format(*run), user=run[2]) for run in runs))).rules
    assert rule.flag == r"--mask 'Today is ([A-Z][a-z]+day)' --mask 'The time is (\d+:\d+)' --ignore /user"


async def test_each_question_of_an_eval_is_paired_with_its_own_first_asking():
    asked = [chat(f"What is {n} + {n}?", system=f"The time is {time}.") for time in TIMES for n in range(30)]
    (rule,) = (await advised(*asked)).rules
    assert len(rule.missed) == 30
