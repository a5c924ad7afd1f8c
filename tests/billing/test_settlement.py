"""Costs that come later, from job polls and from GET /generation."""

import asyncio
import gc
import json
import time

import pytest

from proxy.billing import settler
from proxy.billing.cost_client import MAX_ASKING, CostClient, CostReference, NoAnswerError
from proxy.http.upstream import UpstreamClient
from proxy.upstreams import Upstream
from proxy.util.units import now_ms
from tests import answers
from tests.billing.calls import books, call, settlements
from tests.billing.invoice import JOBS, nano, path_of
from tests.client import KEY, question, until

STREAMED = question(stream=True)


async def idle(proxy):
    await until(lambda: not (proxy.service.admission.calls or proxy.service.settler.waiting))


@pytest.fixture
async def settling(start_proxy, hurried):
    return await start_proxy(settle=True)


@pytest.mark.parametrize("fate", ["stalled", "broken byok", "error"])
async def test_a_stream_without_usage_is_settled_from_its_record(settling, upstream, fate):
    await call(settling, "chat/completions", fate, body=STREAMED, intent="draft")
    await until(lambda: settlements(settling))
    miss, settlement = await settling.events()
    same = ("timestamp", "signature", "intent", "model", "session", "route", "kind")
    assert [settlement[name] for name in same] == [miss[name] for name in same]
    assert (settlement["missId"], settlement["tokensSpent"]) == (miss["id"], answers.TOKENS)
    assert await books(settling) == (1, upstream.total(), 0)
    (asked,) = upstream.inquiries()
    assert (asked.target, asked.headers["Authorization"]) == ("/api/v1/generation?id=gen-1", f"Bearer {KEY}")


async def test_a_settlement_adds_only_what_was_lacking_and_later_hits_repeat_it(settling, upstream):
    await call(settling, "chat/completions", "silent late")
    assert (await settling.ask()).headers["X-Runic-Cost-Saved"] == "0"
    upstream.publish()
    await idle(settling)
    assert nano(float((await settling.ask()).headers["X-Runic-Cost-Saved"])) == upstream.total()
    assert (await settling.summary())["totalSpent"] == answers.TOKENS
    exposition = (await settling.get("/metrics", key=None)).body.decode()
    assert "runic_settlements_total 1.0" in exposition


@pytest.mark.parametrize("route", JOBS)
async def test_a_job_is_settled_once_however_often_and_wherever_it_is_polled(start_proxy, upstream, route):
    first, second = await start_proxy(), await start_proxy()
    job = f"{path_of(route)}/{json.loads(await call(first, route, 'byok'))['id']}"
    assert (await second.get(job)).json["status"] == "in_progress"
    assert await books(first) == (1, 0, 1)
    await asyncio.gather(*(proxy.get(job) for proxy in (first, second) * 5))
    assert await books(first) == (1, upstream.total(), 0)
    await (await start_proxy()).get(job)
    assert len(await settlements(first)) == 1
    counts = [
        (await proxy.get("/metrics", key=None)).body.count(b"settlements_total 1")
        for proxy in (first, second)
    ]
    assert sum(counts) == 1


async def test_a_batch_is_one_job_under_both_its_paths_and_its_owners_alone(proxy, upstream):
    await call(proxy, "api/beta/batches")
    upstream.reply(json.dumps({"id": "batch_1", "status": "completed", "usage": {"cost": 5}}).encode())
    await proxy.get("/v1/batches/batch_1", key="sk-another")
    upstream.reply(json.dumps({"id": "batch_1", "status": "in_progress", "usage": {"cost": 1}}).encode())
    await proxy.get("/v1/batches/batch_1")
    assert await books(proxy) == (1, 0, 1)
    upstream.publish()
    await proxy.get("/v1/batches/batch_1")
    assert await books(proxy) == (1, upstream.total(), 0)


@pytest.mark.parametrize(("route", "fate"), [("batches", ""), ("videos", "silent")])
async def test_a_job_that_is_polled_around_the_proxy_is_asked_about(settling, upstream, route, fate):
    await call(settling, route, fate)
    await idle(settling)
    assert await books(settling) == (1, upstream.total(), 0)


@pytest.mark.parametrize("settle", [None, False])
async def test_another_upstream_is_asked_nothing_unless_that_is_wanted(start_proxy, upstream, settle):
    proxy = await start_proxy(settle=settle)
    await call(proxy, "audio/speech")
    assert (proxy.service.settler.waiting, await books(proxy)) == (0, (1, 0, 1))


async def test_the_pauses_double_for_an_hour_and_then_the_key_is_forgotten(
    start_proxy, upstream, monkeypatch
):
    pauses = []

    class Clock:
        """Stands in for `time` and `asyncio` in the settler, and passes its pauses at once."""

        def __getattr__(self, name):
            return getattr(asyncio, name)

        def monotonic(self):
            return sum(pauses)

        async def sleep(self, seconds):
            pauses.append(seconds)

    for module in ("time", "asyncio"):
        monkeypatch.setattr(settler, module, Clock())
    proxy = await start_proxy(settle=True)
    await call(proxy, "audio/speech", "missing")
    await idle(proxy)
    assert (pauses[:4], max(pauses), sum(pauses)) == ([1, 2, 4, 8], 600, 3600)
    assert (len(upstream.inquiries()), await books(proxy)) == (len(pauses), (1, 0, 1))
    gc.collect()
    assert not any(isinstance(held, CostClient) for held in gc.get_objects())


async def test_a_pause_that_the_upstream_asks_for_is_kept(settling, upstream):
    upstream.reply(b"\xff\xfb", headers={"X-Generation-Id": "gen-9"})
    upstream.reply(status=429, headers={"Retry-After": "1"})
    upstream.reply(b'{"data":{"total_cost":0.5}}')
    started = time.monotonic()
    await call(settling, "audio/speech")
    await idle(settling)
    assert time.monotonic() - started >= 1
    assert await books(settling) == (1, nano(0.5), 0)


async def test_a_refused_key_is_not_tried_again(settling, upstream):
    upstream.reply(b"\xff\xfb")
    await call(settling, "audio/speech", key="sk-revoked")
    await idle(settling)
    assert len(upstream.inquiries()) == 1


@pytest.mark.parametrize(
    "record",
    ['"total_cost":-1', '"total_cost":"0.1"', '"total_cost":1e9', '"total_cost":0,"is_byok":true', '"id":1'],
)
async def test_a_record_without_a_whole_cost_settles_nothing(settling, upstream, record):
    upstream.reply(b"\xff\xfb")
    upstream.reply(b'{"data":{%b}}' % record.encode())
    await call(settling, "audio/speech")
    await upstream.called(3)
    assert await books(settling) == (1, 0, 1)


async def test_the_queue_and_the_questions_under_way_are_bounded(start_proxy, upstream, monkeypatch, caplog):
    room, calls = MAX_ASKING + 2, MAX_ASKING + 5
    monkeypatch.setattr(settler, "MAX_WAITING", room)
    monkeypatch.setattr(upstream, "_record", lambda _: ([], 404, {}, asyncio.Event()))
    proxy = await start_proxy(settle=True)
    for _ in range(calls):
        await call(proxy, "audio/speech")
    await upstream.called(calls + MAX_ASKING)
    await asyncio.sleep(0.2)
    assert (proxy.service.settler.waiting, len(upstream.inquiries())) == (room, MAX_ASKING)
    assert (await proxy.ask()).status == 200
    assert caplog.text.count("runic reconcile") == 1


@pytest.mark.parametrize(
    ("ending", "booked"),
    [
        ({"status": "failed"}, (1, 0, 0)),
        (
            {"status": "completed", "usage": {"total_tokens": 9, "cost": 0.5, "is_byok": True}},
            (1, 5 * 10**8, 1),
        ),
    ],
    ids=["failed", "byok"],
)
@pytest.mark.parametrize("polled", [True, False])
async def test_a_batch_that_ends_with_no_whole_cost_is_settled_with_what_it_reported(
    start_proxy, upstream, hurried, ending, booked, polled
):
    proxy = await start_proxy(settle=not polled)
    upstream.reply(b'{"id":"b","status":"queued"}', status=202)
    upstream.reply(json.dumps({"id": "b"} | ending).encode())
    await call(proxy, "batches")
    if polled:
        await proxy.get("/v1/batches/b")
    await idle(proxy)
    assert await books(proxy) == booked


@pytest.mark.parametrize("status", [402, 429])
async def test_a_refused_question_is_no_answer_and_a_limits_reset_is_waited_for(upstream, status):
    reset = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(now_ms() + 3_600_000)}
    upstream.reply(b"{}", status=status, headers=reset)
    client = UpstreamClient()
    costs = CostClient(client, Upstream("default", upstream.url), (), asyncio.Semaphore())
    for words in (f"status {status}", "a pause of 3,"):
        with pytest.raises(NoAnswerError, match=words):
            await costs.cost(CostReference("gen-1"))
    await client.aclose()
    assert len(upstream.calls) == 1
