from playwright.async_api import expect

from tests import answers
from tests.client import KEY, question

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;</b>'
PHONE = {"viewport": {"width": 340, "height": 700}, "color_scheme": "dark"}


async def test_open_a_decision_see_why_it_missed_and_delete_it_for_its_caller_alone(proxy, visit):
    edited = question("Describe the weather in Bergen today.", seed=2**53 + 1)
    await proxy.ask(edited, key="sk-other")
    await proxy.ask(question("Describe the weather in Oslo today.", seed=2**53 + 1))
    await proxy.ask(edited)
    await proxy.ask(edited)
    tab = await visit(proxy.origin)
    await tab.open_request(1)
    await expect(tab("#answers .prose")).to_have_text("Answer 3")
    await expect(tab("#params .prose")).to_have_text("Describe the weather in Bergen today.")
    await expect(tab("#entry-hits")).to_have_text("1")
    await expect(tab(".facts")).to_contain_text("fresh")
    await expect(tab(".difference > code")).to_have_text("/messages/0/content")
    await expect(tab("#why mark")).to_have_text(["Oslo", "Bergen"])
    await tab.page.get_by_text("All params as JSON").click()
    await expect(tab("#params pre")).to_contain_text(f'"seed": {2**53 + 1}')
    await tab.page.get_by_text("Raw body").click()
    await expect(tab("#answers pre")).to_have_text(answers.chat("Answer 3").decode())

    await tab("#why a").click()
    await expect(tab("#answers .prose")).to_have_text("Answer 2")
    await tab.page.go_back()
    await expect(tab("#answers .prose")).to_have_text("Answer 3")
    await tab.page.reload()
    await tab.click("button", "Delete entry")
    await tab.click("button", "Keep")
    assert (await proxy.ask(edited)).cache == "hit"
    await tab.click("button", "Delete entry")
    await tab.click("button", "Delete")
    await expect(tab("#decision-body")).to_contain_text("Deleted 1 answer.")
    assert (await proxy.ask(edited, key="sk-other", cache="only")).cache == "hit"
    assert (await proxy.ask(edited, key=KEY, cache="only")).status == 412

    tab.tolerated.append("404")
    await tab.page.reload()
    await expect(tab("#not-stored")).to_be_visible()
    await tab.page.goto(f"{proxy.origin}/#decision=../entries")
    await expect(tab("#decision-body")).to_contain_text("no valid signature")


async def test_markup_stays_text_and_long_names_fit_a_phone(start_proxy, upstream, visit):
    proxy = await start_proxy(stale_after_s=0)
    name = MARKUP + "#&=" + "W" * 150
    for user in ("a", MARKUP):
        upstream.reply(answers.chat(MARKUP))
        body = question(MARKUP, model=name, metadata={f"{MARKUP}_id": user}, user=user)
        await proxy.ask(body, intent=name, session=name)
    tab = await visit(proxy.origin, **PHONE)
    for by in ("intent", "model", "session"):
        await tab(f"#by-{by} tbody a").click()
        await expect(tab(f"#by-{by} tr.current a")).to_have_text(name)
    await tab.shows_requests(2)
    await expect(tab(".chip bdi")).to_have_text([name] * 3)
    await expect(tab("#suggestions")).not_to_contain_text("Searching")
    assert await tab.fits_its_width()

    await tab.open_request()
    await expect(tab("#decision-title")).to_have_text(name)
    await expect(tab("#decision .prose")).to_have_text([MARKUP, MARKUP])
    await expect(tab("#why")).to_contain_text("<img src=x")
    await expect(tab(".facts")).to_contain_text("stale")
    assert await tab("main img, dialog img, b").count() == 0
    assert await tab.fits_its_width()


async def test_every_kind_of_answer_is_readable(proxy, upstream, visit):
    expected = {}

    async def ask(route, shown, **fields):
        reply = await proxy.ask(question(input="Hi?", **fields), path=f"/v1/{route}", intent=len(expected))
        expected[reply.signature] = shown.replace("N", str(len(upstream.calls)))

    for stream in (False, True):
        await ask("completions", "Answer N", stream=stream)
        for route in ("chat/completions", "responses", "messages"):
            await ask(route, "Answer N", stream=stream)
            tool_call = 'Tool call: weather{ "city": "Answer N" }'
            await ask(route, tool_call, stream=stream, tools=[{"type": "function"}])
    await ask("embeddings", "1 vector of 2 dimensions")
    await ask("rerank", "Rankingdocument 0: 0.5")
    artifact = {"intent": "plan", "params": {"id": 1}, "artifact": {"steps": 2}, "tokensSpent": 5}
    expected[(await proxy.send("POST", "/decisions/store", artifact)).json["signature"]] = '{ "steps": 2 }'

    tab = await visit(proxy.origin)
    for signature, shown in expected.items():
        await tab.page.goto(f"{proxy.origin}/#decision={signature}")
        await expect(tab("#answers .passage")).to_have_text(shown)


async def test_savings_within_reach_come_with_the_flag_to_copy(proxy, visit):
    await proxy.ask(question(user="a"))
    tab = await visit(proxy.origin, permissions=["clipboard-read", "clipboard-write"])
    await expect(tab("#suggestions")).to_contain_text("No field was found")
    for user in "bc":
        await proxy.ask(question(user=user))
    await tab.click("button", "Check again")
    await expect(tab("#suggestions li p")).to_have_text(
        "$0.000246 and 60 tokens went on 2 misses that differed only in /user"
    )
    await tab.click("button", "Copy")
    await expect(tab("#suggestions button")).to_have_text("Copied")
    (suggestion,) = (await proxy.get("/explain")).json["suggestions"]
    assert await tab.page.evaluate("navigator.clipboard.readText()") == suggestion["flag"]
