"""The learner, without a process: recorded requests with their answers, and then those of a rerun."""

import json
from dataclasses import replace

import pytest

from proxy.decision.aliases import RuleRecord
from proxy.explain.kept_requests import KeptRequest
from proxy.explain.learner import Learner, MismatchError
from proxy.explain.rule_search import adapted_answer
from proxy.util.rules import Rules
from tests.explain.filling import asking, chat
from tests.explain.test_rule_search import DATES, FOLDERS, NOW, STAMPS, UUIDS, answered, system, tool, user

HERE = "/home/al/shop"
GERMAN_WEEK = ("Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag", "Samstag", "Sonntag")


def in_folder(entry, folder):
    return replace(entry, rules=RuleRecord(folders=[folder]).dump())


def learner(*recorded):
    entries = [answered(each, "Done.") if isinstance(each, dict) else each for each in recorded]
    return Learner([KeptRequest.of(entry) for entry in entries], Rules())


def ask(learning, body):
    """What the model is replayed as saying."""
    _, answer = learning.answer(KeptRequest.of(in_folder(asking(body), HERE)))
    return json.loads(answer)["choices"][0]["message"]["content"]


def serves(learning, recorded, body, folder=HERE):
    """What a later run gets under the learned rules, or None."""
    stored, sent = KeptRequest.of(in_folder(recorded, HERE)), KeptRequest.of(in_folder(asking(body), folder))
    if stored.key(learning.rules) != sent.key(learning.rules):
        return None
    return json.loads(adapted_answer(stored, sent, learning.rules))["choices"][0]["message"]["content"]


def options(learning):
    return [offer.option for offer in learning.offers]


def test_a_time_is_masked_unless_an_answer_repeats_it():
    for said, option in ("Done.", "mask"), ("It took 0.93s.", "rename"):
        learning = learner(answered(tool("Tests took 0.93s"), said))
        assert ask(learning, tool("Tests took 1.75s")) == said.replace("0.93s", "1.75s")
        assert options(learning) == [option]


def test_a_mask_becomes_a_rename_when_a_later_answer_repeats_its_text():
    def turns(day):
        return chat("Plan.", system=f"Heute: {day}"), chat("Plan.", "Done.", "Sign.", system=f"Heute: {day}")

    first, second = turns(DATES[0])
    learning = learner(first, answered(second, f"Signed {DATES[0]}"))
    assert [ask(learning, body) for body in turns(DATES[1])] == ["Done.", f"Signed {DATES[1]}"]
    assert options(learning) == ["rename"]


def test_an_answer_may_hold_only_the_last_part_of_a_temporary_path():
    names = [folder.rpartition("/")[2] for folder in FOLDERS]
    learning = learner(recorded := answered(tool(f"Made {FOLDERS[0]}"), f"cd {names[0]}"))
    assert ask(learning, tool(f"Made {FOLDERS[1]}")) == f"cd {names[1]}"
    assert serves(learning, recorded, tool(f"Made {FOLDERS[2]}")) == f"cd {names[2]}"


def test_the_days_date_and_the_working_folder_get_rules_before_they_change():
    def prompt(day, folder):
        return system(f"Today is {day}. You work in {folder}. Be brief.")

    today = prompt(f"{NOW.day} {NOW:%B %Y}", "/home/al/shop")
    learning = learner(recorded := in_folder(answered(today, "cat /home/al/shop/a.py"), HERE))
    assert ask(learning, today) == "cat /home/al/shop/a.py"
    later = prompt("15 December 2031", "/srv/ci/job")
    assert serves(learning, recorded, later, "/srv/ci/job") == "cat /srv/ci/job/a.py"
    assert [(offer.what, offer.sent) for offer in learning.offers] == [
        ("the working folder", ""),
        ("a date", ""),
    ]


@pytest.mark.parametrize(
    ("place", "today", "later"),
    [
        (system, f"Heute ist {GERMAN_WEEK[NOW.weekday()]}.", f"Heute ist {GERMAN_WEEK[NOW.weekday() - 3]}."),
        (
            system,
            f"今日は{NOW.year}年{NOW.month}月{NOW.day}日（{'月火水木金土日'[NOW.weekday()]}）です。",
            "今日は2031年3月5日（水）です。",
        ),
        (system, f"It is {NOW:%A} and {NOW:%H:%M:%S}", "It is Sunday and 01:02:03"),
        (system, f"Now: {NOW:%a %b %d %H:%M:%S UTC %Y}", "Now: Wed Mar  5 01:02:03 CEST 2031"),
        (tool, f"Date: {NOW:%Y-%m-%d (%A)}", "Date: 2031-03-05 (Wednesday)"),
        (tool, str({"today": NOW.date()}), "{'today': datetime.date(2031, 3, 5)}"),
        (tool, f"Nous sommes le {NOW.day} janvier {NOW.year}.", "Nous sommes le 1er mai 2031."),
        (tool, json.dumps([f"{NOW.day}. Januar {NOW.year}"]), json.dumps(["5. März 2031"])),
        (tool, json.dumps([f"{NOW.day} января {NOW.year}"]), json.dumps(["5 мая 2031"])),
        (tool, json.dumps([f"今日で{NOW.year}年1月{NOW.day}日"]), json.dumps(["今日で2031年12月5日"])),
        (user, f"Sent at {NOW:%H:%M}\nHello.", "Sent at 0:07\nHello."),
    ],
)
def test_any_reading_of_the_clock_gets_a_rule_before_it_changes(place, today, later):
    learning = learner(recorded := answered(place(today), "Done."))
    ask(learning, place(today))
    assert serves(learning, recorded, place(later)) == "Done."


@pytest.mark.parametrize(
    "texts",
    [
        [f"Now: 2021-03-02 07:59:{second}" for second in ("51", "59.571990", "03.000100")],
        [f"datetime.datetime(2021, 3, 2, {rest})" for rest in ("7, 59, 51, 12", "8, 0, 3, 769477", "9, 0")],
        [json.dumps({"r": took}) for took in ("0.01秒", "0.25秒", "12.5秒")],
        [json.dumps({"r": took}) for took in ("5.8µs", "43.0µs", "1.2ms")],
        [f"Made job {name}." for name in ("80cef6awgnb", "f2wa2lamkb0", "fkm1j4o1wg")],
    ],
)
def test_a_rule_carries_over_to_a_value_of_another_length(texts):
    learning = learner(recorded := answered(tool(texts[0]), "Done."))
    ask(learning, tool(texts[1]))
    assert serves(learning, recorded, tool(texts[2])) == "Done."


def test_an_escaped_date_that_an_answer_repeats_is_renamed():
    days = "2021年3月2日", "2021年4月11日", "2031年12月5日"
    bodies = [tool(json.dumps({"day": day})) for day in days]
    learning = learner(recorded := answered(bodies[0], f"On {days[0]}"))
    assert ask(learning, bodies[1]) == f"On {days[1]}"
    assert serves(learning, recorded, bodies[2]) == f"On {days[2]}"


def test_a_rule_for_a_date_ends_with_it_in_a_script_without_spaces():
    learning = learner(recorded := answered(system("今天是2021年3月2日 星期二请用中文"), "Done."))
    ask(learning, system("今天是2021年4月11日 星期日请用中文"))
    assert serves(learning, recorded, system("今天是2031年3月5日 星期三请用中文")) == "Done."
    assert serves(learning, recorded, system("今天是2031年3月5日 星期三请用英文")) is None


def test_a_rule_for_a_weekday_hides_no_other_word():
    learning = learner(recorded := answered(system("Heute ist Montag."), "Done."))
    ask(learning, system("Heute ist Freitag."))
    assert serves(learning, recorded, system("Heute ist Feiertag.")) is None


@pytest.mark.parametrize(
    ("changing", "values", "constant"),
    [
        ("Job 7 made, as of {}", STAMPS, "Customer Al, as of {}"),
        ('{{"timestamp": "{}"}}', STAMPS, '{{"timestamp": "{}"}}'),
        ("The build ended, after {}", ("1.5s", "9s", "30s"), "Try it again, after {}"),
    ],
)
def test_a_rule_is_narrowed_to_spare_a_later_value_that_did_not_change(changing, values, constant):
    def turns(now, fact):
        first = tool(changing.format(now))
        return first, first | {"messages": first["messages"] + tool(constant.format(fact))["messages"][1:]}

    first, second = turns(values[0], values[2])
    learning = learner(first, recorded := answered(second, "Done."))
    for body in turns(values[1], values[2]):
        ask(learning, body)
    learning.finish()
    assert serves(learning, recorded, turns(values[2], values[2])[1]) == "Done."
    assert serves(learning, recorded, turns(values[1], values[1])[1]) is None
    assert (len(learning.offers), learning.warnings) == (1, {})


@pytest.mark.parametrize("template", ["{}", '{{"result": "{}"}}'])
@pytest.mark.parametrize(
    ("ids", "facts"),
    [
        (("k3x9a7bq", "w71mz2ze", "p0q9r8s7"), ("approved", "rejected")),
        (("5d29d71e", "3a6950fd", "0c1b2a3f"), ("45000000", "52000000")),
    ],
)
def test_a_rule_for_an_id_spares_a_word_or_a_number_of_its_length(template, ids, facts):
    def turns(made, fact):
        first, second = tool(template.format(made)), tool(template.format(fact))
        return first, first | {"messages": first["messages"] + second["messages"][1:]}

    first, second = turns(ids[0], facts[0])
    learning = learner(first, recorded := answered(second, "Done."))
    for body in turns(ids[1], facts[0]):
        ask(learning, body)
    learning.finish()
    assert [serves(learning, recorded, turns(ids[2], fact)[1]) for fact in facts] == ["Done.", None]


def test_an_invoice_that_is_dated_today_gets_no_rule():
    invoices = [system(f"Invoice date: {day}") for day in (f"{NOW:%Y-%m-%d}", *DATES)]
    learning = learner(*invoices)
    for body in invoices:
        ask(learning, body)
    assert not learning.offers


def test_an_answer_worked_out_from_the_date_gets_a_warning_and_no_rule():
    today = chat("Book for tomorrow.", system=f"Today is {NOW:%Y-%m-%d}.")
    learning = learner(answered(today, "Booked for 2099-01-02."))
    assert ask(learning, today) == "Booked for 2099-01-02."
    assert not learning.offers and "on another day" in next(iter(learning.warnings.values()))


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (tool("3 passed in 0.3s"), tool("2 passed in 0.4s")),
        (tool(f'{{"id": "{UUIDS[0]}", "total": 45000}}'), tool(f'{{"id": "{UUIDS[1]}", "total": 52000}}')),
        (tool("Read /data/a.txt"), tool("Read /data/b.txt")),
        (tool("Failed with 0x80070005"), tool("Failed with 0xc1900223")),
        (chat("Hi?", seed=1), chat("Hi?", seed=2)),
        (user("Name a bird."), user("Name a fish.")),
    ],
)
def test_any_other_difference_stops_it(recorded, sent):
    learning = learner(recorded)
    with pytest.raises(MismatchError) as mismatch:
        ask(learning, sent)
    assert mismatch.value.found.unexplained and not learning.offers


def test_parallel_questions_get_their_own_answers_in_any_order():
    def invoice(today, due):
        return chat(f"Due Date: {due}", system=f"Date: {today}")

    learning = learner(*(answered(invoice("2020-01-01", due), f"Invoice {n}") for n, due in enumerate(DATES)))
    assert [ask(learning, invoice("2020-01-02", DATES[n])) for n in (2, 0, 1)] == [
        f"Invoice {n}" for n in (2, 0, 1)
    ]
    assert len(learning.offers) == 1


@pytest.mark.parametrize("later", STAMPS[:2])
@pytest.mark.parametrize("trials", [[{"session": "a"}, {"session": "b"}], [{"sample": 1}, {"sample": 2}]])
def test_each_session_and_sample_gets_its_own_answer(trials, later):
    recorded = [replace(asking(system(f"Now: {STAMPS[0]}"), **trial), body=b"") for trial in trials]
    stored, _ = learner(*recorded).answer(KeptRequest.of(asking(system(f"Now: {later}"), **trials[1])))
    assert stored.entry is recorded[1]


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        [json.dumps(f"2021年{month}月2日") for month in (3, 11, 5)],
        [json.dumps(f"2 {month} 2021") for month in ("мая", "января", "марта")],
        [f"date(2021, {month}, 2)" for month in (3, 11, 5)],
    ],
)
def test_no_rule_merges_the_questions_of_one_run(dates):
    learning = learner(*(user(f"Due Date: {due}") for due in dates[:2]))
    with pytest.raises(MismatchError) as mismatch:
        ask(learning, user(f"Due Date: {dates[2]}"))
    assert "one answer to different requests" in mismatch.value.found.objection


def test_fields_outside_the_question_and_numbers_with_a_unit():
    def body(run, took):
        result = {"functionResponse": {"name": "run", "response": {"elapsed_ms": took}}}
        return {"model": "m", "contents": [{"role": "user", "parts": [result]}], "labels": {"trace": run}}

    learning = learner(recorded := answered(body(UUIDS[0], 35), "Done."))
    ask(learning, body(UUIDS[1], 120))
    assert serves(learning, recorded, body(UUIDS[2], 7)) == "Done."


def test_a_field_of_a_structured_result_gets_a_rule_that_spares_the_other_fields():
    def body(**response):
        result = {"functionResponse": {"name": "run", "response": response}}
        return {"model": "m", "contents": [{"role": "user", "parts": [result]}]}

    learning = learner(body(created=STAMPS[0]))
    ask(learning, body(created=STAMPS[1]))
    recorded = answered(body(created=STAMPS[0], due=STAMPS[0]), "Done.")
    assert serves(learning, recorded, body(created=STAMPS[2], due=STAMPS[0])) == "Done."
    assert serves(learning, recorded, body(created=STAMPS[2], due=STAMPS[1])) is None


def test_the_rules_of_the_recorded_run_are_offered_again():
    rules = Rules(mask=(r"seed \d+",))
    recorded = answered(tool("seed 1"), "Done.")
    learning = learner(replace(asking(tool("seed 1"), rules=rules), body=recorded.body))
    ask(learning, tool("seed 2"))
    assert learning.rules == rules


@pytest.mark.parametrize("template", ["Logged in with {key} in {took}", "7 {took} {key}"])
def test_a_rule_learned_from_a_cassette_holds_where_the_secret_is_real(template):
    def body(key, took):
        return tool(template.format(key=key, took=took))

    learning = learner(body("[redacted]", "0.9s"))
    ask(learning, body("[redacted]", "1.4s"))
    assert serves(learning, answered(body("hunter2", "0.9s"), "Done."), body("hunter2", "7.5s")) == "Done."
