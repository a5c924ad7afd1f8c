"""Read the text or the vectors, and the usage, out of a reply.

This shares no code with the proxy on purpose: it is the second opinion that the ledger is checked against.
"""

import json
from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Any

NANO_PER_USD = 10**9
# The ledger takes a number outside these ranges as not reported.
MAX_TOKENS = 10**9
MAX_COST_USD = 10_000


@dataclass(frozen=True)
class Answer:
    """A number that the upstream did not report is None."""

    text: str
    tokens: int | None
    nano_usd: int | None
    error: str | None
    vectors: tuple[Any, ...] = ()


def read_answer(body: bytes, *, streamed: bool) -> Answer:
    lines = [line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:")]
    text, usage, error, data = "", None, None, None
    for part in map(_parse, lines if streamed else [body]):
        piece = _at(part, "choices", 0, "delta" if streamed else "message", "content")
        text += piece if isinstance(piece, str) else ""
        usage, data = _at(part, "usage") or usage, _at(part, "data")
        if problem := _at(part, "error") or _at(part, "choices", 0, "error"):
            error = str(_at(problem, "message") or problem)
    return Answer(text, _tokens(usage), _nano_usd(usage), error, _vectors(data))


def _vectors(data: Any) -> tuple[Any, ...]:
    items = sorted(data, key=lambda item: _at(item, "index") or 0) if isinstance(data, list) else ()
    return tuple(_at(item, "embedding") for item in items)


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text, parse_float=Decimal)
    except ValueError:
        return None


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _number(value: object, highest: int) -> Decimal | None:
    if isinstance(value, int | Decimal) and not isinstance(value, bool) and 0 <= value <= highest:
        return Decimal(value)
    return None


def _tokens(usage: Any) -> int | None:
    tokens = _number(_at(usage, "total_tokens"), MAX_TOKENS)
    return int(tokens) if tokens is not None and tokens == int(tokens) else None


def _nano_usd(usage: Any) -> int | None:
    costs = [_at(usage, "cost")]
    if _at(usage, "is_byok") is True:  # The provider then bills the caller directly.
        costs.append(_at(usage, "cost_details", "upstream_inference_cost"))
    amounts = [_number(cost, MAX_COST_USD) for cost in costs if cost is not None]
    if not amounts or None in amounts:
        return None
    usd = sum(filter(None, amounts), Decimal())
    return int((usd * NANO_PER_USD).to_integral_value(ROUND_HALF_EVEN))
