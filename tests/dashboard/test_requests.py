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
    tab = await visit(proxy)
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
    tab = await visit(proxy)
    await expect(tab("#waste tbody tr")).to_have_text(
        ["emptyNo text or tool call, not cached1$0.000123", "bypassedCaching did not apply2$0.000246"]
    )
    await tab("#waste tbody tr").first.click()
    await expect(tab("#recent-title")).to_have_text("Requests")
    await expect(tab("#recent .badge")).to_have_text(["bypassed", "empty"])


async def test_a_search_leads_to_the_answer_that_said_it_and_a_delete_clears_its_row(proxy, upstream, visit):
    asked = question("Plan the trip.")
    for turn in range(1, 61):
        filler = "Some words.\n" * 2000 * (turn == 4)
        upstream.reply(
            answers.chat(f"{filler}Don’t skip the **Café** Central." if turn == 4 else f"Step {turn}")
        )
        reply = await proxy.ask(asked)
        asked["messages"] += [reply.json["choices"][0]["message"], {"role": "system", "content": "Go on."}]
    digits = reply.signature[:6]
    await proxy.ask(question(f"Order {digits} is late."))
    tab = await visit(proxy)
    tab.tolerated.append("404")
    rows = tab("#recent tbody tr")
    await expect(rows.nth(1)).to_contain_text("Plan the trip.→ Step 60turn 60")
    await tab.search(digits)
    await expect(rows.locator("a")).to_have_text(["Plan the trip.", f"Order {digits} is late."])

    await tab.search('"don\'t skip the cafe"')
    await expect(rows).to_have_count(50)
    await expect(rows.first).to_contain_text("In the answer: …")
    await expect(rows.first).to_contain_text("turn 4 ")
    await expect(rows.first.locator("mark")).to_have_text("Don’t skip the **Café")
    await expect(rows.locator("strong").filter(has_text="In the prompt")).to_have_count(49)
    await tab.open_request(1)
    await expect(tab(".assistant mark.found")).to_be_in_viewport()
    await tab.close_panel()
    await tab.open_request(0)
    await expect(tab(".answer mark.found")).to_be_in_viewport()
    await tab.click("button", "Delete this answer")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_have_text(
        "Deleted 1 answer. The next such request goes to the upstream."
    )
    await expect(rows.first).to_contain_text("In the prompt")
    await tab.close_panel()
    await tab.page.get_by_role("link", name="Older").press("Enter")
    await expect(rows).to_have_count(6)
    await expect(tab("#recent-title")).to_be_focused()
