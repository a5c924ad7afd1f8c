"""Adding or removing a rule never makes anyone pay again for a kept request."""

import asyncio
import dataclasses
import json
from collections import Counter

import pytest
from msgspec import structs

from proxy import presets
from proxy.cache import aliases
from proxy.cache.lookup import Missing
from proxy.cache.records import Answer, new_event
from proxy.decision.controls import read_controls
from proxy.decision.decision import Target, decide
from proxy.decision.params import Recipe
from proxy.decision.policy import Plan
from proxy.decision.scope import Caller
from proxy.decision.signature import canonical, sign
from proxy.dialects import DIALECTS
from proxy.util.rules import Rules
from storage.location import Location, opened
from storage.records import Entry, Outcome, Usage
from tests import answers
from tests.client import question, runic, until

TOOK, PATH = r"took (\d+) ms", r"/work/\w+"


def took(ms, **fields):
    return question(f"It took {ms} ms.", **fields)


def text_of(reply):
    return reply.json["choices"][0]["message"]["content"]


async def test_a_new_rule_reaches_a_request_that_was_stored_without_it(proxy):
    first = await proxy.ask(took(50))
    exact, other = [await proxy.ask(took(ms), mask=TOOK) for ms in (50, 60)]
    assert [(reply.cache, reply.headers.get("X-Runic-Masked")) for reply in (exact, other)] == [
        ("hit", None),
        ("hit", "true"),
    ]
    assert (other.body, other.signature) == (first.body, first.signature)
    assert [(event["masked"], event["signature"]) for event in await proxy.events()] == [
        (masked, first.signature) for masked in (False, False, True)
    ]


@pytest.mark.parametrize("rule", [{"mask": TOOK}, {"rename": r"\d+ ms"}, {"ignore": "/messages"}])
async def test_without_the_rule_an_answer_serves_its_own_request_and_no_other(proxy, rule):
    assert [(await proxy.ask(took(ms), **rule)).cache for ms in (50, 60)] == ["miss", "hit"]
    assert [(await proxy.ask(took(ms))).cache for ms in (50, 60)] == ["hit", "miss"]


async def test_an_answer_is_reached_under_other_rules_than_its_own(proxy):
    await proxy.ask(took(50, user="ann"), ignore="/user")
    assert (await proxy.ask(took(60, user="ann"), mask=TOOK)).cache == "hit"
    assert (await proxy.ask(took(60, user="bo"), mask=TOOK)).cache == "miss"


async def test_of_several_the_exact_one_serves_or_else_the_newest(proxy):
    await proxy.ask(took(10), mask=TOOK)
    assert text_of(await proxy.ask(took(99), mask=TOOK)) == "Answer 1"
    await proxy.ask(took(20))
    assert [text_of(await proxy.ask(took(ms), mask=TOOK)) for ms in (99, 10, 20)] == [
        f"Answer {n}" for n in (2, 1, 2)
    ]


async def test_a_refresh_by_another_process_gives_a_request_its_own_answer(start_proxy):
    one, other = [await start_proxy(rules=Rules(mask=(TOOK,))) for _ in range(2)]
    assert [text_of(await one.ask(took(ms))) for ms in (10, 20, 20)] == ["Answer 1"] * 3
    await other.ask(took(20), cache="refresh")
    assert [text_of(await one.ask(took(ms))) for ms in (20, 10)] == ["Answer 2", "Answer 1"]


@pytest.mark.parametrize(
    "apart", [{"key": "sk-test-other"}, {"session": "b"}, {"sample": 1}, {"intent": "b"}]
)
async def test_a_rule_crosses_no_scope_session_sample_or_intent(proxy, apart):
    await proxy.ask(took(50))
    assert (await proxy.ask(took(60), mask=TOOK)).cache == "hit"
    assert (await proxy.ask(took(60), mask=TOOK, **apart)).cache == "miss"


async def test_an_erased_answer_is_gone_under_every_rule(proxy):
    first = await proxy.ask(took(50))
    assert (await proxy.ask(took(60), mask=TOOK)).cache == "hit"
    await proxy.send("DELETE", f"/entries/{first.signature}")
    assert (await proxy.ask(took(60), mask=TOOK)).cache == "miss"


async def test_an_answer_cut_at_a_limit_does_not_serve_a_request_whose_limit_is_ignored(proxy, upstream):
    upstream.reply(answers.chat("Cut sho").replace(b'"stop"', b'"length"'))
    await proxy.ask(question(max_tokens=5))
    asked = [await proxy.ask(question(max_tokens=most), ignore="/max_tokens") for most in (5, 500)]
    assert [reply.cache for reply in asked] == ["hit", "miss"]


async def test_the_working_folder_becomes_a_rule_afterwards(start_proxy, upstream):
    upstream.reply(answers.chat("See /work/first/a.py"))
    await (await start_proxy(folders=("/work/first",))).ask(question("Fix /work/first"))
    later = await start_proxy(folders=("/work/second",), rules=presets.load("cwd"))
    assert text_of(await later.ask(question("Fix /work/second"))) == "See /work/second/a.py"


async def test_each_kept_request_is_read_once_for_a_set_of_rules(start_proxy, store_path, monkeypatch):
    first = await start_proxy()
    await asyncio.gather(*(first.ask(question(f"{n}: took 500 ms")) for n in range(60)))
    read, alias_of = [], aliases.alias_of
    monkeypatch.setattr(
        aliases, "alias_of", lambda entry, rules: read.append(entry) or alias_of(entry, rules)
    )

    async def ask(proxy, numbers):
        replies = await asyncio.gather(*(proxy.ask(question(f"{n}: took 777 ms")) for n in numbers))
        return {reply.cache for reply in replies}

    second = await start_proxy(rules=Rules(mask=(TOOK,)))
    assert read == []
    assert (await ask(second, range(60)), await ask(second, range(60, 70))) == ({"hit"}, {"miss"})
    await ask(second, [70])
    assert len(read) == 60
    await until(lambda: not second.service.cache._finder.scanner._unsaved)
    assert await ask(await start_proxy(rules=Rules(mask=(TOOK,))), range(71)) == {"hit"}
    assert len(read) <= 62
    assert (await runic("verify", "--store", store_path)).status == 0


async def test_without_params_rules_still_match_and_keep_no_hidden_text(start_proxy, store_path):
    proxy = await start_proxy(keep_params=False)
    assert [(await proxy.ask(took(ms), mask=TOOK)).cache for ms in (987654, 60)] == ["miss", "hit"]
    assert (await proxy.ask(took(987654))).cache == "hit"
    assert not any(b"987654" in file.read_bytes() for file in store_path.parent.glob("runic.db*"))


async def store_as_format_2(store_path, upstream, body, rules, said, *, params=True):
    """Key an entry under its rules, with them in its context and its ignored fields left out."""
    target = Target(upstream.url, DIALECTS["chat/completions"], "")
    controls = read_controls([], recipe=Recipe(None, rules))
    decision, _ = decide(json.dumps(body).encode(), target, controls, Caller("name:old"))
    context = canonical(json.loads(decision.context) | json.loads(decision.applied)).decode()
    kept = canonical({name: value for name, value in body.items() if f"/{name}" not in rules.ignore})
    entry = Entry(
        decision.labels, decision.signature, 0, context, "plain", "application/json", answers.chat(said), 1
    )
    entry = dataclasses.replace(entry, params_text=kept if params else None, names=decision.hidden.names)
    async with opened(Location.parse(str(store_path))) as store:
        await store.append([], [entry])


async def test_an_entry_of_format_2_is_reached_with_its_rules_others_or_none(
    start_proxy, store_path, upstream
):
    def asking(folder, ms):
        return question(f"In {folder} it took {ms} ms.")

    rules = Rules(mask=(TOOK,), rename=(PATH,))
    await store_as_format_2(store_path, upstream, asking("/work/one", 50), rules, "Fixed /work/one in 50 ms.")
    proxy = await start_proxy(scope="old", offline=True)
    assert text_of(await proxy.ask(asking("/work/one", 50))) == "Fixed /work/one in 50 ms."
    for given in ({"mask": TOOK, "rename": PATH}, {"rename": r"In (\S+)"}):
        assert text_of(await proxy.ask(asking("/work/two", 50), **given)) == "Fixed /work/two in 50 ms."
    assert (await proxy.ask(asking("/work/two", 50))).reason == "new"
    assert (await proxy.ask(asking("/work/one", 60), mask=TOOK, rename=PATH)).reason == "names"


async def test_an_entry_of_format_2_needs_the_ignores_whose_fields_it_lost(start_proxy, store_path, upstream):
    await store_as_format_2(store_path, upstream, took(50, user="ann"), Rules(ignore=("/user",)), "Hi")
    proxy = await start_proxy(scope="old", offline=True)
    assert (await proxy.ask(took(60, user="bo"), ignore="/user", mask=TOOK)).cache == "hit"
    assert (await proxy.ask(took(50))).status == 412


async def test_an_entry_of_format_2_without_params_hits_under_its_own_rules(
    start_proxy, store_path, upstream
):
    rules = Rules(rename=(PATH,))
    await store_as_format_2(store_path, upstream, question("In /work/one"), rules, "/work/one", params=False)
    proxy = await start_proxy(scope="old", offline=True, rules=rules)
    assert text_of(await proxy.ask(question("In /work/two"))) == "/work/two"


async def test_under_an_ignore_the_signature_is_that_of_the_rest(proxy):
    reply = await proxy.ask(question(user="ann"), ignore="/user")
    assert reply.signature == sign("chat/completions", canonical(question()))


@pytest.mark.parametrize("first_rules", [Rules(), Rules(mask=(TOOK,))])
async def test_a_rerun_gets_the_answers_to_equal_requests_in_their_order(start_proxy, first_rules):
    async def run(name, rules, times):
        """Ask as a run that numbers its repeats does."""
        cache, target = (await start_proxy()).service.cache, Target("u", DIALECTS["chat/completions"], "")
        identical, equal, said = Counter(), Counter(), []
        for ms in times:
            controls = read_controls([], recipe=Recipe(None, rules))
            asked, params = decide(json.dumps(took(ms)).encode(), target, controls, Caller("s"))
            asked = structs.replace(asked, labels=asked.labels._replace(run=name, run_id=name))
            decision = asked.numbered(identical[asked.key], equal[asked.alias or asked.key])
            identical[asked.key] += 1
            equal[asked.alias or asked.key] += 1
            if isinstance(found := await cache.look_up(decision, Plan()), Missing):
                found = Answer(
                    decision, "application/json", answers.chat(f"{name}{len(said)}"), params, 0, False
                )
                miss = dataclasses.replace(new_event(decision, Usage()), outcome=Outcome.STORED)
                await cache.commit(miss, [found.entry(miss, 1, keep_params=True)])
            said.append(json.loads(found.body)["choices"][0]["message"]["content"])
        return said

    assert await run("a", first_rules, [10, 10, 20, 30]) == ["a0", "a1", "a2", "a3"]
    for name, times in ("b", [41, 42, 43, 44, 45]), ("c", [50] * 5):
        assert await run(name, Rules(mask=(TOOK,)), times) == ["a0", "a1", "a2", "a3", "b4"]
    assert await run("d", Rules(), [10, 10, 20, 30]) == ["a0", "a1", "a2", "a3"]
