from urllib.parse import urlencode

import pytest
from playwright.async_api import expect

from tests.dashboard.chromium import PATH, chromium
from tests.dashboard.tab import Tab
from tests.explain.team import ADMIN

PATIENCE_MS = 20_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def start_proxy(start_proxy):
    """Unless it is given an admin token, a proxy has one that it made, as under `runic serve`."""

    async def start(**settings):
        made = {} if "admin_token" in settings else {"admin_token": ADMIN, "admin_token_is_made": True}
        return await start_proxy(**settings | made)

    return start


@pytest.fixture
async def browser():
    if PATH is None:
        pytest.skip("the dashboard's tests need chromium on PATH")
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def visit(start_proxy, browser):
    """Opens a page, signed in as the admin unless told, on a clock that the test can move.

    A console error that the test did not expect fails it.

    `start_proxy` is named so that the proxies outlive the pages.
    """
    tabs = []

    async def visit(proxy, key=ADMIN, *, view="", url=None, **options):
        address = "&".join(filter(None, (view, key and urlencode({"token": key}))))
        page = await browser.new_page(**options)
        page.set_default_timeout(PATIENCE_MS)
        tabs.append(Tab(page))
        await page.clock.install()
        await page.goto(f"{url or proxy.origin}#{address}")
        return tabs[-1]

    yield visit
    assert [error for tab in tabs for error in tab.unexpected_errors()] == []
