import pytest

from proxy.reports import entries
from storage.interfaces import StoreError
from tests.client import KEY, question
from tests.explain.team import ADMIN, AL, BO, team_proxy


async def listed(proxy, key=KEY, **query):
    return (await proxy.get("/entries", key=key, params=query)).json["entries"]


async def deleted(proxy, target, key=KEY):
    return (await proxy.send("DELETE", target, key=key)).json["deleted"]


async def test_an_entry_in_the_list_and_in_full(proxy):
    body = question("half \ud83d", seed=2**70 + 1)
    miss = await proxy.ask(body, intent="plan")
    await proxy.ask(body, intent="plan")
    event, _ = await proxy.events()
    (entry,) = await listed(proxy)
    assert entry == {
        **{
            name: event[name]
            for name in ("signature", "intent", "model", "session", "route", "caller", "scope")
        },
        **{name: event[name] for name in ("upstream", "run", "listPriceUsd", "listPriceKnown")},
        "usageKnown": True,
        "costKnown": True,
        "sample": 0,
        "form": "plain",
        "createdAt": event["timestamp"],
        "age": entry["age"],
        "stale": False,
        "tokensSpent": 30,
        "costUsd": 0.000123,
        "hits": 1,
        "id": entry["id"],
        "missId": event["id"],
        "preview": "half ?",
    }
    shown = (await proxy.get(f"/entries/{miss.signature.upper()}")).json
    (answer,) = shown["answers"]
    assert (shown["params"], shown["hits"], shown["answersLeftOut"]) == (body, 1, 0)
    assert (answer["body"], answer["contentType"]) == (miss.body.decode(), "application/json")


async def test_pages_and_filters(start_proxy):
    proxy = await start_proxy(stale_after_s=-1)
    asked = [
        (await proxy.ask(question(model=f"m{n}"), intent=f"i{n}", session=f"s{n}")).signature
        for n in range(4)
    ]
    first = (await proxy.get("/entries?limit=2")).json
    second = (await proxy.get(f"/entries?limit=2&after={first['next']}")).json
    assert [entry["signature"] for entry in first["entries"] + second["entries"]] == asked[::-1]
    assert second["next"] is None and first["entries"][0]["stale"]
    for query in (
        {"intent": "i1"},
        {"model": "m1"},
        {"session": "s1", "since": "1h", "before": "2999-01-01"},
    ):
        assert [entry["signature"] for entry in await listed(proxy, **query)] == [asked[1]]
    for query in ({"before": "1h"}, {"until": "1h", "before": "2999-01-01"}, {"caller": "al"}):
        assert await listed(proxy, **query) == []


@pytest.mark.parametrize(("limit", "value", "shown"), [("SHOWN_ANSWERS", 2, 2), ("SHOWN_ANSWER_BYTES", 1, 1)])
async def test_answers_past_a_bound_are_left_out_and_counted(proxy, monkeypatch, limit, value, shown):
    monkeypatch.setattr(entries, limit, value)
    for sample in (0, 0, 1, 2, 2):
        signature = (await proxy.ask(sample=sample)).signature
    decision = (await proxy.get(f"/entries/{signature}")).json
    assert [answer["sample"] for answer in decision["answers"]] == [2, 1][:shown]
    assert (decision["answersLeftOut"], decision["hits"]) == (3 - shown, 2)


async def test_a_delete_takes_every_form_at_once_and_leaves_the_ledger(proxy, store_path, upstream):
    messages = {"path": "/v1/messages"}
    for options in ({}, {}, {"sample": 1}, {"session": "b"}):
        signature = (await proxy.ask(question("Secret?"), **messages, **options)).signature
    await proxy.ask(question("Secret?", stream=True), **messages)
    events = await proxy.events()
    assert await deleted(proxy, f"/entries/{signature}") == 4
    assert await proxy.events() == events
    assert not any(b"Answer 1" in file.read_bytes() for file in store_path.parent.iterdir())
    assert (await proxy.get(f"/entries/{signature}")).status == 404
    assert await deleted(proxy, f"/entries/{signature}") == 0
    assert (await proxy.ask(question("Secret?"), **messages)).cache == "miss"


async def test_a_delete_by_filter(proxy):
    for name in "abcd":
        await proxy.ask(question(model=name), intent=name, session=name)
    queries = ("before=1h", "intent=a", "model=b&all=false", "session=c&all=true", "all=TRUE")
    assert [await deleted(proxy, f"/entries?{query}") for query in queries] == [0, 1, 1, 1, 1]


async def test_a_delete_that_fails_part_of_the_way_still_holds(proxy, monkeypatch):
    async def delete_and_fail(where):
        await delete(where)
        raise StoreError("the log is busy")

    await proxy.ask()
    await proxy.ask()
    delete = proxy.service.store.entries.delete
    monkeypatch.setattr(proxy.service.store.entries, "delete", delete_and_fail)
    assert (await proxy.send("DELETE", "/entries?all=true")).status == 503
    assert (await proxy.ask()).cache == "miss"


async def test_a_delete_forgets_the_matching_refused_prompts_and_no_others(proxy):
    askers = [(KEY, "a"), (KEY, "b"), ("other", "a")]
    refused = [(await proxy.ask(key=key, intent=intent, cache="only")).signature for key, intent in askers]
    await deleted(proxy, "/entries?intent=a")
    statuses = [
        (await proxy.get(f"/explain/{s}", key=key)).status
        for s, (key, _) in zip(refused, askers, strict=True)
    ]
    assert statuses == [404, 200, 200]


async def test_bad_requests_change_nothing(proxy):
    signature = (await proxy.ask()).signature
    deletes = ("", "?all=false", "?all=yes", "?intent=", "?intnet=a", "?before=soon", "?all=true&limit=1")
    tails = (f"/{signature[:5]}", *(f"/{signature}?{query}" for query in ("scope=", "intent=a", "miss=x")))
    for target in deletes + tails:
        assert (await proxy.send("DELETE", f"/entries{target}")).status == 400, target
    for target in ("?limit=0", "?limit=1001", "?after=x", "?since=soon", "?all=true", *tails):
        assert (await proxy.get(f"/entries{target}")).status == 400, target
    foreign = await proxy.send("DELETE", "/entries?all=true", headers={"Origin": "https://elsewhere.example"})
    assert foreign.status == 403
    assert (await proxy.ask()).cache == "hit"


async def test_a_key_has_its_own_scope_and_the_admin_has_all(start_proxy):
    proxy = await team_proxy(start_proxy)
    path = "/entries/" + (await proxy.ask()).signature
    await proxy.ask(key="other")
    (theirs,) = await listed(proxy, "other")
    narrowed = f"{path}?scope={theirs['scope']}"
    assert [len(await listed(proxy, key)) for key in (KEY, "third", ADMIN)] == [1, 0, 2]
    assert [len((await proxy.get(target, key=ADMIN)).json["answers"]) for target in (path, narrowed)] == [
        2,
        1,
    ]
    assert ((await proxy.get(narrowed)).status, await deleted(proxy, narrowed)) == (404, 0)
    assert (await proxy.get(path, key=None)).status == 401
    assert await deleted(proxy, "/entries?all=true", "third") == 0
    assert await deleted(proxy, narrowed, ADMIN) == 1
    assert [(await proxy.ask(key=key)).cache for key in (KEY, "other")] == ["hit", "miss"]


async def test_a_member_has_only_what_it_paid_for(start_proxy):
    proxy = await team_proxy(start_proxy)
    path = "/entries/" + (await proxy.ask(key=AL)).signature
    await proxy.ask(question("Mine?"), key=BO)
    assert [entry["caller"] for entry in await listed(proxy, BO)] == ["bo"]
    assert await listed(proxy, BO, caller="al") == []
    assert [(await proxy.get(path, key=key)).status for key in (AL, BO)] == [200, 404]
    assert [
        await deleted(proxy, target, BO) for target in (path, "/entries?caller=al", "/entries?all=true")
    ] == [0, 0, 1]
    assert (await proxy.ask(key=BO)).cache == "hit"
