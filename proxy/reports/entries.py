"""Entries as JSON, read in pieces of bounded size."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson

from proxy.decision.rules.marks import marks
from proxy.dialects.jsontext import load_object
from proxy.limits import MAX_PAGE_SIZE, MIB
from proxy.reports.paging import heavy_pages
from proxy.reports.phrase import Phrase
from proxy.reports.search import PATIENCE_S, Effort, find_entries
from proxy.reports.texts import is_binary
from proxy.util.pacing import browsing
from proxy.util.units import is_stale, now_ms, usd
from storage.interfaces import Cache, Store
from storage.records import Entry, Filter

SHOWN_ANSWERS = 100
SHOWN_ANSWER_BYTES = 16 * MIB
"""The newest answer is shown whatever its size."""
SHOWN_MARKS = 1000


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
            "id": str(entry.position),
            "missId": entry.miss_id.hex() if entry.miss_id else None,
        }
        for entry in entries
    ]


async def entries_json(
    store: Store,
    where: Filter,
    stale_after_s: float,
    *,
    limit: int,
    after: int | None = None,
    phrase: Phrase | None = None,
    patience_s: float | None = PATIENCE_S,
) -> dict[str, Any]:
    effort = Effort(patience_s)
    found, cursor = await find_entries(store.cache, where, phrase, effort, limit=limit, after=after)
    listed = await _listed(store, [one.entry for one in found], stale_after_s)
    return {
        "entries": [entry | {"preview": one.preview} for entry, one in zip(listed, found, strict=True)],
        "next": None if cursor is None else str(cursor),
        **(effort.json() if phrase else {}),
    }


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


async def with_params(cache: Cache, where: Filter) -> Entry | None:
    """The newest entry that keeps its params, of those that `where` names."""
    async for page in heavy_pages(cache, where, most=SHOWN_ANSWERS, params=True):
        if kept := next((entry for entry in page if entry.params_text), None):
            return kept
    return None


def _marks_json(entry: Entry) -> list[dict[str, Any]]:
    """The text that the entry's masks and renames kept out of its signature."""
    context = load_object(entry.context.encode()) or {}
    if context.keys().isdisjoint(("mask", "rename")):
        return []
    found = marks(load_object(entry.params_text or b"") or {}, context, entry.names)
    return [
        {
            "path": pointer.encode(errors="replace").decode(),
            "start": start,
            "end": end,
            "kind": kind,
            "pattern": pattern,
        }
        for pointer, start, end, kind, pattern in found[:SHOWN_MARKS]
    ]


def _body_json(entry: Entry) -> dict[str, str]:
    if is_binary(entry.content_type):
        return {"body": "", "bodyBase64": b64encode(entry.body).decode()}
    return {"body": entry.body.decode(errors="replace")}


async def _count(store: Store, where: Filter, before: int) -> tuple[int, int]:
    """How many entries there are below a position, and how many hits they have had."""
    entries = hits = 0
    while page := await store.cache.scan(where, limit=MAX_PAGE_SIZE, before=before):
        counts = await store.ledger.hit_counts({entry.miss_id for entry in page if entry.miss_id})
        entries, hits, before = entries + len(page), hits + sum(counts.values()), page[-1].position
    return entries, hits


async def _withheld(cache: Cache, where: Filter) -> int:
    """How many more entries there are, which other callers in the scope paid for."""
    return await cache.count(replace(where, caller=None)) - await cache.count(where) if where.caller else 0


async def decision_json(store: Store, where: Filter, stale_after_s: float) -> dict[str, Any] | None:
    """The decision that `where` names. Its age is that of its newest answer, and its hits are of them all."""
    shown = await _newest_answers(store.cache, where)
    if not shown:
        return None
    answers = await _listed(store, shown, stale_after_s)
    for answer, entry in zip(answers, shown, strict=True):
        answer.update(contentType=entry.content_type, **_body_json(entry))
    left_out, their_hits = await _count(store, where, shown[-1].position)
    kept = await with_params(store.cache, where)
    return {
        **{name: answers[0][name] for name in ("signature", "intent", "createdAt", "age", "stale")},
        "hits": sum(answer["hits"] for answer in answers) + their_hits,
        "params": orjson.Fragment(kept.params_text) if kept and kept.params_text else None,
        "marks": await browsing(_marks_json, kept) if kept else [],
        "answers": answers,
        "answersLeftOut": left_out,
        "answersWithheld": await _withheld(store.cache, where),
    }
