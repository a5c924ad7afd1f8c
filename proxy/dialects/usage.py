"""Turns reported usage into numbers that are fit for the ledger."""

from collections.abc import Sequence
from decimal import Context, Decimal

from proxy.dialects.jsontext import Json, as_object
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Usage

_EXACT = Context(prec=400)
"""Enough digits for the sum of any two floats within the limit."""


def read_usage(reported: Json, token_fields: Sequence[str], *, final: bool) -> Usage:
    tokens = _tokens([reported.get(field) for field in token_fields])
    amounts = [reported.get("cost")]
    if reported.get("is_byok") is True:
        # Otherwise this amount is already inside `cost`.
        amounts.append(as_object(reported.get("cost_details")).get("upstream_inference_cost"))
    cost = _nano_usd(amounts)
    return Usage(tokens or 0, cost or 0, final and tokens is not None, cost is not None)


def _numbers(values: list[object], most: int) -> list[float]:
    """The values that were reported; none at all if one is not a number from 0 to `most`."""
    numbers = []
    for value in values:
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
            return []
        numbers.append(value)
    return numbers


def _tokens(values: list[object]) -> int | None:
    counts = _numbers(values, MAX_TOKENS)
    if not counts or any(count % 1 for count in counts) or sum(counts) > MAX_TOKENS:
        return None
    return int(sum(counts))


def _nano_usd(values: list[object]) -> int | None:
    amounts = _numbers(values, MAX_COST_NANO_USD // NANO_PER_USD)
    # repr gives back the decimal that was sent, so the sum is exact and is rounded only here.
    exact = Decimal(0)
    for amount in amounts:
        exact = _EXACT.fma(Decimal(repr(amount)), NANO_PER_USD, exact)
    return round(exact) if amounts and exact <= MAX_COST_NANO_USD else None
