"""What needs no browser."""

import re

import pytest

from proxy.admin.routes.dashboard import FOLDER
from tests.client import KEY


async def test_the_page_and_its_files_need_no_credential_and_carry_the_policy(start_proxy):
    proxy = await start_proxy(admin_token="admin-secret")
    types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
    for file in FOLDER.iterdir():
        reply = await proxy.get("/" if file.suffix == ".html" else f"/dashboard/{file.name}", key=None)
        assert (reply.status, reply.body) == (200, file.read_bytes())
        assert reply.headers["Content-Type"] == f"{types[file.suffix]}; charset=utf-8"
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "require-trusted-types-for 'script'" in policy
        assert "img-src 'self' data:; media-src data:;" in policy
        assert set(re.findall("'(.*?)'", policy)) == {"none", "self", "script"}


@pytest.mark.parametrize("name", ["absent.js", "index.html", "..%2Froutes%2Fdashboard.py", "main.js%00"])
async def test_no_other_file_is_served(proxy, name):
    assert (await proxy.get(f"/dashboard/{name}")).status == 404


async def test_whoami_tells_the_admin_token_from_a_mistyped_one(start_proxy):
    proxy = await start_proxy(admin_token="admin-secret")
    await proxy.ask()
    (event,) = await proxy.events()
    for key, scope in (("admin-secret", None), (KEY, event["scope"])):
        viewer = (await proxy.get("/whoami", key=key)).json
        assert (viewer["scope"], viewer["caller"]) == (scope, None)
    assert (await proxy.get("/whoami", key="admin-secert")).json["scope"].startswith("key:")
    assert (await proxy.get("/whoami", key=None)).status == 401
