"""GET /ledger"""

import csv
import io
import json

import pytest

from proxy.util.units import now_ms
from tests.client import KEY
from tests.records import miss, signature

ADMIN = "admin-secret"


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(admin_token=ADMIN)


def rows(reply):
    return list(csv.DictReader(io.StringIO(reply.body.decode(), newline="")))


async def test_a_hit_refers_to_its_miss_and_repeats_its_numbers(proxy):
    start = now_ms()
    replies = [await proxy.ask(intent="greet", session="s") for _ in range(2)]
    paid, repeated = await proxy.events()
    shared = {"signature": replies[0].signature, "intent": "greet", "session": "s", "model": "acme/small"}
    shared |= {"route": "chat/completions", "caller": None, "tokensSpent": 30, "costUsd": 0.000123}
    shared |= {"usageKnown": True, "costKnown": True}
    assert paid == paid | shared | {
        "kind": "miss",
        "outcome": "stored",
        "missId": None,
        "generationId": "gen-1",
    }
    assert repeated == repeated | shared | {"kind": "hit", "outcome": None, "missId": paid["id"]}
    assert paid["id"] != repeated["id"]
    assert start <= paid["timestamp"] <= repeated["timestamp"] <= now_ms()
    assert KEY not in json.dumps(paid)


@pytest.mark.parametrize("order", ["oldest", "newest"])
@pytest.mark.parametrize(
    ("query", "sizes"), [({}, [100, 100]), ({"limit": 150}, [150, 50]), ({"limit": 1000}, [200])]
)
async def test_pages_skip_and_repeat_nothing(proxy, order, query, sizes):
    await proxy.service.store.append([miss(tokens=n, intent="ab"[n % 2]) for n in range(400)])
    query, pages = query | {"intent": "a", "order": order}, []
    while query.get("after", "") is not None:
        page = (await proxy.get("/ledger", key=ADMIN, params=query)).json
        pages.append([event["tokensSpent"] for event in page["events"]])
        query["after"] = page["next"]
    assert [len(page) for page in pages] == sizes
    assert [n for page in pages for n in page] == sorted(range(0, 400, 2), reverse=order == "newest")


async def test_a_signature_finds_its_misses_and_hits(proxy):
    wanted, _, _ = [await proxy.ask(intent=intent) for intent in "aba"]
    assert [event["kind"] for event in await proxy.events(signature=wanted.signature.upper())] == [
        "miss",
        "hit",
    ]
    assert await proxy.events(signature=signature("absent")) == []


async def test_an_export_streams_every_event(proxy):
    await proxy.service.store.append([miss(tokens=n, cost=1) for n in range(2000)])
    table, lines = [await proxy.get(f"/ledger?format={form}", key=ADMIN) for form in ("CSV", "jsonl")]
    events = [json.loads(line) for line in lines.body.splitlines()]
    assert [event["tokensSpent"] for event in events] == list(range(2000))
    assert events[:100] == await proxy.events(ADMIN)
    assert [row["id"] for row in rows(table)] == [event["id"] for event in events]
    first = rows(table)[0]
    assert first.keys() == events[0].keys()
    assert (first["costUsd"], first["costKnown"], first["caller"]) == ("0.000000001", "true", "")
    assert table.headers["Content-Type"] == "text/csv; charset=utf-8"
    assert rows(await proxy.get("/ledger?format=csv", key="stranger")) == []
    assert (await proxy.get("/ledger?format=jsonl", key="stranger")).body == b""


async def test_text_that_a_spreadsheet_would_run_stays_text(proxy):
    formulas, harmless = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"], ['a,"b";=1\nc', "é"]
    await proxy.service.store.append([miss(intent=t, model=t, session=t) for t in formulas + harmless])
    table = rows(await proxy.get("/ledger?format=csv", key=ADMIN))
    for column in ("intent", "model", "session"):
        assert [row[column] for row in table] == [f"'{text}" for text in formulas] + harmless
    assert [event["intent"] for event in await proxy.events(ADMIN)] == formulas + harmless


async def test_a_bad_query_gets_a_400_that_names_it(proxy):
    for query in (
        "limit=0",
        "limit=1001",
        "after=x",
        f"after={2**63}",
        "format=xml",
        "signature=z",
        "by=day",
    ):
        reply = await proxy.get(f"/ledger?{query}")
        assert (reply.status, query.partition("=")[0] in reply.message) == (400, True), query
