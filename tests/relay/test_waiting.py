"""A caller who waits for a call that it cannot follow still hears something."""

import asyncio

import aiohttp
import pytest

from proxy import limits
from proxy.relay import request
from tests import answers
from tests.client import CHAT, question
from tests.relay.test_flights import FORMS, outcomes, pausing


@pytest.fixture
async def workers(start_proxy, monkeypatch):
    monkeypatch.setattr(request, "SILENCE_S", 0.05)
    return await start_proxy(workers=2), await start_proxy(workers=2)


@FORMS
async def test_a_caller_waiting_on_another_worker_is_kept_alive(workers, upstream, body, pieces):
    one, other = workers
    go_on = pausing(upstream, pieces)
    leading = asyncio.create_task(one.ask(body))
    await upstream.called()
    async with asyncio.timeout(20), other.open("POST", CHAT, body) as response:
        padding = await response.content.readany()
        assert not padding.strip() or padding.startswith(b":")
        assert (response.headers["X-Runic-Cache"], response.headers["X-Runic-Coalesced"]) == ("hit", "true")
        go_on.set()
        assert (await response.read()).endswith((await leading).body)
    assert (await outcomes(one), len(upstream.calls)) == (["stored", "hit"], 1)


async def test_so_is_one_who_waits_for_an_image(workers, upstream):
    one, other = workers
    image, cached = b'{"data":[{"b64_json":"aGk="}]}', {"X-Runic-Cache": "on"}
    body = {"model": "acme/painter", "prompt": "A rune"}
    upstream.reply(image, after=(go_on := asyncio.Event()))
    leading = asyncio.create_task(one.ask(body, path="/v1/images", headers=cached))
    await upstream.called()
    async with asyncio.timeout(20), other.open("POST", "/v1/images", body, headers=cached) as response:
        assert (await response.content.readany()).isspace()
        go_on.set()
        assert (await response.read()).lstrip() == (await leading).body == image
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("status", [200, 429])
async def test_if_the_other_workers_call_fails_the_waiting_caller_makes_its_own(workers, upstream, status):
    one, other = workers
    upstream.reply(b"{}", status=500, after=(go_on := asyncio.Event()))
    upstream.reply(answers.chat(), status=status)
    leading = asyncio.create_task(one.ask())
    await upstream.called()
    async with asyncio.timeout(20), other.open("POST", CHAT, question()) as response:
        go_on.set()
        if status == 200:
            assert (await response.read()).lstrip() == answers.chat()
        else:
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()
    assert (await leading).status == 500


async def test_a_lone_callers_first_byte_does_not_wait_for_the_commit(proxy, monkeypatch):
    store, go_on = proxy.service.store, asyncio.Event()
    append = store.append

    async def held(*records):
        await go_on.wait()
        await append(*records)

    monkeypatch.setattr(limits, "STORE_WAIT_S", 600)
    monkeypatch.setattr(store, "append", held)
    try:
        async with asyncio.timeout(20), proxy.open("POST", CHAT, question()) as response:
            begun = await response.content.readany()
            go_on.set()
            assert (begun[:1], await response.read()) == (b"{", b"}")
    finally:
        go_on.set()
