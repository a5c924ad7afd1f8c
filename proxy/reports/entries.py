"""Writes entries and decisions as JSON."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from proxy.decision.aliases import hidden_parts
from proxy.limits import MAX_PAGE_SIZE, MIB
from proxy.presets import preset_of
from proxy.reports.fields import ENTRY_FIELDS, json_of
from proxy.reports.search import FIRST_PAGE, Cursor, Search
from proxy.reports.texts import is_binary
from proxy.util.offload import on_search_thread
from proxy.util.units import is_stale, now_ms
from storage.interfaces import Store
from storage.records import Entry, Filter

SHOWN_ANSWERS = 100
SHOWN_ANSWER_BYTES = 16 * MIB
"""The newest answer is shown whatever its size."""
SHOWN_MARKS = 1000


async def _describe(store: Store, entries: Sequence[Entry], stale_after_s: float) -> list[dict[str, Any]]:
    hits = await store.ledger.hit_counts({entry.miss_id for entry in entries if entry.miss_id})
    now = now_ms()
    return [
        json_of(ENTRY_FIELDS, entry)
        | {
            "age": max(0, now - entry.created_ms) // 1000,
            "stale": is_stale(entry.created_ms, now, stale_after_s),
            "hits": hits.get(entry.miss_id or b"", 0),
        }
        for entry in entries
    ]


async def entries_json(
    search: Search, where: Filter, stale_after_s: float, *, limit: int, after: Cursor = FIRST_PAGE
) -> dict[str, Any]:
    found, cursor = await search.answers_first(partial(search.entries, where), limit, after)
    described = await _describe(search.store, [one.entry for one in found], stale_after_s)
    for entry, one in zip(described, found, strict=True):
        entry.update(preview=one.preview, **one.match_json())
    return {"entries": described, **search.page_json(cursor)}


async def _newest_answers(store: Store, where: Filter) -> list[Entry]:
    answers: list[Entry] = []
    size = 0
    async for page in Search(store).pages(where, most=SHOWN_ANSWERS, bodies=True):
        for entry in page:
            size += len(entry.body)
            if answers and size > SHOWN_ANSWER_BYTES:
                return answers
            answers.append(entry)
    return answers


async def _newest_with_params(store: Store, where: Filter) -> Entry | None:
    async for page in Search(store).pages(where, most=SHOWN_ANSWERS, params=True):
        if kept := next((entry for entry in page if entry.params_text), None):
            return kept
    return None


def _marks_json(entry: Entry) -> list[dict[str, Any]]:
    """Locate the text that the entry's masks and renames kept out of its signature."""
    found = hidden_parts(entry)
    presets = {pattern: preset_of(pattern) for pattern in {mark[-1] for mark in found}}
    return [
        {
            "path": pointer.encode(errors="replace").decode(),
            "start": start,
            "end": end,
            "kind": kind,
            "pattern": pattern,
            "preset": presets[pattern],
        }
        for pointer, start, end, kind, pattern in found[:SHOWN_MARKS]
    ]


def _body_json(entry: Entry) -> dict[str, str]:
    if is_binary(entry.content_type):
        return {"body": "", "bodyBase64": b64encode(entry.body).decode()}
    return {"body": entry.body.decode(errors="replace")}


async def _count_older(store: Store, where: Filter, before: int) -> tuple[int, int]:
    """Count the entries below a position, and the hits that they have had."""
    entries = hits = 0
    while page := await store.entries.scan(where, limit=MAX_PAGE_SIZE, before=before):
        counts = await store.ledger.hit_counts({entry.miss_id for entry in page if entry.miss_id})
        entries, hits, before = entries + len(page), hits + sum(counts.values()), page[-1].position
    return entries, hits


async def _count_withheld(store: Store, where: Filter) -> int:
    """Count the further entries that other callers in the scope paid for."""
    count = store.entries.count
    return await count(replace(where, caller=None)) - await count(where) if where.caller else 0


async def _count_alternatives(store: Store, entry: Entry, member: str | None) -> dict[str, int]:
    """Count the other answers that could serve the entry's request, such as the same in another form."""
    labels = entry.labels
    where = Filter(labels.scope, session=labels.session, upstream=labels.upstream, signature=entry.signature)
    payers = [
        other.labels.caller
        for other in await store.entries.scan(where, limit=MAX_PAGE_SIZE)
        if (other.sample, other.context) == (entry.sample, entry.context) and other.position != entry.position
    ]
    own = sum(member in (None, payer) for payer in payers)
    return {"own": own, "withheld": len(payers) - own}


async def decision_json(store: Store, where: Filter, stale_after_s: float) -> dict[str, Any] | None:
    """Describe the decision that `where` names, with the age of its newest answer and the hits of all."""
    shown = await _newest_answers(store, where)
    if not shown:
        return None
    answers = await _describe(store, shown, stale_after_s)
    for answer, entry in zip(answers, shown, strict=True):
        answer.update(contentType=entry.content_type, **_body_json(entry))
    left_out, their_hits = await _count_older(store, where, shown[-1].position)
    kept = await _newest_with_params(store, where)
    return {
        **{name: answers[0][name] for name in ("signature", "intent", "createdAt", "age", "stale")},
        "hits": sum(answer["hits"] for answer in answers) + their_hits,
        "params": orjson.Fragment(kept.params_text) if kept and kept.params_text else None,
        "marks": await on_search_thread(_marks_json, kept) if kept else [],
        "answers": answers,
        "answersLeftOut": left_out,
        "answersWithheld": await _count_withheld(store, where),
        "alternatives": await _count_alternatives(store, shown[0], where.caller),
    }
