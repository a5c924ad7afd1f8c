import csv
import json
from dataclasses import replace

import pytest

from proxy.reports import search
from storage.records import ALL, Run
from tests import answers
from tests.client import KEY, question, runic
from tests.dialects.answers import plain, response, said
from tests.explain.team import ADMIN, AL, BO, team_proxy
from tests.records import entry, miss
from tests.upstream import STREAM


async def found(proxy, route, key=KEY, **query):
    """Follows `next` to the end. Gives the records, and how many pages stopped early."""
    records, stops = [], 0
    while True:
        page = (await proxy.get(f"/{route}", key=key, params=query)).json
        records += page["entries" if route == "entries" else "events"]
        stops += page.get("stoppedEarly", False)
        if page["next"] is None:
            assert not page.get("stoppedEarly")
            return records, stops
        query["after"] = page["next"]


async def test_a_search_that_stops_early_is_continued_and_a_delete_goes_through_everything(
    proxy, monkeypatch
):
    asked = [await proxy.ask(question(f"{'Ada' if n % 7 == 0 else 'Other'} {n}")) for n in range(30)]
    wanted = [reply.signature for reply in asked[::7]]
    monkeypatch.setattr(search, "LEAST_RECORDS", 3)
    monkeypatch.setattr(search, "perf_counter", lambda: float("inf"))
    for limit in (1, 100):
        entries, stops = await found(proxy, "entries", q="ADA", limit=limit)
        assert [one["signature"] for one in entries] == wanted[::-1] and stops
        events, stops = await found(proxy, "ledger", q="ADA", limit=limit, preview="true")
        assert [one["preview"] for one in events] == [f"Ada {n}" for n in range(0, 30, 7)] and stops
    rows = csv.DictReader((await proxy.get("/ledger?q=ada&format=csv")).body.decode().splitlines())
    assert [row["signature"] for row in rows] == wanted

    assert (await proxy.send("DELETE", "/entries?q=ada")).json == {"deleted": 5}
    assert (await proxy.send("DELETE", "/entries?q=ada")).json == {"deleted": 0}
    assert len((await found(proxy, "entries"))[0]) == 25
    assert (await found(proxy, "ledger", q="ada"))[0] == []
    assert (await proxy.ask(question("Ada 0"))).cache == "miss"


async def test_an_event_has_its_decisions_prompt_but_only_its_own_answer(proxy, upstream):
    for controls in ({}, {}, {"cache": "off"}, {"cache": "refresh"}, {}):
        await proxy.ask(question("Ada?"), **controls)
    upstream.reply(*answers.chat_stream("Lovelace"), headers=STREAM)
    await proxy.ask(question("Who?", stream=True))
    ids = [event["id"] for event in await proxy.events()]
    for phrase, expected in (("ada", ids[:5]), ("answer 3", ids[3:5]), ("answer 1", []), ("LOVE", ids[5:])):
        assert [event["id"] for event in await proxy.events(q=phrase)] == expected


async def test_a_viewer_searches_only_what_it_may_read(start_proxy):
    proxy = await team_proxy(start_proxy)
    for key, text in ((AL, "Secret of Al"), (BO, "Secret of Bo"), (KEY, "Secret of a key")):
        await proxy.ask(question(text), key=key)
    assert (await proxy.ask(question("Secret of Bo"), key=AL)).cache == "hit"
    for route in ("entries", "ledger"):
        assert (await found(proxy, route, AL, q="of bo"))[0] == []
        assert len((await found(proxy, route, KEY, q="secret"))[0]) == 1
    assert [event["preview"] for event in await proxy.events(AL, preview="true")] == [
        "Secret of Al",
        None,
        None,
    ]
    assert len((await found(proxy, "entries", ADMIN, q="secret"))[0]) == 3
    assert (await proxy.send("DELETE", "/entries?q=secret", key=AL)).json == {"deleted": 1}


@pytest.mark.parametrize("phrase", [" ", "x" * 1001])
async def test_a_blank_or_endless_phrase_is_refused(proxy, phrase):
    await proxy.ask()
    for method, path in (("GET", "/entries"), ("DELETE", "/entries"), ("GET", "/ledger")):
        reply = await proxy.send(method, path, params={"q": phrase})
        assert reply.status == 400 and "phrase" in reply.message


async def test_short_signatures(proxy):
    signature = (await proxy.ask()).signature
    await proxy.ask()
    await proxy.ask(question("Other"))
    short = signature[:12].upper()
    assert (await proxy.get(f"/entries/{short}")).json["signature"] == signature
    assert len(await proxy.events(signature=short)) == 2

    twin = replace(miss(scope=(await proxy.events())[0]["scope"]), signature=signature[:12] + "0" * 52)
    await proxy.service.store.append([twin], [entry(twin)])
    refused = await proxy.send("DELETE", f"/entries/{short}")
    assert refused.status == 400 and "more digits" in refused.message
    assert (await proxy.send("DELETE", f"/entries/{signature[:40]}")).json == {"deleted": 1}
    assert (await proxy.get(f"/entries/{signature[:40]}")).status == 404


async def test_one_answer_is_shown_and_deleted_alone(proxy):
    signature, *_ = [(await proxy.ask(session=name)).signature for name in "abc"]
    paid = (await proxy.events(session="b"))[0]
    (answer,) = (await proxy.get(f"/entries/{signature}?miss={paid['id']}")).json["answers"]
    assert "Answer 2" in answer["body"]
    assert (await proxy.send("DELETE", f"/entries/{signature}?id={answer['id']}", key="sk-b")).json[
        "deleted"
    ] == 0
    assert (await proxy.send("DELETE", f"/entries/{signature}?id={answer['id']}")).json["deleted"] == 1
    assert [(await proxy.ask(session=name)).cache for name in "abc"] == ["hit", "miss", "hit"]


async def test_events_are_selected_by_result_and_say_why(proxy, upstream):
    await proxy.ask()
    await proxy.ask()
    for controls in ({"cache": "refresh"}, {"cache": "off"}):
        upstream.reply(answers.chat(""))
        await proxy.ask(**controls)

    async def told(**query):
        return [(event["outcome"], event["reason"], event["judged"]) for event in await proxy.events(**query)]

    stored, empty, off = ("stored", "new", None), ("empty", "refresh", None), ("bypassed", "off", "empty")
    assert await told(kind="miss") == [stored, empty, off]
    assert await told(kind=" HIT") == [(None, None, None)]
    assert await told(outcome="empty") == [empty]
    assert await told(judged="empty") == [off]
    (group,) = (await proxy.get("/bypassed")).json["groups"]
    assert (group["key"], group["misses"], group["costSpentUsd"]) == ("empty", 1, answers.COST)


async def test_the_ledger_command_selects_as_the_route_does(proxy, store_path):
    signature = (await proxy.ask(question("Ada?"))).signature
    for text in ("Ada?", "Other?"):
        await proxy.ask(question(text))
    ids = [event["id"] for event in await proxy.events()]
    for flags, expected in (
        (("--search", "ADA", "--kind", "Hit"), ids[1:2]),
        (("--signature", signature[:8], "--outcome", "stored"), ids[:1]),
    ):
        ran = await runic("ledger", "--store", str(store_path), "--format", "jsonl", *flags)
        assert [json.loads(line)["id"] for line in ran.out.splitlines()] == expected
    ran = await runic("ledger", "--store", str(store_path), "--format", "jsonl", "--session", "defualt")
    assert not ran.out and "Did you mean --session default?" in ran.err


async def test_the_answer_that_holds_a_phrase_comes_before_the_prompts_that_repeat_it(
    proxy, upstream, store_path
):
    upstream.reply(answers.chat("It is Ada."))
    asked = [await proxy.ask(question(text)) for text in ("Who?", "Is Ada right?", "Other", "So it is ADA")]
    expected = [(asked[n].signature, side) for n, side in ((0, "answer"), (3, "prompt"), (1, "prompt"))]
    for limit in (1, 2, 100):
        for route, query in (("entries", {}), ("ledger", {"order": "answers", "preview": "true"})):
            records, _ = await found(proxy, route, q="is ada", limit=limit, **query)
            assert [(one["signature"], one["match"]["in"]) for one in records] == expected
    ran = await runic("entries", "list", "--store", store_path, "--search", "is ada", "--limit", 1)
    assert "answer: It is Ada." in ran.out and "add --after p\n" in ran.out


async def test_turns_are_numbered_through_previous_response_ids(proxy, upstream):
    for n, previous in enumerate((None, "resp_1", "gone", "resp_2"), 1):
        upstream.reply(plain(response(said("Yes.")) | {"id": f"resp_{n}"}))
        await proxy.ask(
            {"model": "m", "input": "And?", "previous_response_id": previous}, path="/v1/responses"
        )
    assert [event["turn"] for event in await proxy.events(preview="true")] == [1, 2, None, 3]
    assert (await proxy.events(preview="true", order="newest", limit=1))[0]["turn"] == 3


async def test_deleting_by_a_phrase_erases_a_command_that_holds_it(proxy, store_path):
    runs = proxy.service.store.runs
    for name, prompt in (("doomed", "Where is Ada?"), ("spared", "Where is Bo?")):
        await runs.save(Run(name, name, 1, ("claude", "-p", prompt)))
    assert (await runic("entries", "delete", "--search", "is ada", "--store", store_path)).status == 0
    assert {run.name: run.command for run in await runs.page(ALL, limit=9)} == {
        "doomed": (),
        "spared": ("claude", "-p", "Where is Bo?"),
    }
