"""The one door to explanations, for the routes and the command."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from proxy.explain import history
from proxy.explain.advising.advice import Advice, advise
from proxy.explain.advising.batches import is_batch
from proxy.explain.advising.in_force import marks_of
from proxy.explain.advising.tips import Rule
from proxy.explain.comparing.nearest import among_twins, twins_of
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.placing import place
from proxy.explain.requests.corpus import Corpus, Extent
from proxy.explain.requests.request import Request, Text
from proxy.util.pacing import aside
from proxy.util.rules import Rules
from storage.interfaces import Store
from storage.packing import unpack
from storage.records import Entry, Event, Filter

REPORTS_AT_ONCE = 4
"""Each holds the params that it goes through."""


class Explainer:
    """`rules` and `per_input` are the server's own settings, which are never offered."""

    def __init__(self, store: Store, rules: Rules | None = None, *, per_input: bool = False) -> None:
        self.store = store
        self.corpus = Corpus(store.cache)
        self._flags = marks_of(rules or Rules(), per_input=per_input)
        self._turn = asyncio.Semaphore(REPORTS_AT_ONCE)

    async def advice(self, where: Filter) -> Advice:
        async with self._turn:
            return await advise(self.corpus, self.store.ledger, where, self._flags)

    async def latest_miss(self, where: Filter, refused: Sequence[Entry] = ()) -> Explanation | None:
        """Of the signature that `where` names, be it a stored entry or a refused request."""
        misses = [*await self.store.cache.scan(where, limit=1), *refused]
        if not misses:
            return None
        sent = max(reversed(misses), key=lambda entry: entry.created_ms)
        events = await self.store.ledger.misses([sent.miss_id] if sent.miss_id else [])
        return await self._explain(sent, next(iter(events.values()), None), where.caller)

    async def miss(self, where: Filter, miss_id: bytes) -> Explanation | None:
        """One miss of the ledger, whose answer may have been replaced, deleted or never stored."""
        event = (await self.store.ledger.misses([miss_id])).get(miss_id)
        if event is None or not where.matches(event.labels, event.signature, event.timestamp_ms):
            return None
        own = await self.store.cache.scan(Filter(miss_ids=[miss_id]), limit=1)
        if own and own[0].share is not None:
            return Explanation(own[0], history.passed_over(own[0], event) or Finding.NEW_INPUTS)
        return await self._explain(own[0] if own else await self._stand_in(where, event), event, where.caller)

    async def _stand_in(self, where: Filter, miss: Event) -> Entry:
        """For a miss that has no entry: another of its signature if there is one, or else a blank."""
        same = replace(where, scope=miss.labels.scope, session=miss.labels.session)
        blank = Entry(miss.labels, miss.signature, 0, "{}", "", "", b"", 0)
        (like,) = await self.store.cache.scan(same, limit=1) or [blank]
        return replace(like, created_ms=miss.timestamp_ms, miss_id=miss.id, replaces=False, position=0)

    async def _explain(self, sent: Entry, miss: Event | None, caller: str | None) -> Explanation:
        """`caller` keeps the search to the entries that one access token paid for."""
        if reason := history.passed_over(sent, miss):
            return Explanation(sent, reason)
        if explanation := await history.asked_before(self.store, sent, caller):
            return explanation
        until_ms = None if sent.position else sent.created_ms + (miss is None)
        earlier = Filter(scope=sent.labels.scope, intent=sent.labels.intent, caller=caller, until_ms=until_ms)
        async with self._turn:
            if sent.form and (twins := await twins_of(self.store.cache, sent, earlier)):
                return await aside(among_twins, sent, twins)
            request = await self._with_params(sent, caller)
            if request is None:
                return Explanation(sent, Finding.UNKNOWN, Extent(params_missing=bool(sent.form)))
            window = await self.corpus.window(earlier, before=sent.position or None)
            explanation = await place(request, window, self.store.ledger)
            if explanation.reason is Finding.CHANGED or is_batch(request):
                explanation.rule = await self._rule(request, replace(earlier, until_ms=None))
            return explanation

    async def _with_params(self, sent: Entry, caller: str | None) -> Request | None:
        """Under a mask, entries of one signature differ in their text, so its own is tried first."""
        if sent.params:
            return Request(sent, Text.of(await aside(unpack, sent.params)))
        same = Filter(scope=sent.labels.scope, signature=sent.signature, caller=caller)
        for where in (replace(same, positions=[sent.position]), same):
            for found in await self.store.cache.scan(where, limit=1, params_text=True):
                if found.params_text:
                    return Request(replace(sent, names=found.names), Text.of(found.params_text))
        return None

    async def _rule(self, sent: Request, where: Filter) -> Rule | None:
        refused = [] if sent.entry.miss_id or sent.entry.position else [sent]
        advice = await advise(self.corpus, self.store.ledger, where, self._flags, refused)
        mending = (rule for rule in advice.rules if any(each.key == sent.entry.key for each in rule.missed))
        return next(mending, None)
