"""Times the dashboard on a store of made-up events: python -m tests.dashboard.load_time"""

import asyncio
import random
import statistics
import tempfile

from benchmarks.launch import launched
from proxy.util.units import now_ms
from storage.location import Location, opened
from storage.records import DAY_MS
from tests.dashboard.chromium import chromium
from tests.records import hit, miss

EVENTS, BATCH, DAYS, INTENTS, SESSIONS, ROUNDS = 1_000_000, 10_000, 90, 20, 2000, 5
VIEWS = ("", "since=24h", "since=30d", "intent=intent-3", "session=run-7")
# Milliseconds from the start of navigation to the first frame after the figures are in place.
SHOWN_AT = """new MutationObserver((_, observer) => {
    if (document.getElementById('report')?.ariaBusy !== 'false') return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => window.shownAt = performance.now()));
}).observe(document, {subtree: true, attributes: true})"""


async def fill(path):
    """Sessions follow one another, as runs of a job do."""
    chance, start, latest = random.Random(0), now_ms() - DAYS * DAY_MS, {}

    def event(n):
        at, intent = start + n * DAYS * DAY_MS // EVENTS, chance.randrange(INTENTS)
        session = f"run-{n * SESSIONS // EVENTS}"
        if intent in latest and chance.random() < 0.8:
            return hit(latest[intent], at=at, session=session)
        latest[intent] = miss(n, at=at, intent=f"intent-{intent}", model=f"m{intent % 5}", session=session)
        return latest[intent]

    async with opened(Location.parse(path)) as store:
        for first in range(0, EVENTS, BATCH):
            await store.append([event(n) for n in range(first, first + BATCH)])
        while await store.tidy():
            pass


async def load_ms(browser, url):
    async with await browser.new_page() as page:
        await page.add_init_script(SHOWN_AT)
        await page.goto(f"{url}&token=admin")
        return await (await page.wait_for_function("() => window.shownAt")).json_value()


async def measure(path):
    async with (
        launched("--store", path, "--offline", "--admin-token", "admin") as full,
        launched("--store", f"{path}.small", "--offline", "--admin-token", "admin") as small,
        chromium() as browser,
    ):
        async with opened(Location.parse(f"{path}.small")) as store:
            await store.append([miss(at=now_ms())])
        urls = {"one event": f"{small.origin}/#all"} | {
            view or "all time": f"{full.origin}/#{view}" for view in VIEWS
        }
        rounds = [[await load_ms(browser, url) for url in urls.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, ms in zip(urls, medians, strict=True):
        print(f"{name:20}{ms:6.0f} ms{ms / medians[0]:6.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(fill(f"{folder}/runic.db"))
        asyncio.run(measure(f"{folder}/runic.db"))
