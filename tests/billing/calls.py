"""Ways for a test to run up a bill, and to settle it."""

import contextlib

import aiohttp

from tests.billing.invoice import nano, path_of
from tests.client import KEY, question, runic, runic_headers

ADMIN = "admin-token-0123456789-0123456789"


async def call(client, route, fate="", *, key=KEY, body=None, **controls):
    """The reply's body as far as it came. A caller leaves a stalled reply once that has started."""
    headers, received = {"X-Fate": fate} | runic_headers(**controls), b""
    async with client.open("POST", path_of(route), body or question(), key=key, headers=headers) as response:
        with contextlib.suppress(aiohttp.ClientPayloadError):
            received = await (response.content.readany() if "stalled" in fate else response.read())
    return received


async def books(client, key=KEY, **query):
    """Misses, nano-dollars spent, and misses of unknown cost."""
    summary = await client.summary(key, **query)
    return summary["misses"], nano(summary["costSpentUsd"]), summary["unknownCost"]


async def settlements(client, key=KEY):
    return [event for event in await client.events(key, limit=1000) if event["outcome"] == "settled"]


async def reconcile(store, upstream, *flags, key=KEY):
    flags = ("--store", store, "--upstream", upstream.url, "--key-env", "THE_KEY", *flags)
    return await runic("reconcile", *flags, env={"THE_KEY": key})


async def access_token(store):
    """Of ana, in the team search."""
    created = await runic("token", "create", "ana", "--team", "search", "--store", store)
    return next(word for word in created.out.split() if word.startswith("runic_"))
