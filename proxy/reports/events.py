"""Events as JSON, JSON Lines and CSV."""

from collections.abc import AsyncIterator
from enum import StrEnum
from typing import Any

import orjson

from proxy.limits import MAX_PAGE_SIZE
from proxy.reports.spreadsheet import csv_of
from proxy.util.units import format_usd, usd
from storage.interfaces import Ledger
from storage.records import Event, Filter, Labels, Usage


class Kind(StrEnum):
    HIT = "hit"
    MISS = "miss"


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def event_json(event: Event) -> dict[str, Any]:
    labels, usage = event.labels, event.usage
    return {
        "id": event.id.hex(),
        "timestamp": event.timestamp_ms,
        "kind": event.kind,
        "signature": event.signature,
        "missId": event.miss_id.hex() if event.miss_id else None,
        "outcome": event.outcome,
        "tokensSpent": usage.tokens,
        "costUsd": usd(usage.cost_nano_usd),
        "usageKnown": usage.tokens_known,
        "costKnown": usage.cost_known,
        "intent": labels.intent,
        "model": labels.model,
        "session": labels.session,
        "route": labels.route,
        "caller": labels.caller,
        "scope": labels.scope,
        "generationId": event.generation_id,
        "upstreamMs": event.upstream_ms,
        "reason": event.reason,
        "judged": event.judged,
        "inputsReused": event.inputs_reused,
        "apportionedTokensSaved": event.apportioned.tokens,
        "apportionedCostSavedUsd": usd(event.apportioned.cost_nano_usd),
        "renamed": event.renamed,
    }


FIELDS = tuple(event_json(Event(b"", 0, "", Labels("", "", None, "", ""), Usage())))


def _csv_row(event: Event) -> list[object]:
    fields = event_json(event) | {
        "costUsd": format_usd(event.usage.cost_nano_usd),
        "apportionedCostSavedUsd": format_usd(event.apportioned.cost_nano_usd),
    }
    return list(fields.values())


async def event_pages(
    ledger: Ledger, where: Filter, *, after: int | None = None, newest_first: bool = False
) -> AsyncIterator[list[Event]]:
    """All matching events, a page at a time."""
    while page := await ledger.page(where, limit=MAX_PAGE_SIZE, after=after, newest_first=newest_first):
        yield [event for _, event in page]
        if len(page) < MAX_PAGE_SIZE:
            return
        after = page[-1][0]


async def export(pages: AsyncIterator[list[Event]], form: Format) -> AsyncIterator[bytes]:
    """The first piece comes only once the store has answered, and always comes."""
    header = csv_of([FIELDS]) if form is Format.CSV else b""
    async for page in pages:
        if form is Format.CSV:
            yield header + csv_of([_csv_row(event) for event in page])
        else:
            yield b"".join(orjson.dumps(event_json(event)) + b"\n" for event in page)
        header = b""
    yield header
