"""`make test-live`, against the loopback upstream."""

import asyncio
import os
import re
import sys

import pytest

from benchmarks.live.checks import CHECKS, DROPPED_MAX_TOKENS
from tests import answers
from tests.billing.invoice import ROUTES, nano
from tests.client import KEY, Ran


async def live(*arguments):
    env = {name: value for name, value in os.environ.items() if name != "OPENROUTER_API_KEY"} | {
        "THE_KEY": KEY
    }
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks.live", *arguments, env=env, **pipes
    )
    out, err = await process.communicate()
    return Ran(process.returncode, out.decode(), err.decode())


def rows(ran):
    cells = [re.split(r"\s{2,}", line.strip()) for line in ran.out.splitlines()[2:-2]]
    return {name: rest for name, *rest in cells}


@pytest.fixture
def against(upstream):
    upstream.fate_of = lambda _, asked: (
        {"stalled"} if asked.get("max_tokens") == DROPPED_MAX_TOKENS else set()
    )
    return ("--upstream", upstream.url, "--key-env", "THE_KEY")


async def test_every_route_is_checked_and_the_ledger_is_the_invoice(upstream, against):
    ran = await live(*against, "--max-usd", "1")
    found = rows(ran)
    assert (ran.status, ran.err, list(found)) == (0, "", [check.name for check in CHECKS])
    assert found["dropped"][0] == f"ok: billed 1 of up to {DROPPED_MAX_TOKENS} output tokens"
    assert all(result.startswith("ok") for result, *_ in found.values())
    assert sum(nano(float(ledger)) for *_, ledger, _ in found.values()) == upstream.total()
    unchecked = set(ROUTES) - {charge.route for charge in upstream.charges.values()}
    assert unchecked == {"cursor/chat/completions", "api/beta/batches"}


async def test_a_dear_call_uses_up_the_cap_and_a_record_that_differs_fails(upstream, against):
    upstream.reply(answers.chat(cost=0.04))
    upstream.reply(b'{"data":{"total_cost":0.03}}')
    ran = await live(*against, "Chat=acme/other", "image")
    assert (ran.status, rows(ran)["chat"][0]) == (1, "FAILED: the ledger's cost is not the record's")
    assert rows(ran)["image"][0].startswith("left out")
    assert [b"acme/other" in call.body for call in upstream.calls if call.method == "POST"] == [True]


async def test_it_needs_a_key():
    ran = await live()
    assert (ran.status, ran.out, "OPENROUTER_API_KEY" in ran.err) == (2, "", True)
