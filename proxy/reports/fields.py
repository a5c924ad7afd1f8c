"""Declares each field of an event, an entry and a summary once, for JSON, CSV and the OpenAPI description."""

import csv
import io
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from proxy.reports.json_schema import Schema, choice, flag, integer, number, or_null, text
from proxy.util.units import format_usd, to_nano_usd, usd
from storage.records import Outcome, Totals


class Field:
    """One value of a record. Its `source` is the path of an attribute, or a function of the record.

    `column` is its heading in a spreadsheet for people, which names its unit. "" leaves it out.
    """

    def __init__(self, name: str, source: str | Callable[[Any], Any], schema: Schema, column: str = ""):
        self.name = name
        self.source = source
        self.schema = schema
        self.column = column
        self.read = attrgetter(source) if isinstance(source, str) else source
        self.is_money = name.endswith("Usd")
        """Whether it is read in nano-dollars, and written in dollars."""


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
    Field("totalSpent", "tokens_spent", integer("Tokens of the misses."), "spent_tokens"),
    Field("totalSaved", "tokens_saved", integer("Tokens of the hits."), "saved_tokens"),
    Field("tokensWithoutRunic", _tokens_without_cache, integer("Spent and saved together.")),
    Field("savingsPercent", _token_share, number("`totalSaved / tokensWithoutRunic`.", maximum=1)),
    Field("hits", "hits", integer(), "hits"),
    Field("misses", "misses", integer(), "misses"),
    Field("costSpentUsd", "spent_nano_usd", number("Reported cost of the misses."), "spent_usd"),
    Field("costSavedUsd", "saved_nano_usd", number("Reported cost of the hits."), "saved_usd"),
    Field("unknownUsage", "unknown_usage", integer("Misses with no count."), "misses_of_unknown_tokens"),
    Field("unknownCost", "unknown_cost", integer("Misses with no reported cost."), "misses_of_unknown_cost"),
    Field("upstreamMsSpent", "upstream_ms_spent", integer("How long the misses took."), "waited_ms"),
    Field("upstreamMsSaved", "upstream_ms_saved", integer("How long hits would have taken."), "saved_ms"),
    Field("inputsReused", "inputs_reused", _REUSED, "inputs_reused"),
    Field("apportionedTokensSaved", "apportioned_tokens_saved", integer(_SHARE), "apportioned_saved_tokens"),
    Field("apportionedCostSavedUsd", "apportioned_saved_nano_usd", number(_SHARE), "apportioned_saved_usd"),
    Field("listPriceSpentUsd", "list_price_spent_nano_usd", _LIST_PRICE, "list_price_spent_usd"),
    Field("listPriceSavedUsd", "list_price_saved_nano_usd", _LIST_PRICE, "list_price_saved_usd"),
    Field("unknownUsageHits", "unknown_saved_usage", _UNKNOWN_WHEN_SERVED, "hits_of_unknown_tokens"),
    Field("unknownCostHits", "unknown_saved_cost", _UNKNOWN_WHEN_SERVED, "hits_of_unknown_cost"),
    Field("unpriced", "unpriced", integer("Misses with neither a reported cost nor a list price.")),
    Field("unpricedHits", "unpriced_hits", integer("Hits with neither a reported cost nor a list price.")),
)

LABEL_FIELDS = (
    Field("intent", "labels.intent", text()),
    Field("model", "labels.model", or_null(text("As requested."))),
    Field("session", "labels.session", text()),
    Field("route", "labels.route", text()),
    Field("caller", "labels.caller", or_null(text("The name of an access token."))),
    Field("scope", "labels.scope", text("Whose it is.")),
    Field("upstream", "labels.upstream", text("`default`, or the upstream's name.")),
    Field("run", "labels.run", or_null(text("The name of its run."))),
)

_SIGNATURE = Field("signature", "signature", text("The decision's SHA-256.", pattern="^[0-9a-f]{64}$"))
_USAGE_FIELDS = (
    Field("tokensSpent", "usage.tokens", integer("As reported for the miss.")),
    Field("costUsd", "usage.cost_nano_usd", number("As reported for the miss.")),
    Field("usageKnown", "usage.tokens_known", flag()),
    Field("costKnown", "usage.cost_known", flag()),
    Field("listPriceUsd", "usage.list_price_nano_usd", _LIST_PRICE),
    Field("listPriceKnown", "usage.list_price_known", flag()),
)

EVENT_FIELDS = (
    Field("id", lambda event: event.id.hex(), text()),
    Field("timestamp", "timestamp_ms", _MOMENT),
    Field("kind", "kind", choice(("hit", "miss"))),
    _SIGNATURE,
    Field("missId", _miss_id, or_null(text("The miss that a hit repeats, or that a settlement completes."))),
    Field("outcome", "outcome", or_null(choice(Outcome, "Null on a hit."))),
    *_USAGE_FIELDS[:4],
    *LABEL_FIELDS[:6],
    Field("generationId", "generation_id", or_null(text("The upstream's id."))),
    Field("upstreamMs", "upstream_ms", integer()),
    Field("reason", "reason", or_null(text("Why a miss was not a hit, as in `X-Runic-Reason`."))),
    Field("judged", "judged", or_null(text("The outcome that a bypassed answer would have had."))),
    Field("inputsReused", "inputs_reused", _REUSED),
    Field("apportionedTokensSaved", "apportioned.tokens", integer(_SHARE)),
    Field("apportionedCostSavedUsd", "apportioned.cost_nano_usd", number(_SHARE)),
    Field("renamed", "renamed", flag("The hit's answer was rewritten with the request's own names.")),
    Field("masked", "masked", flag("The hit's request differed from the stored one in masked text.")),
    *LABEL_FIELDS[6:],
    *_USAGE_FIELDS[4:],
)

ENTRY_FIELDS = (
    Field("id", lambda entry: str(entry.position), text("Names this one answer.")),
    _SIGNATURE,
    Field("missId", _miss_id, or_null(text("The miss that paid for it."))),
    *LABEL_FIELDS,
    Field("sample", "sample", integer()),
    Field("form", "form", text("`plain`, or a stream with its options.")),
    Field("createdAt", "created_ms", _MOMENT),
    *_USAGE_FIELDS,
)


def json_of(fields: Iterable[Field], record: object) -> dict[str, Any]:
    return {field.name: usd(field.read(record)) if field.is_money else field.read(record) for field in fields}


def totals_from_json(written: dict[str, Any]) -> Totals:
    """Undo `json_of` for a summary, or for a run, which has a summary's fields."""
    sums = ((f.source, written[f.name], f.is_money) for f in TOTAL_FIELDS if isinstance(f.source, str))
    return Totals(**{name: to_nano_usd(value) if is_money else value for name, value, is_money in sums})


def cells_of(fields: Iterable[Field], record: object) -> list[object]:
    """Read a row for CSV, in which dollars are exact and have no exponent."""
    return [format_usd(field.read(record)) if field.is_money else field.read(record) for field in fields]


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
