import json
import random
from dataclasses import replace

import pytest

from proxy import limits
from proxy.explain import kept_requests, wording
from proxy.util.rules import Rules
from tests.client import question
from tests.explain.filling import asking, chat, explained, holding

PROMPT = "Summarise this pull request for a reviewer who has five minutes, and list what could break."


@pytest.mark.parametrize(
    ("near", "far", "sent"),
    [
        (chat(PROMPT.replace("five", "ten")), chat("Hi?"), chat(PROMPT)),
        (chat(f"Now {PROMPT} Thanks."), chat("Summarise this."), chat(f"Please {PROMPT} Go.")),
        (chat("请总结这份报告的要点和风险"), chat("今天天气怎么样"), chat("请总结这份报告的重点和风险")),
        (chat(PROMPT), chat("Tell a joke.", "No.", "Why?"), chat(PROMPT, "It adds a cache.", "Why?")),
        (chat(PROMPT, "Yes.", "And?"), chat(PROMPT), chat(PROMPT, "Yes.", "And?", "No more.", "Why?")),
        (chat(PROMPT, user="x" * 300), chat("Tell a joke.", user="y" * 300), chat(PROMPT, user="y" * 300)),
        (chat(PROMPT, seed=2, top_p=1), chat(PROMPT, seed=2, top_p=0), chat(PROMPT, seed=1, top_p=1)),
        ({"doc": PROMPT + "!"}, {"doc": "A wholly different document."}, {"doc": PROMPT + " " + "x" * 20}),
    ],
)
async def test_nearest_is_what_a_person_would_call_nearest(near, far, sent):
    for order in ((near, far), (far, near)):
        assert (await explained(await holding(*order), sent))["nearest"] == asking(near).signature


@pytest.mark.parametrize(
    ("stored", "sent", "expected"),
    [
        ({"a": True}, {"a": 1}, [{"path": "/a", "stored": True, "sent": 1}]),
        ({"a": [[0]]}, {"a": [[False]]}, [{"path": "/a/0/0", "stored": 0, "sent": False}]),
        ({"a": "1"}, {"a": 1}, [{"path": "/a", "stored": "1", "sent": 1}]),
        ({"a": None}, {"b": None}, [{"path": "/a", "stored": None}, {"path": "/b", "sent": None}]),
        (
            {"a": 1.0, "b": 2**70},
            {"a": 1, "b": 2**70 + 1},
            [{"path": "/b", "stored": 2**70, "sent": 2**70 + 1}],
        ),
        (
            {"\ud83d/~": "\ud83d"},
            {"\ud83d/~": [0.5]},
            [{"path": "/\ud83d~1~0", "stored": "\ud83d", "sent": [0.5]}],
        ),
        ({"a": ["x", "y"]}, {"a": ["new", "x", "y"]}, [{"path": "/a/0", "sent": "new"}]),
        ({"a": ["x", "x"]}, {"a": ["x"]}, [{"path": "/a/1", "stored": "x"}]),
    ],
)
async def test_differences_are_exact(stored, sent, expected):
    found = await explained(await holding(stored), sent)
    assert json.dumps(found["differences"]) == json.dumps(expected)
    assert found["other"] == []


async def test_params_at_the_depth_limit():
    def nested(value):
        for _ in range(limits.MAX_JSON_DEPTH):
            value = {"a": value}
        return value

    cache = await holding(nested(1))
    assert (await explained(cache, nested(2)))["differences"][0]["path"] == "/a" * limits.MAX_JSON_DEPTH
    assert (await explained(cache, {}))["differences"] == [{"path": "/a", "stored": nested(1)["a"]}]


@pytest.mark.parametrize(
    ("sent", "other"),
    [
        (asking(question(), session="b"), {"what": "session", "stored": "default", "sent": "b"}),
        (asking(question(), sample=2), {"what": "sample", "stored": 0, "sent": 2}),
        (asking(question(stream=True)), {"what": "form", "stored": "plain", "sent": "stream"}),
        (asking(question(), upstream="b"), {"what": "upstream", "stored": "up", "sent": "b"}),
        (asking(question(), query="beta=true"), {"what": "query", "sent": "beta=true"}),
        (
            asking(question(), answer_headers={"anthropic-beta": "x"}),
            {"what": "header anthropic-beta", "sent": "x"},
        ),
        (
            asking(question(), answer_headers={"x-provider-api-keys": "5ec2e7"}),
            {"what": "header x-provider-api-keys", "sent": "(other keys)"},
        ),
    ],
)
async def test_what_else_differed(sent, other):
    found = await explained(await holding(question(), question("Else?")), sent)
    assert (found["nearest"], found["differences"], found["other"]) == (
        asking(question()).signature,
        [],
        [other],
    )


async def test_the_model_is_named_once_wherever_it_is():
    found = await explained(await holding(question()), question(model="b"))
    assert ([d["path"] for d in found["differences"]], found["other"]) == (["/model"], [])
    named = {"intent": "plan", "params": {"id": 1}}
    found = await explained(await holding(asking(question(), **named)), asking(question(model="b"), **named))
    assert found["other"] == [{"what": "model", "stored": "acme/small", "sent": "b"}]


async def test_other_scopes_intents_and_members_are_not_searched():
    strangers = [
        asking(question(), scope="key:b"),
        asking(question(), intent="x"),
        asking(question(), caller="bo"),
    ]
    found = await explained(await holding(*strangers), asking(question(user="1"), caller="al"))
    assert (found["nearest"], found["searched"]) == (None, 0)


@pytest.mark.parametrize(("entries", "stopped"), [(40, False), (41, True)])
async def test_the_search_is_bounded_in_entries(store, monkeypatch, entries, stopped):
    monkeypatch.setattr(limits, "EXPLAIN_CANDIDATES", 40)
    cache = await holding(chat(PROMPT), *(chat(str(n)) for n in range(entries - 1)), store=store)
    found = await explained(cache, chat(PROMPT + "!"))
    assert (found["searched"], found["stoppedEarly"]) == (40, stopped)
    assert (found["nearest"] == asking(chat(PROMPT)).signature) != stopped


async def test_the_search_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(kept_requests, "SEARCH_BYTES", 250_000)
    found = await explained(await holding(*(chat(str(n) * 100_000) for n in range(9))), question())
    assert (found["searched"], found["stoppedEarly"]) == (3, True)


LONG_SYSTEM = "You answer questions for the shop's customers, and you keep to its policy. " * 40


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        (chat("What is the capital of France?"), chat("What is the best way to cook rice?")),
        (chat("Tell me a joke.", system=LONG_SYSTEM), chat("Where is my parcel?", system=LONG_SYSTEM)),
        (chat(PROMPT, "Fine.", "Name a large bird."), chat(PROMPT, "Fine.", "How do tides work?")),
        (chat(PROMPT, "Shall I?", "Yes."), chat("Book a table for two at noon.", "Indoors?", "Yes.")),
        (chat("请总结这份报告的要点和风险"), chat("明天上海天气怎么样")),
        ({"input": "An apple a day."}, {"input": "Rust has no garbage collector."}),
        ({"doc": PROMPT}, {"doc": "A wholly different document."}),
    ],
)
async def test_a_new_question_is_compared_with_nothing(stored, sent):
    found = await explained(await holding(stored), sent)
    assert (found["reason"], found["nearest"], found["differences"]) == ("new", None, [])
    assert found["message"].startswith("It is a new request")


async def test_the_same_question_is_found_among_many_that_have_the_new_system_prompt():
    chance = random.Random(1)
    asked = [" ".join(chance.choices(PROMPT.split(), k=6)) for _ in range(100)]
    before = [chat(text, system="Be brief.") for text in asked]
    after = [chat(text, system=LONG_SYSTEM) for text in asked]
    found = await explained(await holding(*before, *after[:60]), after[60])
    assert found["nearest"] == asking(before[60]).signature


async def test_masked_and_renamed_text_is_not_blamed():
    rules = Rules(mask=(r"at (\d+:\d+)",), rename=(r"/srv/\w+",))
    stored, sent = (
        asking(chat(f"Be {how}, please.", system=system), rules=rules)
        for how, system in (("brief", "In /srv/one at 14:03"), ("kind", "In /srv/two at 15:20"))
    )
    found = await explained(await holding(stored), sent)
    assert ([d["path"] for d in found["differences"]], found["other"]) == (["/messages/1/content"], [])


async def test_a_long_list_of_differences_is_cut_and_counted():
    found = await explained(await holding({"input": [1] * 130}), {"input": [2] * 130})
    assert (len(found["differences"]), found["differencesLeftOut"]) == (wording.LISTED_DIFFERENCES, 30)


async def test_entries_without_params_still_tell_a_session_apart():
    cache = await holding(replace(asking(question()), params_text=None))
    found = await explained(cache, question("Else?"))
    assert (found["nearest"], found["paramsMissing"]) == (None, True)
    assert (await explained(cache, asking(question(), session="b")))["other"][0]["what"] == "session"
