"""The ledger, the log and the metrics, for calls that are only relayed."""

import asyncio
import json

import aiohttp
import pytest

from proxy.limits import INLINE_WORK_BYTES
from tests import answers
from tests.billing.calls import books, call
from tests.billing.invoice import AUDIO, DECISIONS, JOBS, MEDIA, ROUTES, nano, path_of
from tests.client import KEY, question, until
from tests.upstream import RESET, STREAM

IMAGES = path_of("images")
LARGE = "QUJD" * INLINE_WORK_BYTES
COST = nano(answers.COST)


async def only_event(proxy):
    await until(proxy.events)
    (event,) = await proxy.events()
    return event


async def metrics(proxy):
    lines = (await proxy.get("/metrics", key=None)).body.decode().splitlines()
    return {
        name: float(value) for name, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")
    }


@pytest.mark.parametrize("route", [*MEDIA, *DECISIONS, *JOBS, "cursor/chat/completions"])
async def test_a_billable_call_is_a_bypassed_miss(proxy, upstream, route):
    reports = []
    proxy.service.activity.listeners.append(reports.extend)
    reply = await proxy.ask(path=path_of(route), intent="poster", session="s")
    (event,), (charge,) = await proxy.events(), upstream.charges.values()
    known = route != "audio/speech" and route not in JOBS
    assert (reply.status, reply.cache) == (202 if route in JOBS else 200, "bypass")
    assert (upstream.calls[0].target, json.loads(upstream.calls[0].body)) == (path_of(route), question())
    labels = [
        event[name] for name in ("route", "intent", "model", "session", "outcome", "signature", "reason")
    ]
    assert labels == [route, "poster", "acme/small", "s", "bypassed", reply.signature, reply.reason]
    figures = (nano(event["costUsd"]), event["tokensSpent"], event["costKnown"])
    assert figures == ((charge.nano_usd, answers.TOKENS, True) if known else (0, 0, False))
    counted = await metrics(proxy)
    assert counted[f'runic_requests_total{{outcome="bypassed",result="bypass",route="{route}"}}'] == 1
    assert nano(counted["runic_cost_spent_usd_total"]) == figures[0]
    assert [report.event.id.hex() for report in reports] == [event["id"]]


async def test_what_is_free_or_refused_is_no_event(proxy, upstream):
    assert (await proxy.ask(path=IMAGES, headers={"X-Fate": "refused"})).status == 429
    for method, route in [("GET", "images/models"), ("POST", "keys"), ("POST", "messages/count_tokens")]:
        upstream.reply(b'{"data":{"usage":{"cost":1}},"input_tokens":9}')
        assert (await proxy.send(method, path_of(route), {})).cache is None
    assert await proxy.events() == []
    assert (await metrics(proxy))['runic_requests_total{outcome="4xx",result="bypass",route="images"}'] == 1


@pytest.mark.parametrize("shape", ["chat/completions", "responses", "messages"])
@pytest.mark.parametrize("stream", [False, True])
async def test_any_other_post_is_booked_if_it_reports_usage(proxy, upstream, shape, stream):
    answer = answers.good(shape, "Hello.", stream=stream)
    upstream.reply(*answer if stream else [answer], headers=STREAM if stream else {})
    await proxy.ask(path="/v1/brand/new")
    assert (await books(proxy), (await proxy.summary())["totalSpent"]) == ((1, COST, 0), answers.TOKENS)
    assert (await metrics(proxy))[
        'runic_requests_total{outcome="bypassed",result="bypass",route="other"}'
    ] == 1


@pytest.mark.parametrize("usage_first", [False, True])
async def test_a_large_reply_passes_as_it_comes_and_its_usage_is_found(proxy, upstream, usage_first):
    members = [("data", [{"b64_json": LARGE, "usage": {"cost": 9}}]), ("usage", answers.usage())]
    body = json.dumps(dict(members[::-1] if usage_first else members)).encode()
    upstream.reply(body[:-200], rest := asyncio.Event(), body[-200:])
    async with proxy.open("POST", IMAGES, question()) as response:
        start = await response.content.readexactly(len(body) - 200)
        assert proxy.service.admission.buffered_bytes == 0
        rest.set()
        assert start + await response.content.readexactly(200) == body
        assert await books(proxy) == (1, COST, 0)


async def test_a_large_upload_keeps_its_model(proxy, upstream):
    form = aiohttp.FormData({"model": "acme/ears"})
    form.add_field("file", LARGE.encode(), filename="talk.wav")
    await proxy.send("POST", path_of("audio/transcriptions"), form)
    await proxy.send("POST", path_of("batches"), {"requests": [{"model": LARGE}], "model": "acme/bulk"})
    await proxy.send("POST", IMAGES, b"no JSON")
    assert [event["model"] for event in await proxy.events()] == ["acme/ears", "acme/bulk", None]
    assert LARGE.encode() in upstream.calls[0].body


@pytest.mark.parametrize(
    ("route", "stream", "fate", "judged"),
    [
        ("images", False, "", "stored"),
        ("images", True, "", "stored"),
        ("images", False, "error", "error"),
        ("images", True, "broken", "incomplete"),
        ("images", True, "stalled", "abandoned"),
        ("audio/speech", False, "", "stored"),
        ("audio/speech", False, "stalled", "abandoned"),
        ("systemone", False, "", None),
    ],
)
async def test_the_event_says_how_the_answer_would_have_been_judged(proxy, route, stream, fate, judged):
    await call(proxy, route, fate, body=question(stream=stream))
    event = await only_event(proxy)
    assert (event["outcome"], event["judged"], event["generationId"]) == ("bypassed", judged, "gen-1")


async def test_a_broken_reply_arrives_broken_and_a_running_count_is_not_known(proxy, upstream):
    upstream.reply(
        *answers.events({"choices": [{}], "usage": answers.usage()}, done=False), RESET, headers=STREAM
    )
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.ask(path=path_of("cursor/chat/completions"))
    assert await books(proxy) == (1, COST, 1)


async def test_a_plain_call_is_booked_after_its_caller_has_left(proxy, upstream):
    upstream.reply(json.dumps({"usage": answers.usage()}).encode(), after=(answer := asyncio.Event()))
    asking = asyncio.create_task(proxy.ask(path=IMAGES))
    await upstream.called()
    asking.cancel()
    await until(lambda: not proxy.service.admission.requests)
    answer.set()
    assert nano((await only_event(proxy))["costUsd"]) == COST


async def test_a_stream_that_is_left_is_dropped_unless_only_its_usage_is_to_come(proxy, upstream):
    await call(proxy, "images", "stalled", body=question(stream=True))
    await upstream.calls[0].dropped.wait()
    finish, usage, done = answers.events({"choices": [{"finish_reason": "stop"}]}, {"usage": answers.usage()})
    upstream.reply(finish, rest := asyncio.Event(), usage, done, headers=STREAM)
    await call(proxy, "cursor/chat/completions", "stalled")
    await until(lambda: not proxy.service.admission.requests)
    rest.set()
    await until(lambda: not proxy.service.admission.calls)
    assert await books(proxy) == (2, COST, 1)


async def test_audio_is_not_held_back(proxy, upstream):
    upstream.reply(AUDIO * 2, asyncio.Event(), headers={"Content-Type": "audio/mpeg"})
    async with proxy.open("POST", path_of("audio/speech"), question()) as response:
        assert await response.content.readexactly(8) == AUDIO * 2


@pytest.mark.parametrize("last", [b"}", b"data: [DONE]\n\n"])
async def test_the_end_of_a_reply_waits_for_its_commit(proxy, upstream, monkeypatch, last):
    store, asked, allowed = proxy.service.store, asyncio.Event(), asyncio.Event()
    append = store.append

    async def slow_append(*records):
        asked.set()
        await allowed.wait()
        await append(*records)

    monkeypatch.setattr(store, "append", slow_append)
    monkeypatch.setattr("proxy.limits.STORE_WAIT_S", 60)
    start = answers.chat()[:-1] if last == b"}" else b"".join(answers.chat_stream()[:-1])
    upstream.reply(start, end := asyncio.Event(), last)
    async with proxy.open("POST", path_of("cursor/chat/completions"), question()) as response:
        await response.content.readexactly(len(start))
        end.set()
        await asked.wait()
        await asyncio.sleep(0.05)
        assert response.content.read_nowait() == b""
        allowed.set()
        assert await response.read() == last


@pytest.mark.parametrize("how", ["offline", "only", "only-if-cached"])
async def test_nothing_reaches_an_upstream_that_may_not_be_called(start_proxy, upstream, how):
    proxy = await start_proxy(offline=how == "offline", settle=True)
    headers = {"only": {"X-Runic-Cache": "only"}, "only-if-cached": {"Cache-Control": how}}.get(how)
    asked = [("POST", route) for route in ROUTES] + [("GET", "videos/gen-1"), ("GET", "api/beta/batches/b")]
    for method, route in asked:
        assert (await proxy.send(method, path_of(route), question(), headers=headers)).status == 412
    assert (upstream.calls, await proxy.events()) == ([], [])


async def test_beta_and_alpha_lie_only_beside_the_usual_base(start_proxy, upstream):
    proxy = await start_proxy()
    for path in ("/api/beta/%2e%2e/v2/keys", "/api/alpha/..%2fadmin"):
        reply = await proxy.session.get(aiohttp.client.URL(path, encoded=True), headers={"x-api-key": KEY})
        assert reply.status == 400
    elsewhere = await start_proxy(upstream=upstream.url.replace("/api/v1", "/v1"))
    assert (await elsewhere.ask(path="/api/beta/batches")).status == 404
    assert upstream.calls == []
