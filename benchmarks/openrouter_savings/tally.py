"""Add up the exchanges, and compare the sums with the proxy's /summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from benchmarks.openrouter_savings.answers import NANO_PER_USD
from benchmarks.openrouter_savings.client import Exchange
from benchmarks.openrouter_savings.workloads import CONTROL, WORKLOADS


@dataclass(frozen=True)
class Tally:
    requests: int
    hits: int
    misses: int
    tokens_spent: int
    tokens_saved: int
    spent_nano_usd: int
    saved_nano_usd: int
    unknown_usage: int
    unknown_cost: int

    @property
    def failed(self) -> int:
        """Requests that the ledger leaves out: an HTTP error, or a share in an answer that was no good."""
        return self.requests - self.hits - self.misses

    @property
    def saved_share(self) -> float:
        return self.tokens_saved / (self.tokens_spent + self.tokens_saved or 1)


def tally(exchanges: Sequence[Exchange], intent: str | None = None) -> Tally:
    chosen = [exchange for exchange in exchanges if intent in (None, exchange.intent)]
    answered = [exchange for exchange in chosen if exchange.status == 200]
    # Joining a call saves something only if its answer was good enough to store. A later hit shows that.
    stored = {(exchange.request, exchange.body) for exchange in answered if exchange.source == "hit"}
    hits = [e.answer for e in answered if e.source != "miss" and (e.request, e.body) in stored]
    misses = [e.answer for e in answered if e.source == "miss"]
    return Tally(
        requests=len(chosen),
        hits=len(hits),
        misses=len(misses),
        tokens_spent=sum(answer.tokens or 0 for answer in misses),
        tokens_saved=sum(answer.tokens or 0 for answer in hits),
        spent_nano_usd=sum(answer.nano_usd or 0 for answer in misses),
        saved_nano_usd=sum(answer.nano_usd or 0 for answer in hits),
        unknown_usage=sum(answer.tokens is None for answer in misses),
        unknown_cost=sum(answer.nano_usd is None for answer in misses),
    )


def find_problems(exchanges: Sequence[Exchange], summary: Mapping[str, Any]) -> list[str]:
    """Everything that fails the run. `summary` is /summary?by=intent, with its fractions as Decimals."""
    problems = _differences("total", tally(exchanges), summary)
    groups = {group["key"]: group for group in summary["groups"]}
    for workload in WORKLOADS:
        ours = tally(exchanges, workload.intent)
        problems += _differences(workload.intent, ours, groups.get(workload.intent, {}))
    if any(e.source != "miss" for e in exchanges if e.intent == CONTROL.intent):
        problems.append(f"{CONTROL.intent}: it repeats nothing and must save 0, but it had a hit")
    paid_for = {(e.request, e.body) for e in exchanges if e.source == "miss"}
    if any(e.source == "hit" and (e.request, e.body) not in paid_for for e in exchanges):
        problems.append("replay: a hit was not, byte for byte, an earlier answer to the same request")
    return problems


def _differences(name: str, ours: Tally, theirs: Mapping[str, Any]) -> list[str]:
    expected = {
        "hits": ours.hits,
        "misses": ours.misses,
        "totalSpent": ours.tokens_spent,
        "totalSaved": ours.tokens_saved,
        "tokensWithoutRunic": ours.tokens_spent + ours.tokens_saved,
        "costSpentUsd": Decimal(ours.spent_nano_usd) / NANO_PER_USD,
        "costSavedUsd": Decimal(ours.saved_nano_usd) / NANO_PER_USD,
        "unknownUsage": ours.unknown_usage,
        "unknownCost": ours.unknown_cost,
    }
    return [
        f"{name}: {field} is {theirs.get(field, 0)} in /summary, but the responses add up to {value}"
        for field, value in expected.items()
        if theirs.get(field, 0) != value
    ]
