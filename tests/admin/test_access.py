"""Who may see what on the proxy's own routes."""

import re

import pytest

from proxy.admin.router import all_routes
from proxy.auth import key_check
from tests.client import CHAT, KEY, question

ADMIN = "admin-secret"
PRIVATE = ("/summary", "/ledger", "/ledger?format=csv", "/entries", "/explain", "/metrics")
ARTIFACT = {"intent": "i", "params": {}, "artifact": 1, "tokensSpent": 1}


async def test_a_key_sees_and_changes_its_own_scope_and_the_admin_all(start_proxy):
    proxy = await start_proxy(admin_token=ADMIN)
    signature = (await proxy.ask()).signature
    await proxy.ask(key="other")
    for key, seen in ((KEY, 1), ("other", 1), ("stranger", 0), (ADMIN, 2)):
        assert ((await proxy.summary(key))["misses"], len(await proxy.events(key))) == (seen, seen)
    assert (await proxy.get("/summary", key=None, headers={"x-api-key": KEY})).json["misses"] == 1
    assert (await proxy.get(f"/entries/{signature}", key="stranger")).status == 404
    await proxy.send("DELETE", "/entries?all=true", key="other")
    assert [(await proxy.ask(key=key)).cache for key in (KEY, "other")] == ["hit", "miss"]


async def test_on_a_private_machine_no_credential_sees_every_scopes_figures_and_no_text(proxy):
    for key in (KEY, "other", None):
        await proxy.ask(key=key)
    assert (await proxy.summary(None))["misses"] == 3
    answering = set()
    for route in all_routes():
        reply = await proxy.send(route.method, re.sub("{.*?}", "abcdef", route.path), key=None)
        if reply.status != 401:
            answering.add(route.path)
        assert reply.status != 401 or "runic open" in reply.message
    pages = {"/", "/dashboard/{file}", "/healthz", "/openapi.json"}
    assert answering == pages | {"/summary", "/metrics", "/whoami", "/decisions/lookup", "/decisions/store"}


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"admin_token": ADMIN}, {}),
        ({"host": "0.0.0.0"}, {}),
        ({}, {"Forwarded": "for=192.0.2.1"}),
        ({}, {"x-forwarded-for": "192.0.2.1"}),
        ({}, {"X-Real-IP": "192.0.2.1"}),
    ],
    ids=str,
)
async def test_anywhere_else_it_gets_a_401_that_says_how_to_get_in(start_proxy, settings, headers):
    proxy = await start_proxy(**settings)
    for path in PRIVATE:
        reply = await proxy.get(path, key=None, headers=headers)
        assert (reply.status, "Authorization: Bearer" in reply.message) == (401, True)
    assert (await proxy.send("DELETE", "/entries?all=true", key=None, headers=headers)).status == 401
    assert (await proxy.get("/summary", headers=headers)).status == 200
    assert (await proxy.get("/healthz", key=None, headers=headers)).json == {"status": "ok"}


async def test_on_loopback_the_host_must_be_a_loopback_name(proxy):
    for host in ("localhost:8790", "LOCALHOST", "127.0.0.1", "[::1]:8790"):
        assert (await proxy.get("/summary", headers={"Host": host})).status == 200
    for host in ("site.example", "localhost.example", "127.0.0.1.example:8790"):
        for path in ("/", *PRIVATE):
            assert (await proxy.get(path, headers={"Host": host})).status == 403
    container = {"Host": "host.docker.internal"}
    assert (await proxy.ask(headers=container)).status == 200
    assert (await proxy.get("/healthz", headers=container)).status == 200


async def test_a_write_from_another_origin_is_refused(proxy):
    await proxy.ask()
    for origin in ("https://site.example", "null", "http://127.0.0.1:1"):
        for request in (("DELETE", "/entries?all=true"), ("POST", "/decisions/store", ARTIFACT)):
            assert (await proxy.send(*request, headers={"Origin": origin})).status == 403
    assert (await proxy.ask()).cache == "hit"
    assert (await proxy.send("DELETE", "/entries?all=true", headers={"Origin": proxy.origin})).status == 200


async def test_off_loopback_any_host_will_do_but_a_mere_key_cannot_store(start_proxy):
    proxy = await start_proxy(host="0.0.0.0", admin_token=ADMIN)
    assert (await proxy.get("/summary", headers={"Host": "runic.example"})).status == 200
    stored = [await proxy.send("POST", "/decisions/store", ARTIFACT, key=key) for key in (KEY, ADMIN)]
    assert [reply.status for reply in stored] == [403, 200]


@pytest.mark.parametrize(
    ("settings", "headers"), [({"host": "0.0.0.0"}, {}), ({}, {"X-Forwarded-For": "192.0.2.1"})], ids=str
)
async def test_from_elsewhere_a_key_reads_only_while_its_upstream_accepts_it(
    start_proxy, upstream, monkeypatch, settings, headers
):
    proxy = await start_proxy(admin_token=ADMIN, **settings)
    signature = (await proxy.ask()).signature
    reads = [("GET", path) for path in ("/entries", f"/entries/{signature}", "/ledger", "/runs", "/explain")]

    async def statuses(key, requests=reads):
        return {(await proxy.send(*request, key=key, headers=headers)).status for request in requests}

    monkeypatch.setattr(key_check, "RECHECK_S", 0)
    for said, shown in ((401, 401), (500, 503)):
        for request in (*reads, ("DELETE", "/entries?all=true")):
            upstream.reply(b"{}", status=said)
            assert await statuses(KEY, [request]) == {shown}
    assert await statuses(ADMIN) == await statuses(KEY, [("GET", "/summary")]) == {200}

    monkeypatch.undo()
    before = len(upstream.calls)
    assert await statuses(KEY) == {200}
    assert await statuses("mistyped-admin-secret", [("GET", "/entries")]) == {200}
    assert [
        (call.method, call.target, call.headers["Authorization"]) for call in upstream.calls[before:]
    ] == [("GET", "/api/v1/key", f"Bearer {KEY}")]


@pytest.mark.parametrize(
    ("key", "headers", "said", "quotes"),
    [
        (KEY, {}, None, True),
        (None, {}, None, False),
        (KEY, {"X-Forwarded-For": "192.0.2.1"}, 200, True),
        (KEY, {"X-Forwarded-For": "192.0.2.1"}, 401, False),
    ],
    ids=["local key", "no credential", "accepted key", "revoked key"],
)
async def test_a_412_quotes_kept_text_only_to_a_caller_who_may_read_it(
    start_proxy, upstream, key, headers, said, quotes
):
    proxy = await start_proxy(admin_token=ADMIN)
    await proxy.ask(question("The code is swordfish."), key=key)
    if said:
        upstream.reply(b"{}", status=said)
    refused = await proxy.ask(question("The code is unknown."), key=key, headers=headers, cache="only")
    assert (refused.status, refused.reason, b"swordfish" in refused.body) == (412, "new", quotes)
    assert b"swordfish" in (await proxy.get(f"/explain/{refused.signature}", key=ADMIN)).body


async def test_on_loopback_no_upstream_is_asked_about_a_key(proxy, upstream):
    await proxy.ask()
    assert ((await proxy.get("/entries")).status, len(upstream.calls)) == (200, 1)


async def test_the_admin_token_is_never_forwarded(start_proxy, upstream):
    proxy = await start_proxy(admin_token=ADMIN)
    for path in (CHAT, "/v1/files"):
        for key, headers in (
            (ADMIN, {}),
            (KEY, {"x-api-key": ADMIN}),
            (None, {"Authorization": f"bearer  {ADMIN}"}),
        ):
            reply = await proxy.ask(path=path, key=key, headers=headers)
            assert (reply.status, ADMIN in reply.message) == (401, False)
    assert not upstream.calls


async def test_a_wrong_path_or_method_is_named(proxy):
    missing, wrong = await proxy.get("/sumary"), await proxy.send("DELETE", "/ledger")
    assert (missing.status, "/sumary" in missing.message) == (404, True)
    assert (wrong.status, wrong.headers["Allow"]) == (405, "GET")
