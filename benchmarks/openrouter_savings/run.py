"""One run: start a proxy on an empty store, send the workloads through it, and read its /summary."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.launch import LaunchError, launched
from benchmarks.openrouter_savings import simulator
from benchmarks.openrouter_savings.answers import NANO_PER_USD
from benchmarks.openrouter_savings.cap import Cap
from benchmarks.openrouter_savings.client import Client, Exchange
from benchmarks.openrouter_savings.errors import CapReachedError, NoEmbeddingsError, RunError
from benchmarks.openrouter_savings.tally import find_problems, tally
from benchmarks.openrouter_savings.target import OPENROUTER_KEY_VARIABLE, Target
from benchmarks.openrouter_savings.workloads import WORKLOADS, Workload

MAX_QUOTED_CHARS = 300
DEFAULT_EMBEDDING_MODEL = "openai/text-embedding-3-small"


@dataclass(frozen=True)
class Plan:
    target: Target
    model: str
    max_usd: Decimal
    max_price: Decimal
    """US dollars for a million tokens."""
    embedding_model: str = DEFAULT_EMBEDDING_MODEL


@dataclass(frozen=True)
class Result:
    plan: Plan
    exchanges: Sequence[Exchange]
    problems: Sequence[str]
    stopped_by_cap: bool
    skipped: Mapping[str, str]
    """Why, by intent."""
    apportioned_tokens: int
    apportioned_nano_usd: int
    """The proxy's own figures for the reused inputs. No response reports them, so nothing can check them."""


async def run(plan: Plan, on_workload: Callable[[Workload], None], on_request: Callable[[], None]) -> Result:
    target = plan.target
    async with AsyncExitStack() as stack:
        upstream = target.url or await stack.enter_async_context(simulator.serving(embedder=simulator.embed))
        store = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runic-savings-")), "runic.db")
        try:
            proxy = await stack.enter_async_context(launched("--upstream", upstream, "--store", str(store)))
        except LaunchError as error:
            raise RunError(f"The proxy did not start: {error}") from error
        http = await stack.enter_async_context(
            aiohttp.ClientSession(
                proxy.origin,
                headers={"Authorization": f"Bearer {target.key}"} if target.key else None,
                timeout=aiohttp.ClientTimeout(),  # The proxy has the limits on waiting.
            )
        )

        def on_exchange(exchange: Exchange) -> None:
            # A wrong key, model or address shows at once. Later errors are part of life with a real server.
            if len(client.exchanges) == 1 and exchange.status != 200:
                raise RunError(_explain(plan, exchange))
            on_request()

        cap = Cap(int(plan.max_usd * NANO_PER_USD), Fraction(plan.max_price) * NANO_PER_USD / 10**6)
        client = Client(http, cap, request_fields(plan), plan.embedding_model, on_exchange)
        stopped_by_cap, skipped = False, {}
        try:
            for workload in WORKLOADS:
                on_workload(workload)
                try:
                    await _run_workload(plan, client, workload)
                except NoEmbeddingsError as error:
                    skipped[workload.intent] = str(error)
        except CapReachedError:
            stopped_by_cap = True
        summary = await read_summary(http)
    # A call that only showed that there are no embeddings is no failure of the run.
    exchanges = [e for e in client.exchanges if e.status == 200 or e.intent not in skipped]
    return Result(
        plan,
        exchanges,
        find_problems(exchanges, summary),
        stopped_by_cap,
        skipped,
        summary["apportionedTokensSaved"],
        int(summary["apportionedCostSavedUsd"] * NANO_PER_USD),
    )


async def _run_workload(plan: Plan, client: Client, workload: Workload) -> None:
    client.intent, client.headers = workload.intent, workload.headers
    await workload.run(client)
    if not tally(client.exchanges, workload.intent).tokens_spent:
        raise RunError(_explain(plan, client.exchanges[-1]))


def request_fields(plan: Plan) -> dict[str, Any]:
    fields: dict[str, Any] = {"model": plan.model}
    if plan.target.is_openrouter:  # Other servers may refuse a field that they do not know.
        price = float(plan.max_price)
        fields["provider"] = {"max_price": {"prompt": price, "completion": price}}
    return fields


async def read_summary(http: aiohttp.ClientSession) -> dict[str, Any]:
    try:
        async with http.get("/summary", params={"by": "intent"}, raise_for_status=True) as response:
            summary: dict[str, Any] = json.loads(await response.read(), parse_float=Decimal)
    except aiohttp.ClientError as error:
        raise RunError(f"The proxy did not give its /summary: {error}") from error
    return summary


def _explain(plan: Plan, exchange: Exchange) -> str:
    """Why the upstream's answers are of no use, and what to try."""
    target, said = plan.target, exchange.answer.error
    if exchange.status == 200 and not said:
        return f"{target.url} reports no usage.total_tokens, so there is nothing to add up."
    if exchange.status in (401, 403) and target.mode == "openrouter":
        cure = f"Check {OPENROUTER_KEY_VARIABLE}."
    elif exchange.status in (401, 403):
        cure = "Check the key: --upstream gets only the one that --key-env names."
    elif exchange.status == 402:
        cure = "Add credit to the account."
    elif exchange.status == 429 or (exchange.status >= 500 and target.mode == "openrouter"):
        cure = "Try again later."
    elif exchange.status >= 500:
        cure = "Is the server up?"
    else:
        flag = "--max-price" if target.is_openrouter else "--upstream"
        cure = f"Check --model ({plan.model}) and {flag}."
    if said and target.key:
        said = said.replace(target.key, "(the key)")
    quote = f": {said[:MAX_QUOTED_CHARS].rstrip('. ')}" if said else ""
    return f"The call to {target.url} failed with HTTP {exchange.status}{quote}. {cure}"
