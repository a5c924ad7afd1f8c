"""The upstream client by itself."""

import types

import aiohttp
import pytest
from aioresponses import aioresponses
from multidict import CIMultiDict

from proxy import limits
from proxy.errors import RefusalError
from proxy.http.upstream import UpstreamClient
from proxy.upstreams import Upstream
from tests.client import KEY
from tests.faults.wire import CLOSE, RawUpstream, head, whole


@pytest.fixture
async def client():
    client = UpstreamClient()
    yield client
    await client.aclose()


@pytest.fixture
async def raw():
    async with RawUpstream().serving() as raw:
        yield raw


async def exchange(client, upstream, method="POST", body=b"{}", **headers):
    sent = CIMultiDict(headers)
    with await client.send(Upstream("default", upstream.url), method, "rerank", "a=1", sent, body) as reply:
        return reply.status, await reply.peek(1000)


async def test_interim_replies_are_skipped(client, raw):
    raw.reply(
        head(status=100), head("Link: </a>", status=103), head("Content-Length: 4", status=503), b"busy"
    )
    assert await exchange(client, raw) == (503, b"busy")


@pytest.mark.parametrize(
    ("steps", "status"), [((), 504), ((CLOSE,), 502), ((f"{KEY}\r\n\r\n".encode(),), 502)]
)
async def test_a_post_is_tried_once_and_its_failure_quotes_no_credential(raw, monkeypatch, steps, status):
    monkeypatch.setattr(limits, "UPSTREAM_SILENCE_S", 0.2 if status == 504 else 60)
    raw.reply(*steps)
    with pytest.raises(RefusalError) as raised:
        await exchange(client := UpstreamClient(), raw)
    await client.aclose()
    await raw.called()
    assert (raised.value.status, KEY in raised.value.message, raw.calls) == (status, False, 1)


class MockedResponse(aiohttp.ClientResponse):
    """aioresponses does not pass the `stream_writer` that aiohttp needs."""

    def __init__(self, *args, **options):
        super().__init__(*args, **{"stream_writer": types.SimpleNamespace(output_size=0)} | options)


async def test_the_client_returns_an_error_status_as_it_is(client, upstream):
    with aioresponses() as mock:
        mock.post(f"{upstream.url}/rerank?a=1", status=503, body=b"busy", response_class=MockedResponse)
        assert await exchange(client, upstream) == (503, b"busy")


@pytest.mark.parametrize(
    ("error", "status"), [(aiohttp.SocketTimeoutError(), 504), (aiohttp.ServerDisconnectedError(KEY), 502)]
)
async def test_the_client_tries_once_and_quotes_no_credential(client, upstream, error, status):
    with aioresponses() as mock:
        mock.post(f"{upstream.url}/rerank?a=1", exception=error, repeat=True)
        with pytest.raises(RefusalError) as raised:
            await exchange(client, upstream)
    assert (raised.value.status, KEY in raised.value.message) == (status, False)
    assert [len(calls) for calls in mock.requests.values()] == [1]


async def test_a_get_is_tried_once_more_if_the_upstream_hangs_up(client, raw):
    for steps in (CLOSE, whole(b"second"), CLOSE, CLOSE):
        raw.reply(steps)
    assert await exchange(client, raw, "GET", None) == (200, b"second")
    with pytest.raises(RefusalError):
        await exchange(client, raw, "GET", None)
    assert raw.calls == 4


async def test_each_kind_of_body_is_framed_and_nothing_else_is_added(client, upstream):
    async def pieces():
        yield b"ab"
        yield b"c"

    cases = [
        ("POST", b"abc", {"Content-Length": "9"}, {"Content-Length": "3"}),
        ("POST", None, {}, {"Content-Length": "0"}),
        ("GET", None, {}, {}),
        ("POST", pieces(), {}, {"Transfer-Encoding": "chunked"}),
        ("POST", pieces(), {"Content-Length": "3"}, {"Content-Length": "3"}),
    ]
    for method, body, given, framing in cases:
        upstream.reply(b"ok")
        assert await exchange(client, upstream, method, body, **given) == (200, b"ok")
        call = upstream.calls[-1]
        assert (call.target, call.body) == ("/api/v1/rerank?a=1", b"abc" if body else b"")
        assert dict(call.headers) == {"Host": upstream.url.split("/")[2]} | framing
