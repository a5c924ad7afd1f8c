import json

from playwright.async_api import expect

from storage.records import Budget
from tests.client import KEY, question
from tests.explain.team import AL, BO, team_proxy


def error(message):
    return json.dumps({"error": {"message": message}}).encode()


async def test_failures_say_who_how_many_and_what_to_do(start_proxy, upstream, visit):
    proxy = await team_proxy(start_proxy)
    for key, status, headers in ((AL, 401, {}), (KEY, 401, {}), (KEY, 429, {"Retry-After": "90"})):
        upstream.reply(error(f"<b>No: {status}"), status=status, headers=headers)
        await proxy.ask(key=key)
    for key in (AL, BO):
        await proxy.service.store.tokens.set_budget(key[-2:], Budget(1, 3600))
    for n in range(122):
        assert (await proxy.ask(question(f"{n}?"), cache="only", session=n)).status == 412
    proxy.service.activity.flush()
    tab = await visit(proxy)
    rows = tab("#failed tbody tr")
    await expect(rows.locator(".badge")).to_have_text(["412", "429", "401", "401"])
    await expect(rows.locator(".number")).to_have_text(["122", "1", "1", "1"])
    await expect(rows.nth(1)).to_contain_text("The reply asked to wait 1 min 30 s.<b>No: 429")
    await expect(rows.nth(2)).to_contain_text("Check the key that the client sends")
    await expect(rows.nth(3)).to_contain_text("must correct --upstream-key.<b>No: 401al, team acme")

    await tab.click("button", "Dismiss")
    for key in (AL, BO):
        await proxy.ask(question(key), key=key)
        await tab.polls_until(lambda key=key: refused(proxy, key))
    await tab.polls_until_text("#failed", "bo, team acme")
    await expect(rows.locator(".badge")).to_have_text(["402", "402"])
    await expect(rows.locator("small")).to_contain_text(["bo, team acme", "al, team acme"])


async def refused(proxy, key):
    return (await proxy.ask(key=key, cache="off")).status == 402
