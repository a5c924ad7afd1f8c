"""The proxy is invisible: what crosses it, and what does not."""

import asyncio
import gzip

import aiohttp
import pytest
from yarl import URL

from tests import answers
from tests.client import CHAT, KEY, question
from tests.upstream import RESET, FakeUpstream

BOTH_KINDS = pytest.mark.parametrize("path", [CHAT, "/api/v1/files"], ids=["cached", "relayed"])
ORIGIN = {"Origin": "https://app.example"}


def verbatim(path):
    return URL(path, encoded=True)


@BOTH_KINDS
async def test_the_upstream_gets_the_callers_bytes_query_and_headers(proxy, upstream, path):
    body, query = b' { "model" : "acme/small",\n"messages":[] } ', "?b=%2f+x&a=&a=%C3%A9"
    passed = {"Authorization": f"Bearer {KEY}", "HTTP-Referer": "https://app.example", "User-Agent": "mine/1"}
    dropped = {"Connection": "x-hop", "X-Hop": "1", "TE": "trailers", "Proxy-Authorization": "Basic eA=="}
    await proxy.ask(body, path=verbatim(path + query), headers=passed | dropped, intent="named")
    (call,) = upstream.calls
    assert (call.target, call.body) == (path + query, body)
    assert {name: call.headers[name] for name in passed} == passed
    assert not [name for name in (*dropped, "X-Runic-Intent") if name in call.headers]
    assert call.headers["Host"] == URL(upstream.url).authority


@BOTH_KINDS
async def test_the_caller_gets_the_upstreams_headers_but_no_cookie(start_proxy, upstream, path):
    proxy = await start_proxy(upstream=upstream.url.replace("127.0.0.1", "localhost"))  # Jars skip addresses.
    passed = {"Retry-After": "7", "X-Generation-Id": "gen-x", "X-RateLimit-Remaining": "0"}
    dropped = {"Set-Cookie": "id=1; Path=/", "Keep-Alive": "timeout=5", "X-Runic-Stale": "true"}
    upstream.reply(b"slow down", status=429, headers=passed | dropped)
    reply = await proxy.ask(path=path)
    assert (reply.status, reply.body) == (429, b"slow down")
    assert {name: reply.headers[name] for name in passed} == passed
    assert not [name for name in dropped if name in reply.headers]
    await proxy.ask(path=path)
    assert "Cookie" not in upstream.calls[1].headers


async def test_a_hit_has_none_of_the_headers_that_go_out_of_date(proxy, upstream):
    dated = {
        "X-RateLimit-Remaining": "9",
        "Date": "Mon, 01 Jan 2001 00:00:00 GMT",
        "X-OpenRouter-Cache-Status": "MISS",
    }
    upstream.reply(answers.chat(), headers=dated)
    miss, hit = await proxy.ask(), await proxy.ask()
    for name, value in dated.items():
        assert miss.headers[name] == value != hit.headers.get(name)


@BOTH_KINDS
async def test_a_redirect_is_relayed_and_not_followed(proxy, upstream, path):
    upstream.reply(status=307, headers={"Location": f"{upstream.url}/moved"})
    reply = await proxy.ask(path=path)
    assert (reply.status, reply.headers["Location"], len(upstream.calls)) == (307, f"{upstream.url}/moved", 1)


@BOTH_KINDS
async def test_length_and_encoding_match_the_bytes_sent(proxy, upstream, path):
    packed = gzip.compress(answers.chat())
    for _ in range(2):
        upstream.reply(
            packed[:20], packed[20:], headers={"Content-Encoding": "gzip", "Content-Length": str(len(packed))}
        )
        reply = await proxy.send(
            "POST", path, question(), headers={"Accept-Encoding": "br"}, auto_decompress=False
        )
        assert (reply.body, reply.headers.get("Content-Encoding")) == (answers.chat(), None)
    assert upstream.calls[0].headers["Accept-Encoding"] == "gzip"


@BOTH_KINDS
async def test_a_call_that_may_have_been_billed_is_not_retried(proxy, upstream, path):
    await proxy.get("/v1/models")  # Clients like to retry on a connection that they have used before.
    upstream.reply(RESET)
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.ask(path=path)
    assert len(upstream.calls) == 2


async def test_every_reply_on_a_model_route_allows_any_origin(proxy, upstream):
    upstream.reply(b"{}", status=500, headers={"Access-Control-Allow-Origin": "https://other.example"})
    replies = [await proxy.ask(body, headers=ORIGIN) for body in (None, None, None, b"{")]
    replies.append(await proxy.get("/models", headers=ORIGIN))
    assert [reply.status for reply in replies] == [500, 200, 200, 400, 200]
    for reply in replies:
        assert reply.headers.getall("Access-Control-Allow-Origin") == ["*"]
        exposed = reply.headers["Access-Control-Expose-Headers"].split(", ")
        assert {"Age", "X-Generation-Id", *(n for n in reply.headers if n.startswith("X-Runic-"))} <= set(
            exposed
        )


async def test_preflights_are_answered_on_model_routes_alone(proxy, upstream):
    wanted = "authorization, x-runic-intent"
    asking = ORIGIN | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": wanted}
    for path in (CHAT, "/messages", "/v1/files", "/models"):
        reply = await proxy.send("OPTIONS", path, key=None, headers=asking)
        allowed = [reply.headers[f"Access-Control-Allow-{name}"] for name in ("Origin", "Methods", "Headers")]
        assert (reply.status, allowed) == (204, ["*", "POST", wanted])
    for method, path in (("OPTIONS", "/summary"), ("GET", "/summary"), ("GET", "/healthz"), ("GET", "/")):
        reply = await proxy.send(method, path, headers=asking)
        assert not [name for name in reply.headers if name.lower().startswith("access-control-")]
    assert not upstream.calls


@pytest.mark.parametrize(
    ("method", "path", "target"),
    [
        *(
            (method, "/v1/keys/a%2Fb?x=1&x=%20", "keys/a%2Fb?x=1&x=%20")
            for method in ("PUT", "PATCH", "DELETE")
        ),
        ("HEAD", "/api/v1/key", "key"),
        ("OPTIONS", "/api/v1/key", "key"),
        ("GET", "/models?q=..", "models?q=.."),
        ("GET", CHAT, "chat/completions"),
        ("POST", "/v1/presets/mine/chat/completions", "presets/mine/chat/completions"),
        ("POST", "/v1/messages/count_tokens", "messages/count_tokens"),
    ],
)
async def test_other_routes_are_relayed_and_neither_cached_nor_ledgered(
    proxy, upstream, method, path, target
):
    body = b"\x00\xff" if method.startswith("P") else None
    for _ in range(2):
        upstream.reply(body or b"")
        reply = await proxy.send(method, verbatim(path), body)
        assert (reply.status, reply.cache, reply.body) == (200, None, body or b"")
    sent = [(call.method, call.target, call.body) for call in upstream.calls]
    assert sent == [(method, f"/api/v1/{target}", body or b"")] * 2
    assert await proxy.events() == []


async def test_a_path_cannot_leave_the_base_and_only_whole_paths_match(proxy, upstream):
    for climb in ("..", "a/../..", "%2e%2E", "..%2f", "%252e%252e", "..%5c", "..;x"):
        assert (await proxy.get(verbatim(f"{proxy.origin}/api/v1/{climb}/admin"))).status == 400, climb
    for path in ("/x/chat/completions", "/api/chat/completions", "/api/v1x/models", "/models/x"):
        assert (await proxy.ask(path=path)).status == 404
    assert not upstream.calls


async def test_the_query_is_part_of_the_entry(proxy):
    assert [(await proxy.ask(path=CHAT + query)).cache for query in ("", "?a=1", "?a=1")] == [
        "miss",
        "miss",
        "hit",
    ]


@pytest.fixture
def remote(monkeypatch):
    """Have the test's upstream count as another machine. Loopback itself is never proxied."""
    monkeypatch.setattr("proxy.http.upstream.is_loopback", lambda _: False)


@pytest.mark.parametrize("exempt", [False, True])
async def test_proxy_variables_are_honoured(start_proxy, upstream, monkeypatch, remote, exempt):
    async with FakeUpstream().serving() as gateway:
        monkeypatch.setenv("http_proxy", str(URL(gateway.url).origin().with_user("me").with_password("hush")))
        monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "localhost")
        proxy = await start_proxy()
        assert [(await proxy.ask(question(text))).cache for text in "ab"] == ["miss"] * 2
    expected = (f"{upstream.url}/chat/completions", URL(upstream.url).authority, "Basic bWU6aHVzaA==")
    seen = [
        (call.target, call.headers["Host"], call.headers["Proxy-Authorization"]) for call in gateway.calls
    ]
    assert seen == [expected] * (0 if exempt else 2)
    assert ["Proxy-Authorization" in call.headers for call in upstream.calls] == [False] * (2 * exempt)


async def test_a_loopback_upstream_is_never_proxied(start_proxy, upstream, monkeypatch):
    async with FakeUpstream().serving() as gateway:
        monkeypatch.setenv("http_proxy", str(URL(gateway.url).origin()))
        monkeypatch.delenv("no_proxy")
        await (await start_proxy()).ask()
    assert (len(gateway.calls), len(upstream.calls)) == (0, 1)


async def test_https_proxy_is_asked_for_a_tunnel_and_never_sees_the_key(
    start_proxy, upstream, monkeypatch, remote
):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as gateway:
        monkeypatch.delenv("https_proxy", raising=False)
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hush@127.0.0.1:{gateway.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "localhost")
        reply = await (await start_proxy(upstream=upstream.url.replace("http", "https"))).ask()
    (head,) = heads
    assert head.startswith(f"CONNECT {URL(upstream.url).authority} ".encode())
    assert (reply.status, KEY.encode() in head, "hush" in reply.message) == (502, False, False)


async def test_an_error_has_the_shape_of_its_routes_api(proxy):
    chat, messages = [await proxy.ask(b'{"a": }', path=path) for path in (CHAT, "/v1/messages")]
    assert chat.json == {"error": {"code": 400, "message": chat.message, "metadata": {"position": 6}}}
    assert messages.json == {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": chat.message},
    }
    assert "column 7" in chat.message
    for reply in (chat, messages):
        assert (reply.status, reply.headers["x-should-retry"]) == (400, "false")
        assert reply.headers["Content-Type"].startswith("application/json")
