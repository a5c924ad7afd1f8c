"""What advice offers for text that changed, when the two requests may be different questions."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from proxy.explain.kept_requests import KeptRequest
from proxy.explain.rule_search import compare
from tests.explain.agent import rules_of
from tests.explain.filling import advised, asking, chat, holding, refusal
from tests.records import NOW_MS

NOW = datetime.fromtimestamp(NOW_MS / 1000, UTC)
CLOCK = [f"{NOW + timedelta(seconds=n):%Y-%m-%dT%H:%M:%S}.{n}Z" for n in (1, 27, 131)]
TIMES = ("14:03", "9:41", "0:07")
STAMPS = ("2021-03-02T14:03:11.20Z", "2021-04-11T09:41:05.734Z", "2022-01-01T00:00:00Z")
DATES = ("2021-03-02", "2021-04-11", "2022-12-31")
UUIDS = (
    "0b8f6c1e-52aa-4c7d-9d11-7f3a2b9c4e50",
    "e41d07aa-9b3c-4f02-8a6e-c05d91f2b7a3",
    "11111111-2222-4333-8444-555555555555",
)
ULIDS = ("01ARZ3NDEKTSV4RRFFQ69G5FAV", "01ARZ3NDEMX8W2K9PQ7ZT3HB6C", "01JBX3NDEMX8W2K9PQ7ZT3HB6D")
FOLDERS = ("/tmp/tmpk3x_9abq", "/tmp/tmpw71mzz0e", "/var/folders/x1/T/tmpabcdefgh")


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


def keys(bodies, rules):
    return {KeptRequest.of(asking(body)).key(rules) for body in bodies}


def answered(body, text):
    answer = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    return replace(asking(body), body=json.dumps(answer).encode(), content_type="application/json")


@pytest.mark.parametrize(
    ("place", "template", "values", "what"),
    [
        (system, "Be brief. The time is {}.", TIMES, "a time"),
        (system, "Today is {}. Plan my week.", ("Thursday", "Friday", "Sunday"), "a date"),
        (system, "Today is {}.", ("5 March", "6 March", "15 December"), "a date"),
        (
            system,
            "Heute ist {}.",
            ("Montag, 2. März 2026", "Freitag, 6. März 2026", "Sonntag, 19. Mai 2030"),
            "a date",
        ),
        (system, "Dziś jest {}", ("5 marca 2026", "6 marca 2026", "15 grudnia 2027"), "a date"),
        (system, "現在の時刻は{}です。", ("14時03分", "14時05分", "9時00分"), "a time"),
        (
            system,
            "It's {} (UTC)",
            ("March 2nd, 2026 2:03 PM", "May 1st, 2026 11:41 AM", "June 30th, 2027 1:00 AM"),
            "a time",
        ),
        (system, "Bugün {}.", ("2 Şubat Cuma", "11 Nisan Pazar", "8 Ağustos Salı"), "a date"),
        (system, "Il est {}.", ("21h27", "4h46", "09h00"), "a time"),
        (
            system,
            "It is {}",
            ("Sat Jun  5 23:38:57 2027", "Thu Feb 18 17:39:56 2027", "Wed May  2 16:21:25 2029"),
            "a time",
        ),
        (
            system,
            "Backup {}",
            ("2027-06-07_04-34-01", "2029-04-08_12-03-00", "2030-01-01_00-00-00"),
            "a time",
        ),
        (system, "会話{}です。", UUIDS, "an id"),
        (tool, "作業フォルダは{}です。", FOLDERS, "a temporary path"),
        (tool, "Bound to ('127.0.0.1', {})", (40123, 51234, 8080), "a port"),
        (tool, "Posted message {}", (1830943994892990051, 1146977520924842924, 999999999999999999), "an id"),
        (tool, "Fertig nach {}", ("2,5 Sekunden", "3 Sekunden", "1 Sekunde"), "a duration"),
        (system, '{{"turn_started_at_unix_ms":{}}}', (1798740393410, 1798740402392, 1898740402392), "a time"),
        (tool, '{{"out": "Ergebnis f\\u00fcr {}"}}', UUIDS, "an id"),
        (tool, '{{"out": "\\u7d50\\u679c{}\\u3067"}}', FOLDERS, "a temporary path"),
        (system, "Snapshot ($HOME) {}", STAMPS, "a time"),
        (system, "Now: {}", ("1772460191", "1775900465", "1875900465"), "a time"),
        (system, "Conversation ID: {}", UUIDS, "an id"),
        (system, "Unterhaltung {} läuft", ULIDS, "an id"),
        (system, "Run id: {0}\nWrite to out/{0}.txt", UUIDS, "an id"),
        (user, "Conversation ID: {}\nHello.", UUIDS, "an id"),
        (user, "Sent at {}\nSum it up.", STAMPS, "a time"),
        (user, "[{}] Where is my parcel?", STAMPS, "a time"),
        (user, "Sum up {}/notes.txt", FOLDERS, "a temporary path"),
        (tool, "Build finished at {}", CLOCK, "a time"),
        (tool, "real\t{}", ("0m1.204s", "0m0.930s", "2m10.000s"), "a duration"),
        (tool, "Gebaut in {}", ("0.9 s", "1.2 s", "12.31 s"), "a duration"),
        (tool, "Built 3 targets in {}", ("950ms", "980ms", "1.2s"), "a duration"),
        (tool, '{{"rows":3,"elapsed_ms":{}}}', (35, 120, 1.5), "a duration"),
        (tool, '{{"ok":true,"requestId":"{}"}}', ("req_8Fk2a9", "req_Zp01xq", "req_abcdef"), "an id"),
        (tool, "[{0}] INFO up\n[{0}] INFO ready", ("14:03:11", "09:41:05", "23:59:59"), "a time"),
        (tool, "Wrote {}/notes.txt", FOLDERS, "a temporary path"),
        (
            tool,
            "Wrote {}/a",
            ("/scratch/al/job-k3x9a7bq", "/scratch/al/job-w71mzz0e", "/mnt/job-abcdefgh"),
            "a temporary path",
        ),
        (tool, "Serving http://localhost:{}/", (40123, 51234, 8080), "a port"),
        (tool, "<Cart at {}>", ("0x7f3a2b9c4e50", "0x7f1102b7a3d0", "0x55d0c0ffee"), None),
    ],
)
async def test_a_rule_from_two_values_covers_a_third(place, template, values, what):
    bodies = [place(template.format(value)) for value in values]
    (rule,) = (await advised(*bodies[:2])).rules
    assert what in (None, rule.what)
    assert len(keys(bodies, rules_of(rule.flag))) == 1


@pytest.mark.parametrize(
    ("place", "template", "values"),
    [
        (user, "What happened on {}?", DATES),
        (user, "List the orders created on {}", DATES),
        (user, "Invoice 7\nDue Date: {}\nIs it overdue?", DATES),
        (user, "Remind me today at {}", TIMES),
        (user, "Convert {} to Tokyo time.", STAMPS),
        (user, "If today is {}, what is tomorrow?", ("Monday", "Friday")),
        (user, "Look up order {}", UUIDS),
        (user, "Explain request id {}", UUIDS),
        (user, "Set a timer that rings in {}", ("5 seconds", "9 seconds")),
        (user, "Read /tmp/{}", ("report_january", "report_february")),
        (system, "Sent at {}", ("14:03. Name a bird.", "9:41. Name a fish.")),
        (system, "The timeout is {}.", ("30s", "60s")),
        (system, "Sell {}", ("SKU12345", "SKU98761")),
        (system, "We have {} left", ("3 markers", "4 markers")),
        (tool, "Current time: {}", TIMES),
        (tool, "Flight 12 to Oslo\nDeparture time: {}", TIMES),
        (tool, '{{"flight":"to Oslo","departure":"{}"}}', STAMPS),
        (tool, '{{"user":"al","last_login_timestamp":"{}"}}', STAMPS),
        (tool, "Order 12 was created on {}", DATES),
        (tool, "The next bus arrives in {}", ("45 seconds", "20 seconds")),
        (tool, "Error at cart.py:{}", ("12:34", "13:35")),
        (tool, "{}", ("3 passed in 0.34s", "3 failed in 0.41s")),
        (tool, "{}", ("3 passed in 0.34s", "4 passed in 0.41s")),
        (tool, "exit status {}", (0, 1)),
        (model, "Well. The time is {}.", TIMES),
    ],
)
async def test_the_question_and_results_are_never_hidden(place, template, values):
    assert (await advised(*(place(template.format(value)) for value in values))).suggestions == []


async def test_a_dated_model_name_is_never_hidden():
    stored, sent = (KeptRequest.of(asking(chat("Hi?", model=f"gpt-{day}"))) for day in DATES[:2])
    assert compare(stored, sent, rerun=True).offers == []


async def test_a_rule_for_the_system_prompt_leaves_the_due_dates_apart():
    def invoices(today):
        return [chat(f"Due Date: {due}\nIs it overdue?", system=f"Date: {today}") for due in DATES]

    (rule,) = (await advised(*invoices("2024-05-01"), *invoices("2024-05-02"))).rules
    assert len(rule.missed) == len(keys(invoices("2024-05-03"), rules_of(rule.flag))) == 3


async def test_dates_that_differ_within_one_run_are_its_questions():
    invoices = [asking(system(f"Invoice date: {day}")) for day in DATES]
    assert (await advised(*invoices)).suggestions
    of_a_run = [replace(each, labels=each.labels._replace(run_id="r")) for each in invoices]
    assert (await advised(*of_a_run)).suggestions == []


async def test_a_rule_spares_a_date_beside_it_that_did_not_change():
    bodies = [
        system(f"Be brief. Date: {today}. Due Date: {due}.") for today, due in zip(DATES, "ppq", strict=True)
    ]
    bodies = json.loads(json.dumps(bodies).replace(": p.", ": 2020-01-01.").replace(": q.", ": 2020-02-02."))
    (rule,) = (await advised(*bodies[:2])).rules
    assert len(keys(bodies, rules_of(rule.flag))) == 2


async def test_a_mask_that_would_merge_other_kept_requests_is_not_offered():
    assert (await advised(*(tool(f"Seen {stamp}") for stamp in CLOCK))).rules
    assert not (await advised(*(tool(f"Seen {stamp}") for stamp in (*STAMPS, *CLOCK)))).rules


async def test_a_time_that_is_the_answer_is_not_offered_and_an_id_in_it_is_renamed():
    logins = [answered(tool(f'{{"last_login": "{at}"}}'), f"It was at {at}.") for at in CLOCK[:2]]
    assert (await advised(*logins)).suggestions == []
    jobs = [answered(tool(f'{{"job_id": "{job}"}}'), f"Polling {job}.") for job in UUIDS[:2]]
    (rule,) = (await advised(*jobs)).rules
    assert rule.flag.startswith("--rename")


async def test_one_flag_holds_all_that_it_takes():
    text = "Heute ist {}. " + "Keep to the policy. " * 55 + "The time is {}."
    runs = (("Donnerstag", "14:03", "a"), ("Freitag", "15:20", "b"))
    (rule,) = (await advised(*(chat("Hi?", system=text.format(*run), user=run[2]) for run in runs))).rules
    assert [(offer.option, offer.sent) for offer in rule.offers] == [
        ("mask", "Freitag"),
        ("mask", "15:20"),
        ("ignore", '"b"'),
    ]


async def test_all_that_differed_is_said_even_without_a_rule():
    text = "Job {} took {}.\n" + "More output.\n" * 50 + "{} failed."
    stored, sent = tool(text.format(UUIDS[0], "0.9s", 1)), tool(text.format(UUIDS[1], "1.4s", 2))
    said = await refusal(await holding(stored), sent)
    assert all(
        part in said for part in (*UUIDS[:2], "a duration (0.9s → 1.4s)", "2 failed", "no rule should")
    )


async def test_each_question_of_an_eval_is_paired_with_its_own_first_asking():
    asked = [chat(f"What is {n} + {n}?", system=f"Now {time}.") for time in TIMES[:2] for n in range(30)]
    (rule,) = (await advised(*asked)).rules
    assert len(rule.missed) == 30
