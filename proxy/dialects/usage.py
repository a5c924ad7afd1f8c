"""Turns reported usage into numbers that are fit for the ledger."""

from collections.abc import Sequence
from decimal import Context, Decimal

from proxy.dialects.jsontext import Json, as_object
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Usage

_EXACT = Context(prec=400)
"""Enough digits for the sum of any two floats within the limit."""
_TOKEN_FIELDS = (("total_tokens",), ("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens"))
_CACHE_FIELDS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def read_usage(reported: Json, token_fields: Sequence[str], *, final: bool) -> Usage:
    """Sum the token fields and the cost. A number that is only part of the bill is kept, but not as known."""
    iterations = reported.get("iterations")
    passes = iterations if iterations and isinstance(iterations, list) else [reported]
    counts = [_sum_tokens([as_object(one).get(field) for field in token_fields]) for one in passes]
    if whole := None not in counts:
        tokens = _sum_tokens(list(counts))
    else:
        tokens = _sum_tokens([reported.get(field) for field in token_fields])
    # With deferred tools the counts are those of the last call alone, and the cost is of all.
    whole = whole and tokens is not None and not reported.get("deferred_tools_details")
    amounts = [reported.get("cost")]
    if reported.get("is_byok") is True:
        # Otherwise this amount is already inside `cost`.
        amounts.append(as_object(reported.get("cost_details")).get("upstream_inference_cost"))
    cost = _sum_nano_usd(amounts)
    return Usage(tokens or 0, cost or 0, final and whole, final and cost is not None and None not in amounts)


def read_any_usage(reported: Json, *, final: bool) -> Usage:
    """Read the usage of an API that reports a total, or else only its parts."""
    for fields in _TOKEN_FIELDS:
        if any(reported.get(field) is not None for field in fields):
            return read_usage(reported, fields + _CACHE_FIELDS if len(fields) > 1 else fields, final=final)
    return read_usage(reported, (), final=final)


def _valid_numbers(values: list[object], most: int) -> list[float]:
    """Return the reported values, or none at all if one is not a number from 0 to `most`."""
    numbers = []
    for value in values:
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
            return []
        numbers.append(value)
    return numbers


def _sum_tokens(values: list[object]) -> int | None:
    counts = _valid_numbers(values, MAX_TOKENS)
    if not counts or any(count % 1 for count in counts) or sum(counts) > MAX_TOKENS:
        return None
    return int(sum(counts))


def _sum_nano_usd(values: list[object]) -> int | None:
    amounts = _valid_numbers(values, MAX_COST_NANO_USD // NANO_PER_USD)
    # repr gives back the decimal that was sent, so the sum is exact and is rounded only here.
    exact = Decimal(0)
    for amount in amounts:
        exact = _EXACT.fma(Decimal(repr(amount)), NANO_PER_USD, exact)
    return round(exact) if amounts and exact <= MAX_COST_NANO_USD else None
