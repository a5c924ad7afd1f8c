"""`runic run --intercept`, with real clients. Every host is a server of the test's own, on localhost."""

import asyncio
import base64
import contextlib
import json
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
import trustme
from cryptography import x509
from yarl import URL

from tests import answers
from tests.client import KEY, connected, question, runic
from tests.run.rig import running
from tests.upstream import RESET, STREAM, FakeUpstream

ASK = json.dumps(question())
PYTHON = (sys.executable, "-c")
AIOHTTP = """
import aiohttp, asyncio, sys, uvloop
async def ask():
    async with aiohttp.request("POST", sys.argv[1] + "/chat/completions", json={{"model": "a"}}) as reply:
        print(await reply.text())
{loop}.run(ask())
"""
CLIENTS = {
    "openai": (
        *PYTHON,
        "import openai, sys; client = openai.OpenAI(base_url=sys.argv[1], api_key='k');"
        f"print(client.chat.completions.create(**{ASK}))",
    ),
    "openrouter": (
        *PYTHON,
        "import openrouter, sys; client = openrouter.OpenRouter(server_url=sys.argv[1], api_key='k');"
        f"print(client.chat.send(**{ASK}, retries=None))",
    ),
    "urllib": (
        *PYTHON,
        "import urllib.request, sys;"
        f"print(urllib.request.urlopen(sys.argv[1] + '/chat/completions', b'{ASK}').read())",
    ),
    "aiohttp": (*PYTHON, AIOHTTP.format(loop="asyncio")),
    "aiohttp on uvloop": (*PYTHON, AIOHTTP.format(loop="uvloop")),
    "urllib3": (
        *PYTHON,
        "import urllib3, sys;"
        f"print(urllib3.PoolManager().request('POST', sys.argv[1] + '/chat/completions', json={ASK}).data)",
    ),
    "http.client with its own authorities": (
        *PYTHON,
        "import certifi, http.client, ssl, sys; tls = ssl.create_default_context(cafile=certifi.where());"
        "client = http.client.HTTPSConnection(sys.argv[1].split('/')[2], context=tls);"
        f"client.request('POST', '/api/v1/chat/completions', b'{ASK}'); print(client.getresponse().read())",
    ),
    "httpx that heeds no variable": (
        *PYTHON,
        "import httpx, sys, uvloop; client = httpx.AsyncClient(trust_env=False);"
        f"print(uvloop.run(client.post(sys.argv[1] + '/chat/completions', json={ASK})).text)",
    ),
    "node": (
        *("node", "-e"),
        f"fetch(process.argv[1] + '/chat/completions', {{method: 'POST', body: '{ASK}'}})"
        ".then(reply => reply.text()).then(console.log)",
    ),
    "curl": ("sh", "-c", f"curl -sS -d '{ASK}' $0/chat/completions"),
}


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """It vouches for the test's hosts, as a company's own would."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    for name in ("https_proxy", "http_proxy", "all_proxy", "curl_ca_bundle", "requests_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return authority


async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while piece := await reader.read(65536):
            writer.write(piece)


async def lead(reader, writer, port):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
async def secure(authority):
    """Starts upstreams that speak TLS."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1", "other.test").configure_cert(tls)
    async with contextlib.AsyncExitStack() as stack:

        async def start(host="localhost"):
            upstream = await stack.enter_async_context(FakeUpstream().serving())
            port = URL(upstream.url).port
            server = await asyncio.start_server(lambda *ends: lead(*ends, port), "127.0.0.1", 0, ssl=tls)
            stack.callback(server.close)
            upstream.origin = f"https://{host}:{server.sockets[0].getsockname()[1]}"
            upstream.url = f"{upstream.origin}/api/v1"
            return upstream

        yield start


def intercepting(upstream, *flags, **options):
    return running("--intercept", "--store", "memory", "--upstream", upstream, *flags, **options)


async def fetch(run, url, body=None):
    """As a client that heeds the command's variables."""
    tls = ssl.create_default_context(cafile=run.environment["SSL_CERT_FILE"])
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    async with (
        aiohttp.ClientSession(proxy=run.environment["HTTPS_PROXY"]) as session,
        session.request("POST" if body else "GET", url, json=body, ssl=tls) as reply,
    ):
        reply.body = await reply.read()
        return reply


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_url_that_is_written_in_is_recorded_and_replayed(client, secure, cassette):
    if client in ("node", "curl") and not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    upstream = await secure()
    upstream.reply(json.dumps(json.loads(answers.chat("Caught")) | {"system_fingerprint": None}).encode())
    flags = ("run", "--intercept", "--cassette", cassette, "--upstream", upstream.url)
    for more, spent in (((), "1 miss"), (("--offline",), "0 misses")):
        ran = await runic(*flags, *more, "--", *CLIENTS[client], upstream.url)
        assert ran.status == 0 and "Caught" in ran.out and f": {spent} spent" in ran.err, ran
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_the_authority_is_for_one_host_and_no_key_is_kept(host, secure, tmp_path):
    upstream, scratch = await secure(host), tmp_path / "scratch"
    scratch.mkdir()
    async with intercepting(upstream.url, env={"TMPDIR": str(scratch), "no_proxy": f"{host},.acme"}) as run:
        assert (await fetch(run, f"{upstream.url}/chat/completions", question())).headers[
            "X-Runic-Cache"
        ] == "miss"
        assert not any(b"PRIVATE" in file.read_bytes() for file in scratch.rglob("*.*"))
        ours, *_ = x509.load_pem_x509_certificates(Path(run.environment["SSL_CERT_FILE"]).read_bytes())
    constraints = ours.extensions.get_extension_for_class(x509.NameConstraints).value
    allowed = {"localhost": ["localhost"], "127.0.0.1": ["127.0.0.1/32", "invalid"]}[host]
    assert [str(name.value) for name in constraints.permitted_subtrees] == allowed
    exempt = run.environment["NO_PROXY"].split(",")
    assert (".acme" in exempt, "::1" in exempt, host in exempt, list(scratch.iterdir())) == (
        True,
        True,
        False,
        [],
    )


async def test_other_hosts_are_tunnelled_unread_and_stay_trusted(secure, authority):
    upstream, other = await secure(), await secure()
    async with intercepting(upstream.url, "--offline") as run:
        reply = await fetch(run, f"{other.url}/chat/completions", question())
        assert b"Answer 1" in reply.body and "X-Runic-Cache" not in reply.headers
        for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
            assert authority.cert_pem.bytes() in Path(run.environment[name]).read_bytes()
        assert Path(run.environment["SSL_CERT_FILE"]).read_text().count("BEGIN") == 2
        assert Path(run.environment["REQUESTS_CA_BUNDLE"]).read_text().count("BEGIN") > 50
        assert (await fetch(run, f"{upstream.origin}/docs")).status == 412
    assert upstream.calls == []


async def test_other_hosts_but_never_loopback_go_through_the_users_own_proxy(secure):
    upstream, other, local, heads = await secure(), await secure("other.test"), await secure(), []

    async def company(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await lead(reader, writer, int(heads[-1].split()[1].rpartition(":")[2]))

    with contextlib.closing(await asyncio.start_server(company, "127.0.0.1", 0)) as server:
        outer = f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with intercepting(upstream.url, env={"HTTPS_PROXY": outer, "no_proxy": ""}) as run:
            for host in (other, local):
                assert (await fetch(run, f"{host.url}/models")).status == 200
    assert [head.split()[1] for head in heads] == [URL(other.url).authority]
    assert "not in the bill: other.test." in run.err
    assert all(base64.b64encode(b"me:p@ss").decode() in head for head in heads)


async def test_the_hosts_api_is_found_under_any_base_and_its_pages_are_relayed(secure):
    upstream = await secure()
    upstream.reply(answers.chat("Based"))
    async with intercepting(f"{upstream.origin}/ai/v2") as run:
        for cache in ("miss", "hit"):
            reply = await fetch(run, f"{upstream.origin}/ai/v2/chat/completions?a=%201", question(seed=1))
            assert b"Based" in reply.body and reply.headers["X-Runic-Cache"] == cache
        assert b"acme/small" in (await fetch(run, f"{upstream.origin}/summary", {"n": 1})).body
        assert (await run.summary(key=None))["hits"] == 1
    assert [call.target for call in upstream.calls] == ["/ai/v2/chat/completions?a=%201", "/summary"]
    assert upstream.calls[1].body == b'{"n": 1}'


async def test_a_reply_that_breaks_arrives_broken(secure):
    upstream = await secure()
    upstream.reply(*answers.chat_stream("Half")[:2], RESET, headers=STREAM)
    async with intercepting(upstream.url) as run:
        with pytest.raises(aiohttp.ClientPayloadError):
            await fetch(run, f"{upstream.url}/chat/completions", question(stream=True))


async def test_a_client_that_asks_for_no_tunnel_is_served_if_it_has_the_secret(secure):
    upstream, other = await secure(), await secure()
    async with intercepting(upstream.url) as run:
        login = base64.b64encode(f"runic:{run.environment['RUNIC_RUN_SECRET']}".encode()).decode()

        async def send(target, login=login):
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", URL(run.environment["https_proxy"]).port
            )
            head = f"POST {target} HTTP/1.1\r\nHost: {URL(target).authority}\r\nConnection: keep-alive\r\n"
            head += f"Proxy-Authorization: Basic {login}\r\n"
            writer.write(f"{head}Content-Length: {len(ASK)}\r\n\r\n{ASK}".encode())
            with contextlib.closing(writer):
                return (await reader.read()).decode()

        assert "X-Runic-Cache: miss" in await send(f"{upstream.url}/chat/completions")
        assert "X-Runic" not in await send(f"{other.url}/chat/completions")
        assert (await send("/chat/completions")).startswith("HTTP/1.1 400")
        assert "X-Runic-Cache: " in await send(f"{run.environment['RUNIC_BASE_URL']}/chat/completions")
        assert (await send(f"{upstream.url}/chat/completions", KEY)).startswith("HTTP/1.1 407")
        async with connected(str(URL(run.origin).origin())) as stranger:
            assert (await stranger.ask(headers={"Host": URL(upstream.url).authority})).status == 401
    assert ["Proxy-Authorization" in call.headers for call in other.calls] == [False]


async def test_what_cannot_be_caught_is_named(secure, upstream, tmp_path):
    caught = await secure()
    flags = ("run", "--intercept", "--store", "memory", "--upstream")
    pinned = (
        "env",
        "PYTHONPATH=",
        f"SSL_CERT_FILE={tmp_path / 'company.pem'}",
        *CLIENTS["urllib"],
        caught.url,
    )
    process = await runic(*flags, caught.url, "sh", "-c", '"$@" 2>/dev/null', "sh", *pinned)
    assert "If it refused the certificate" in process.err and caught.calls == []
    plain = [f"--upstream={name}={upstream.url}" for name in ("openai", "anthropic", "gemini")]
    assert "no --upstream is one" in (await runic(*flags, upstream.url, *plain, "true")).err
    socks = await runic(*flags, caught.url, "true", env={"ALL_PROXY": "socks5://localhost"})
    assert socks.status == 1 and "only to an HTTP proxy" in socks.err


async def test_the_commands_own_sitecustomize_still_runs(secure, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("word = 'mine'")
    flags = ("run", "--intercept", "--store", "memory", "--upstream", (await secure()).url, "--", *PYTHON)
    ran = await runic(*flags, "import sitecustomize as s; print(s.word)", env={"PYTHONPATH": str(tmp_path)})
    assert ran.out == "mine\n"


def test_its_libraries_load_only_when_asked_for():
    script = "import sys, proxy.cli.commands.run; sys.exit('cryptography' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
