"""Named upstreams, each moved to a mock."""

import json

import pytest

from proxy.decision.controls import Controls
from proxy.decision.decision import Target, decide
from proxy.decision.scope import Caller, key_scope
from proxy.dialects import DIALECTS
from proxy.upstreams import parse_price
from storage.location import Location, opened
from tests import answers
from tests.client import KEY, question, runic
from tests.upstream import STREAM
from tests.vendors import KEYS, LIST_PRICES, FakeVendors, chat_events, generated, sse

GPT = "/via/openai/chat/completions"
GEMINI = "/via/gemini/v1beta/models/gemini-2.5-flash:generateContent"
CONTENTS = {"contents": [{"parts": [{"text": "Hi?"}]}]}
CALLS = {
    "openai": (GPT, question(model="gpt-4o-mini")),
    "anthropic": ("/via/anthropic/v1/messages", question(model="claude-haiku-4-5")),
    "gemini": (GEMINI, CONTENTS),
}


@pytest.fixture
async def upstream():
    async with FakeVendors().serving() as upstream:
        yield upstream


@pytest.fixture
def start(start_proxy, upstream):
    local = {"local": upstream.urls["openai"].replace("openai", "local")}
    return lambda **settings: start_proxy(**{"named_upstreams": upstream.urls | local} | settings)


@pytest.fixture
async def proxy(start):
    return await start()


async def token_with(store_path, budget):
    ran = await runic("token", "create", "ci", "--team", "t", "--budget", budget, "--store", store_path)
    return next(word for word in ran.out.split() if word.startswith("runic_"))


async def test_list_price_totals_equal_a_hand_calculation(proxy, upstream):
    for path, body in CALLS.values():
        assert [(await proxy.ask(body, path=path)).cache for _ in range(3)] == ["miss", "hit", "hit"]
    await proxy.ask()
    summary = await proxy.summary()
    assert summary["listPriceSpentUsd"] == pytest.approx(sum(LIST_PRICES.values()), abs=1e-12)
    assert summary["listPriceSavedUsd"] == pytest.approx(2 * sum(LIST_PRICES.values()), abs=1e-12)
    assert (summary["costSpentUsd"], summary["costSavedUsd"]) == (answers.COST, 0)
    for name, price in LIST_PRICES.items():
        assert (await proxy.summary(upstream=name))["listPriceSpentUsd"] == pytest.approx(price, abs=1e-12)
    assert [call.target for call in upstream.calls[:3]] == [path[4:] for path, _ in CALLS.values()]


async def test_no_entry_is_shared_by_upstreams_models_or_deployments(proxy):
    paths = [GPT, "/api/v1/chat/completions", "/via/local/chat/completions"]
    paths += [f"/via/local/openai/deployments/{name}/chat/completions" for name in "ab"]
    paths += [GEMINI, GEMINI.replace("flash", "pro"), GEMINI.replace("v1beta", "v1")]
    for state in "miss", "hit":
        assert {(await proxy.ask(path=path)).cache for path in paths} == {state}


async def test_what_was_paid_with_a_vendor_as_the_default_still_hits(start, upstream):
    for name, base in ("openai", ""), ("anthropic", "/v1"):
        path, body = CALLS[name]
        before = await start(upstream=upstream.urls[name] + base)
        paid = await before.ask(body, path="/api/v1" + path.removeprefix(f"/via/{name}{base}"))
        again = await (await start()).ask(body, path=path)
        assert (paid.cache, again.cache, again.body) == ("miss", "hit", paid.body)


async def test_a_key_reaches_only_its_own_vendor(proxy, upstream):
    for name, (path, body) in CALLS.items():
        for owner, key in (KEYS | {"openrouter": "sk-or-v1-test"}).items():
            in_query = await proxy.ask(body, path=f"{path}?key={key}", key=None)
            assert {in_query.status, (await proxy.ask(body, path=path, key=key)).status} == {
                200 if owner == name else 401
            }
    assert (await proxy.ask(path=f"{GPT}?api-version=1")).status == 401
    assert len(upstream.calls) == 3


async def test_a_team_key_goes_in_its_vendors_header(start, upstream, store_path):
    token = await token_with(store_path, "5/month")
    proxy = await start(admin_token="admin", named_keys=KEYS)
    for path, body in CALLS.values():
        assert (await proxy.ask(body, path=path, key=token)).status == 200
    names = ("Authorization", "x-api-key", "x-goog-api-key")
    sent = [[call.headers.get(name) for name in names] for call in upstream.calls]
    assert sent == [
        [f"Bearer {KEYS['openai']}", None, None],
        [None, KEYS["anthropic"], None],
        [None, None, KEYS["gemini"]],
    ]
    refused = await proxy.ask(key=token)
    assert (refused.status, "--upstream-key" in refused.message) == (403, True)


@pytest.mark.parametrize("prices", [[], ["acme/small=1,1"]])
async def test_a_budget_counts_list_prices_and_refuses_a_model_with_none(start, store_path, prices):
    token = await token_with(store_path, "0.001/month")
    proxy = await start(admin_token="admin", named_keys={"local": "k"}, prices=dict(map(parse_price, prices)))
    first, second = [
        await proxy.ask(question(text, stream=True), path="/via/local/chat/completions", key=token)
        for text in "ab"
    ]
    assert (first.status, b"usage" in first.body, second.status) == (200, False, 402)
    assert ("spent $0.0012" if prices else "--price") in second.message


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": False}}])
async def test_a_streams_usage_is_booked_and_withheld_from_a_caller_who_did_not_ask(proxy, upstream, options):
    whole = b"".join(chat_events("Hi", usage=True))
    upstream.reply(*(whole[n : n + 7] for n in range(0, len(whole), 7)), headers=STREAM)
    body = question(stream=True, **options)
    replies = [await proxy.ask(body, path=GPT) for _ in range(2)]
    assert [(each.cache, each.body) for each in replies] == [
        (state, b"".join(chat_events("Hi", usage=False))) for state in ("miss", "hit")
    ]
    assert json.loads(upstream.calls[0].body) == body | {"stream_options": {"include_usage": True}}
    summary = await proxy.summary()
    assert (summary["totalSpent"], summary["totalSaved"]) == (1200, 1200)


async def test_other_streams_are_sent_as_they_came(proxy, upstream):
    asking = question(stream=True, stream_options={"include_usage": True})
    assert b"total_tokens" in (await proxy.ask(asking, path=GPT)).body
    await proxy.ask(question(stream=True), path="/via/local/chat/completions")
    assert [call.body for call in upstream.calls] == [
        json.dumps(b).encode() for b in (asking, question(stream=True))
    ]


async def test_a_gemini_stream_is_cached_as_events_and_as_an_array(proxy, upstream):
    path, array = GEMINI.replace(":generate", ":streamGenerate"), json.dumps([generated("Hi")]).encode()
    upstream.reply(array)
    assert [(await proxy.ask(CONTENTS, path=path)).body for _ in range(2)] == [array] * 2
    assert [(await proxy.ask(CONTENTS, path=f"{path}?alt=sse")).cache for _ in range(2)] == ["miss", "hit"]
    zeroed = await proxy.ask(CONTENTS, path=path, usage="zero")
    assert (set(zeroed.json[0]["usageMetadata"].values()), len(upstream.calls)) == ({0}, 2)
    assert {(event["model"], event["upstream"]) for event in await proxy.events()} == {
        ("gemini-2.5-flash", "gemini")
    }


async def test_a_gemini_answer_gets_this_requests_names(proxy, upstream):
    def answer(folder):
        first, last = generated(f"See {folder[:9]}"), generated(f"{folder[9:]}/a.py")
        del first["candidates"][0]["finishReason"]
        last["candidates"][0]["content"]["parts"] += [
            {"functionCall": {"name": "ls", "args": {"at": folder}}}
        ]
        return sse(first, last)

    upstream.reply(*answer("/tmp/job-a1b2"), headers=STREAM)
    path = GEMINI.replace(":generate", ":streamGenerate") + "?alt=sse"
    for folder in "/tmp/job-a1b2", "/tmp/job-c3d4":
        body = {"contents": [{"parts": [{"text": f"Work in {folder}"}]}]}
        reply = await proxy.ask(body, path=path, rename=r"/tmp/job-\w+")
    assert (reply.cache, b"a1b2" in reply.body, reply.body.count(b"/tmp/job-c3d4")) == ("hit", False, 2)


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("anthropic/v1/messages/batches", "messages/batches"),
        ("openai/fine_tuning/jobs", "fine_tuning/jobs"),
        ("gemini/v1beta/cachedContents", "cachedContents"),
        ("gemini/v1beta/models/veo:predictLongRunning", "models/veo:predictLongRunning"),
        ("local/api/chat", "api/chat"),
        ("local/model/acme/converse-stream", "model/acme/converse-stream"),
        ("gemini/v1beta/models/m:countTokens", None),
        ("anthropic/v1/messages/count_tokens", None),
    ],
)
async def test_a_billable_route_leaves_an_event(proxy, path, route):
    assert (await proxy.ask(path=f"/via/{path}")).status == 200
    assert [event["route"] for event in await proxy.events()] == [route] * bool(route)


async def test_what_is_not_served_is_refused_by_name(proxy, upstream):
    for path, word in (
        ("/via/acme/models", "--upstream"),
        (GEMINI[11:], "/via/gemini"),
        ("/api/chat", "Ollama"),
    ):
        reply = await proxy.ask(path=path)
        assert (reply.status, word in reply.message) == (404, True)
    socket = await proxy.get(
        "/via/openai/realtime", headers={"Connection": "Upgrade", "Upgrade": "websocket"}
    )
    signed = await proxy.ask(
        path="/via/local/model/m/invoke", headers={"Authorization": "AWS4-HMAC-SHA256 x"}
    )
    assert (socket.status, signed.status, "Bedrock" in signed.message, upstream.calls) == (426, 400, True, [])


async def test_an_answer_with_a_forgotten_id_is_replaced_at_its_next_use(start, upstream):
    def response(id_):
        return json.dumps(json.loads(answers.good("responses", "Hi")) | {"id": id_}).encode()

    proxy, path, first = await start(), "/via/openai/responses", {"model": "m", "input": "Hi"}
    error = {"message": "Previous response with id 'resp_1' not found.", "param": "previous_response_id"}
    upstream.reply(response("resp_1"), headers={"X-Generation-Id": ""})
    upstream.reply(b'{"error": {"message": "Bad temperature."}}', status=400)
    upstream.reply(json.dumps({"error": error}).encode(), status=400)
    upstream.reply(response("resp_2"))
    await proxy.ask(first, path=path)
    for _ in range(2):
        assert (await proxy.ask(first, path=path)).cache == "hit"
        assert (await proxy.ask(first | {"previous_response_id": "resp_1"}, path=path)).status == 400
    assert (await proxy.ask(first, path=path, cache="only")).json["id"] == "resp_1"
    replies = [await proxy.ask(first, path=path) for _ in range(2)]
    assert [(each.cache, each.json["id"]) for each in replies] == [("miss", "resp_2"), ("hit", "resp_2")]


def scored(*names):
    schema = {"type": "object", "properties": {name: {} for name in names}}
    return question(response_format={"type": "json_schema", "json_schema": {"name": "n", "schema": schema}})


async def test_the_order_of_properties_and_the_project_tell_entries_apart(proxy, upstream):
    asked = [
        (scored("why", "score"), {}),
        (scored("score", "why"), {}),
        (scored("why", "score"), {"OpenAI-Project": "p"}),
    ]
    for _ in asked:
        upstream.reply(answers.chat('{"why": 1, "score": 2}'))
    for state in "miss", "hit":
        replies = [await proxy.ask(body, headers=headers) for body, headers in asked]
        assert ({each.cache for each in replies}, len({each.signature for each in replies})) == ({state}, 1)


async def test_an_entry_from_before_the_order_counted_serves_the_order_that_it_has(
    start, upstream, store_path
):
    target = Target(upstream.url, DIALECTS["chat/completions"], "")
    decision, _ = decide(
        json.dumps(scored("why", "score")).encode(), target, Controls(), Caller(key_scope((KEY.encode(),)))
    )
    async with opened(Location.parse(str(store_path))) as store:
        old = decision.without_order().entry(
            "application/json", answers.chat('{"why": 1, "score": 2}'), 1, None
        )
        await store.append([], [old])
    proxy = await start(offline=True)
    assert [(await proxy.ask(scored(*names))).status for names in (("why", "score"), ("score", "why"))] == [
        200,
        412,
    ]


async def test_two_values_for_one_upstream_are_refused(upstream):
    ran = await runic(
        "serve", "--port", "0", "--store", "memory", *upstream.flags, "--upstream", f"{upstream.url}/2"
    )
    assert (ran.status != 0, "NAME=" in ran.err) == (True, True)
