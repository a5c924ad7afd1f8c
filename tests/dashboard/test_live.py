import asyncio

from playwright.async_api import expect

from tests.client import question

SET_HIDDEN = """hidden => {
    Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
    document.dispatchEvent(new Event('visibilitychange'));
}"""


async def test_the_snippet_gives_way_to_traffic_and_polling_stays_light(proxy, upstream, visit):
    tab = await visit(proxy, permissions=["clipboard-read", "clipboard-write"])
    await tab.click("button", "Python")
    await tab.click("button", "Copy")
    await expect(tab("#snippet button")).to_have_text("Copied")
    assert f'base_url="{proxy.origin}/api/v1"' in await tab.page.evaluate("navigator.clipboard.readText()")

    await expect(tab("#snippet")).to_contain_text("X-Runic-Intent")

    upstream.reply(b"{}", status=401)
    await proxy.ask()
    await tab.polls_until_text("#failures", "did not accept the API key")
    await expect(tab("#welcome")).not_to_contain_text("first request")

    await tab.page.mouse.move(0, 0)
    await proxy.ask()
    await tab.polls_until_text("#hit-rate", "0 of 1")
    await expect(tab("#snippet")).to_be_visible()
    await proxy.ask()
    await tab.polls_until_text("#hit-rate", "1 of 2")
    await expect(tab("#welcome")).to_be_hidden()
    await expect(tab("#recent .badge")).to_have_text(["hit", "miss"])
    assert tab.calls("/explain") == 1

    await tab.page.evaluate(SET_HIDDEN, True)
    before = tab.steps()
    for _ in range(10):
        await tab.page.clock.fast_forward(60_000)
        await proxy.summary()
    assert tab.steps() <= before + 1  # One may have been under way.
    await proxy.ask()
    await tab.page.evaluate(SET_HIDDEN, False)
    await tab.polls_until_text("#hit-rate", "2 of 3")

    tab.tolerated.append("ERR_FAILED")
    await tab.page.route("**/ledger?*", lambda route: route.abort())
    await tab.polls_until_text("#problem", "Runic is not answering")
    await tab.page.unroute("**/ledger?*")
    await tab.polls_until(tab("#problem").is_hidden)

    hung = []
    await tab.page.route("**/ledger?*", lambda route: hung.append(route))
    await tab.polls_until(lambda: asyncio.sleep(0, hung))
    await tab.polls_until_text("#liveness", "Not live")
    await tab.page.unroute("**/ledger?*")
    await tab.polls_until(tab("#problem").is_hidden)
    await expect(tab("#liveness")).to_have_text("Live")


async def test_a_refresh_keeps_the_focus_the_selection_and_the_row_under_the_pointer(proxy, visit):
    await proxy.ask(intent="first")
    await proxy.ask(intent="second")
    tab = await visit(proxy)
    names = tab("#by-intent tbody a")
    await expect(names).to_have_text(["first", "second"])
    await names.last.focus()
    await proxy.ask(intent="second")
    await tab.polls_until_text("#hit-rate", "1 of 3")
    await expect(names).to_have_text(["second", "first"])
    await expect(names.first).to_be_focused()

    await tab("#tokens-saved").scroll_into_view_if_needed()
    await tab("#tokens-saved .value").select_text()
    await proxy.ask(intent="second")
    await tab.polls(3)
    assert (await tab.page.evaluate("String(getSelection())")).strip() == "30"
    await expect(tab("#liveness")).to_have_text("Paused while text is selected")
    await tab.page.evaluate("getSelection().selectAllChildren(document.querySelector('.meter'))")
    await tab.polls_until_text("#tokens-saved .value", "60")

    await tab("#recent tbody tr").first.hover()
    await proxy.ask(question("New?"), intent="second")
    await tab.polls_until_text("#liveness", "Paused")
    await expect(tab("#recent tbody tr")).to_have_count(4)
    await tab.page.mouse.move(0, 0)
    await expect(tab("#recent tbody tr")).to_have_count(5)


async def test_the_keyboard_alone_reads_the_chart_filters_and_opens_a_decision(proxy, visit):
    await proxy.ask(intent="greet")
    await proxy.ask(intent="other")
    tab = await visit(proxy)
    await tab.shows_requests(2)
    press = tab.page.keyboard.press

    async def tab_to(selector):
        for _ in range(60):
            await press("Tab")
            if await tab(f"{selector}:focus").count():
                return
        raise AssertionError(f"Tab never reaches {selector}")

    await tab_to("#chart")
    await press("Home")
    await expect(tab("#readout")).to_contain_text("Spent $0.00")
    await expect(tab(".bar").first).to_have_class("bar pointed")
    await tab_to("#by-intent a")
    await press("Enter")
    await tab.shows_requests(1)
    await tab_to("#recent a")
    await press("Enter")
    await expect(tab(".answer")).to_contain_text("Answer 1")
    await press("Escape")
    await expect(tab("#recent a")).to_be_focused()
    await expect(tab.page).to_have_url(f"{proxy.origin}/#intent=greet")


async def test_the_notice_of_a_failed_download_goes_with_a_retry_or_another_view(proxy, visit):
    await proxy.ask()
    tab = await visit(proxy)
    tab.tolerated.append("ERR_FAILED")
    for go_on in (lambda: tab.download("#download-report"), lambda: tab.click("link", "7 days")):
        await tab.page.route("**/report*", lambda route: route.abort(), times=1)
        await tab.click("button", "Download report")
        await expect(tab("#download-problem")).to_have_text("The download failed. Runic is not answering.")
        await go_on()
        await expect(tab("#download-problem")).to_be_hidden()
