"""What a caller can ask for in headers, and a server in flags."""

import asyncio
import hashlib
import json

import pytest

from proxy.util.rules import Rules
from tests import answers
from tests.client import CHAT, KEY, question

OFF, REFRESH, HIT = ("bypass", "off"), ("miss", "refresh"), ("hit", None)


def result(reply):
    return reply.cache, reply.reason


def text(reply):
    return reply.json["choices"][0]["message"]["content"]


async def test_an_intent_names_the_decision_and_explicit_params_replace_the_body(proxy, upstream):
    first = await proxy.ask(question("a"), intent="caf%C3%A9", params='{"pr": 482.0, "by": "\\u00e9"}')
    second = await proxy.ask(question("b"), intent="café", params='{"by":"\\u00e9","pr":482}')
    expected = hashlib.sha256('{"intent":"café","params":{"by":"é","pr":482}}'.encode()).hexdigest()
    assert (first.signature, second.cache) == (expected, "hit")
    assert json.loads(upstream.calls[0].body) == question("a")
    other_model = await proxy.ask(question(model="b"), intent="café", params='{"by":"\\u00e9","pr":482}')
    assert (other_model.signature, other_model.cache) == (expected, "miss")


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Runic-Intent": "Chat/Completions"},
        {"X-Runic-Session": "Default"},
        {"X-Runic-Sample": "1"},
        {"X-Runic-Intent": "chat/completions", "X-Runic-Params": json.dumps(question())},
        {"anthropic-beta": "a"},
        {"x-anthropic-beta": "a"},
        {"anthropic-version": "2023-06-01"},
        {"X-OpenRouter-Metadata": "enabled"},
        {"X-OpenRouter-Experimental-Metadata": "enabled"},
        {"X-Provider-API-Keys": "secret"},
    ],
    ids=", ".join,
)
async def test_a_header_keeps_entries_apart(proxy, headers):
    replies = [await proxy.ask(headers=sent) for sent in ({}, headers, {}, headers)]
    assert [(r.cache, text(r)[-1]) for r in replies] == [
        ("miss", "1"),
        ("miss", "2"),
        ("hit", "1"),
        ("hit", "2"),
    ]


async def test_defaults_may_be_spelt_out(proxy):
    await proxy.ask()
    assert (await proxy.ask(intent="chat/completions", session="default", sample=0)).cache == "hit"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"X-Runic-Cache": "off"}, OFF),
        ({"x-runic-cache": " OFF"}, OFF),
        ({"X-Runic-Cache": "Refresh"}, REFRESH),
        ({"X-Runic-Cache": "ONLY"}, HIT),
        ({"Cache-Control": "No-Store, no-transform"}, OFF),
        ({"Cache-Control": "no-cache"}, HIT),
        ({"Cache-Control": "only-if-cached"}, HIT),
        ({"X-OpenRouter-Cache": "False"}, OFF),
        ({"X-OpenRouter-Cache": "true"}, HIT),
        ({"X-OpenRouter-Cache-Clear": "TRUE"}, REFRESH),
        ({"X-Runic-Cache": "refresh", "X-OpenRouter-Cache": "false"}, REFRESH),
        ({"X-Runic-Cache": "only", "Cache-Control": "no-store"}, HIT),
        ({"X-OpenRouter-Cache-Clear": "true", "Cache-Control": "no-store"}, REFRESH),
        ({"X-OpenRouter-Cache": "true", "Cache-Control": "no-store"}, OFF),
        ({"X-Runic-Max-Age": "0"}, ("miss", "too-old")),
        ({"Cache-Control": "Max-Age=0"}, ("miss", "too-old")),
        ({"X-Runic-Max-Age": "60", "Cache-Control": "max-age=0"}, HIT),
    ],
    ids=str,
)
async def test_what_a_header_does_to_a_stored_answer(proxy, headers, expected):
    await proxy.ask()
    await proxy.ask()
    await asyncio.sleep(0.002)  # Ages are whole milliseconds.
    reply, later = await proxy.ask(headers=headers), await proxy.ask()
    assert result(reply) == expected
    assert text(reply) == ("Answer 1" if expected == HIT else "Answer 2")
    assert (later.cache, text(later)) == ("hit", "Answer 2" if expected[0] == "miss" else "Answer 1")


async def test_a_bypass_is_ledgered_and_not_stored(proxy):
    assert [result(await proxy.ask(cache="off")), result(await proxy.ask())] == [OFF, ("miss", "new")]
    assert [event["outcome"] for event in await proxy.events()] == ["bypassed", "stored"]


async def test_a_refresh_replaces_every_form_but_only_with_a_good_answer(proxy, upstream):
    path, forms = "/v1/messages", [question(), question(stream=True)]
    old = [(await proxy.ask(body, path=path)).body for body in forms]
    upstream.reply(answers.good("messages", " "))
    await proxy.ask(path=path, cache="refresh")
    assert [(await proxy.ask(body, path=path)).body for body in forms] == old

    fresh = await proxy.ask(path=path, cache="refresh")
    plain, stream = [await proxy.ask(body, path=path) for body in forms]
    assert (plain.body, stream.cache) == (fresh.body, "miss")


async def test_a_refresh_or_a_later_sample_turns_the_upstreams_cache_off(proxy, upstream):
    for controls in ({"sample": 0}, {"cache": "refresh"}, {"sample": 2}):
        await proxy.ask(**controls)
    assert [call.headers.get("X-OpenRouter-Cache") for call in upstream.calls] == [None, "false", "false"]


async def test_ignore_lists_add_up_and_what_they_name_is_still_sent(start_proxy, upstream):
    def body(n):
        return question(user=n, input=[{"id": n, "text": "t"}], stop=[n, "x"])

    proxy = await start_proxy(rules=Rules(ignore=("/user",)))
    first = await proxy.ask(body(1), ignore="/input/*/id, /stop/0")
    assert (await proxy.ask(body(2), ignore="/stop/0,/input/*/id")).cache == "hit"
    assert json.loads(upstream.calls[0].body) == body(1)
    left = await proxy.ask(question(input=[{"text": "t"}], stop=[None, "x"]))
    assert (left.signature, left.cache) == (first.signature, "miss")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("X-Runic-Intent", ["", "é" * 129, "%ff"]),
        ("X-Runic-Session", ["", "s" * 257, "%c3"]),
        ("X-Runic-Cache", ["", "yes", "off, refresh"]),
        ("X-Runic-Max-Age", ["", "-1", "soon", "1e3"]),
        ("X-Runic-Params", ["", "{", "[1]", '{"a":NaN}']),
        ("X-Runic-Ignore", ["user", "/a~2"]),
        ("X-Runic-Sample", ["", "-1", "1.5", "٣", "9" * 5000]),
        ("X-Runic-Usage", ["", "none"]),
        ("X-Runic-Sesion", ["a"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_header_gets_a_400_that_names_it(proxy, upstream, name, values):
    for value in values:
        reply = await proxy.ask(headers={"X-Runic-Intent": "named", name: value})
        assert (reply.status, name in reply.message) == (400, True), value
    assert not upstream.calls


async def test_explicit_params_need_an_intent(proxy):
    reply = await proxy.ask(params="{}")
    assert (reply.status, "X-Runic-Intent" in reply.message) == (400, True)


@pytest.mark.parametrize(
    ("offline", "headers"),
    [
        (False, {"X-Runic-Cache": "only"}),
        (False, {"Cache-Control": "only-if-cached"}),
        (False, {"X-Runic-Cache": "only", "X-OpenRouter-Cache-Clear": "true"}),
        (True, {}),
        (True, {"X-Runic-Cache": "refresh"}),
    ],
    ids=str,
)
async def test_without_the_upstream_a_request_gets_a_hit_or_a_412(start_proxy, upstream, offline, headers):
    await (await start_proxy()).ask(question(seed=1))
    proxy = await start_proxy(offline=offline)
    assert (await proxy.ask(question(seed=1), headers=headers)).cache == "hit"

    refused = await proxy.ask(question(seed=2), headers=headers)
    assert (refused.status, refused.headers["x-should-retry"]) == (412, "false")
    assert refused.signature in refused.message
    assert "/seed" in refused.message
    assert (await proxy.ask(question(mcp_servers=[{}]), headers=headers)).status == 412
    assert (await proxy.get("/v1/models", headers=headers)).status == 412
    assert (len(upstream.calls), len(await proxy.events())) == (1, 2)


async def test_offline_outranks_a_request_to_bypass(start_proxy, upstream):
    proxy = await start_proxy(offline=True)
    assert ((await proxy.ask(cache="off")).status, upstream.calls) == (412, [])


async def test_a_412_shows_three_differences(proxy):
    names = ("seed", "top_k", "top_p", "temperature")
    await proxy.ask(question(**dict.fromkeys(names, 1)))
    refused = await proxy.ask(question(**dict.fromkeys(names, 2)), cache="only")
    assert sum(f"/{name}: stored 1, sent 2" in refused.message for name in names) == 3
    assert "and 1 more" in refused.message


@pytest.mark.parametrize("by_flag", [False, True])
async def test_zeroed_usage_changes_a_hits_usage_and_nothing_else(start_proxy, by_flag):
    proxy, controls = await start_proxy(zero_hit_usage=by_flag), {} if by_flag else {"usage": "Zero"}
    miss, hit = await proxy.ask(**controls), await proxy.ask(**controls)
    assert miss.json["usage"] == answers.usage()
    assert hit.json == miss.json | {"usage": dict.fromkeys(answers.usage(), 0)}
    streamed = await proxy.ask(question(stream=True), **controls)
    assert b'"total_tokens":0' in streamed.body.replace(b" ", b"")
    assert (await proxy.ask(usage="original")).body == miss.body
    assert (hit.headers["X-Runic-Tokens-Saved"], (await proxy.summary())["totalSaved"]) == ("30", 90)


async def test_a_shared_scope_outlives_a_key_and_refuses_browsers(start_proxy):
    proxy = await start_proxy(scope="mine")
    assert [(await proxy.ask(key=key)).cache for key in (KEY, "rotated", None)] == ["miss", "hit", "hit"]
    assert (await proxy.summary("rotated"))["hits"] == 2
    for method, path in (("POST", CHAT), ("OPTIONS", CHAT), ("GET", "/v1/models"), ("GET", "/summary")):
        assert (await proxy.send(method, path, headers={"Origin": "https://app.example"})).status == 403
    assert (await (await start_proxy(scope="other")).ask()).cache == "miss"


async def test_require_intent_caches_only_named_decisions(start_proxy):
    proxy = await start_proxy(require_intent=True)
    assert [result(await proxy.ask()) for _ in range(2)] == [("bypass", "no-intent")] * 2
    assert [result(await proxy.ask(intent="named")) for _ in range(2)] == [("miss", "new"), HIT]


@pytest.mark.parametrize("keep", [False, True])
async def test_params_are_kept_unless_turned_off(start_proxy, keep):
    proxy = await start_proxy(keep_params=keep)
    miss, hit = await proxy.ask(question("private")), await proxy.ask(question("private"))
    shown = await proxy.get(f"/entries/{miss.signature}")
    assert (hit.cache, shown.status, b"private" in shown.body) == ("hit", 200, keep)
