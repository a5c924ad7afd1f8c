import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.async_api import expect

from proxy.decision.scope import token_digest
from proxy.util.units import format_moment, now_ms
from storage.ids import new_id
from storage.records import DAY_MS, HOUR_MS, AccessToken, Budget, Outcome, Share, Usage
from tests.client import until
from tests.dashboard.tab import PHONE
from tests.records import hit, miss


async def fill(proxy):
    now = now_ms()
    old = miss(1, tokens=1_234_567, cost=12_345_678_901, at=now - 400 * DAY_MS, intent="grade", model=None)
    week = miss(2, tokens=900, cost=2_000_000, at=now - 3 * DAY_MS, session="ci", caller="robot")
    new = miss(3, tokens=7, cost=123, at=now - 2 * HOUR_MS, intent="tiny", model="acme/large")
    empty = miss(4, tokens=50, cost=70_000, at=now - 5 * DAY_MS, outcome=Outcome.EMPTY)
    left = miss(5, tokens=0, cost=0, known=False, at=now - 5 * DAY_MS, outcome=Outcome.ABANDONED)
    hits = [hit(paid, at=paid.timestamp_ms + n) for paid in (old, week, new) for n in (1, 2)]
    await proxy.service.store.append([old, week, new, empty, left, *hits])


async def agrees_with_summary(tab, proxy, **query):
    def counts(totals):
        requests = totals["hits"] + totals["misses"]
        return requests, totals["hits"] / requests

    totals = await proxy.summary(key=None, **query)
    requests, hit_rate = counts(totals)
    await tab.shows_requests(requests)
    assert await tab.values("#dollars-saved") == [totals["costSavedUsd"], totals["costSpentUsd"]]
    assert await tab.values("#tokens-saved") == [totals["totalSaved"], totals["totalSpent"]]
    without = totals["costSavedUsd"] + totals["costSpentUsd"]
    assert await tab.values("#share-saved") == [totals["costSavedUsd"] / without, without]
    assert await tab.values("#hit-rate") == [hit_rate, totals["hits"], requests]
    assert await tab.values("#time-avoided") == [totals["upstreamMsSaved"], totals["upstreamMsSpent"]]
    for by in ("intent", "model", "session", "caller"):
        groups = (await proxy.summary(key=None, by=by, **query))["groups"]
        groups.sort(key=lambda group: -group["costSavedUsd"])
        rows = [(*counts(group), group["costSpentUsd"], group["costSavedUsd"]) for group in groups]
        assert await tab.values(f"#by-{by}") == [value for row in rows for value in row]

    top = float((await tab(".levels span").first.inner_text()).strip("$").replace(",", ""))
    for side, field in (("spent", "costSpentUsd"), ("saved", "costSavedUsd")):
        sizes = await tab(f".bar .{side}").evaluate_all(
            "all => all.map(i => i.style.getPropertyValue('--size'))"
        )
        assert sum(map(float, sizes)) * top == pytest.approx(totals[field])
    assert await tab(".bar").count() <= 101


async def test_figures_equal_the_summary_in_every_range_and_filter(proxy, visit):
    await fill(proxy)
    tab = await visit(proxy)
    await agrees_with_summary(tab, proxy)
    await expect(tab("#figures .value")).to_have_text(["$24.70", "2,470,948", "66.7%", "54.5%", "240 ms"])
    await expect(tab("#waste tbody tr")).to_have_text(
        ["emptyNo text or tool call1$0.00007", "abandonedEvery caller left before its end1unknown"]
    )
    await expect(tab("#unknown")).to_contain_text("no token count for 1 call and no cost for 1 call")

    await tab.click("link", "7 days")
    await agrees_with_summary(tab, proxy, since="7d")
    await tab.click("link", "robot")
    await agrees_with_summary(tab, proxy, since="7d", caller="robot")
    await tab.page.reload()
    await agrees_with_summary(tab, proxy, since="7d", caller="robot")
    await expect(tab("#recent tbody tr")).to_have_count(3)
    await tab.page.go_back()
    await agrees_with_summary(tab, proxy, since="7d")

    await tab.click("link", "24 hours")
    await agrees_with_summary(tab, proxy, since="24h")
    await expect(tab("#dollars-saved .value")).to_have_text("$0.000000246")
    await expect(tab("#by-caller")).to_be_hidden()

    await tab.click("link", "Dates")
    await agrees_with_summary(tab, proxy, since="7d")
    day, next_day = (format_moment(now_ms() - days * DAY_MS)[:10] for days in (3, 2))
    await tab("#first-day").fill(day)
    await tab("#last-day").fill(day)
    await tab.click("button", "Apply")
    await agrees_with_summary(tab, proxy, since=day, until=next_day)

    await expect(tab("#dates")).to_contain_text("UTC")

    await tab.page.goto(f"{proxy.origin}/#since=14d")
    await agrees_with_summary(tab, proxy, since="14d")
    await expect(tab("#dates")).to_be_hidden()
    await expect(tab("#span")).to_contain_text("to now (UTC)")
    await tab(".bar").first.hover()
    await expect(tab("#readout")).to_contain_text(", from ")
    name, text = await tab.download("#by-model header button")
    assert name.startswith("runic-by-model-") and text.count('"by model"') == 2
    await tab.click("link", "Last month")
    first = datetime.now(UTC).date().replace(day=1)
    last = first - timedelta(days=1)
    await expect(tab.page).to_have_url(f"{proxy.origin}/#since={last.replace(day=1)}&until={first}")
    await expect(tab("#last-day")).to_have_value(str(last))
    assert (await tab.download("#download-report"))[0] == f"runic-report-{last:%Y-%m}.csv"

    await tab.click("link", "1 hour")
    await tab.shows_requests(0)
    await expect(tab("#recent")).to_have_text("No requests in this view.")
    assert all(url.startswith(proxy.origin) for url in tab.requested)


async def test_tokens_lead_when_no_cost_is_reported_and_tables_stay_bounded(proxy, visit):
    paid = [
        replace(miss(n, at=now_ms(), session=f"run-{n}"), usage=Usage(n, 0, True, False))
        for n in range(1, 2001)
    ]
    await proxy.service.store.append([*paid, hit(paid[-1], at=now_ms())])
    tab = await visit(proxy)
    await expect(tab("#figures .value").first).to_have_text("2,000")
    await expect(tab("#dollars-saved .value")).to_have_text("Unknown")
    await expect(tab("#readout")).to_have_text("Saved 2,000Spent 2,001,000")

    names = tab("#by-session tbody a")
    await expect(names).to_have_text([f"run-{2000 - n}" for n in range(6)])
    await tab.click("button", "Next")
    await expect(tab("#by-session .pager")).to_contain_text("7–12 of 2,000")
    await tab.page.reload()
    await expect(tab("#by-session .pager")).to_contain_text("7–12 of 2,000")
    await tab.click("link", "7 days")
    await expect(tab("#by-session .pager")).to_contain_text("1–6 of 2,000")
    for first in ("run-1", "run-2000"):
        await tab("#by-session").get_by_role("button", name="Name").click()
        await expect(names.first).to_have_text(first)
    await expect(tab.page).to_have_url(f"{proxy.origin}/#since=7d&sort.session=-name")
    await tab("#by-session input").fill(" RUN-1234 ")
    await expect(names).to_have_text(["run-1234"])
    await expect(tab("#recent tbody tr")).to_have_count(20)
    await tab.click("link", "Dollars")
    await expect(tab("#by-session tbody td").nth(3)).to_have_text("unknown")
    await expect(tab("#readout")).to_have_text("Saved unknownSpent unknown")
    await expect(tab("#share-saved .value")).to_have_text("Unknown")


async def test_on_a_phone_the_top_saver_leads_names_are_whole_and_hours_do_not_collide(proxy, visit):
    names = [f"summarize_pull_request_for_the_{team}_team" for team in "abcdefgh"]
    paid = [
        miss(name, tokens=1, cost=10**6 * (9 - n), at=now_ms(), intent=name) for n, name in enumerate(names)
    ]
    saver = replace(paid[-1], usage=Usage(92, 2 * 10**6, True, True))
    reuse = replace(hit(saver, at=now_ms()), miss_id=None, usage=Usage(0, 0, True, True))
    reuse = replace(reuse, inputs_reused=7, apportioned=Share(700, 5_000_000))
    await proxy.service.store.append([*paid[:-1], saver, hit(saver, at=now_ms()), reuse])
    tab = await visit(proxy, view="since=24h", **PHONE)
    await expect(tab("#by-intent tbody a").first).to_have_text(names[-1])
    assert await tab("#by-intent td.name").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    ticks = await tab(".tick:visible").evaluate_all("all => all.map(e => e.getBoundingClientRect())")
    assert len(ticks) > 1 and all(a["right"] < b["left"] for a, b in pairwise(ticks))
    assert await tab.fits_its_width()

    await expect(tab("#reuse")).to_contain_text(
        "7 embedding inputs reused, for an apportioned saving of $0.005"
    )
    await expect(tab("#recent tbody tr").first).to_contain_text("700apportioned")
    await expect(tab("#share-saved .value")).to_have_text("4.3%")
    await tab.click("link", "Tokens")
    await expect(tab("#share-saved .value")).to_have_text("48.2%")


async def test_a_late_reply_is_dropped_and_a_bad_address_is_explained(proxy, visit):
    await fill(proxy)
    tab = await visit(proxy)
    await tab.shows_requests(11)
    held = []
    await tab.page.route("**/summary?since=7d*", lambda route: held.append(route))
    await tab.click("link", "7 days")
    await until(lambda: len(held) == 9)
    await tab.click("link", "24 hours")
    await tab.shows_requests(3)
    await asyncio.gather(*(route.continue_() for route in held))
    await tab.polls(2)
    await tab.shows_requests(3)

    tab.tolerated.append("400")
    await tab.page.goto(f"{proxy.origin}/#since=yesterday")
    await expect(tab("#problem")).to_contain_text("'yesterday' is neither a time")
    await expect(tab("#figures")).to_be_hidden()
    await tab.click("link", "All time")
    await tab.shows_requests(11)
    await expect(tab("#problem")).to_be_hidden()


async def test_a_new_member_sees_their_balance_and_a_settlement_completes_its_miss(start_proxy, visit):
    proxy = await start_proxy(upstream_key="sk-team", admin_token="admin-secret")
    store, budget = proxy.service.store, Budget(5 * 10**9, 7 * 86_400)
    await store.tokens.add(AccessToken(token_digest(b"runic_al"), "al", "acme", 0, budget))
    tab = await visit(proxy, "runic_al")
    await expect(tab("#budget")).to_contain_text("$5.00 left of your $5.00 budget")
    await expect(tab("#budget")).to_be_visible()
    left = miss(at=now_ms(), outcome=Outcome.ABANDONED, scope="team:acme", caller="al")
    left = replace(left, usage=Usage(10, 0, True, False))
    await store.append([left])
    await store.append([left.settlement(new_id(now_ms()), Usage(10, 2 * 10**9, True, True))])
    await tab.polls_until_text("#recent", "$2.00")
    await tab.shows_requests(1)
    await expect(tab("#recent tbody tr").first.locator(".badge, .number")).to_have_text(
        ["abandoned", "10", "$2.00"]
    )
    await expect(tab("#waste tbody tr")).to_have_text(["abandonedEvery caller left before its end1$2.00"])
    await expect(tab("#unknown")).to_have_count(0)
