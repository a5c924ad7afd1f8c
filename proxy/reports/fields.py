"""Declares each field of an event, an entry and a summary once, for JSON, CSV and the OpenAPI description."""

import csv
import io
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from proxy.reports.json_schema import Schema, choice, flag, integer, number, or_null, text
from proxy.util.units import format_usd, usd
from storage.records import Outcome, Totals


class Field(NamedTuple):
    name: str
    read: Callable[[Any], Any]
    schema: Schema
    column: str | None
    """Its heading in a spreadsheet for people, which names its unit. None leaves it out."""
    is_money: bool
    """Whether it is read in nano-dollars, and written in dollars."""


def _field(name: str, read: str | Callable[[Any], Any], schema: Schema, column: str | None = None) -> Field:
    return Field(
        name, attrgetter(read) if isinstance(read, str) else read, schema, column, name.endswith("Usd")
    )


def share_saved(saved: int, spent: int) -> float:
    return saved / (saved + spent) if saved else 0


def _tokens_without_cache(totals: Totals) -> int:
    return totals.tokens_spent + totals.tokens_saved


def _token_share(totals: Totals) -> float:
    return share_saved(totals.tokens_saved, totals.tokens_spent)


def _miss_id(record: Any) -> str | None:
    return record.miss_id.hex() if record.miss_id else None


_MOMENT = integer("Milliseconds since 1970.")
_LIST_PRICE = number("Reported tokens at a published price, where no cost was reported. In no other figure.")
_REUSED = integer("Embedding inputs that were served one by one from earlier calls.")
_SHARE = "Their part of those calls' usage, by length. It is in no other figure."
_UNKNOWN_WHEN_SERVED = integer("Hits for which this was not known when they were served.")

# Programs read CSV columns by position, so a new field goes last.
TOTAL_FIELDS = (
    _field("totalSpent", "tokens_spent", integer("Tokens of the misses."), "spent_tokens"),
    _field("totalSaved", "tokens_saved", integer("Tokens of the hits."), "saved_tokens"),
    _field("tokensWithoutRunic", _tokens_without_cache, integer("Spent and saved together.")),
    _field("savingsPercent", _token_share, number("`totalSaved / tokensWithoutRunic`.", maximum=1)),
    _field("hits", "hits", integer(), "hits"),
    _field("misses", "misses", integer(), "misses"),
    _field("costSpentUsd", "spent_nano_usd", number("Reported cost of the misses."), "spent_usd"),
    _field("costSavedUsd", "saved_nano_usd", number("Reported cost of the hits."), "saved_usd"),
    _field("unknownUsage", "unknown_usage", integer("Misses with no count."), "misses_of_unknown_tokens"),
    _field("unknownCost", "unknown_cost", integer("Misses with no reported cost."), "misses_of_unknown_cost"),
    _field("upstreamMsSpent", "upstream_ms_spent", integer("How long the misses took."), "waited_ms"),
    _field("upstreamMsSaved", "upstream_ms_saved", integer("How long hits would have taken."), "saved_ms"),
    _field("inputsReused", "inputs_reused", _REUSED, "inputs_reused"),
    _field("apportionedTokensSaved", "apportioned_tokens_saved", integer(_SHARE), "apportioned_saved_tokens"),
    _field("apportionedCostSavedUsd", "apportioned_saved_nano_usd", number(_SHARE), "apportioned_saved_usd"),
    _field("listPriceSpentUsd", "list_price_spent_nano_usd", _LIST_PRICE, "list_price_spent_usd"),
    _field("listPriceSavedUsd", "list_price_saved_nano_usd", _LIST_PRICE, "list_price_saved_usd"),
    _field("unknownUsageHits", "unknown_saved_usage", _UNKNOWN_WHEN_SERVED, "hits_of_unknown_tokens"),
    _field("unknownCostHits", "unknown_saved_cost", _UNKNOWN_WHEN_SERVED, "hits_of_unknown_cost"),
    _field("unpriced", "unpriced", integer("Misses with neither a reported cost nor a list price.")),
    _field("unpricedHits", "unpriced_hits", integer("Hits with neither a reported cost nor a list price.")),
)

LABEL_FIELDS = (
    _field("intent", "labels.intent", text()),
    _field("model", "labels.model", or_null(text("As requested."))),
    _field("session", "labels.session", text()),
    _field("route", "labels.route", text()),
    _field("caller", "labels.caller", or_null(text("The name of an access token."))),
    _field("scope", "labels.scope", text("Whose it is.")),
    _field("upstream", "labels.upstream", text("`default`, or the upstream's name.")),
    _field("run", "labels.run", or_null(text("The name of its run."))),
)

_SIGNATURE = _field("signature", "signature", text("The decision's SHA-256.", pattern="^[0-9a-f]{64}$"))
_USAGE_FIELDS = (
    _field("tokensSpent", "usage.tokens", integer("As reported for the miss.")),
    _field("costUsd", "usage.cost_nano_usd", number("As reported for the miss.")),
    _field("usageKnown", "usage.tokens_known", flag()),
    _field("costKnown", "usage.cost_known", flag()),
    _field("listPriceUsd", "usage.list_price_nano_usd", _LIST_PRICE),
    _field("listPriceKnown", "usage.list_price_known", flag()),
)

EVENT_FIELDS = (
    _field("id", lambda event: event.id.hex(), text()),
    _field("timestamp", "timestamp_ms", _MOMENT),
    _field("kind", "kind", choice(("hit", "miss"))),
    _SIGNATURE,
    _field("missId", _miss_id, or_null(text("The miss that a hit repeats, or that a settlement completes."))),
    _field("outcome", "outcome", or_null(choice(Outcome, "Null on a hit."))),
    *_USAGE_FIELDS[:4],
    *LABEL_FIELDS[:6],
    _field("generationId", "generation_id", or_null(text("The upstream's id."))),
    _field("upstreamMs", "upstream_ms", integer()),
    _field("reason", "reason", or_null(text("Why a miss was not a hit, as in `X-Runic-Reason`."))),
    _field("judged", "judged", or_null(text("The outcome that a bypassed answer would have had."))),
    _field("inputsReused", "inputs_reused", _REUSED),
    _field("apportionedTokensSaved", "apportioned.tokens", integer(_SHARE)),
    _field("apportionedCostSavedUsd", "apportioned.cost_nano_usd", number(_SHARE)),
    _field("renamed", "renamed", flag("The hit's answer was rewritten with the request's own names.")),
    _field("masked", "masked", flag("The hit's request differed from the stored one in masked text.")),
    *LABEL_FIELDS[6:],
    *_USAGE_FIELDS[4:],
)

ENTRY_FIELDS = (
    _field("id", lambda entry: str(entry.position), text("Names this one answer.")),
    _SIGNATURE,
    _field("missId", _miss_id, or_null(text("The miss that paid for it."))),
    *LABEL_FIELDS,
    _field("sample", "sample", integer()),
    _field("form", "form", text("`plain`, or a stream with its options.")),
    _field("createdAt", "created_ms", _MOMENT),
    *_USAGE_FIELDS,
)


def json_of(fields: Iterable[Field], record: object) -> dict[str, Any]:
    return {name: usd(read(record)) if is_money else read(record) for name, read, _, _, is_money in fields}


def cells_of(fields: Iterable[Field], record: object) -> list[object]:
    """Read a row for CSV, in which dollars are exact and have no exponent."""
    return [format_usd(read(record)) if is_money else read(record) for _, read, _, _, is_money in fields]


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
