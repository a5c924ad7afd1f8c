import asyncio
import gzip
import hashlib
import json

import pytest

from proxy import limits
from proxy.cache.health import WRITE
from tests.client import KEY, question, runic_headers
from tests.explain.team import ADMIN, AL, BO, team_proxy

DECISION = {"intent": "plan", "params": {"pr": 482, "stream": True}}
STORED = DECISION | {"artifact": {"z": 1, "a": 2}, "tokensSpent": 70}


async def post(proxy, action, body, *, key=KEY, headers=None, **controls):
    headers = runic_headers(**controls) | (headers or {})
    return await proxy.send("POST", f"/decisions/{action}", body, key=key, headers=headers)


async def look(proxy, **options):
    return (await post(proxy, "lookup", DECISION, **options)).json


@pytest.mark.parametrize("store", ["memory", None])
async def test_a_miss_a_store_and_a_hit(start_proxy, store_path, store):
    proxy = await start_proxy(store or store_path)
    signature = hashlib.sha256(json.dumps(DECISION, separators=(",", ":")).encode()).hexdigest()
    assert await look(proxy) == {"hit": False, "signature": signature}
    assert await proxy.events() == []
    assert (await post(proxy, "store", STORED | {"costUsd": 0.1})).json == {"signature": signature}
    found = await look(proxy)

    miss, hit = await proxy.events()
    assert found == {
        "hit": True,
        "signature": signature,
        "artifact": {"z": 1, "a": 2},
        "tokensSpent": 70,
        "stale": False,
        "createdAt": miss["timestamp"],
    }
    assert list(found["artifact"]) == ["z", "a"]
    assert (miss["outcome"], miss["route"], hit["missId"], hit["costUsd"]) == (
        "stored",
        "decisions",
        miss["id"],
        0.1,
    )
    assert b"runic_tokens_saved_total 70.0" in (await proxy.get("/metrics", key=None)).body


@pytest.mark.parametrize("artifact", [None, False, 0, "", [], 1.0, 2**70 + 1, {"\ud83d": "\\\ud83d é\0"}])
async def test_any_json_comes_back_as_it_was(start_proxy, proxy, artifact):
    await post(proxy, "store", STORED | {"artifact": artifact})
    found = await look(await start_proxy(stale_after_s=-1))
    assert (json.dumps(found["artifact"]), found["stale"]) == (json.dumps(artifact), True)


async def test_storing_again_replaces_and_the_ledger_keeps_both(proxy):
    for number in (1, 2):
        await post(proxy, "store", STORED | {"artifact": number, "tokensSpent": float(number)})
        assert (await look(proxy))["artifact"] == number
    summary = await proxy.summary()
    assert (summary["totalSpent"], summary["totalSaved"], summary["unknownCost"]) == (3, 3, 2)


async def test_of_rival_stores_one_stays(proxy):
    await asyncio.gather(
        *(post(proxy, "store", STORED | {"artifact": n, "tokensSpent": n}) for n in range(20))
    )
    found = await look(proxy)
    assert found["artifact"] == found["tokensSpent"]
    assert len((await proxy.get("/entries")).json["entries"]) == 1


async def test_sessions_samples_ages_and_scopes_keep_artifacts_apart(proxy):
    await post(proxy, "store", STORED, session="a")
    assert (await look(proxy, session="a", max_age=60, cache="only"))["hit"]
    for options in ({"session": "b"}, {"sample": 1}, {"max_age": 0}, {"key": "other"}, {"key": None}):
        assert not (await look(proxy, **{"session": "a"} | options))["hit"]


async def test_artifacts_and_model_answers_never_serve_each_other(proxy):
    stored = await post(proxy, "store", STORED | {"intent": "chat/completions", "params": question()})
    asked = await proxy.ask()
    assert (asked.cache, asked.signature) == ("miss", stored.json["signature"])
    await proxy.ask(intent="plan", params=json.dumps(DECISION["params"]))
    assert not (await look(proxy))["hit"]


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("intent", [..., None, "", 1, "x" * 257, "\ud83d"]),
        ("params", [..., None, [], "x"]),
        ("artifact", [...]),
        ("tokensSpent", [..., None, -1, 1.5, "1", True, 10**9 + 1, 10**400]),
        ("costUsd", [-0.01, "1", False, 10_000.01]),
        ("costUSD", [1]),
    ],
)
async def test_a_bad_field_is_named(proxy, field, values):
    for value in values:
        body = {name: item for name, item in (STORED | {field: value}).items() if item is not ...}
        for action in ("store", "lookup") if field in DECISION else ("store",):
            reply = await post(proxy, action, body)
            assert (reply.status, field in reply.message) == (400, True), value
    assert await proxy.events() == []


async def test_bodies_at_and_past_the_limits(proxy, monkeypatch):
    def storing(artifact):
        return b'{"intent":"a","params":{},"tokensSpent":1000000000,"costUsd":10000,"artifact":%b}' % artifact

    for body in (b"", b"[]", storing(b"NaN"), storing(b"1e999"), storing(b"[" * 201 + b"]" * 201)):
        assert (await post(proxy, "store", body)).status == 400
    packed = gzip.compress(b"\xef\xbb\xbf" + storing(b"1"))
    assert (await post(proxy, "store", packed, headers={"Content-Encoding": "gzip"})).status == 200
    monkeypatch.setattr(limits, "MAX_ENTRY_BYTES", 4)
    assert (await post(proxy, "store", storing(b"12345"))).status == 413


@pytest.mark.parametrize(
    "controls",
    [
        {"intent": "x"},
        {"ignore": "/pr"},
        {"usage": "zero"},
        {"cache": "off"},
        {"sample": "x"},
        {"sesion": "a"},
    ],
)
async def test_a_header_that_cannot_be_honoured_is_refused(proxy, controls):
    for action in ("lookup", "store"):
        reply = await post(proxy, action, STORED, **controls)
        assert (reply.status, next(iter(runic_headers(**controls))) in reply.message) == (400, True)


async def test_off_loopback_only_trusted_callers_store(start_proxy):
    proxy = await team_proxy(start_proxy, host="0.0.0.0")
    statuses = [(await post(proxy, "store", STORED, key=key)).status for key in (None, KEY, AL)]
    assert statuses == [401, 403, 200]
    assert [(await look(proxy, key=key))["hit"] for key in (KEY, ADMIN, BO)] == [False, False, True]
    assert (await post(proxy, "store", STORED, key=ADMIN)).status == 200


async def test_a_member_cannot_lower_its_spend(start_proxy):
    proxy = await team_proxy(start_proxy)
    for cost in (2, 0, -2):
        await post(proxy, "store", STORED | {"costUsd": cost}, key=AL)
    await proxy.send("DELETE", "/entries?all=true", key=AL)
    assert (await proxy.summary(AL, caller="al"))["costSpentUsd"] == 2


async def test_no_answer_without_room_for_its_event(proxy, monkeypatch):
    await post(proxy, "store", STORED)
    monkeypatch.setattr(limits, "MAX_QUEUED_EVENTS", 0)
    proxy.service.cache.health.fail(WRITE, "the disk is full")
    assert [(await post(proxy, action, STORED)).status for action in ("lookup", "store")] == [503, 503]
    assert len(await proxy.events()) == 1


async def test_params_are_not_kept_when_the_server_keeps_none(start_proxy):
    proxy = await start_proxy(keep_params=False)
    signature = (await post(proxy, "store", STORED)).json["signature"]
    assert (await proxy.get(f"/entries/{signature}")).json["params"] is None
