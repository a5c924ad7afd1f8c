"""A hit under a rule is checked against its answer, case by case."""

import json

import pytest

from proxy.decision.matching import HiddenValues, UnsafeAnswerError, adapt_answer
from proxy.decision.params import shape_request
from proxy.dialects import DIALECTS
from proxy.util.rules import Rules
from tests.dialects.answers import (
    CHAT,
    PLAIN,
    call,
    chat,
    chat_plain,
    forms,
    messages,
    plain,
    response,
    said,
    text,
)

MASK, RENAME = Rules(mask=["«(.*?)»"]), Rules(rename=["«(.*?)»"])
ID, OTHER_ID = "3f9a1c7e-5b2d-4e8a-9c01-7d6e5f4a3b2c", "b81d44f0-17aa-4c3e-8b57-02c9e1d7a6f5"


def hidden(rules, value, asked=""):
    return shape_request({"messages": [{"role": "user", "content": f"«{value}» {asked}"}]}, rules).hidden


def answers(words):
    """The words as text and as a tool's argument, plain and streamed."""
    arguments = {"arg": words}
    made = (
        chat({"content": words}),
        chat({"tool_calls": [call(json.dumps(arguments))]}),
        messages(text("So."), {"type": "tool_use", "input": arguments}),
    )
    return [form for answer in made for form in forms(answer)]


def served(rules, old, new, words, asked=""):
    """What each form of the answer becomes. A refusal gives its cause."""
    results = []
    for route, kind, body in answers(words):
        try:
            sides = hidden(rules, old, asked), hidden(rules, new, asked)
            results.append(adapt_answer(DIALECTS[route], body, kind, *sides).body)
        except UnsafeAnswerError as error:
            results.append(str(error))
    return results


@pytest.mark.parametrize(
    ("rules", "old", "new", "words", "cause"),
    [
        (MASK, "5", "7", "It took 5 ms.", "repeats '5'"),
        (MASK, "5", "7", "It took 5ms.", "repeats '5'"),
        (MASK, "5", "7", "耗时5毫秒", "repeats '5'"),
        (MASK, "5s", "7s", "It took 5 seconds.", "'5', a part of '5s'"),
        (MASK, "0.9164s", "1.2s", "About 0.91 seconds.", "a part"),
        (MASK, "0.93s", "12.31s", "About 0.9 seconds.", "rounds '0.93s'"),
        (MASK, "0.93s", "12.31s", "It took 930 ms.", "rounds '0.93s'"),
        (MASK, "2,68 Sekunden", "1,1 Sekunden", "Etwa 2,7 Sekunden.", "rounds"),
        (MASK, "1280", "99", "It took 1.3s.", "rounds '1280'"),
        (MASK, "1234", "99", "It took 1,234 ms.", "repeats '1234'"),
        (MASK, "Ann Lee", "Bo Kim", "Hello, ANN!", "'ann', a part"),
        (MASK, "Ann Lee", "Lee Ann", "Hello, Ann!", "'ann', a part"),
        (MASK, "2026-03-05T10:31:07Z", "2026-03-05T11:02:00Z", "Last login: 10:31.", "a part"),
        (MASK, "Mar  5 14:02", "Mar  5 15:10", "Due by 16:02.", "may follow from a time"),
        (MASK, ID, OTHER_ID, f"Job {ID[:8]} is done.", "a part"),
        (MASK, ID, OTHER_ID, f"It ends in {ID[-4:]}.", "a part"),
        (MASK, ID, OTHER_ID, f"job_{ID}", "cannot be renamed"),
        (MASK, "2026-03-05", "2026-03-09", "Today is 2026-03-05.", "repeats '2026-03-05'"),
        *(
            (MASK, "2026-03-05", "2026-03-09", f"Booked for {day}.", "may follow from a time")
            for day in (
                *("2026-03-06", "2026-03-09", "2026-03-06T19:00", "6 March", "March 6th, 2026", "Mar 6"),
                *("06.03.26", "6. 3. 2026", "2026. 3. 6.", "den 6.3.", "log_2026_03_06.txt"),
                *("06MAR26", "Mar-06", "2026-W10"),
                *(
                    "06/03/2026",
                    "6.3.2026",
                    "20260306",
                    "Friday",
                    "6. März",
                    "6 de marzo",
                    "3月6日",
                    "1772755200",
                ),
            )
        ),
        (MASK, "Wed Dec 31 2025", "Thu Jan 01 2026", "Ten years on is 2035.", "may follow from a time"),
        (RENAME, "2026-03-05", "2026-03-09", "From 2026-03-05 to 2026-03-06.", "may follow from a time"),
        (RENAME, "/app", "/workspace", 'get("/app/login")', "by chance"),
        (RENAME, "1000", "7342", '{"cents":1000}', "by chance"),
        (RENAME, "8000", "7342", "curl localhost:8000", "by chance"),
        (RENAME, "46901", "42808", "Pay 46901 at localhost:46901", "by chance"),
        (RENAME, "alpha", "beta", "The alpha channel.", "by chance"),
        (RENAME, "/home/u/alpha", "/home/u/beta", "rm -r alpha", "'alpha', a part"),
        (RENAME, "/home/u/alpha", "/home/u/alpha/sub", "rm -r alpha", "'alpha', a part"),
        (RENAME, "/home/u/alpha", "/srv/alpha", "cd /home/u", "a part"),
        (RENAME, "/tmp/job-a1", "/tmp/job-b2", "rm -r /tmp/job-a*", "a part"),
        (RENAME, "job-a1", "job-b2", "ls job-a*", "a part"),
        (RENAME, "/tmp/job-a1", "/tmp/job-b2", "cd /tmp && ls job-a1", "a part"),
        (RENAME, "/tmp/job-a1", "/tmp/job-b2", "rm -r /tmp/job-a1_old", "cannot be renamed"),
        (RENAME, "/tmp/job-a1", "/tmp/job-b2", "--- a/tmp/job-a1/f\n+++ /tmp/job-a1/f", "cannot be renamed"),
        (RENAME, "/tmp/job-a1", "/tmp/job-b2", "-/tmp/job-a1/f", "cannot be renamed"),
        (RENAME, "5034a24c9e", "eb61a3c07d", "git show 5034a24", "a part"),
        *(
            (RENAME, "/tmp/job-a1", f"/tmp/job{mark}b2", "open('/tmp/job-a1/f')", "quoting")
            for mark in "'\"`$*;&|(\\"
        ),
        (RENAME, "/tmp/job-a1", "/tmp/my job", "rm -r /tmp/job-a1/build", "quoting"),
        (RENAME, "/tmp/job-a1", "/tmp/my job", "Run `rm -r /tmp/job-a1/build` now.", "quoting"),
        (RENAME, "/tmp/job-a1", "/tmp/my job", "/tmp/job-a1/run.sh --all", "quoting"),
    ],
)
def test_an_answer_that_depends_on_what_changed_is_refused(rules, old, new, words, cause):
    assert [result for result in served(rules, old, new, words) if cause not in str(result)] == []


@pytest.mark.parametrize(
    ("rules", "old", "new", "words", "expected"),
    [
        (MASK, "5", "7", "Use 15 or 5.5, in a5f.", None),
        (MASK, "0.93s", "0.88s", "About 0.9 seconds.", None),
        (MASK, "0.03s", "0.21s", "Set a timeout of 30s, and wait 0s for version 0.0.", None),
        (MASK, "5", "5", "It took 5 ms.", None),
        (MASK, "Mar  5 14:02", "Mar  6 09:10", "Step 5: head -14 a.py, then a[10:20].", None),
        (MASK, "2026-03-05", "2026-03-09", "I will book it for tomorrow. You may go.", None),
        (MASK, "2026-03-05", "2026-03-09", "It is due on 2026-04-01.", None),
        (MASK, "2026-03-05", "2026-03-09", "Use 3.11.12 on 10.10.10.10, or else 3.9.", None),
        (MASK, "0.34s", "1.20s", "Released on 2020-01-01 at 10:30.", None),
        (MASK, ID, OTHER_ID, f"Fetch {ID}.", f"Fetch {OTHER_ID}."),
        (RENAME, "46901", "42808", "curl http://localhost:46901/", "curl http://localhost:42808/"),
        (RENAME, "172.17.0.5", "172.17.0.19", "curl 172.17.0.5:80", "curl 172.17.0.19:80"),
        (RENAME, "/app", "/workspace", "All is well.", None),
        (
            RENAME,
            "/home/u/alpha",
            "/home/v/alpha",
            "cd /home/u/alpha; ls ../alpha",
            "cd /home/v/alpha; ls ../alpha",
        ),
        (RENAME, "/tmp/job-a1", "/tmp/my job", "I read /tmp/job-a1/f.", "I read /tmp/my job/f."),
        (RENAME, "/tmp/job-a1", "/tmp/my job", "cat '/tmp/job-a1/f'", "cat '/tmp/my job/f'"),
        (RENAME, "/tmp/job-a1", "/tmp/it's", "All is well.", None),
        (RENAME, "/tmp/$a/b1", "/tmp/$a/c2", "ls /tmp/$a/b1", "ls /tmp/$a/c2"),
    ],
)
def test_any_other_answer_is_served(rules, old, new, words, expected):
    wanted = [body for _, _, body in answers(expected or words)]
    assert served(rules, old, new, words, asked="Due: 2026-04-01") == wanted


def test_a_masked_id_that_also_stands_unmasked_is_not_rewritten():
    assert all("repeats" in result for result in served(MASK, ID, OTHER_ID, f"Fetch {ID}.", asked=ID))


def test_the_result_says_what_differed():
    def flags(rules, new):
        answer = adapt_answer(
            DIALECTS[CHAT], chat_plain({"content": "Hi"}), PLAIN, hidden(rules, "a1b2"), hidden(rules, new)
        )
        return answer.renamed, answer.masked

    assert (flags(MASK, "a1b2"), flags(MASK, "c3d4")) == ((False, False), (False, True))
    assert flags(RENAME, "c3d4") == (True, False)


def test_what_a_response_copies_from_its_request_is_rewritten_and_no_obstacle():
    def answer(day):
        return plain(response(said("Done.")) | {"instructions": f"Date: {day}. Released on 2020-01-01."})

    sides = hidden(MASK, "2026-03-05"), hidden(MASK, "2026-03-09")
    assert adapt_answer(DIALECTS["responses"], answer("2026-03-05"), PLAIN, *sides).body == answer(
        "2026-03-09"
    )


def test_an_answer_that_repeats_an_ignored_field_is_refused():
    stored, new = (
        shape_request({"user": name}, Rules(ignore=["/user"])).hidden for name in ("annie", "boris")
    )
    assert adapt_answer(DIALECTS[CHAT], chat_plain({"content": "Hi"}), PLAIN, stored, new)
    with pytest.raises(UnsafeAnswerError, match="'annie', from an ignored field"):
        adapt_answer(DIALECTS[CHAT], chat_plain({"content": "Hi, Annie"}), PLAIN, stored, new)


@pytest.mark.parametrize(("words", "serves"), [("Hello.", True), (f"Job {ID[:8]}.", False)])
def test_where_prompts_are_not_kept_the_check_needs_none_of_their_text(words, serves):
    body = chat_plain({"content": words})
    kept = hidden(MASK, ID).without_prompt_text(DIALECTS[CHAT], body, PLAIN).dump()
    assert ID[:8] not in kept
    assert not adapt_answer(DIALECTS[CHAT], body, PLAIN, HiddenValues.parse(kept), hidden(MASK, ID)).masked
    try:
        masked = adapt_answer(
            DIALECTS[CHAT], body, PLAIN, HiddenValues.parse(kept), hidden(MASK, OTHER_ID)
        ).masked
    except UnsafeAnswerError:
        masked = False
    assert masked is serves
