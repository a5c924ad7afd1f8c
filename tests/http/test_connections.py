"""Old clients, and calls that cannot be made."""

import asyncio
import errno
import json
import ssl

import pytest
import trustme
from aiohttp import connector

from tests.client import CHAT, KEY, question


@pytest.mark.parametrize(
    ("method", "path"), [("POST", CHAT), ("GET", "/api/v1/models"), ("GET", "/ledger?format=csv")]
)
async def test_http_1_0_with_keep_alive_gets_a_reply_that_ends(proxy, method, path):
    body = json.dumps(question()) if method == "POST" else ""
    reader, writer = await asyncio.open_connection(*proxy.origin.removeprefix("http://").split(":"))
    head = f"{method} {path} HTTP/1.0\r\nHost: localhost\r\nConnection: keep-alive\r\nX-Api-Key: {KEY}"
    writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    reply = await asyncio.wait_for(reader.read(), 20)
    writer.close()
    assert reply.startswith(b"HTTP/1.0 200")
    assert reply.partition(b"\r\n\r\n")[2]


async def test_running_out_of_file_descriptors_is_named(proxy, monkeypatch):
    connect = connector.aiohappyeyeballs.start_connection

    async def out_of_files(*, addr_infos, **options):
        if proxy.origin.endswith(f":{addr_infos[0][4][1]}"):
            return await connect(addr_infos=addr_infos, **options)
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(connector.aiohappyeyeballs, "start_connection", out_of_files)
    reply = await proxy.ask()
    assert (reply.status, "ulimit -n" in reply.message, "network" in reply.message) == (502, True, False)


async def test_a_certificate_that_is_not_trusted_names_the_variable(start_proxy):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=context) as server:
        proxy = await start_proxy(upstream=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/api/v1")
        reply = await proxy.ask()
    assert (reply.status, "SSL_CERT_FILE" in reply.message) == (502, True)
