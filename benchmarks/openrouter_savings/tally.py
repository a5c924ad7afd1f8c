"""Add up the exchanges, and compare the sums with the proxy's /summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from benchmarks.openrouter_savings.answers import NANO_PER_USD
from benchmarks.openrouter_savings.client import Exchange
from benchmarks.openrouter_savings.prompts import RERUN_RUNS
from benchmarks.openrouter_savings.workloads import CONTROL, PER_INPUT, UNDER_RULES, WORKLOADS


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
    inputs_reused: int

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
    hits = [e for e in answered if e.source != "miss" and (e.request, e.body) in stored]
    # Usage is reported by the batch, so a hit that is made of parts of batches has none to repeat.
    repeats = [e.answer for e in hits if not e.inputs_reused]
    misses = [e.answer for e in answered if e.source == "miss"]
    return Tally(
        requests=len(chosen),
        hits=len(hits),
        misses=len(misses),
        tokens_spent=sum(answer.tokens or 0 for answer in misses),
        tokens_saved=sum(answer.tokens or 0 for answer in repeats),
        spent_nano_usd=sum(answer.nano_usd or 0 for answer in misses),
        saved_nano_usd=sum(answer.nano_usd or 0 for answer in repeats),
        unknown_usage=sum(answer.tokens is None for answer in misses),
        unknown_cost=sum(answer.nano_usd is None for answer in misses),
        inputs_reused=sum(exchange.inputs_reused for exchange in answered),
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
    return problems + list(_wrong_replays([e for e in exchanges if e.status == 200]))


def _wrong_replays(answered: Sequence[Exchange]) -> Iterator[str]:
    exact = [e for e in answered if e.intent not in (UNDER_RULES.intent, PER_INPUT.intent)]
    paid_for = {(e.request, e.body) for e in exact if e.source == "miss"}
    if any(e.source == "hit" and (e.request, e.body) not in paid_for for e in exact):
        yield "replay: a hit was not, byte for byte, an earlier answer to the same request"

    ruled = [e for e in answered if e.intent == UNDER_RULES.intent]
    first, second = (run["folder"] for run in RERUN_RUNS)
    texts = {e.answer.text.replace(first, second) for e in ruled if e.source == "miss"}
    if any(e.answer.text.replace(first, second) not in texts for e in ruled if e.source == "hit"):
        yield f"{UNDER_RULES.intent}: a hit was not an earlier answer, but for its folder"

    vectors: dict[str, object] = {}
    embedded = (
        zip(e.inputs, e.answer.vectors, strict=False) for e in answered if e.intent == PER_INPUT.intent
    )
    if any(vectors.setdefault(text, vector) != vector for pairs in embedded for text, vector in pairs):
        yield f"{PER_INPUT.intent}: a reused input did not get the vector that was paid for"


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
        "inputsReused": ours.inputs_reused,
    }
    return [
        f"{name}: {field} is {theirs.get(field, 0)} in /summary, but the responses add up to {value}"
        for field, value in expected.items()
        if theirs.get(field, 0) != value
    ]
