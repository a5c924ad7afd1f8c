"""Declares each field of an event, an entry and a summary once, for JSON, CSV and the OpenAPI description."""

import csv
import io
from collections.abc import Callable, Iterable
from enum import Enum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from proxy.util.units import format_usd, usd
from storage.records import Totals


class Type(Enum):
    COUNT = auto()
    USD = auto()
    """Read in nano-dollars, and written in dollars."""
    FRACTION = auto()
    FLAG = auto()
    TEXT = auto()
    OPTIONAL_TEXT = auto()


class Field(NamedTuple):
    name: str
    type: Type
    read: Callable[[Any], Any]
    description: str
    column: str | None
    """Its heading in a spreadsheet for people, which names its unit. None leaves it out."""


def _field(
    name: str, type_: Type, read: str | Callable[[Any], Any], description: str = "", column: str | None = None
) -> Field:
    return Field(name, type_, attrgetter(read) if isinstance(read, str) else read, description, column)


def share_saved(saved: int, spent: int) -> float:
    return saved / (saved + spent) if saved else 0


def _tokens_without(totals: Totals) -> int:
    return totals.tokens_spent + totals.tokens_saved


def _token_share(totals: Totals) -> float:
    return share_saved(totals.tokens_saved, totals.tokens_spent)


_COUNT, _USD, _FRACTION, _FLAG, _TEXT, _OPTIONAL = Type
_LIST_PRICE = "Reported tokens at a published price, where no cost was reported. It is in no other figure."
_REUSED = "Embedding inputs that were served one by one from earlier calls."
_APPORTIONED = "Their part of those calls' usage, by length. It is in no other figure."

# Programs read CSV columns by position, so a new field goes last.
TOTAL_FIELDS = (
    _field("totalSpent", _COUNT, "tokens_spent", "Tokens of the misses.", "spent_tokens"),
    _field("totalSaved", _COUNT, "tokens_saved", "Tokens of the hits.", "saved_tokens"),
    _field("tokensWithoutRunic", _COUNT, _tokens_without, "Spent and saved together."),
    _field("savingsPercent", _FRACTION, _token_share, "`totalSaved / tokensWithoutRunic`, from 0 to 1."),
    _field("hits", _COUNT, "hits", "", "hits"),
    _field("misses", _COUNT, "misses", "", "misses"),
    _field("costSpentUsd", _USD, "spent_nano_usd", "Reported cost of the misses.", "spent_usd"),
    _field("costSavedUsd", _USD, "saved_nano_usd", "Reported cost of the hits.", "saved_usd"),
    _field(
        "unknownUsage", _COUNT, "unknown_usage", "Misses with no token count.", "misses_of_unknown_tokens"
    ),
    _field("unknownCost", _COUNT, "unknown_cost", "Misses with no reported cost.", "misses_of_unknown_cost"),
    _field("upstreamMsSpent", _COUNT, "upstream_ms_spent", "How long the misses took.", "waited_ms"),
    _field("upstreamMsSaved", _COUNT, "upstream_ms_saved", "How long the hits would have taken.", "saved_ms"),
    _field("inputsReused", _COUNT, "inputs_reused", _REUSED, "inputs_reused"),
    _field(
        "apportionedTokensSaved", _COUNT, "apportioned_tokens_saved", _APPORTIONED, "apportioned_saved_tokens"
    ),
    _field(
        "apportionedCostSavedUsd", _USD, "apportioned_saved_nano_usd", _APPORTIONED, "apportioned_saved_usd"
    ),
    _field("listPriceSpentUsd", _USD, "list_price_spent_nano_usd", _LIST_PRICE, "list_price_spent_usd"),
    _field("listPriceSavedUsd", _USD, "list_price_saved_nano_usd", _LIST_PRICE, "list_price_saved_usd"),
    _field(
        "unknownUsageHits",
        _COUNT,
        "unknown_saved_usage",
        "Hits whose token count was not known when they were served.",
        "hits_of_unknown_tokens",
    ),
    _field(
        "unknownCostHits",
        _COUNT,
        "unknown_saved_cost",
        "Hits whose cost was not known when they were served.",
        "hits_of_unknown_cost",
    ),
    _field("unpriced", _COUNT, "unpriced", "Misses with neither a reported cost nor a list price."),
    _field("unpricedHits", _COUNT, "unpriced_hits", "Hits with neither a reported cost nor a list price."),
)

LABEL_FIELDS = (
    _field("intent", _TEXT, "labels.intent"),
    _field("model", _OPTIONAL, "labels.model", "As requested."),
    _field("session", _TEXT, "labels.session"),
    _field("route", _TEXT, "labels.route"),
    _field("caller", _OPTIONAL, "labels.caller", "The name of an access token."),
    _field("scope", _TEXT, "labels.scope", "Whose it is."),
    _field("upstream", _TEXT, "labels.upstream", "`default`, or the upstream's name."),
    _field("run", _OPTIONAL, "labels.run", "The name of its run."),
)

_SIGNATURE = _field("signature", _TEXT, "signature", "The SHA-256 of the decision, in hex.")
_MISS_ID = _field(
    "missId",
    _OPTIONAL,
    lambda record: record.miss_id.hex() if record.miss_id else None,
    "The miss that paid for an entry, that a hit repeats, or that a settlement completes.",
)
_USAGE_FIELDS = (
    _field("tokensSpent", _COUNT, "usage.tokens", "As reported for the miss."),
    _field("costUsd", _USD, "usage.cost_nano_usd", "As reported for the miss."),
    _field("usageKnown", _FLAG, "usage.tokens_known"),
    _field("costKnown", _FLAG, "usage.cost_known"),
    _field("listPriceUsd", _USD, "usage.list_price_nano_usd", _LIST_PRICE),
    _field("listPriceKnown", _FLAG, "usage.list_price_known"),
)

EVENT_FIELDS = (
    _field("id", _TEXT, lambda event: event.id.hex()),
    _field("timestamp", _COUNT, "timestamp_ms", "Milliseconds since 1970."),
    _field("kind", _TEXT, "kind", "`hit` or `miss`."),
    _SIGNATURE,
    _MISS_ID,
    _field("outcome", _OPTIONAL, "outcome", "Null on a hit."),
    *_USAGE_FIELDS[:4],
    *LABEL_FIELDS[:6],
    _field("generationId", _OPTIONAL, "generation_id", "The upstream's id."),
    _field("upstreamMs", _COUNT, "upstream_ms"),
    _field("reason", _OPTIONAL, "reason", "Why a miss was not a hit, as in `X-Runic-Reason`."),
    _field("judged", _OPTIONAL, "judged", "The outcome that a bypassed answer would have had."),
    _field("inputsReused", _COUNT, "inputs_reused", _REUSED),
    _field("apportionedTokensSaved", _COUNT, "apportioned.tokens", _APPORTIONED),
    _field("apportionedCostSavedUsd", _USD, "apportioned.cost_nano_usd", _APPORTIONED),
    _field("renamed", _FLAG, "renamed", "The hit's answer was rewritten with the request's own names."),
    _field("masked", _FLAG, "masked", "The hit's request differed from the stored one in masked text."),
    *LABEL_FIELDS[6:],
    *_USAGE_FIELDS[4:],
)

ENTRY_FIELDS = (
    _field("id", _TEXT, lambda entry: str(entry.position), "Names this one answer."),
    _SIGNATURE,
    _MISS_ID,
    *LABEL_FIELDS,
    _field("sample", _COUNT, "sample"),
    _field("form", _TEXT, "form", "`plain`, or a stream with its options."),
    _field("createdAt", _COUNT, "created_ms", "Milliseconds since 1970."),
    *_USAGE_FIELDS,
)


def json_of(fields: Iterable[Field], record: object) -> dict[str, Any]:
    return {name: usd(read(record)) if type_ is _USD else read(record) for name, type_, read, _, _ in fields}


def cells_of(fields: Iterable[Field], record: object) -> list[object]:
    """Read a row for CSV, in which dollars are exact and have no exponent."""
    return [format_usd(read(record)) if type_ is _USD else read(record) for _, type_, read, _, _ in fields]


def _escape_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1] in tuple("\t\r\n'")
    ):
        return f"'{value}"
    return value


def csv_of(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a semicolon cannot start a cell where that is the separator.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_escape_cell, row) for row in rows)
    return text.getvalue().encode()
