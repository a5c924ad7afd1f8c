from playwright.async_api import expect

from proxy.reports import search
from tests import answers
from tests.client import question


async def test_a_request_is_found_by_phrase_signature_result_and_page(proxy, upstream, visit, monkeypatch):
    wanted = await proxy.ask(question("Where is Ålesund?"))
    await proxy.ask(question("Where is Ålesund?"))
    for n in range(60):
        await proxy.ask(question(f"Question {n}"))
    monkeypatch.setattr(search, "LEAST_RECORDS", 10)
    monkeypatch.setattr(search, "perf_counter", lambda: float("inf"))
    tab = await visit(proxy.origin)
    rows = tab("#recent tbody a")
    await expect(rows.first).to_have_text("Question 59")

    await tab.click("link", "All requests")
    await expect(rows).to_have_count(50)
    await expect(rows.first).to_be_in_viewport()
    await tab.click("link", "Older")
    await expect(rows).to_have_count(12)
    await tab.click("link", "Newer")
    await expect(rows).to_have_count(50)

    for phrase in (" is ÅLESUND ", wanted.signature[:12]):
        await tab.search("no such words")
        await expect(tab("#recent")).to_contain_text("No request was found")
        await tab.search(phrase)
        await expect(rows).to_have_text(["Where is Ålesund?"] * 2)
    await tab("#result").select_option("Hits")
    await expect(tab("#recent .badge")).to_have_text(["hit"])
    await tab.open_request()
    await expect(tab(".answer .prose")).to_have_text("Answer 1")


async def test_the_waste_card_counts_bad_answers_with_caching_off_and_leads_to_them(proxy, upstream, visit):
    upstream.reply(answers.chat(""))
    for _ in range(3):
        await proxy.ask(cache="off")
    tab = await visit(proxy.origin)
    await expect(tab("#waste tbody tr")).to_have_text(
        ["emptyNo text or tool call, not cached1$0.000123", "bypassedCaching did not apply2$0.000246"]
    )
    await tab("#waste tbody tr").first.click()
    await expect(tab("#recent-title")).to_have_text("Requests")
    await expect(tab("#recent .badge")).to_have_text(["bypassed", "empty"])
