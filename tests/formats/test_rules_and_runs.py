"""Samples that hold answers stored under rules: by format 2's release, and with a run, by format 3's."""

import pytest

from proxy.reports.texts import searchable_text
from storage.records import ALL, Filter
from tests.client import question, runic

UPSTREAM = "http://127.0.0.1:18790/api/v1"
LONG = " ".join(str(n * n) for n in range(1000))


def dated(day):
    system = {"role": "system", "content": f"Today's date is {day}."}
    return {"model": "acme/small", "messages": [system, {"role": "user", "content": "Hi?"}]}


CASES = [
    ({"mask": r"took (\d+) ms"}, question(f"{LONG} took 12 ms"), question(f"{LONG} took 99 ms")),
    ({"rename": r"/tmp/job-\w+"}, question("Read /tmp/job-a1x/f"), question("Read /tmp/job-b2y/f")),
    ({"preset": "today"}, dated("2026-01-02"), dated("2026-03-04")),
    ({"ignore": "/user"}, question(user="ann"), question(user="bo")),
]
"""The rules, the request that was paid for with them, and one that equals it under them alone."""


def answer_of(reply):
    return reply.cache, reply.status == 200 and reply.json["choices"][0]["message"]["content"]


@pytest.mark.parametrize("name", ["store-2-rules", "store-3", "postgres-3"])
async def test_an_answer_stored_under_rules_serves_with_them_and_without(restore, start_proxy, name):
    address = await restore(name)
    proxy = await start_proxy(address, upstream=UPSTREAM, offline=True)
    for number, (rules, paid, equal) in enumerate(CASES, 1):
        hit = ("hit", f"Answer {number}")
        assert [answer_of(await proxy.ask(body, **rules)) for body in (equal, paid)] == [hit, hit]
        assert (await proxy.ask(equal)).status == 412
        if "ignore" not in rules or name != "store-2-rules":  # Format 2 did not keep an ignored field.
            assert answer_of(await proxy.ask(paid)) == hit
    assert (await runic("verify", "--store", address)).status == 0


@pytest.mark.parametrize("name", ["store-3", "postgres-3"])
async def test_what_format_3_added_is_read(restore, start_proxy, name):
    store = (await start_proxy(await restore(name), upstream=UPSTREAM, offline=True)).service.store
    (run,) = await store.runs.page(ALL, limit=9)
    assert (run.name, run.totals.misses, run.totals.hits) == ("nightly", 5, 1)
    steps = await store.runs.steps(run.id, limit=9, bodies=True, params_text=True)
    assert [(step.result, step.status, len(step.entries)) for step in steps] == [
        *[("miss", 200, 1)] * 4,
        ("hit", 200, 1),
        ("miss", 500, 1),
        ("miss", 200, 1),
    ]
    first, hit, failed, priced = steps[0], *steps[4:]
    assert hit.event.masked and "99" in hit.differences and hit.entries == first.entries
    assert (failed.entries[0].body, failed.entries[0].run_only) == (b'{"error":"down"}', True)
    assert (priced.labels.upstream, priced.event.usage.list_price_nano_usd) == ("local", 50_000)

    assert not await store.entries.index(searchable_text)
    found = await store.entries.narrow(Filter(), "996004 998001")
    assert found.positions == [first.entries[0].position]
    assert await store.audit() == []
