"""Access tokens: one upstream key, one cache for each team, and budgets."""

import asyncio
import json

import pytest
from yarl import URL

from proxy.decision.scope import token_digest
from proxy.util.units import now_ms
from storage.records import AccessToken, Budget
from tests.client import CHAT, KEY, question, until
from tests.explain.team import ADMIN, AL, BO, team_proxy
from tests.records import miss


@pytest.fixture
async def proxy(start_proxy):
    return await team_proxy(start_proxy)


async def add_token(proxy, name, team="acme", budget=None):
    secret = f"runic_{name}"
    await proxy.service.store.tokens.add(AccessToken(token_digest(secret.encode()), name, team, 0, budget))
    return secret


async def test_only_a_token_uses_the_upstream_key_and_it_never_goes_upstream(proxy, upstream):
    await proxy.ask(key=AL)
    await proxy.ask(path="/v1/messages", key=None, headers={"x-api-key": AL})
    await proxy.ask(question("both"), key=KEY, headers={"x-api-key": AL})
    await proxy.get("/models", key=AL)
    await proxy.ask(key=KEY)
    await proxy.ask(key=None)
    sent = [call.headers.get("Authorization") for call in upstream.calls]
    assert sent == ["Bearer sk-team"] * 4 + [f"Bearer {KEY}", None]
    assert not [call for call in upstream.calls if AL in str(call.headers)]


async def test_a_team_shares_its_hits_and_totals_with_nobody_else(proxy):
    rival = await add_token(proxy, "cy", team="rival")
    results = [(await proxy.ask(key=key)).cache for key in (AL, BO, rival, "sk-team", "acme")]
    assert results == ["miss", "hit", "miss", "miss", "miss"]
    groups = (await proxy.summary(BO, by="caller"))["groups"]
    assert [(g["key"], g["totalSpent"], g["totalSaved"]) for g in groups] == [("al", 30, 0), ("bo", 0, 30)]
    assert [(await proxy.summary(key))["misses"] for key in (rival, ADMIN)] == [1, 4]


async def test_a_member_lists_explains_and_deletes_only_what_it_paid_for(proxy):
    signature = (await proxy.ask(question("private"), key=AL)).signature
    for path in (f"/entries/{signature}", f"/explain/{signature}"):
        assert [(await proxy.get(path, key=key)).status for key in (AL, BO)] == [200, 404]
    for path in ("/entries", "/entries?caller=al"):
        assert signature.encode() not in (await proxy.get(path, key=BO)).body
    assert "private" not in (await proxy.ask(question("privy"), key=BO, cache="only")).message
    for path in (f"/entries/{signature}", "/entries?all=true", "/entries?caller=al"):
        await proxy.send("DELETE", path, key=BO)
    assert (await proxy.ask(question("private"), key=BO)).cache == "hit"


async def test_other_routes_and_tools_that_act_get_403(proxy, upstream):
    for method, path in (
        ("GET", "/v1/keys"),
        ("POST", "/v1/models"),
        ("GET", "/v1/models/user"),
        ("GET", CHAT),
        ("POST", "/v1/images"),
    ):
        assert (await proxy.send(method, path, key=AL)).status == 403
    nested = {"type": "openrouter:subagent", "parameters": {"tools": [{"type": "openrouter:files"}]}}
    for fields in (
        {"tools": [{"type": "openrouter:shell"}]},
        {"tools": [{"type": "code_execution_20250825"}]},
        {"tools": [nested]},
        {"mcp_servers": [{}]},
        {"background": True},
        {"conversation": "c"},
    ):
        for controls in ({}, {"cache": "off"}, {"intent": "i", "params": "{}"}, {"ignore": "/*"}):
            assert (await proxy.ask(question(**fields), key=AL, **controls)).status == 403
    assert not upstream.calls


async def test_without_an_upstream_key_a_token_gets_hits_alone(proxy, start_proxy):
    await proxy.ask(key=AL)
    keyless = await start_proxy()
    refused = await keyless.ask(question("new"), key=AL)
    assert (refused.status, "--upstream-key" in refused.message) == (403, True)
    assert (await keyless.ask(key=AL)).cache == "hit"


async def test_a_spent_budget_stops_misses_and_not_hits(proxy, upstream):
    token = await add_token(proxy, "cy", budget=Budget(2 * 123_000, 3600))
    await proxy.service.store.append(
        [
            miss(cost=10**9, scope="team:acme", caller="cy", at=now_ms() - 3_601_000),
            miss(cost=10**9, scope="team:another", caller="cy", at=now_ms()),
        ]
    )
    assert [(await proxy.ask(question(text), key=token)).status for text in "aabc"] == [200, 200, 200, 402]
    for mode in ("off", "refresh"):
        refused = await proxy.ask(question("a"), key=token, cache=mode)
        assert (refused.status, "$0.000246" in refused.message) == (402, True)
    assert len(upstream.calls) == 2
    assert [(await proxy.ask(question("c"), key=key)).cache for key in (AL, token)] == ["miss", "hit"]


async def test_an_unknown_or_revoked_token_gets_401_within_a_second(proxy, upstream):
    assert [(await proxy.ask(key=AL)).cache for _ in range(3)] == ["miss", "hit", "hit"]
    await proxy.service.store.tokens.revoke("al", now_ms())
    await asyncio.sleep(1)  # The promise itself.
    for key in (AL, "runic_unknown"):
        replies = [
            await proxy.ask(key=key),
            *[await proxy.get(path, key=key) for path in ("/models", "/summary")],
        ]
        assert [reply.status for reply in replies] == [401] * 3
    assert ((await proxy.ask(key=BO)).cache, len(upstream.calls)) == ("hit", 1)


async def test_a_revoked_token_gets_nothing_for_requests_that_come_at_once(proxy, upstream):
    await asyncio.gather(*(proxy.ask(key=AL) for _ in range(30)))  # Their connections stay open.
    await proxy.service.store.tokens.revoke("al", now_ms())
    await asyncio.sleep(1)
    replies = await asyncio.gather(*(proxy.ask(question(str(n % 15)), key=AL) for n in range(30)))
    assert ({reply.status for reply in replies}, len(upstream.calls)) == ({401}, 1)


async def test_a_token_that_is_revoked_while_its_body_arrives_spends_nothing(proxy, upstream):
    async def slowly():
        yield b" "
        await until(lambda: proxy.service.admission.requests)
        await proxy.service.store.tokens.revoke("al", now_ms())
        await asyncio.sleep(1)
        yield json.dumps(question()).encode()

    await proxy.get("/whoami", key=AL)
    assert ((await proxy.ask(slowly(), key=AL)).status, upstream.calls) == (401, [])


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("models/count", 200),
        ("models/acme/small-2.5:free/endpoints", 200),
        ("embeddings/models", 200),
        ("audio/speech/models/acme/voice", 200),
        ("models/acme/..%2F..%2Fkeys", 400),
        ("models/x/%6beys", 403),
        ("videos/job-1", 403),
        ("generation", 403),
    ],
)
async def test_a_token_reads_the_lists_of_models_and_no_other(proxy, path, status):
    assert (await proxy.get(URL(f"/v1/{path}", encoded=True), key=AL)).status == status
