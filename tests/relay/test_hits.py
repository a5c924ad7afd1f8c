"""Pay once, on every cached route."""

import asyncio
import gzip
import json
import zlib

import pytest

from storage.interfaces import StoreError
from storage.packing import zstd
from tests import answers
from tests.client import CHAT, KEY, question
from tests.upstream import STREAM

FORMS = [(route, stream) for route in answers.ROUTES for stream in (False, True)]


@pytest.mark.parametrize("store", ["memory", None])
@pytest.mark.parametrize(("route", "stream"), FORMS)
async def test_a_miss_and_then_an_equal_hit(start_proxy, store_path, upstream, store, route, stream):
    proxy = await start_proxy(store or store_path)
    body = question(stream=stream)
    miss = await proxy.ask(body, path=f"/api/v1/{route}")
    hits = [await proxy.ask(body, path=prefix + route) for prefix in ("/api/v1/", "/v1/", "/")]

    assert (miss.status, miss.cache, miss.reason) == (200, "miss", "new")
    assert [(call.target, json.loads(call.body)) for call in upstream.calls] == [(f"/api/v1/{route}", body)]
    for hit in hits:
        assert (hit.status, hit.cache, hit.reason, hit.body) == (200, "hit", None, miss.body)
        for name in ("Content-Type", "X-Generation-Id", "X-Runic-Signature"):
            assert hit.headers[name] == miss.headers[name]
        assert (hit.headers["X-Runic-Tokens-Saved"], hit.headers["X-Runic-Cost-Saved"]) == ("30", "0.000123")
    summary = await proxy.summary()
    assert (summary["totalSpent"], summary["totalSaved"], summary["costSavedUsd"]) == (30, 90, 0.000369)


@pytest.mark.parametrize(
    ("encode", "encoding"),
    [
        (lambda text: json.dumps(json.loads(text), sort_keys=True, indent=2).encode(), None),
        (lambda text: b"\xef\xbb\xbf" + text + b"\r\n", None),
        (gzip.compress, "GZIP"),
        (zlib.compress, "deflate"),
        (zstd.compress, "zstd"),
    ],
)
async def test_another_spelling_of_a_body_is_the_same_decision(proxy, upstream, encode, encoding):
    text = json.dumps(question("half an emoji \ud83d", temperature=1.0)).encode()
    first = await proxy.ask(encode(text), headers={"Content-Encoding": encoding} if encoding else {})
    second = await proxy.ask(text.replace(b"1.0", b"1"))
    assert (first.cache, second.cache) == ("miss", "hit")
    assert json.loads(upstream.calls[0].body) == json.loads(text)
    assert "Content-Encoding" not in upstream.calls[0].headers


async def test_entries_are_private_to_their_key(proxy, store_path):
    assert [(await proxy.ask(key=key)).cache for key in (KEY, "other", None)] == ["miss"] * 3
    assert (await proxy.ask(key=None, headers={"x-api-key": KEY})).cache == "hit"
    assert (await proxy.ask(key=None)).cache == "hit"
    assert not any(KEY.encode() in file.read_bytes() for file in store_path.parent.iterdir())


async def test_an_entry_in_use_is_served_while_the_store_cannot_be_read(proxy, monkeypatch):
    async def unreadable(keys):
        raise StoreError("the disk is gone")

    miss, _ = await proxy.ask(), await proxy.ask()
    monkeypatch.setattr(proxy.service.store, "get", unreadable)
    hit = await proxy.ask(headers={"X-Request-Id": "varies"})
    assert (hit.cache, hit.body) == ("hit", miss.body)


async def test_entries_outlive_the_process_and_staleness_is_only_advice(start_proxy, upstream):
    first = await start_proxy()
    miss = await first.ask()
    fresh, stale = await first.ask(), await (await start_proxy(stale_after_s=-1)).ask()
    assert (fresh.headers["X-Runic-Stale"], stale.headers["X-Runic-Stale"]) == ("false", "true")
    assert fresh.headers["Age"].isdigit()
    assert (stale.cache, stale.body, len(upstream.calls)) == ("hit", miss.body, 1)


@pytest.mark.parametrize(
    ("answer", "asked", "outcome", "tokens"),
    [
        ([b'{"error": {"code": 502, "message": "down"}}'], {}, "error", 0),
        ([b"<html>"], {}, "incomplete", 0),
        (answers.chat_stream()[:-2], {"stream": True}, "incomplete", 0),
        ([answers.chat(finish="content_filter")], {}, "filtered", 30),
        ([answers.chat(" \n")], {}, "empty", 30),
        ([answers.chat('{"a":')], {"response_format": {"type": "json_object"}}, "broken-json", 30),
    ],
)
async def test_a_bad_answer_is_relayed_and_ledgered_but_not_stored(
    proxy, upstream, answer, asked, outcome, tokens
):
    upstream.reply(*answer, headers=STREAM if asked.get("stream") else {})
    bad, retry = await proxy.ask(question(**asked)), await proxy.ask(question(**asked))
    assert (bad.body, retry.cache) == (b"".join(answer), "miss")
    event = (await proxy.events())[0]
    assert (event["outcome"], event["tokensSpent"], event["usageKnown"]) == (outcome, tokens, tokens > 0)


async def test_another_status_is_relayed_with_no_event(proxy, upstream):
    upstream.reply(b'{"error":{}}', status=429, headers={"Retry-After": "7"})
    reply = await proxy.ask()
    assert (reply.status, reply.body, reply.headers["Retry-After"], reply.cache) == (
        429,
        b'{"error":{}}',
        "7",
        "miss",
    )
    assert await proxy.events() == []


async def test_a_cut_answer_is_stored_only_if_its_limit_is_in_the_signature(proxy, upstream):
    for most, controls in ((1, {}), (2, {"ignore": "/max_tokens"})):
        upstream.reply(answers.chat(finish="length"))
        await proxy.ask(question(max_tokens=most), **controls)
    assert [event["outcome"] for event in await proxy.events()] == ["stored", "truncated"]


async def test_tools_that_act_bypass_the_cache(proxy):
    acting = question(tools=[{"type": "openrouter:shell"}])
    named_alike = question(tools=[{"type": "function", "function": {"name": "mcp"}}])
    replies = [await proxy.ask(body) for body in (acting, acting, named_alike, named_alike)]
    assert [reply.cache for reply in replies] == ["bypass", "bypass", "miss", "hit"]
    assert replies[0].reason == "side-effects"
    assert (await proxy.events())[0]["outcome"] == "bypassed"


@pytest.mark.parametrize("paid_as_stream", [True, False])
async def test_a_chat_answer_serves_the_other_form(proxy, upstream, paid_as_stream):
    await proxy.ask(question(stream=paid_as_stream))
    other = await proxy.ask(question(stream=not paid_as_stream))
    assert (other.cache, other.headers["X-Runic-Tokens-Saved"], len(upstream.calls)) == ("hit", "30", 1)
    if paid_as_stream:
        assert other.json["choices"][0]["message"]["content"] == "Answer 1"
    else:
        assert other.headers["Content-Type"] == "text/event-stream"
        assert b"Answer 1" in other.body and other.body.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("route", "paid_as_stream", "result"),
    [("responses", True, "hit"), ("responses", False, "miss"), ("messages", True, "miss")],
)
async def test_which_other_forms_are_shared(proxy, route, paid_as_stream, result):
    await proxy.ask(question(stream=paid_as_stream), path=f"/{route}")
    assert (await proxy.ask(question(stream=not paid_as_stream), path=f"/{route}")).cache == result


async def test_a_conversion_that_would_lose_something_is_a_miss(proxy, upstream):
    frames = [frame.replace(b'"role"', b'"novelty": "x", "role"') for frame in answers.chat_stream()]
    upstream.reply(*frames, headers=STREAM)
    results = [(await proxy.ask(question(stream=stream))).cache for stream in (True, False, True, False)]
    assert results == ["miss", "miss", "hit", "hit"]


@pytest.mark.parametrize(
    ("version", "asked", "replies"), [("1.1", "keep-alive", 2), ("1.1", "close", 1), ("1.0", "keep-alive", 1)]
)
async def test_a_hit_keeps_its_connection_or_says_that_it_closes(proxy, version, asked, replies):
    miss, body = await proxy.ask(key=None), json.dumps(question()).encode()

    def request(connection):
        head = f"POST {CHAT} HTTP/{version}\r\nHost: x\r\nConnection: {connection}\r\n"
        return head.encode() + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)

    reader, writer = await asyncio.open_connection("127.0.0.1", int(proxy.origin.rpartition(":")[2]))
    writer.write(request(asked) + request("close") * (replies - 1))
    received = await reader.read()
    writer.close()
    assert received.count(b"\r\n\r\n" + miss.body) == replies
    assert received.count(b"Connection: close") == 1
