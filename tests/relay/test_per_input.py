"""Embeddings, input by input."""

import asyncio
import base64
import json
import struct
import zlib

import openai
import pytest

from tests import answers
from tests.client import KEY, until
from tests.relay.test_flights import outcomes
from tests.upstream import FakeUpstream

PATH = "/api/v1/embeddings"
NANO_USD_PER_TOKEN = 20


def vector_of(item):
    return [0.5, float(zlib.crc32(json.dumps(item).encode()) % 2**20)]


def items_of(value):
    return [value] if isinstance(value, str) or isinstance(value[0], int) else value


class Embedder(FakeUpstream):
    """Bills a token for each character, and answers backwards."""

    def __init__(self):
        super().__init__()
        self.open = asyncio.Event()
        self.open.set()

    @property
    def batches(self):
        return [json.loads(call.body)["input"] for call in self.calls]

    def _unscripted(self, request, call):
        asked, data = json.loads(call.body), []
        items = items_of(asked["input"])
        for index, item in enumerate(items):
            vector = vector_of(item)
            if asked.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack("<2f", *vector)).decode()
            data.insert(0, {"object": "embedding", "index": index, "embedding": vector})
        tokens = sum(map(len, items))
        usage = {"prompt_tokens": tokens, "total_tokens": tokens, "cost": tokens * NANO_USD_PER_TOKEN / 1e9}
        body = {"object": "list", "model": asked["model"], "data": data, "usage": usage}
        return [b"\n ", self.open, json.dumps(body).encode()], 200, {}, None


@pytest.fixture
async def upstream():
    async with Embedder().serving() as upstream:
        yield upstream


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(per_input=True)


async def embed(proxy, value, fields=None, **controls):
    """A reply that is checked, if it is a 200, to hold each input's own vector."""
    reply = await proxy.ask({"model": "acme/embed", "input": value} | (fields or {}), path=PATH, **controls)
    if reply.status == 200 and "data" in reply.json:
        data = sorted(reply.json["data"], key=lambda item: item["index"])
        assert [item["embedding"] for item in data] == list(map(vector_of, items_of(value)))
        assert reused(reply) is None or [item["index"] for item in reply.json["data"]] == list(
            range(len(data))
        )
    return reply


def reused(reply):
    count = reply.headers.get("X-Runic-Inputs-Reused")
    return count and int(count)


async def totals(proxy, *names):
    summary = await proxy.summary()
    return tuple(summary[name] for name in names)


async def test_a_shifted_batch_pays_for_its_new_inputs_alone(proxy, upstream):
    await embed(proxy, ["a", "bb", "cccc"])
    reply = await embed(proxy, ["new", "cccc", "new", "a", "other"])
    assert upstream.batches == [["a", "bb", "cccc"], ["new", "other"]]
    assert (reply.cache, reply.reason, reused(reply), reply.json["usage"]["total_tokens"]) == (
        "miss",
        "new",
        3,
        8,
    )
    assert await totals(proxy, "misses", "hits", "totalSpent", "totalSaved", "costSavedUsd") == (
        2,
        0,
        15,
        0,
        0,
    )
    assert await totals(proxy, "inputsReused", "apportionedTokensSaved", "apportionedCostSavedUsd") == (
        3,
        8,
        160e-9,
    )


async def test_exactly_the_inputs_of_one_call_repeat_its_miss(proxy):
    first = await embed(proxy, ["a", "bb"])
    again, reordered = await embed(proxy, ["a", "bb"]), await embed(proxy, ["bb", "a"])
    assert (again.cache, again.body, reused(again)) == ("hit", first.body, 2)
    assert (again.headers["X-Runic-Tokens-Saved"], again.headers["X-Generation-Id"]) == ("3", "gen-1")
    assert reordered.json["usage"] == first.json["usage"]
    miss, *hits = await proxy.events()
    assert [hit["missId"] for hit in hits] == [miss["id"]] * 2
    assert await totals(proxy, "totalSaved", "inputsReused", "apportionedTokensSaved") == (6, 0, 0)
    assert (await embed(proxy, ["a", "bb"], usage="zero")).json["usage"]["total_tokens"] == 0


@pytest.mark.parametrize(("inputs", "tokens"), [(["bb"], 2), (["a", "cccc"], 5), (["a", "bb", "cccc"], 7)])
async def test_any_other_hit_saves_only_what_is_apportioned(proxy, upstream, inputs, tokens):
    await embed(proxy, ["a", "bb"])
    await embed(proxy, ["cccc"])
    reply = await embed(proxy, inputs)
    assert (reply.cache, reused(reply), reply.headers["X-Runic-Tokens-Saved"]) == ("hit", len(inputs), "0")
    assert reply.json["usage"] == {"prompt_tokens": 0, "total_tokens": 0, "cost": 0}
    assert await totals(proxy, "hits", "totalSaved", "inputsReused", "apportionedTokensSaved") == (
        1,
        0,
        len(inputs),
        tokens,
    )


PARTS = [{"content": [{"type": "text", "text": text}]} for text in "ab"]


@pytest.mark.parametrize(
    ("first", "second", "sent"),
    [
        ("a", ["b", "a"], ["b"]),
        ([1, 2], [[1], [1, 2]], [[1]]),
        (PARTS[:1], PARTS, PARTS[1:]),
        (["1"], [[1], "1"], [[1]]),
    ],
    ids=["strings", "tokens", "parts", "mixed"],
)
async def test_every_shape_of_input(proxy, upstream, first, second, sent):
    await embed(proxy, first)
    assert reused(await embed(proxy, second)) == 1
    assert upstream.batches == [first, sent]


@pytest.mark.parametrize(
    ("fields", "controls"),
    [
        ({"model": "acme/other"}, {}),
        ({"dimensions": 2}, {}),
        ({}, {"session": "b"}),
        ({}, {"sample": 1}),
        ({}, {"key": "sk-other"}),
    ],
)
async def test_a_vector_serves_only_the_same_other_fields(proxy, fields, controls):
    await embed(proxy, ["a"])
    assert reused(await embed(proxy, ["a", "b"], fields, **controls)) == 0


async def test_it_is_off_until_asked_for_and_the_two_ways_never_serve_each_other(start_proxy):
    proxy = await start_proxy()
    replies = [
        await embed(proxy, "a", **way) for way in ({}, {"embeddings": " Per-Input"}, {"embeddings": "batch"})
    ]
    assert [(reply.cache, reused(reply)) for reply in replies] == [("miss", None), ("miss", 0), ("hit", None)]


@pytest.mark.parametrize(
    "controls", [{"cache": "off"}, {"ignore": "/input/0"}, {"intent": "index", "params": "{}"}]
)
async def test_a_request_that_cannot_be_taken_apart_goes_whole(proxy, upstream, controls):
    await embed(proxy, ["a"])
    assert reused(await embed(proxy, ["a", "b"], **controls)) is None
    assert upstream.batches[1] == ["a", "b"]


async def test_the_openai_sdk_gets_its_base64_vectors(proxy, upstream):
    async with openai.AsyncOpenAI(base_url=f"{proxy.origin}/api/v1", api_key=KEY) as client:
        for inputs in (["a", "b"], ["c", "b", "a"]):
            result = await client.embeddings.create(model="acme/embed", input=inputs)
            assert [item.embedding for item in result.data] == list(map(vector_of, inputs))
    assert upstream.batches == [["a", "b"], ["c"]]


@pytest.mark.parametrize("workers", [1, 2])
async def test_inputs_that_are_under_way_are_not_paid_for_again(start_proxy, upstream, workers):
    proxies = [await start_proxy(per_input=True, workers=workers) for _ in range(workers)]
    upstream.open.clear()
    asked = []
    for inputs in (["a", "bb"], ["bb", "ccc"]):
        asked.append(asyncio.create_task(embed(proxies[len(asked) % workers], inputs)))
        await upstream.called(len(asked))
    asked.append(asyncio.create_task(embed(proxies[0], ["ccc", "a"])))
    await until(lambda: sum(proxy.service.admission.requests for proxy in proxies) == 3)
    upstream.open.set()
    replies = await asyncio.gather(*asked)
    assert [(reply.cache, reused(reply)) for reply in replies] == [("miss", 0), ("miss", 1), ("hit", 2)]
    assert upstream.batches == [["a", "bb"], ["ccc"]]
    assert await totals(proxies[0], "totalSpent", "inputsReused", "apportionedTokensSaved") == (6, 3, 6)


async def test_anothers_failure_is_made_up_for_and_both_calls_are_in_the_usage(proxy, upstream):
    upstream.reply(b"{}", status=400, after=(go_on := asyncio.Event()))
    failing = asyncio.create_task(embed(proxy, ["bad", "bb"]))
    await upstream.called()
    second = asyncio.create_task(embed(proxy, ["bb", "ccc"]))
    await upstream.called(2)
    go_on.set()
    assert ((await failing).status, (await second).json["usage"]["total_tokens"]) == (400, 5)
    assert upstream.batches[1:] == [["ccc"], ["bb"]]


@pytest.mark.parametrize(
    ("status", "body", "given", "outcome"),
    [
        (429, b'{"error":{"message":"slow down"}}', 429, []),
        (200, b'{"error":{"message":"no provider"}}', 200, ["error"]),
        (200, answers.good("embeddings", "one vector for two inputs"), 502, ["incomplete"]),
        (200, b'{"data":[{"embedding":[1]},{"embedding":[NaN]}]}', 502, ["incomplete"]),
    ],
)
async def test_a_failed_call_reaches_the_caller_and_stores_nothing(
    proxy, upstream, status, body, given, outcome
):
    await embed(proxy, ["a"])
    upstream.reply(body, status=status)
    reply = await embed(proxy, ["a", "b", "c"])
    assert (reply.status, reply.cache, reply.body == body) == (given, "miss", given != 502)
    assert await outcomes(proxy) == ["stored", *outcome]
    assert reused(await embed(proxy, ["a", "b", "c"])) == 1


async def test_a_bad_reply_for_some_inputs_is_not_passed_on_while_the_rest_are_under_way(proxy, upstream):
    upstream.open.clear()
    first = asyncio.create_task(embed(proxy, ["a"]))
    await upstream.called()
    upstream.reply(b'{"data":[{"index":0,"embedding":[1,2]},{"index":0,"embedding":[3,4]}]}')
    assert (await embed(proxy, ["a", "b", "c"])).status == 502
    upstream.open.set()
    assert (await first).status == 200


async def test_a_bad_reply_for_inputs_in_another_order_is_not_passed_on(proxy, upstream):
    await embed(proxy, ["a"])
    for vectors in ([[1]], [[1, 2]], [[1], [1, 2]]):
        data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        upstream.reply(json.dumps({"data": data}).encode())
    assert (await embed(proxy, ["a", "b"])).status == 502
    assert upstream.batches[-1] == ["b", "a"]


async def test_a_call_is_finished_and_stored_after_its_caller_has_left(proxy, upstream):
    upstream.open.clear()
    asking = asyncio.create_task(embed(proxy, ["a", "b"]))
    await upstream.called()
    asking.cancel()
    await until(lambda: not proxy.service.admission.requests)
    upstream.open.set()
    assert (await outcomes(proxy), (await embed(proxy, "b")).cache) == (["stored"], "hit")


@pytest.mark.parametrize("controls", [{"cache": "refresh"}, {"max_age": 0}])
async def test_vectors_can_be_replaced(proxy, upstream, controls):
    await embed(proxy, ["a", "b"])
    assert reused(await embed(proxy, ["b", "a"], **controls)) == 0
    assert (await embed(proxy, ["a", "b"])).headers["X-Generation-Id"] == "gen-2"


async def test_the_cache_alone_serves_what_it_has_and_says_what_it_lacks(proxy, upstream):
    await embed(proxy, ["a", "b"])
    assert (await embed(proxy, ["b"], cache="only")).cache == "hit"
    refused = await embed(proxy, ["b", "c", "a"], cache="only")
    assert (refused.status, "1 of the 3 inputs" in refused.message, len(upstream.calls)) == (412, True, 1)
    assert refused.signature in refused.message


@pytest.mark.parametrize(
    "fields",
    [
        {"late_chunking": True},
        {"brand_new": 1},
        {"provider": {"options": {"jina": {"late_chunking": True}}}},
        {"input": [["a", "b"], ["c"]]},
    ],
    ids=str,
)
async def test_a_request_whose_inputs_may_bear_on_each_other_is_cached_whole(proxy, upstream, fields):
    body = {"model": "acme/embed", "input": ["a", "b"]} | fields
    if "input" in fields:
        chunks = [{"document_index": d, "index": n, "embedding": [1, 2]} for d, n in ((0, 0), (0, 1), (1, 0))]
        upstream.reply(json.dumps({"data": chunks}).encode())
    replies = [await proxy.ask(body, path=PATH) for _ in range(2)]
    assert [(r.status, r.cache, reused(r)) for r in replies] == [(200, "miss", None), (200, "hit", None)]


async def test_a_vector_of_zeros_reaches_the_caller_among_stored_ones_and_is_not_kept(proxy, upstream):
    await embed(proxy, ["a"])
    for _ in range(2):
        upstream.reply(vectors_reply(1, [0, 0]))
        reply = await proxy.ask({"model": "acme/embed", "input": ["", "a"]}, path=PATH, run="index")
        assert [item["embedding"] for item in reply.json["data"]] == [[0, 0], vector_of("a")]
    assert await outcomes(proxy) == ["stored", "incomplete", "incomplete"]


def vectors_reply(count, vector, model="acme/embed"):
    data = [{"index": n, "embedding": vector} for n in range(count)]
    return json.dumps({"model": model, "data": data, "usage": {"total_tokens": count}}).encode()


@pytest.mark.parametrize("old", [([1, 2, 3], "acme/embed"), ([1, 2], "acme/older")], ids=["size", "model"])
@pytest.mark.parametrize("both_stored", [False, True])
async def test_one_reply_never_mixes_two_kinds_of_vector(proxy, upstream, old, both_stored):
    upstream.reply(vectors_reply(1, *old))
    await proxy.ask({"model": "acme/embed", "input": ["a"]}, path=PATH)
    if both_stored:
        await asyncio.sleep(0.005)
        await embed(proxy, ["b"])
        assert (await embed(proxy, ["a", "b"], cache="only")).status == 412
    replies = [await embed(proxy, ["a", "b"]) for _ in range(2)]
    assert [(reply.cache, reused(reply)) for reply in replies] == [("miss", int(both_stored)), ("hit", 2)]
    assert upstream.batches == [["a"], ["b"], ["a"]]


async def test_if_the_kind_changes_again_all_inputs_go_in_one_call(proxy, upstream):
    for vector in ([1, 2, 3], [1, 2, 3, 4], [1, 2, 3]):
        upstream.reply(vectors_reply(1, vector))
    await proxy.ask({"model": "acme/embed", "input": ["a"]}, path=PATH)
    assert (await embed(proxy, ["a", "b"])).status == 200
    assert upstream.batches == [["a"], ["b"], ["a"], ["b", "a"]]
