import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from proxy.decision.scope import token_digest
from storage.records import AccessToken
from tests.client import KEY, question
from tests.explain import team

ADMIN = "admin-sécret"
TOKEN = "runic_0123456789"


async def test_it_asks_for_a_key_and_says_whose_traffic_it_shows(start_proxy, visit):
    proxy = await start_proxy(admin_token=ADMIN, upstream_key="sk-team")
    await proxy.service.store.tokens.add(AccessToken(token_digest(TOKEN.encode()), "robot", "acme", 0))
    for key in (KEY, "sk-other", TOKEN, TOKEN):
        await proxy.ask(key=key)
    tab = await visit(proxy, key=None)
    tab.tolerated.append("401")
    await expect(tab("#key")).to_be_focused()
    await tab.sign_in("runic_unknown")
    await expect(tab("#refusal")).to_contain_text("unknown or revoked")

    await tab.sign_in("admin-secert")
    await expect(tab("#idle-key")).to_be_visible()
    for key, whose, requests in (
        (f" Bearer {KEY} ", "one API key's traffic", 1),
        (TOKEN, "team acme, as robot", 2),
        (ADMIN, "all traffic", 4),
    ):
        await tab.click("button", "Change key")
        await tab.sign_in(key)
        await expect(tab("#viewer")).to_have_text(f"Showing {whose}")
        await tab.shows_requests(requests)
    await expect(tab("#by-caller tbody .name")).to_have_text(["robot", "No caller"])

    await tab.page.reload()
    await tab.shows_requests(4)
    await tab.search("Hi?")
    await tab.click("button", "Forget key")
    await expect(tab("#sign-in")).to_be_visible()
    left = await tab.page.content() + tab.page.url
    assert not any(text in left for text in ("Hi?", "Hi%3F", "robot", "<data"))
    assert await tab.page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]
    assert not any(secret in url for url in tab.requested for secret in (KEY, TOKEN, "admin-s"))


async def test_with_no_credential_it_shows_the_figures_and_how_to_get_in(proxy, visit):
    for _ in range(2):
        await proxy.ask(question("A secret"))
    tab = await visit(proxy, key=None, view="view=requests")
    await tab.shows_requests(2)
    await expect(tab("#locked")).to_contain_text("runic open")
    await expect(tab("#locked")).to_be_visible()
    await expect(tab("#requests")).to_be_hidden()
    await proxy.ask(cache="off")
    await tab.polls_until_text("#hit-rate", "1 of 3")
    await expect(tab("#waste")).to_contain_text("unless among the bypassed, which take a key to see")

    await tab.page.goto(f"{proxy.origin}/#token={team.ADMIN}")
    await expect(tab("#recent")).to_contain_text("A secret")
    await expect(tab("#locked")).to_be_hidden()
    assert not any(team.ADMIN in url for url in (tab.page.url, *tab.requested))


@pytest.fixture
async def prefixed(proxy):
    """A reverse proxy that serves Runic under /tools/runic/, and nothing else."""

    async def forward(request):
        reply = await proxy.send(
            request.method, request.raw_path.removeprefix("/tools/runic"), key=team.ADMIN
        )
        headers = {name: value for name, value in reply.headers.items() if name.startswith("Content-")}
        return web.Response(status=reply.status, body=reply.body, headers=headers)

    app = web.Application()
    app.router.add_route("*", "/tools/runic/{rest:.*}", forward)
    async with TestServer(app) as server:
        yield str(server.make_url("/tools/runic/"))


async def test_it_works_behind_a_path_prefix(proxy, prefixed, visit):
    tab = await visit(proxy, url=prefixed)
    await expect(tab("#snippet")).to_contain_text(f"{prefixed}api/v1/chat/completions")
    await proxy.ask()
    await tab.polls_until_text("#hit-rate", "0 of 1")
    await tab.open_request()
    await expect(tab(".answer")).to_contain_text("Answer 1")
    assert all(url.startswith(prefixed) for url in tab.requested)
