"""GET /metrics"""

import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from proxy.decision.controls import Controls
from proxy.decision.decision import Target, decide
from proxy.decision.scope import Caller
from proxy.dialects.apis.chat import CHAT
from proxy.observe.activity import Activity, Report
from proxy.observe.metrics import Metrics
from tests import answers
from tests.client import KEY, question


async def scrape(proxy, key=None):
    text = (await proxy.get("/metrics", key=key)).body.decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == f"runic_{name}" and labels.items() <= s.labels.items())


async def test_counters_agree_with_the_summary(proxy, upstream):
    upstream.reply(b"{}", status=500)
    upstream.reply(answers.chat(" "))
    for controls in ({}, {}, {}, {}, {}, {"cache": "off"}, {"cache": "nonsense"}):
        await proxy.ask(**controls)
    samples, summary = await scrape(proxy), await proxy.summary()
    requests = {
        (s.labels["result"], s.labels["outcome"]): s.value
        for s in samples
        if s.name == "runic_requests_total"
    }
    assert requests == {
        ("miss", "5xx"): 1,
        ("miss", "empty"): 1,
        ("miss", "stored"): 1,
        ("hit", "none"): 2,
        ("bypass", "bypassed"): 1,
        ("refused", "4xx"): 1,
    }
    assert total(samples, "tokens_spent_total") == summary["totalSpent"] == 90
    assert total(samples, "tokens_saved_total") == summary["totalSaved"] == 60
    assert total(samples, "cost_spent_usd_total") == pytest.approx(summary["costSpentUsd"])
    assert total(samples, "cost_saved_usd_total") == pytest.approx(summary["costSavedUsd"])
    assert total(samples, "request_seconds_count", result="hit") == 2


async def test_a_call_counts_while_it_is_under_way(proxy, upstream):
    upstream.reply(answers.chat(), after=(go_on := asyncio.Event()))
    asking = asyncio.create_task(proxy.ask())
    await upstream.called()
    assert total(await scrape(proxy), "calls_under_way") == 1
    go_on.set()
    await asking
    gauges = {sample.name: sample.value for sample in await scrape(proxy)}
    assert (gauges["runic_calls_under_way"], gauges["runic_queued_writes"]) == (0, 0)


async def test_callers_cannot_add_labels(proxy):
    sizes = []
    for name in ("first", "second"):
        await proxy.ask(question(model=name), key=name, intent=name, session=name)
        await proxy.get(f"/v1/{name}")
        sizes.append(len(await scrape(proxy)))
    assert sizes[0] == sizes[1] > 0


async def test_metrics_cover_everyone_so_a_key_cannot_read_them(start_proxy):
    proxy = await start_proxy(admin_token="admin")
    assert [(await proxy.get("/metrics", key=key)).status for key in (None, KEY, "admin")] == [401, 403, 200]


def test_each_time_falls_in_its_bucket():
    metrics = Metrics(activity := Activity())
    target, times = Target(None, CHAT, ""), [0.0026, 700, 0, 0.001, 0.0025, 3]
    decision, _ = decide(b"{}", target, Controls(), Caller("anyone"))
    for some in (times[:4], times[4:]):
        (count,) = activity.listeners
        count([Report("hit", 200, seconds, decision, None, None) for seconds in some])
    families = text_string_to_metric_families(metrics.exposition()[0].decode())
    samples = [sample for family in families for sample in family.samples]
    buckets = {float(s.labels["le"]): s.value for s in samples if s.name == "runic_request_seconds_bucket"}
    assert {0.001, 0.0025, float("inf")} < buckets.keys()
    assert buckets == {bound: sum(seconds <= bound for seconds in times) for bound in buckets}
    assert total(samples, "request_seconds_sum") == pytest.approx(sum(times))
