"""The admin token that Runic makes, and `runic open`."""

import pytest
from yarl import URL

from benchmarks.launch import launched
from proxy.auth.admin_token import read_or_make_token, token_file
from proxy.errors import UsageError
from storage.location import Location
from tests.client import connected, runic, start_runic


async def test_the_link_signs_in_and_no_pipe_or_command_line_gets_the_token(upstream, store_path, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1"; cat "${1#file://}"')
    browser.chmod(0o755)
    async with (
        launched("--upstream", upstream.url, "--store", str(store_path)) as running,
        connected(running.origin) as proxy,
    ):
        await proxy.ask()
        flags = ("--store", store_path, "--port", URL(running.origin).port)
        link = (await runic("open", "--print", *flags)).out.strip()
        token = link.removeprefix(f"{running.origin}/#token=")
        assert [(await proxy.get("/entries", key=key)).status for key in (None, token)] == [401, 200]
        assert (await proxy.get("/whoami", key=token)).json["scope"] is None
        assert (await proxy.summary(None))["misses"] == 1
        argument, page, *_ = (await runic("open", *flags, env={"BROWSER": str(browser)})).out.splitlines()
        assert (token in argument, link in page) == (False, True)
        assert "RUNIC_ADMIN_TOKEN" in (await runic("open", *flags, "--store", tmp_path / "other.db")).err
    assert token not in "".join(running.log)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("runic.db-token*")} == {0o600}


async def test_with_no_server_it_serves_the_dashboard_itself(store_path):
    process = await start_runic("open", "--store", store_path, "--port", 0, env={"BROWSER": "true"})
    origin = (await process.stdout.readline()).decode().split()[4].rstrip("/")
    async with connected(origin) as proxy:
        token = read_or_make_token(Location.parse(str(store_path)))
        assert [(await proxy.get("/entries", key=token)).status, (await proxy.ask()).status] == [200, 412]
    process.terminate()
    assert await process.wait() == 0


def test_the_token_is_kept_and_a_file_that_others_can_read_is_refused(store_path):
    store = Location.parse(str(store_path))
    assert (
        read_or_make_token(store) == read_or_make_token(store) != read_or_make_token(Location.parse("memory"))
    )
    token_file(store).chmod(0o644)
    with pytest.raises(UsageError, match="not private"):
        read_or_make_token(store)
