import pytest
from playwright.async_api import expect

from tests.dashboard.chromium import PATH, chromium
from tests.dashboard.tab import Tab

PATIENCE_MS = 20_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
async def browser():
    if PATH is None:
        pytest.skip("the dashboard's tests need chromium on PATH")
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def visit(start_proxy, browser):
    """Opens a page on a clock that the test can move. A console error that it did not expect fails it.

    `start_proxy` is named so that the proxies outlive the pages.
    """
    tabs = []

    async def visit(url, **options):
        page = await browser.new_page(**options)
        page.set_default_timeout(PATIENCE_MS)
        tabs.append(Tab(page))
        await page.clock.install()
        await page.goto(url)
        return tabs[-1]

    yield visit
    assert [error for tab in tabs for error in tab.unexpected_errors()] == []
