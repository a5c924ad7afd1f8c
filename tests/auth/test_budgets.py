"""Budgets, under calls that come at once."""

import asyncio
from datetime import UTC, datetime

import pytest

from proxy.auth import accounts
from proxy.auth.budgets import parse_budget, show_budget, window_start_ms
from proxy.util.units import now_ms
from storage.interfaces import StoreFullError
from storage.records import Budget
from tests import answers
from tests.admin.test_team import add_token
from tests.client import question, until
from tests.explain.team import ADMIN
from tests.records import miss

PRICE = 123_000


@pytest.fixture
def start_team(start_proxy):
    return lambda **settings: start_proxy(admin_token=ADMIN, upstream_key="sk-team", **settings)


@pytest.fixture
async def proxy(start_team):
    return await start_team()


async def statuses(proxies, token, texts):
    asked = [proxies[n % len(proxies)].ask(question(str(text)), key=token) for n, text in enumerate(texts)]
    return [reply.status for reply in await asyncio.gather(*asked)]


def hold(upstream, calls):
    release = asyncio.Event()
    for _ in range(calls):
        upstream.reply(answers.chat(), after=release)
    return release


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("earlier", [0, 1, 9])
async def test_calls_at_once_pass_a_budget_by_one_call_at_most(start_team, upstream, processes, earlier):
    proxies = [await start_team(workers=processes) for _ in range(processes)]
    token = await add_token(proxies[0], "cy", budget=Budget(PRICE * 10 - 1, 3600))
    for number in range(earlier):
        await proxies[0].ask(question(f"earlier {number}"), key=token)
    answered = await statuses(proxies, token, range(64))
    assert (answered.count(200), answered.count(402)) == (10 - earlier, 54 + earlier)
    assert len(upstream.calls) == 10


async def test_slow_calls_in_one_process_keep_their_room_in_another(start_team, upstream):
    slow, quick = [await start_team(workers=2) for _ in range(2)]
    token = await add_token(slow, "cy", budget=Budget(PRICE * 10, 3600))
    for proxy, text in ((slow, "a"), (quick, "b")):
        await proxy.ask(question(text), key=token)
    release = hold(upstream, 6)
    held = asyncio.create_task(statuses([slow], token, range(6)))
    await upstream.called(8)
    assert await statuses([quick], token, "cd") == [200, 200]
    late = asyncio.create_task(statuses([quick], token, "ef"))
    await asyncio.sleep(0.3)
    release.set()
    assert (await held, await late, len(upstream.calls)) == ([200] * 6, [402] * 2, 10)


@pytest.mark.parametrize("price_is_known", [True, False])
async def test_far_from_the_limit_calls_run_side_by_side(proxy, upstream, monkeypatch, price_is_known):
    monkeypatch.setattr(accounts, "FIRST_PRICE_S", 0.05)
    token = await add_token(proxy, "cy", budget=Budget(PRICE * 1000 if price_is_known else 100 * 10**9, 3600))
    if price_is_known:
        await proxy.ask(key=token)
    release = hold(upstream, 64)
    answered = asyncio.create_task(statuses([proxy], token, range(64)))
    await upstream.called(64 + price_is_known)
    release.set()
    assert await answered == [200] * 64


async def test_a_call_that_waits_for_its_turn_heeds_a_revocation_and_holds_up_no_hit(proxy, upstream):
    token = await add_token(proxy, "cy", budget=Budget(PRICE * 2, 3600))
    await proxy.ask(key=token)
    release = hold(upstream, 1)
    first = asyncio.create_task(statuses([proxy], token, "a"))
    await upstream.called(2)
    waiting = asyncio.create_task(statuses([proxy], token, "b"))
    await until(lambda: proxy.service.admission.calls == 2)
    assert (await proxy.ask(key=token)).cache == "hit"
    await proxy.service.store.tokens.revoke("cy", now_ms())
    assert await waiting == [401]
    release.set()
    assert (await first, len(upstream.calls)) == ([200], 2)


async def test_spend_that_cannot_be_written_counts(proxy, upstream, monkeypatch):
    async def full(*_):
        raise StoreFullError("the disk is full")

    token = await add_token(proxy, "cy", budget=Budget(PRICE * 3, 3600))
    with monkeypatch.context() as patch:
        patch.setattr(proxy.service.store, "append", full)
        answered = [(await proxy.ask(question(text), key=token)).status for text in "abcde"]
        assert (await proxy.get("/whoami", key=token)).json["budget"]["remainingUsd"] == 0
    assert answered == [200, 200, 200, 402, 402]


async def test_a_member_sees_its_balance_and_an_edit_takes_hold(proxy):
    token = await add_token(proxy, "cy", budget=parse_budget("0.0002/month"))
    last_month = window_start_ms(parse_budget("1/month"), now_ms()) - 1
    await proxy.service.store.append([miss(cost=10**9, scope="team:acme", caller="cy", at=last_month)])
    await proxy.ask(key=token)
    balance = {"limitUsd": 0.0002, "spentUsd": 0.000123, "remainingUsd": 0.000077, "window": "month"}
    assert (await proxy.get("/whoami", key=token)).json["budget"] == balance
    assert (await proxy.get("/whoami", key=ADMIN)).json["budget"] is None

    for budget, status in (("0.0001/day", 402), ("none", 200)):
        await proxy.service.store.tokens.set_budget("cy", parse_budget(budget))
        await asyncio.sleep(1)  # The promise itself.
        assert await statuses([proxy], token, "a") == [status]


@pytest.mark.parametrize(
    ("typed", "shown", "start"),
    [
        ("50/day", "$50.00/day", "2028-03-02T00:00"),
        (" $50 / Week\n", "$50.00/week", "2028-02-28T00:00"),
        ("50/MONTH", "$50.00/month", "2028-03-01T00:00"),
        ("50/1d", "$50.00/1d", "2028-03-01T09:30"),
        (".5/31d", "$0.50/31d", "2028-01-31T09:30"),
    ],
)
def test_a_window_is_a_calendar_period_or_counts_back(typed, shown, start):
    def ms(moment):
        return round(datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() * 1000)

    budget = parse_budget(typed)
    assert (show_budget(budget), window_start_ms(budget, ms("2028-03-02T09:30"))) == (shown, ms(start))


@pytest.mark.parametrize("typed", ["50", "50/", "50/year", "50/0", "-5/day", "50/1M", "1,5/day"])
def test_a_budget_in_doubt_is_refused(typed):
    with pytest.raises(ValueError, match=r"50/month|ambiguous|amount of dollars"):
        parse_budget(typed)
