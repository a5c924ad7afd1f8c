"""Late costs, unknown costs and list prices, wherever a call is shown."""

import csv
from dataclasses import replace

from playwright.async_api import expect

from proxy.util.units import now_ms
from storage.records import Outcome, Share, Usage
from tests.records import hit, miss, settlement

CENT = 10**7


def unknown(name, **labels):
    return replace(miss(name, at=now_ms(), **labels), usage=Usage(10, 0, True, False))


async def test_a_late_cost_belongs_to_its_call_and_an_unknown_one_never_reads_as_free(proxy, visit):
    store = proxy.service.store
    dropped = unknown("dropped", outcome=Outcome.ABANDONED, intent="dropped")
    bad = replace(unknown("bad", outcome=Outcome.BYPASSED, intent="off"), judged=Outcome.EMPTY)
    good = miss("good", at=now_ms(), cost=5 * CENT, outcome=Outcome.BYPASSED, intent="off")
    slow = unknown("slow", intent="mixed")
    never = unknown("never", intent="mixed")
    reuse = replace(hit(never, at=now_ms()), miss_id=None, usage=Usage(0, 0, True, False))
    reuse = replace(reuse, inputs_reused=2, apportioned=Share(7, 0))
    await store.append([dropped, bad, good, slow, hit(slow, at=now_ms()), never, reuse])
    tab = await visit(proxy)
    tab.tolerated.append("404")
    costs = tab("#recent tbody td:last-child")
    await expect(costs).to_have_text(["unknownapportioned", *["unknown"] * 3, "$0.05", "unknown", "unknown"])

    late = {dropped: 25, bad: 40, slow: 10}
    await store.append([settlement(call, cost=cents * CENT) for call, cents in late.items()])
    await tab.polls_until_text("#dollars-saved", "$0.80 spent, and 1 call and 2 hits of unknown cost")
    await expect(costs).to_have_text(
        ["unknownapportioned", "unknown", "$0.10known later", "$0.10", "$0.05", "$0.40", "$0.25"]
    )
    await expect(tab("#dollars-saved .value, #share-saved .value")).to_have_text(["Unknown"] * 2)
    await expect(tab("#waste tbody td:last-child")).to_have_text(["$0.40", "$0.25", "$0.05"])
    await expect(tab("#unknown")).to_contain_text("The dollars saved are too low: they leave out 2 hits")
    mixed = tab("#by-intent tr").filter(has_text="mixed").locator("td")
    await expect(mixed).to_have_text(["mixed", "4", "50.0%", "$0.10 + 1 unknown", "unknown"])

    await tab.click("link", "Requests")
    await expect(tab("#pages")).to_have_text("7 requests")
    name, text = await tab.download("#csv")
    rows = list(csv.DictReader(text.splitlines()))
    assert name.startswith("runic-calls-") and len(rows) == 7
    assert (rows[0]["result"], rows[0]["cost_is"], rows[0]["spent_usd"]) == (
        "abandoned",
        "reported later",
        "0.25",
    )
    assert round(sum(float(row["spent_usd"]) for row in rows), 9) == 0.8
    await tab.open_request(6)
    await tab.page.reload()
    await expect(tab(".facts")).to_contain_text("Dollars spent$0.25 reported later")


async def test_a_list_price_is_marked_and_never_added_to_a_reported_cost(proxy, visit):
    listed = replace(
        miss("a", at=now_ms(), upstream="openai"), usage=Usage(10, 0, True, False, 30 * CENT, True)
    )
    reported = miss("b", at=now_ms(), cost=5 * CENT, outcome=Outcome.OFF_SCHEMA)
    await proxy.service.store.append([listed, replace(hit(listed, at=now_ms()), masked=True), reported])
    tab = await visit(proxy)
    await expect(tab("#dollars-saved .muted")).to_have_text("$0.05 spent")
    await expect(tab("#list-prices")).to_contain_text("At list prices, $0.30 saved and $0.30 spent")
    await expect(tab("#by-model tbody td").nth(3)).to_have_text("$0.05 + $0.30 list")
    await expect(tab("#recent tbody td:last-child")).to_have_text(["$0.05", "$0.30 list", "$0.30 list"])
    await expect(tab("#recent .badge")).to_have_text(["off-schema", "hit", "masked", "miss"])
    await expect(tab("#waste .badge.bad")).to_have_text("off-schema")
    await tab.click("link", "openai")
    await expect(tab("#figures dt").first).to_have_text("Saved at list prices")
    await expect(tab("#share-saved")).to_have_text("Share of list prices saved50.0%of $0.60 list")
    await expect(tab("#readout")).to_have_text("Saved $0.30 listSpent $0.30 list")
