"""A run's result, as JSON and for a terminal."""

import statistics
from decimal import Decimal
from typing import Any

from benchmarks.openrouter_savings.answers import NANO_PER_USD
from benchmarks.openrouter_savings.run import Result
from benchmarks.openrouter_savings.tally import Tally, tally
from benchmarks.openrouter_savings.workloads import PER_INPUT, WORKLOADS
from proxy.cli.terminal import print_table
from proxy.util.prose import print_prose

SIMULATED = "SIMULATED: no model was called. Tokens, dollars and miss latency are simulated."
SOURCES = {"miss": "Miss", "hit": "Hit", "joined": "Hit on a call under way"}


def as_json(result: Result) -> dict[str, Any]:
    target = result.plan.target
    return {
        "mode": target.mode,
        "simulated": target.mode == "simulated",
        "upstream": target.url or None,
        "model": result.plan.model,
        "embeddingModel": result.plan.embedding_model,
        "workloads": {w.intent: _tally_json(tally(result.exchanges, w.intent)) for w in WORKLOADS},
        "total": _tally_json(tally(result.exchanges)),
        "apportioned": {
            "tokensSaved": result.apportioned_tokens,
            "savedNanoUsd": result.apportioned_nano_usd,
        },
        "skipped": dict(result.skipped),
        "latency": {source: _latency(result, source) for source in SOURCES},
        "stoppedByCap": result.stopped_by_cap,
        "reconciled": not result.problems,
        "problems": list(result.problems),
    }


def _tally_json(sums: Tally) -> dict[str, int]:
    return {
        "requests": sums.requests,
        "hits": sums.hits,
        "misses": sums.misses,
        "failed": sums.failed,
        "tokensSpent": sums.tokens_spent,
        "tokensSaved": sums.tokens_saved,
        "spentNanoUsd": sums.spent_nano_usd,
        "savedNanoUsd": sums.saved_nano_usd,
        "unknownUsage": sums.unknown_usage,
        "unknownCost": sums.unknown_cost,
        "inputsReused": sums.inputs_reused,
    }


def _latency(result: Result, source: str) -> dict[str, float] | None:
    times_ms = [e.seconds * 1000 for e in result.exchanges if e.source == source and e.status == 200]
    if not times_ms:
        return None
    return {
        "count": len(times_ms),
        "medianMs": round(statistics.median(times_ms), 2),
        "maxMs": round(max(times_ms), 2),
    }


def show(result: Result) -> None:
    target, total = result.plan.target, tally(result.exchanges)
    title = SIMULATED if target.mode == "simulated" else f"{result.plan.model} at {target.url}"
    print_prose("", title, "")
    ran = [workload.intent for workload in WORKLOADS if workload.intent not in result.skipped]
    print_table(
        (
            "Workload",
            "Requests",
            "Hits",
            "Tokens spent",
            "Tokens saved",
            "Saved",
            "Dollars spent",
            "Dollars saved",
        ),
        [*((intent, *_cells(tally(result.exchanges, intent))) for intent in ran), ("total", *_cells(total))],
    )
    print()
    print_table(
        ("Time to the last byte", "Requests", "Median ms", "Slowest ms"),
        [
            (name, times["count"], f"{times['medianMs']:,.1f}", f"{times['maxMs']:,.1f}")
            for source, name in SOURCES.items()
            if (times := _latency(result, source))
        ],
    )
    print()

    if total.inputs_reused:
        cost = f" and ${_dollars(result.apportioned_nano_usd)}" if result.apportioned_nano_usd else ""
        print_prose(
            f"{PER_INPUT.intent} reused {total.inputs_reused:,} inputs. Usage is reported by the batch, "
            "so they are not in the Saved columns. "
            f"Apportioned by length, they saved {result.apportioned_tokens:,} tokens{cost}."
        )
    for intent, cause in result.skipped.items():
        print_prose(f"Skipped {intent}: {cause}.")
    for what, count in (("cost", total.unknown_cost), ("token count", total.unknown_usage)):
        if count:
            print_prose(f"The upstream reported no {what} for {count} of {total.misses} misses.")
    if total.failed:
        print_prose(f"{total.failed} of {total.requests} requests failed, and count as neither hit nor miss.")
    print_prose("The saving follows from how often these workloads repeat. Yours will differ.")
    if not result.problems:
        print_prose("OK: /summary equals the responses' usage, in tokens and in nano-dollars.")


def _dollars(nano_usd: int) -> str:
    return f"{Decimal(nano_usd) / NANO_PER_USD:.9f}"


def _cells(sums: Tally) -> list[str]:
    no_cost = 0 < sums.misses == sums.unknown_cost
    return [
        *(f"{n:,}" for n in (sums.requests, sums.hits, sums.tokens_spent, sums.tokens_saved)),
        f"{sums.saved_share:.0%}",
        *("unknown" if no_cost else _dollars(nano) for nano in (sums.spent_nano_usd, sums.saved_nano_usd)),
    ]
