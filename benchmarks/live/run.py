"""Makes the checks' calls through a fresh proxy, and waits for what they cost."""

import asyncio
import time
from collections.abc import Sequence
from decimal import Decimal

import aiohttp

from benchmarks.launch import launched
from benchmarks.live.checks import Check
from benchmarks.live.findings import Finding, Json, parse, usage_in

LOOK_EVERY_S = 3.0


async def run(
    checks: Sequence[Check], upstream: str, key: str, max_usd: Decimal, wait_s: float
) -> list[Finding]:
    """A call is made only if its worst case fits under the cap, beside all that earlier ones may cost."""
    async with (
        launched("--store", "memory", "--upstream", upstream, "--settle", "on") as proxy,
        aiohttp.ClientSession(proxy.origin, headers={"Authorization": f"Bearer {key}"}) as session,
    ):
        findings, committed_usd = [Finding(check) for check in checks], Decimal(0)
        for finding in findings:
            if committed_usd + finding.check.most_usd <= max_usd:
                await _call(session, finding)
                if finding.billed:
                    committed_usd += (
                        finding.check.most_usd if finding.reply_usd is None else finding.reply_usd
                    )
        until = time.monotonic() + wait_s
        await asyncio.gather(*(_follow(session, finding, until) for finding in findings if finding.billed))
        return findings


async def _call(session: aiohttp.ClientSession, finding: Finding) -> None:
    check, body = finding.check, b""
    async with session.post(check.path, json=check.body, headers={"X-Runic-Session": check.name}) as reply:
        finding.status = reply.status
        try:
            async for chunk in reply.content.iter_any():
                body += chunk
                if check.dropped and b"data:" in body:
                    return
        except aiohttp.ClientPayloadError:
            return  # It then shows no cost.
    finding.usage = usage_in(body)
    finding.error = "" if finding.billed else " ".join(body.decode(errors="replace").split())[:200]


async def _follow(session: aiohttp.ClientSession, finding: Finding, until: float) -> None:
    """Until the ledger has the call's cost and the upstream its record, if it gave an id for one."""

    async def get(path: str, **query: str) -> Json:
        async with session.get(path, params=query) as reply:
            return parse(await reply.read())

    name = finding.check.name
    while True:
        finding.summary = await get("/summary", session=name)
        ids = [event["generationId"] for event in (await get("/ledger", session=name))["events"]]
        if any(ids) and not finding.record:
            finding.record = (await get("/v1/generation", id=ids[0])).get("data") or {}
        if (finding.ledger_usd is not None and (finding.record or not any(ids))) or time.monotonic() >= until:
            return
        await asyncio.sleep(LOOK_EVERY_S)
