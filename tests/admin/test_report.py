"""The monthly report, and the ledger as a list of calls."""

import csv
from dataclasses import replace

import pytest

from proxy.reports.summary import period_name
from proxy.util.units import parse_moment_ms
from storage.records import Filter, Usage
from tests.client import runic
from tests.explain.team import ADMIN
from tests.records import hit, miss, settlement


def at(text):
    return parse_moment_ms(text, 0)


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(admin_token=ADMIN)


async def test_a_month_is_one_file_with_totals_its_period_and_units(proxy, store_path, tmp_path):
    first = miss(
        1, tokens=10, cost=3 * 10**9, at=at("2026-11-01"), model="=big", scope="team:acme", caller="al"
    )
    last = miss(2, tokens=30, cost=10**9, at=at("2026-12-01") - 1)
    await proxy.service.store.append(
        [first, hit(first, at=at("2026-11-09")), last, miss(3, at=at("2026-12-01"))]
    )
    reply = await proxy.get("/report?since=2026-11-01&until=2026-12-01", key=ADMIN)
    assert reply.headers["Content-Disposition"] == 'attachment; filename="runic-report-2026-11.csv"'
    total, *rows = csv.DictReader(reply.body.decode().splitlines())
    figures = ("breakdown", "spent_usd", "saved_usd", "percent_of_usd_saved", "percent_of_tokens_saved")
    assert [total[name] for name in figures] == ["total", "4", "3", "42.9", "20.0"]
    assert (total["from_utc"], total["before_utc"]) == ("2026-11-01T00:00:00Z", "2026-12-01T00:00:00Z")
    for by in ("team", "caller", "upstream", "model", "intent", "outcome", "day"):
        own = [row for row in rows if row["breakdown"] == f"by {by}"]
        assert [sum(int(row[name]) for row in own) for name in ("spent_usd", "saved_tokens")] == [4, 10]
    assert "'=big" in {row["name"] for row in rows}

    ran = await runic("report", "--store", store_path, "--month", "2026-11", cwd=tmp_path)
    assert ran.out == "Wrote runic-report-2026-11.csv\n"
    assert (tmp_path / "runic-report-2026-11.csv").read_bytes() == reply.body
    assert "not a month" in (await runic("report", "--store", store_path, "--month", "11/2026")).err


@pytest.mark.parametrize(
    ("since", "until", "name"),
    [
        ("2026-12-01", "2027-01-01", "2026-12"),
        ("2026-10-01", "2026-12-01", "2026-10-01-to-2026-11-30"),
        ("2026-11-01", "2026-11-02T09:30", "2026-11-01-to-2026-11-02T0930Z"),
        (None, "2026-11-02", "start-to-2026-11-01"),
    ],
)
def test_a_file_is_named_after_its_period(since, until, name):
    assert period_name(Filter(since_ms=since and at(since), until_ms=at(until))) == name


async def test_calls_have_their_late_cost_once_and_the_events_stay_as_written(proxy):
    paid = replace(miss(), usage=Usage(10, 0, True, False))
    later = replace(hit(paid), usage=Usage(10, 500, True, True))
    await proxy.service.store.append([paid, hit(paid)])
    await proxy.service.store.append([settlement(paid), later])
    events = await proxy.events(ADMIN)
    assert [(event["outcome"], event["costUsd"]) for event in events] == [
        ("stored", 0),
        (None, 0),
        ("settled", 5e-7),
        (None, 5e-7),
    ]
    calls, query = [], {"view": "calls", "limit": 1}
    while query.get("after", "") is not None:
        page = (await proxy.get("/ledger", key=ADMIN, params=query)).json
        calls, query["after"] = calls + page["events"], page["next"]
    assert [(call["costUsd"], call["tokensSpent"], call["settled"]) for call in calls] == [
        (5e-7, 10, True),
        (5e-7, 10, True),
        (5e-7, 10, False),
    ]
    assert (await proxy.summary(ADMIN))["unknownCostHits"] == 1


async def test_runs_and_upstreams_filter_and_group_and_list_prices_stand_apart(proxy, store_path):
    listed = replace(
        miss(1, upstream="openai", run="eval", run_id="r"), usage=Usage(10, 0, True, False, 10**9, True)
    )
    await proxy.service.store.append([listed, hit(listed), miss(2, cost=2 * 10**9)])
    fields = ("costSpentUsd", "listPriceSpentUsd", "listPriceSavedUsd")
    for label, value in (("run", "eval"), ("upstream", "openai")):
        groups = (await proxy.summary(ADMIN, by=label))["groups"]
        assert sorted([group[name] for name in fields] for group in groups) == [[0, 1, 1], [2, 0, 0]]
        events = await proxy.events(ADMIN, **{label: value})
        assert [(event[label], event["listPriceUsd"]) for event in events] == [(value, 1)] * 2
    ran = await runic("summary", "--store", store_path, "--run", "eval", "--by", "upstream")
    assert "Spent at list price" in ran.out and ran.out.splitlines()[2].split()[-2:] == ["$1.00", "$1.00"]
