"""Whose key goes where, and whose answer is whose."""

import asyncio

import pytest

from storage.records import Budget
from tests.admin.test_team import add_token
from tests.client import question
from tests.explain.team import ADMIN

HEADERS = ["x-api-key", "api-key", "X-Goog-Api-Key"]
FOREIGN = {
    "sk-proj-0123456789": "OPENAI_API_KEY",
    f"sk-{'a' * 20}T3BlbkFJ{'b' * 20}": "OPENAI_API_KEY",
    "sk-ant-api03-0123456789": "ANTHROPIC_API_KEY",
    "AIza0123456789": "GEMINI_API_KEY",
}


@pytest.mark.parametrize("header", HEADERS)
async def test_one_value_is_one_scope_in_whichever_header_it_comes(proxy, header):
    replies = [await proxy.ask(key=None, headers=sent) for sent in ({header: "a"}, {header: "b"}, {})]
    assert [reply.cache for reply in replies] == ["miss"] * 3
    assert (await proxy.ask(key="b")).body == replies[1].body
    assert (await proxy.get("/summary", key=None, headers={header: "b"})).json["hits"] == 1


@pytest.fixture
async def tunnels(monkeypatch):
    """Stands where OpenRouter would: a proxy on loopback that notes each connection and closes it."""
    seen = []

    def refuse(reader, writer):
        seen.append(writer)
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield seen


@pytest.mark.parametrize("host", ["openrouter.ai", "eu.openrouter.ai"])
async def test_another_vendors_key_is_never_sent_to_openrouter(tunnels, start_proxy, host):
    proxy = await start_proxy(upstream=f"https://{host}/api/v1")
    for key, variable in FOREIGN.items():
        for reply in (
            await proxy.ask(key=key),
            await proxy.get("/api/v1/models", key=key),
            await proxy.ask(path="/api/v1/messages", key="sk-or-v1-good", headers={"x-api-key": key}),
        ):
            assert (reply.status, variable in reply.message, key in reply.message) == (401, True, False)
    assert tunnels == []
    assert ((await proxy.ask(key="sk-or-v1-good")).status, len(tunnels)) == (502, 1)


async def test_any_key_goes_to_another_upstream(proxy):
    assert [(await proxy.ask(key=key)).status for key in FOREIGN] == [200] * len(FOREIGN)


@pytest.mark.parametrize(
    "other",
    [
        {"X-OpenRouter-Cache": "false"},
        {"X-OpenRouter-Cache-Clear": "true"},
        {"X-Runic-Cache": "off"},
        {"X-Runic-Cache": "refresh"},
    ],
)
async def test_only_if_cached_never_spends_whatever_else_is_sent(proxy, upstream, other):
    headers = {"Cache-Control": "only-if-cached"} | other
    assert (await proxy.ask(question(), headers=headers)).status == 412
    assert (await proxy.get("/api/v1/models", headers=headers)).status == 412
    assert upstream.calls == []


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "model/acme/small"), ("GET", "providers"), ("POST", "messages/count_tokens")]
)
async def test_an_access_token_may_use_the_free_public_routes(start_proxy, upstream, method, path):
    proxy = await start_proxy(admin_token=ADMIN, upstream_key="sk-team")
    token = await add_token(proxy, "cy", budget=Budget(0, 3600))
    assert (await proxy.send(method, f"/v1/{path}?key={token}", key=None)).status == 200
    assert (upstream.calls[0].target, upstream.calls[0].headers["Authorization"]) == (
        f"/api/v1/{path}",
        "Bearer sk-team",
    )
