"""Entries as JSON, read in pieces of bounded size."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import orjson

from proxy.limits import MAX_PAGE_SIZE, MIB
from proxy.util.offload import HUGE_BYTES, offload_if_large
from proxy.util.units import is_stale, now_ms, usd
from storage.interfaces import Cache, Store
from storage.packing import unpack
from storage.records import Entry, Filter

PAGE_ENTRIES = 32
PAGE_BYTES = 4 * MIB
SHOWN_ANSWERS = 100
SHOWN_ANSWER_BYTES = 16 * MIB
"""The newest answer is shown whatever its size."""


async def heavy_pages(
    cache: Cache, where: Filter, *, most: int, before: int | None = None, bodies: bool = False
) -> AsyncIterator[list[Entry]]:
    """Up to `most` entries with their params, or else their bodies, newest first."""
    limit = 1
    while most > 0:
        page = await cache.scan(
            where, limit=min(most, limit), before=before, bodies=bodies, params=not bodies
        )
        if not page:
            return
        yield page
        most, before = most - len(page), page[-1].position
        # Sizes are not known before reading, so pages grow only while entries prove small.
        largest = max(len(entry.body) + len(entry.params or b"") for entry in page)
        limit = min(2 * limit, PAGE_ENTRIES, 1 + PAGE_BYTES // (1 + largest))


async def _listed(store: Store, entries: Sequence[Entry], stale_after_s: float) -> list[dict[str, Any]]:
    hits = await store.ledger.hit_counts({entry.miss_id for entry in entries if entry.miss_id})
    now = now_ms()
    return [
        {
            "signature": entry.signature,
            **entry.labels._asdict(),
            "sample": entry.sample,
            "form": entry.form,
            "createdAt": entry.created_ms,
            "age": max(0, now - entry.created_ms) // 1000,
            "stale": is_stale(entry.created_ms, now, stale_after_s),
            "tokensSpent": entry.usage.tokens,
            "costUsd": usd(entry.usage.cost_nano_usd),
            "hits": hits.get(entry.miss_id or b"", 0),
        }
        for entry in entries
    ]


async def entries_json(
    store: Store, where: Filter, stale_after_s: float, *, limit: int, after: int | None = None
) -> dict[str, Any]:
    page = await store.cache.scan(where, limit=limit + 1, before=after)
    cursor = str(page[limit - 1].position) if len(page) > limit else None
    return {"entries": await _listed(store, page[:limit], stale_after_s), "next": cursor}


async def _newest_answers(cache: Cache, where: Filter) -> list[Entry]:
    answers: list[Entry] = []
    size = 0
    async for page in heavy_pages(cache, where, most=SHOWN_ANSWERS, bodies=True):
        for entry in page:
            size += len(entry.body)
            if answers and size > SHOWN_ANSWER_BYTES:
                return answers
            answers.append(entry)
    return answers


async def packed_params(cache: Cache, where: Filter) -> bytes | None:
    """Of the signature that `where` names. Its entries have the same params, but not all may keep them."""
    async for page in heavy_pages(cache, where, most=SHOWN_ANSWERS):
        if packed := next((entry.params for entry in page if entry.params), None):
            return packed
    return None


async def _count(store: Store, where: Filter, before: int) -> tuple[int, int]:
    """How many entries there are below a position, and how many hits they have had."""
    entries = hits = 0
    while page := await store.cache.scan(where, limit=MAX_PAGE_SIZE, before=before):
        counts = await store.ledger.hit_counts({entry.miss_id for entry in page if entry.miss_id})
        entries, hits, before = entries + len(page), hits + sum(counts.values()), page[-1].position
    return entries, hits


async def decision_json(store: Store, where: Filter, stale_after_s: float) -> dict[str, Any] | None:
    """The decision that `where` names. Its age is that of its newest answer, and its hits are of them all."""
    shown = await _newest_answers(store.cache, where)
    if not shown:
        return None
    answers = await _listed(store, shown, stale_after_s)
    for answer, entry in zip(answers, shown, strict=True):
        answer.update(contentType=entry.content_type, body=entry.body.decode(errors="replace"))
    left_out, their_hits = await _count(store, where, shown[-1].position)
    packed = await packed_params(store.cache, where)
    return {
        **{name: answers[0][name] for name in ("signature", "intent", "createdAt", "age", "stale")},
        "hits": sum(answer["hits"] for answer in answers) + their_hits,
        # Few packed bytes can stand for many, so their number says nothing of the work.
        "params": orjson.Fragment(await offload_if_large(HUGE_BYTES, unpack, packed)) if packed else None,
        "answers": answers,
        "answersLeftOut": left_out,
    }
