"""What is billed is booked, and counts against a budget."""

import asyncio
import json

import pytest

from proxy import limits
from proxy.auth import accounts
from proxy.relay.runs import RunHooks
from storage.records import Budget
from tests import answers
from tests.admin.test_team import add_token
from tests.client import CHAT, question, until
from tests.explain.team import ADMIN
from tests.upstream import STREAM, FakeUpstream

DOLLAR = 10**9


@pytest.fixture
async def upstream():
    async with FakeUpstream().serving() as upstream:
        yield upstream


@pytest.fixture
def start_team(start_proxy):
    return lambda **settings: start_proxy(admin_token=ADMIN, upstream_key="sk-team", **settings)


def costing(dollars):
    answer = json.loads(answers.chat())
    return json.dumps(answer | {"usage": answer["usage"] | {"cost": dollars}}).encode()


async def idle(proxy):
    await until(lambda: not proxy.service.admission.calls)


async def leave_before_the_headers(proxy, upstream, text, **options):
    """Return the status of a refusal, or None if the call was made."""
    calls = len(upstream.calls)
    upstream.reply(after=asyncio.Event())
    asking = asyncio.create_task(proxy.ask(question(text, stream=True), **options))
    await until(lambda: asking.done() or len(upstream.calls) > calls)
    if asking.done():
        upstream._scripts.clear()
        return asking.result()
    asking.cancel()
    await idle(proxy)
    return None


async def test_a_call_that_is_given_up_before_its_headers_is_booked_as_unknown(proxy, upstream):
    await leave_before_the_headers(proxy, upstream, "a")
    (event,) = await proxy.events()
    assert (event["outcome"], event["costKnown"], (await proxy.summary())["unknownCost"]) == (
        "abandoned",
        False,
        1,
    )


async def test_one_that_never_got_a_connection_is_not(proxy, monkeypatch):
    connecting = asyncio.Event()

    async def hang(*_):
        connecting.set()
        await asyncio.Event().wait()

    async with proxy.open("GET", "/healthz") as warm:  # The test's own connection is made before the patch.
        await warm.read()
    monkeypatch.setattr("proxy.http.internals.Connector._create_connection", hang)
    asking = asyncio.create_task(proxy.ask(question(stream=True)))
    await connecting.wait()
    asking.cancel()
    await idle(proxy)
    assert await proxy.events() == []


@pytest.mark.parametrize("path", [CHAT, "/v1/images"])
async def test_a_call_that_runic_gives_up_is_booked_as_unknown(start_proxy, upstream, monkeypatch, path):
    monkeypatch.setattr(limits, "UPSTREAM_SILENCE_S", 0.2)
    proxy = await start_proxy()
    upstream.reply(after=asyncio.Event())
    assert (await proxy.ask(path=path)).status == 504
    assert (await proxy.summary())["unknownCost"] == 1


@pytest.mark.parametrize("status", [201, 202, 206])
async def test_any_success_is_booked_and_only_a_200_is_stored(proxy, upstream, status):
    upstream.reply(costing(0.25), status=status)
    assert [(await proxy.ask()).status, (await proxy.summary())["costSpentUsd"]] == [status, 0.25]
    assert (await proxy.ask()).cache == "miss"


@pytest.mark.parametrize("usage_first", [False, True])
async def test_vectors_past_the_limit_are_booked_with_their_usage(
    start_proxy, upstream, monkeypatch, usage_first
):
    monkeypatch.setattr(limits, "MAX_VECTOR_BATCH_BYTES", limits.MIB)
    proxy = await start_proxy(per_input=True)
    members = [("data", [{"embedding": [0.5] * 300_000}] * 2), ("usage", {"total_tokens": 7, "cost": 0.25})]
    upstream.reply(json.dumps(dict(members[::-1] if usage_first else members)).encode())
    assert (await proxy.ask({"model": "m", "input": ["a", "b"]}, path="/v1/embeddings")).status == 413
    summary = await proxy.summary()
    assert (summary["totalSpent"], summary["costSpentUsd"], summary["unknownCost"]) == (7, 0.25, 0)


async def test_a_body_counts_once_against_the_limit_on_bodies(proxy, upstream, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BUFFERED_BYTES", 10 * limits.MIB)
    go_on, asked = asyncio.Event(), []
    for letter in "abcdefghi":
        upstream.reply(answers.chat(), after=go_on)
        asked.append(asyncio.create_task(proxy.ask(question(letter * limits.MIB))))
        await until(lambda: asked[-1].done() or len(upstream.calls) == len(asked))
    go_on.set()
    assert [reply.status for reply in await asyncio.gather(*asked)] == [200] * 9
    assert (await proxy.ask(question("i" * limits.MIB))).cache == "hit"


async def test_calls_of_unknown_cost_hold_their_reserve(start_team, upstream):
    proxy = await start_team()
    token = await add_token(proxy, "cy", budget=Budget(DOLLAR, 3600))
    upstream.reply(costing(0.1))
    await proxy.ask(key=token)
    ends = [await leave_before_the_headers(proxy, upstream, str(n), key=token) for n in range(12)]
    assert [end and end.status for end in ends] == [None] * 9 + [402] * 3
    assert "$0.90 is held for 9 calls of unknown cost" in ends[-1].message
    assert (await proxy.ask(key=token)).cache == "hit"


@pytest.mark.parametrize(("budget", "calls"), [(DOLLAR // 2, 0), (DOLLAR, 5)])
async def test_another_process_reckons_unknown_costs_at_the_ledgers_price(
    start_team, upstream, budget, calls
):
    first, second = [await start_team(workers=2) for _ in range(2)]
    token = await add_token(first, "cy", budget=Budget(budget, 3600))
    upstream.reply(costing(0.1))
    await first.ask(key=token)
    for n in range(4):
        await leave_before_the_headers(first, upstream, f"first {n}", key=token)
    ends = [await leave_before_the_headers(second, upstream, str(n), key=token) for n in range(6)]
    assert [end and end.status for end in ends] == [None] * calls + [402] * (6 - calls)
    assert f"is held for {4 + calls} calls" in ends[-1].message


async def test_a_settlement_takes_the_place_of_a_reserve(start_team, upstream, hurried):
    proxy = await start_team(settle=True)
    token = await add_token(proxy, "cy", budget=Budget(DOLLAR // 2, 3600))
    upstream.reply(answers.chat_stream()[0], asyncio.Event(), headers=STREAM)
    upstream.reply(b'{"data":{"total_cost":0.1}}', after=(published := asyncio.Event()))
    async with proxy.open("POST", CHAT, question(stream=True), key=token) as response:
        await response.content.readany()
    await upstream.called(2)
    assert (await proxy.ask(key=token)).status == 402
    published.set()
    await until(lambda: not proxy.service.settler.waiting)
    assert (await proxy.ask(key=token)).status == 200


async def test_workers_reckon_each_others_calls_at_their_own_price(start_team, upstream):
    dear, cheap = [await start_team(workers=2) for _ in range(2)]
    token = await add_token(dear, "cy", budget=Budget(DOLLAR, 3600))
    for proxy, model, cost in ((dear, "dear", 0.3), (cheap, "cheap", 0.01)):
        upstream.reply(costing(cost))
        await proxy.ask(question(model=model), key=token)
    go_on = asyncio.Event()
    for _ in range(3):
        upstream.reply(costing(0.3), after=go_on)
    held = asyncio.gather(*(dear.ask(question(text, model="dear"), key=token) for text in "abc"))
    await upstream.called(5)
    late = asyncio.create_task(cheap.ask(question("d", model="cheap"), key=token))
    await asyncio.sleep(0.3)
    go_on.set()
    await held
    assert ((await late).status, len(upstream.calls)) == (402, 5)


@pytest.fixture
def run(proxy):
    proxy.service.app._relay.run = run = RunHooks("1", "trial")
    run.budget = accounts.Account(accounts.Limit(DOLLAR))
    return run


async def test_a_run_is_held_to_its_budget_and_its_hits_go_on(proxy, upstream, run):
    for _ in range(10):
        upstream.reply(costing(0.1))
    await proxy.ask()
    assert not run.budget.exhausted
    replies = await asyncio.gather(*(proxy.ask(question(str(n))) for n in range(30)))
    assert sorted(reply.status for reply in replies) == [200] * 9 + [402] * 21
    assert ((await proxy.ask()).cache, run.budget.exhausted) == ("hit", True)


async def test_under_a_budget_a_model_with_no_price_gets_one_call(proxy, upstream, run):
    upstream.reply(costing(None))
    first, second = [await proxy.ask(question(text)) for text in "ab"]
    assert (first.status, second.status, "--price 'acme/small=" in second.message) == (200, 402, True)


async def test_a_named_run_has_one_budget_on_all_workers(start_proxy, upstream):
    workers = [await start_proxy(workers=2) for _ in range(2)]
    for _ in range(4):
        upstream.reply(costing(0.1))
    asked = [workers[n % 2].ask(question(str(n)), run="nightly", run_budget="0.40") for n in range(12)]
    assert sorted(reply.status for reply in await asyncio.gather(*asked)) == [200] * 4 + [402] * 8
    again = await workers[0].ask(question("new"), run="nightly", run_id="second", run_budget="0.40")
    assert again.status == 200


async def test_vectors_that_are_reused_after_a_settlement_share_its_cost(start_proxy, upstream, hurried):
    proxy = await start_proxy(per_input=True, settle=True)
    data = [{"embedding": [1, 2]}] * 2
    upstream.reply(json.dumps({"id": "gen-1", "data": data, "usage": {"total_tokens": 4}}).encode())
    upstream.reply(b'{"data":{"total_cost":0.4}}')
    await proxy.ask({"model": "m", "input": ["a", "bbb"]}, path="/v1/embeddings")
    await upstream.called(2)
    await until(lambda: not proxy.service.settler.waiting)
    await proxy.ask({"model": "m", "input": ["bbb"]}, path="/v1/embeddings")
    assert (await proxy.summary())["apportionedCostSavedUsd"] == 0.3
