"""A seeded mix over every billable route, against the upstream's own invoice."""

import asyncio
import contextlib
import json
import random

import pytest

from benchmarks.launch import launched
from tests.billing.calls import ADMIN, access_token, books, call, reconcile, settlements
from tests.billing.invoice import JOBS, MEDIA, ROUTES, STREAMED, nano, path_of
from tests.client import KEY, connected, question, runic, until

TEAM_KEY = "sk-team-0123456789"
OTHER_KEY = "sk-other-0123456789"


def kinds_of_call():
    """Each route, in each of its forms, with each way in which a call can end."""
    for route in ROUTES:
        endings = ("", "silent", "slow") if route in JOBS else ("", "silent", "error", "broken")
        yield from ((route, False, ending) for ending in (*endings, "refused"))
        if route in STREAMED:
            yield from ((route, True, ending) for ending in (*endings, "stalled"))


class Traffic:
    """Sends every kind of call once in a round, each with a record, a payer and a server by chance."""

    def __init__(self, seed, token):
        self.jobs = []
        self._random = random.Random(seed)
        self._token = token

    async def round(self, clients):
        await asyncio.gather(*[self._call(clients, *kind) for kind in kinds_of_call()])
        await asyncio.gather(*[self._poll(clients, *job) for job in self.jobs if self._random.random() < 0.7])

    async def _call(self, clients, route, stream, ending):
        pick = self._random.choice
        fate = f"{ending} {pick(['', 'late', 'missing'])} {pick(['', '', 'byok'])}"
        key = pick(
            [KEY, OTHER_KEY, *[self._token] * (route in ("chat/completions", "messages", "embeddings"))]
        )
        body = question(str(self._random.random()), stream=stream, input="Hi")
        controls = {"cache": "on"} if route in MEDIA and pick([False, True]) else {}
        # A repeat is a hit if the answer was stored, and another charge if it was not.
        for client in self._random.choices(clients, k=pick([1, 1, 2])):
            received = await call(client, route, fate, key=key, body=body, **controls)
            if route in JOBS and ending != "refused":
                self.jobs.append((f"{path_of(route)}/{json.loads(received)['id']}", key))

    async def _poll(self, clients, path, key):
        polls = [client.get(path, key=key) for client in self._random.choices(clients, k=5)]
        assert {reply.status for reply in await asyncio.gather(*polls)} == {200}


@contextlib.asynccontextmanager
async def servers(count, store, upstream, logs):
    flags = ("--store", store, "--upstream", upstream.url, "--settle", "on", "--log-format", "json")
    flags += ("--workers", "2") if count == 1 else ()
    secrets = {"RUNIC_ADMIN_TOKEN": ADMIN, "RUNIC_UPSTREAM_KEY": TEAM_KEY}
    async with contextlib.AsyncExitStack() as stack:
        clients = []
        for _ in range(count):
            running = await stack.enter_async_context(launched(*flags, env=secrets))
            clients.append(await stack.enter_async_context(connected(running.origin)))
            logs.append(running.log)
        yield clients

        async def all_booked():  # A stream that was dropped is booked after its caller has gone.
            return (await books(clients[0], ADMIN))[0] == len(upstream.charges)

        await until(all_booked)


async def reconcile_all(store, upstream):
    payers = {KEY: (), OTHER_KEY: (), TEAM_KEY: ("--upstream-key",)}
    runs = [reconcile(store, upstream, "--json", *flags, key=key) for key, flags in payers.items()]
    return {key: ran.json for key, ran in zip(payers, await asyncio.gather(*runs), strict=True)}


@pytest.fixture(params=["sqlite", "postgres"])
def deployment(request, store_path):
    """A store, and how many servers share it. One that is alone has two workers."""
    return (str(store_path), 1) if request.param == "sqlite" else (request.getfixturevalue("postgres_url"), 2)


async def test_after_reconcile_the_ledger_equals_the_invoice(deployment, upstream, store_path):
    (store, count), logs = deployment, []
    traffic = Traffic(13, await access_token(store))
    for _ in range(2):  # The restart forgets every call that still waits for its cost.
        async with servers(count, store, upstream, logs) as clients:
            await traffic.round(clients)
    charges = upstream.charges.values()
    assert {charge.route for charge in charges} == set(ROUTES)

    async with servers(count, store, upstream, logs) as clients:
        upstream.publish()
        statements = await reconcile_all(store, upstream)
        unknowable = [charge for charge in charges if not charge.knowable]
        known_nano_usd = upstream.total() - sum(charge.nano_usd for charge in unknowable)
        assert len(unknowable) > 20
        for client in clients:
            assert await books(client, ADMIN) == (len(charges), known_nano_usd, len(unknowable))
        for key, statement in statements.items():
            missing = [charge.nano_usd for charge in unknowable if charge.key == key]
            assert nano(statement["month"]["differenceUsd"]) == sum(missing)
            assert statement["unknownCost"] == statement["left"]["noRecord"] == len(missing)

        upstream.publish(missing=True)
        for charge in charges:
            charge.fate -= {"silent"}  # A batch has no record, so its poll has to tell.
        statements = await reconcile_all(store, upstream)
        assert sum(statement["settled"] for statement in statements.values()) == len(unknowable)
        assert {statement["month"]["differenceUsd"] for statement in statements.values()} == {0}
        assert await books(clients[-1], ADMIN) == (len(charges), upstream.total(), 0)
        settled = [event["missId"] for event in await settlements(clients[0], ADMIN)]
        assert len(set(settled)) == len(settled) > len(unknowable)

    assert (await runic("verify", "--store", store)).status == 0
    written = [line.encode() for log in logs for line in log]
    assert not any(b"Traceback" in line or b'"level"' in line for line in written)
    written += [path.read_bytes() for path in store_path.parent.glob("runic.db*")]
    assert not any(key.encode() in text for text in written for key in (KEY, OTHER_KEY, TEAM_KEY))
