"""runic reconcile"""

import asyncio
import re

import pytest

from proxy.billing import reconcile as reconciling
from proxy.billing.cost_client import MAX_ASKING, CostClient
from proxy.decision.scope import key_scope
from proxy.http.upstream import UpstreamClient
from proxy.upstreams import Upstream
from proxy.util.units import format_usd
from tests.billing.calls import ADMIN, access_token, books, call, reconcile
from tests.billing.invoice import nano
from tests.client import KEY, runic


def row(ran, name):
    (line,) = (line for line in ran.out.splitlines() if line.startswith(name))
    return re.split(r"\s{2,}", line.strip())[1:]


async def test_it_settles_one_keys_calls_and_explains_the_difference(proxy, upstream, store_path):
    for fate in ("byok", "late"):
        await call(proxy, "audio/speech", fate)
    await call(proxy, "audio/speech", key="sk-another")
    upstream.reply(b'{"data":[]}', headers={"X-Generation-Id": ""})
    await call(proxy, "images")
    settled, late, _ = (f"${format_usd(charge.nano_usd)}" for charge in upstream.charges.values())

    ran = await reconcile(store_path, upstream, key=f" {KEY}\r\n")
    assert (ran.status, ran.err) == (0, "")
    figures = [settled, f"${format_usd(upstream.total(KEY))}", late, "2"]
    assert row(ran, "Today") == row(ran, "This month") == figures
    for words in (f"Settled 1 call, for {settled}", "no cost so far", "no id", "around Runic", "BYOK"):
        assert words in ran.out
    assert await books(proxy, "sk-another") == (1, 0, 1)

    upstream.publish()
    assert "agree" in (await reconcile(store_path, upstream)).out
    assert await books(proxy) == (3, upstream.total(KEY), 1)


async def test_runs_that_overlap_settle_each_call_once(proxy, upstream, store_path):
    await asyncio.gather(*(call(proxy, "audio/speech") for _ in range(40)))
    runs = await asyncio.gather(*(reconcile(store_path, upstream, "--json") for _ in range(2)))
    assert sum(ran.json["settled"] for ran in runs) == 40
    assert sum(nano(ran.json["settledUsd"]) for ran in runs) == upstream.total()
    assert await books(proxy) == (40, upstream.total(), 0)


async def test_a_shared_scope_has_to_be_named(start_proxy, upstream, store_path):
    await call(await start_proxy(scope="mine"), "audio/speech")
    assert "give --scope" in (await reconcile(store_path, upstream)).out
    assert (await reconcile(store_path, upstream, "--scope", "mine", "--json")).json["settled"] == 1


async def test_the_teams_key_may_be_given_as_the_server_takes_it(start_proxy, upstream, store_path):
    token = await access_token(store_path)
    proxy = await start_proxy(admin_token=ADMIN, upstream_key="sk-team")
    common = ("reconcile", "--json", "--store", store_path, "--upstream", upstream.url)
    for flags, env in [
        (("--upstream-key", "sk-team"), {}),
        (("--upstream-key",), {"RUNIC_UPSTREAM_KEY": "sk-team"}),
    ]:
        await call(proxy, "chat/completions", "error", key=token)
        statement = (await runic(*common, *flags, env=env)).json
        assert (statement["settled"], statement["day"]["differenceUsd"]) == (1, 0)


@pytest.mark.parametrize(
    ("key", "cause"),
    [("", "--key-env"), ("runic_0123", "access token"), ("sk-revoked-0123", "does not take this key")],
)
async def test_a_key_that_will_not_do_is_refused_and_not_shown(proxy, upstream, store_path, key, cause):
    ran = await reconcile(store_path, upstream, key=key)
    assert (ran.status, ran.out, cause in ran.err, "0123" in ran.err) == (1, "", True, False)


async def test_an_upstream_without_a_count_is_said_to_have_none(proxy, upstream, store_path):
    await proxy.ask()
    upstream.reply(status=404)
    ran = await reconcile(store_path, upstream)
    assert (ran.status, row(ran, "Today")[1:3], "no count" in ran.out) == (0, ["unknown"] * 2, True)


async def test_an_upstream_that_keeps_failing_is_left_alone(proxy, upstream, monkeypatch):
    await asyncio.gather(*(call(proxy, "audio/speech") for _ in range(60)))
    monkeypatch.setattr(reconciling, "RETRY_PAUSES_S", (0,))
    monkeypatch.setattr(reconciling, "PAGE_SIZE", 7)
    monkeypatch.setattr(upstream, "_record", lambda _: ([], 503, {}, None))
    client = UpstreamClient()
    inquiry = CostClient(
        client, Upstream("default", upstream.url), (("x-api-key", KEY),), asyncio.Semaphore(MAX_ASKING)
    )
    reconciler = reconciling.Reconciler(proxy.service.store, inquiry, [key_scope((KEY.encode(),))])
    await reconciler.settle(None, lambda: None)
    await client.aclose()
    assert (reconciler.statement.unanswered, "status 503" in reconciler.statement.fault) == (60, True)
    assert len(upstream.inquiries()) <= 2 * (reconciling.MAX_FAILURES_IN_A_ROW + MAX_ASKING)
