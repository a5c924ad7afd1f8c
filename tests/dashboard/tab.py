"""A browser tab on the dashboard."""

from urllib.parse import urlsplit

from playwright.async_api import expect

from tests.client import until

SKIP_MS = 3000


PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


class Tab:
    def __init__(self, page):
        self.page = page
        self.requested = []
        self.tolerated = []
        """Texts of console errors that the test provokes: Chromium logs every 4xx."""
        self._errors = []
        page.on("request", lambda request: self.requested.append(request.url))
        page.on("console", lambda message: message.type == "error" and self._errors.append(message.text))
        page.on("pageerror", lambda error: self._errors.append(str(error)))

    def __call__(self, selector):
        return self.page.locator(selector)

    def unexpected_errors(self):
        return [error for error in self._errors if not any(text in error for text in self.tolerated)]

    def calls(self, path):
        return sum(urlsplit(url).path == path for url in self.requested)

    async def click(self, role, name):
        await self.page.get_by_role(role, name=name, exact=True).click()

    async def values(self, selector):
        """The numbers behind the figures."""
        return await self(f"{selector} data").evaluate_all("all => all.map(data => Number(data.value))")

    async def shows_requests(self, count):
        await expect(self("#hit-rate data").last).to_have_attribute("value", str(count))
        await expect(self("#report")).to_have_attribute("aria-busy", "false")

    async def polls_until(self, condition):
        """Skips the pauses between polls."""

        async def step():
            await self.page.clock.fast_forward(SKIP_MS)
            return await condition()

        await until(step)

    async def polls_until_text(self, selector, text):
        await self.polls_until(self(selector).filter(has_text=text).filter(visible=True).count)

    async def polls(self, times):
        """Until that many more steps have begun."""
        wanted = self.steps() + times

        async def reached():
            return self.steps() >= wanted

        await self.polls_until(reached)

    def steps(self):
        return sum(url.endswith("/ledger?order=newest&limit=1") for url in self.requested)

    async def sign_in(self, key):
        await self("#key").fill(key)
        async with self.page.expect_event("load"):
            await self("#key").press("Enter")

    async def open_request(self, position=0):
        await self("#recent tbody tr").nth(position).click()
        await expect(self("#decision-body")).to_contain_text("Signature")

    async def close_panel(self):
        await self.click("button", "Close")
        await self.page.wait_for_function("() => !location.hash.includes('decision')")

    async def download(self, button):
        """Returns the name and the text of the file that a button saves."""
        async with self.page.expect_download() as started:
            await self(button).click()
        file = await started.value
        return file.suggested_filename, (await file.path()).read_bytes().decode()

    async def search(self, phrase):
        await self("#phrase").fill(phrase)
        await self("#phrase").press("Enter")

    async def fits_its_width(self):
        return await self.page.evaluate(
            """[document.documentElement, ...document.querySelectorAll('.card, dialog[open]')]
                .every(element => element.scrollWidth <= element.clientWidth)"""
        )
