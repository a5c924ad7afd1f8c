"""Finds out why one request missed: from the ledger, or else by comparing it with the nearest entry."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import pairwise

from proxy import limits
from proxy.decision.policy import Reason
from proxy.explain.conversations import turns_of
from proxy.explain.kept_requests import KeptRequest, RequestReader, SearchExtent, other_differences
from proxy.explain.nearest import Relation, find_nearest
from proxy.explain.rule_search import Comparison, compare
from proxy.explain.suggestions import (
    Advice,
    Adviser,
    KeptTurn,
    Spend,
    Suggestion,
    is_batch,
    link_turns,
    rough_hash,
)
from proxy.util.offload import on_explain_thread
from proxy.util.rules import Rules
from storage.interfaces import EntryStore, Store
from storage.packing import unpack
from storage.records import Entry, Event, Filter, Outcome

REPORTS_AT_ONCE = 4
"""Each holds the params that it goes through."""
LOOKED_AT = 100
"""Of a signature's events or entries."""

_REASONS = {reason.value: reason for reason in Reason if reason is not Reason.NEW}


class Finding(StrEnum):
    """Why a request missed, where the relay knew only that nothing was stored for it."""

    NEW = "new"
    NEW_INPUTS = "new-inputs"
    CHANGED = "changed"
    CIRCUMSTANCES = "circumstances"
    CONTINUED = "continued"
    LATER_TURN = "later-turn"
    DELETED = "deleted"
    NOT_STORED = "not-stored"
    REPLACED = "replaced"
    BYPASSED = "bypassed"
    UNKNOWN = "unknown"


@dataclass(slots=True)
class Explanation:
    sent: Entry
    reason: Finding | Reason
    extent: SearchExtent = field(default_factory=SearchExtent)
    nearest: str | None = None
    comparison: Comparison = field(default_factory=Comparison)
    parted_at: str | None = None
    """The signature of its conversation's first miss."""
    earlier_outcome: Outcome | None = None
    """Why the answer to the same request was not stored before."""
    rule: Suggestion | None = None


def explain_by_comparison(stored: KeptRequest | None, sent: KeptRequest, extent: SearchExtent) -> Explanation:
    """Explain a request by the nearest one. With none, an entry without params may still be near."""
    if stored is None:
        return Explanation(sent.entry, Finding.UNKNOWN if extent.params_missing else Finding.NEW, extent)
    found = compare(stored, sent)
    reason = Finding.CHANGED if found.differences else Finding.CIRCUMSTANCES
    return Explanation(sent.entry, reason, extent, stored.entry.signature, found)


async def explain_by_same_params(entries: EntryStore, sent: Entry, where: Filter) -> Explanation | None:
    """Explain a request by an earlier entry of its signature, which needs neither one's params."""
    most = limits.EXPLAIN_CANDIDATES
    twins = await entries.scan(
        replace(where, signature=sent.signature), limit=most + 1, before=sent.position or None
    )
    if not twins:
        return None
    other = await asyncio.to_thread(
        lambda: min((other_differences(twin, sent) for twin in twins[:most]), key=len)
    )
    extent = SearchExtent(len(twins[:most]), len(twins) > most)
    return Explanation(sent, Finding.CIRCUMSTANCES, extent, sent.signature, Comparison(other=other))


def _recorded_reason(sent: Entry, miss: Event | None) -> Finding | Reason | None:
    """Tell why stored answers did not count, if they did not. Events of the first format do not say which."""
    if miss and miss.reason in _REASONS:
        return _REASONS[miss.reason]
    if miss and miss.outcome is Outcome.BYPASSED:
        return Finding.BYPASSED
    return Finding.REPLACED if sent.replaces else None


def _paying_miss_id(event: Event) -> bytes | None:
    return event.id if event.outcome else event.miss_id


def _pick_earlier_request(turn: KeptTurn, newest_first: Sequence[KeptRequest]) -> KeptRequest | None:
    """Pick the nearest of a turn's siblings, or else its parent. A first turn may get any earlier request."""
    sent, previous = turn.request, turn.previous
    others = [each.request for each in previous.branches[-2::-1] or [previous]] if previous else []
    match = find_nearest(sent, others or newest_first)
    if match is None or others or match.relation <= Relation.EDITED_QUESTION:
        return match and match.request
    # In a short prompt, an id or a time can outweigh all that stayed the same.
    alike = turns_of(sent.params()) and rough_hash(sent, sent.rules) == rough_hash(match.request, sent.rules)
    return match.request if alike else None


class Explainer:
    """Explains the misses of a store. `rules` and `per_input` are in force already, and are never offered."""

    def __init__(self, store: Store, rules: Rules | None = None, *, per_input: bool = False) -> None:
        self.store = store
        self.reader = RequestReader(store.entries)
        self._rules, self._per_input = rules or Rules(), per_input
        self._slots = asyncio.Semaphore(REPORTS_AT_ONCE)

    async def advice(self, where: Filter) -> Advice:
        async with self._slots:
            return await self._advise(where)

    async def _advise(self, where: Filter, refused: Sequence[KeptRequest] = ()) -> Advice:
        """Advise on the newest entries, and on `refused` requests."""
        newest_first, extent = await self.reader.newest(where)
        oldest_first = [*reversed(newest_first), *refused]
        adviser = await on_explain_thread(Adviser, oldest_first, self._rules, self._per_input)
        answered = await self.reader.with_answers(await on_explain_thread(adviser.propose))
        suggestions = await on_explain_thread(adviser.try_proposals, answered)
        for per_input in (each for each in suggestions if each.inputs):
            batches = [request.entry for request in newest_first if is_batch(request)]
            hits = await self.store.ledger.hit_counts({entry.miss_id for entry in batches if entry.miss_id})
            per_input.invalidated = Spend.of(entry for entry in batches if entry.miss_id in hits)
            per_input.invalidated_hits = sum(hits.values())
        return Advice(suggestions, extent)

    async def latest_miss(self, where: Filter, refused: Sequence[Entry] = ()) -> Explanation | None:
        """Explain the signature that `where` names, be it a stored entry or a refused request."""
        misses = [*await self.store.entries.scan(where, limit=1), *refused]
        if not misses:
            return None
        sent = max(reversed(misses), key=lambda entry: entry.created_ms)
        events = await self.store.ledger.misses([sent.miss_id] if sent.miss_id else [])
        return await self._explain(sent, next(iter(events.values()), None), where.caller)

    async def miss(self, where: Filter, miss_id: bytes) -> Explanation | None:
        """Explain one miss of the ledger, whose answer may have been replaced, deleted or never stored."""
        event = (await self.store.ledger.misses([miss_id])).get(miss_id)
        if event is None or not where.matches(event.labels, event.signature, event.timestamp_ms):
            return None
        own = await self.store.entries.scan(Filter(miss_ids=[miss_id]), limit=1)
        if own and own[0].share is not None:
            return Explanation(own[0], _recorded_reason(own[0], event) or Finding.NEW_INPUTS)
        return await self._explain(
            own[0] if own else await self._placeholder_entry(where, event), event, where.caller
        )

    async def explain_repeat(self, sent: Entry, caller: str | None) -> Explanation | None:
        """Explain a request that came before, and whose answer is gone or was never stored."""
        events = await self._events_before(sent, sent, caller)
        event = next((each for each in events if _paying_miss_id(each) not in (None, sent.miss_id)), None)
        if event is None:
            return None
        if event.outcome not in (None, Outcome.STORED):
            return Explanation(sent, Finding.NOT_STORED, earlier_outcome=event.outcome)
        where = Filter(scope=sent.labels.scope, session=sent.labels.session, signature=sent.signature)
        twins = await self.store.entries.scan(where, limit=LOOKED_AT + 1)
        # Another sample's answer may have gone by a refresh.
        accounted = any(
            t.miss_id == _paying_miss_id(event) or (t.replaces and t.key != sent.key) for t in twins
        )
        return None if accounted or len(twins) > LOOKED_AT else Explanation(sent, Finding.DELETED)

    async def _events_before(self, of: Entry, until: Entry, caller: str | None) -> list[Event]:
        """List the events of one entry's decision that came before another entry, newest first."""
        scope, intent, model, session, *_ = of.labels
        where = Filter(scope, intent, model, session, caller, of.signature, until_ms=until.created_ms + 1)
        events = [
            event for _, event in await self.store.ledger.page(where, limit=LOOKED_AT, newest_first=True)
        ]
        own = next((n for n, event in enumerate(events) if event.id == until.miss_id), -1)
        return [
            event for event in events[own + 1 :] if event.outcome not in (Outcome.SETTLED, Outcome.BYPASSED)
        ]

    async def _placeholder_entry(self, where: Filter, miss: Event) -> Entry:
        """Make an entry for a miss that has none, from another of its signature if there is one."""
        same = replace(where, scope=miss.labels.scope, session=miss.labels.session)
        blank = Entry(miss.labels, miss.signature, 0, "{}", "", "", b"", 0)
        (like,) = await self.store.entries.scan(same, limit=1) or [blank]
        return replace(like, created_ms=miss.timestamp_ms, miss_id=miss.id, replaces=False, position=0)

    async def _explain(self, sent: Entry, miss: Event | None, caller: str | None) -> Explanation:
        """Explain one miss. `caller` keeps the search to the entries that one access token paid for."""
        if reason := _recorded_reason(sent, miss):
            return Explanation(sent, reason)
        if explanation := await self.explain_repeat(sent, caller):
            return explanation
        until_ms = None if sent.position else sent.created_ms + (miss is None)
        earlier = Filter(scope=sent.labels.scope, intent=sent.labels.intent, caller=caller, until_ms=until_ms)
        async with self._slots:
            if sent.form and (explanation := await explain_by_same_params(self.store.entries, sent, earlier)):
                return explanation
            request = await self._with_params(sent, caller)
            if request is None:
                return Explanation(sent, Finding.UNKNOWN, SearchExtent(params_missing=bool(sent.form)))
            explanation = await self._explain_among_earlier(request, earlier)
            if explanation.reason is Finding.CHANGED or is_batch(request):
                refused = [] if sent.miss_id or sent.position else [request]
                advice = await self._advise(replace(earlier, until_ms=None), refused)
                helping = (
                    suggestion
                    for suggestion in advice.rules
                    if any(each.key == sent.key for each in suggestion.missed)
                )
                explanation.rule = next(helping, None)
            return explanation

    async def _with_params(self, sent: Entry, caller: str | None) -> KeptRequest | None:
        """Read an entry's params. Under a mask, those of one signature differ, so its own are tried first."""
        if sent.params:
            return KeptRequest.of(sent, await on_explain_thread(unpack, sent.params))
        same = Filter(scope=sent.labels.scope, signature=sent.signature, caller=caller)
        for where in (replace(same, positions=[sent.position]), same):
            for found in await self.store.entries.scan(where, limit=1, params_text=True):
                if found.params_text:
                    return KeptRequest.of(
                        replace(sent, names=found.names, rules=found.rules), found.params_text
                    )
        return None

    async def _explain_among_earlier(self, sent: KeptRequest, where: Filter) -> Explanation:
        """Tell whether a request is new, a changed one, or a later turn of a conversation that missed."""
        newest_first, extent = await self.reader.newest(where, before=sent.entry.position or None)
        turn = (await on_explain_thread(link_turns, [*reversed(newest_first), sent]))[-1]
        if stored := await on_explain_thread(_pick_earlier_request, turn, newest_first):
            stored = (await self.reader.with_answers([stored])).get(stored, stored)
        explanation = await on_explain_thread(explain_by_comparison, stored, sent, extent)
        if turn.is_first_branch:
            run = [turn]
            while run[-1].is_first_branch and run[-1].previous:
                run.append(run[-1].previous)
            first = await self._first_miss([each.request.entry for each in run])
            explanation.reason = Finding.CONTINUED if first is sent.entry else Finding.LATER_TURN
            explanation.parted_at = None if first is sent.entry else first.signature
        return explanation

    async def _first_miss(self, latest_first: Sequence[Entry]) -> Entry:
        """Find the turn from which a run missed. A run that resumes another has only hits before that."""
        repeated = await self.store.ledger.hit_counts({e.miss_id for e in latest_first[1:] if e.miss_id})
        for entry, previous in pairwise(latest_first):
            if previous.miss_id in repeated:
                events = await self._events_before(previous, entry, None)
                if events and events[0].outcome is None:
                    return entry
        return latest_first[-1]
