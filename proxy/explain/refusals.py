"""Writes the 412 for a miss that may not go to the upstream, and remembers the request for explaining."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from proxy import limits
from proxy.decision.decision import Decision
from proxy.decision.policy import Ban, Reason
from proxy.errors import RefusalError
from proxy.explain.explainer import Explainer, Finding, explain_by_comparison, explain_by_same_params
from proxy.explain.kept_requests import KEPT_S, KeptRequest, RequestReader
from proxy.explain.nearest import Relation, find_nearest
from proxy.explain.wording import CAUSES, describe_in_one_line
from proxy.util.lru import Lru
from proxy.util.offload import offload_if_large, on_refusal_thread
from proxy.util.units import now_ms
from storage.interfaces import EntryStore, StoreError
from storage.packing import pack
from storage.records import Entry, Filter

OVERHEAD_BYTES = 2000
SEARCH_TIMEOUT_S = 10.0
"""With a store. A cassette's differences are always waited for, since nothing can ask for them later."""
SEARCHES_AT_ONCE = 4

OpenEntries = Callable[[], Awaitable[EntryStore]]


class Refusals:
    """Writes each 412, and remembers the latest requests that got one, so that they too can be explained.

    `recorded` opens what a refused request is compared with, if not the store's entries.
    """

    def __init__(self, explainer: Explainer, recorded: OpenEntries | None = None) -> None:
        self.explainer = explainer
        self._reader = explainer.reader
        self._recorded = recorded
        self._opening = asyncio.Lock()
        self._timeout_s = None if recorded else SEARCH_TIMEOUT_S
        self._slots = asyncio.Semaphore(SEARCHES_AT_ONCE)
        self._recent: Lru[tuple[str, str], Entry] = Lru(limits.UNANSWERED_BYTES)

    async def read_ahead(self) -> None:
        """Keep the params at hand, for a proxy whose every miss is a refusal."""
        while True:
            with suppress(StoreError):
                await self._reader.newest(Filter())
            await asyncio.sleep(KEPT_S + 1)

    async def refuse(
        self, decision: Decision, params: bytes, ban: Ban, reason: Reason, *, may_quote: bool
    ) -> RefusalError:
        """Make the refusal. All that is known goes in its message, since that is all an SDK shows."""
        cause = CAUSES.get(reason) or await self._describe_cause(decision, params, may_quote)
        return RefusalError(
            412,
            f"No stored answer for {decision.signature}, and {ban}. {cause}",
            metadata={"signature": decision.signature, "reason": reason.value},
        )

    async def _describe_cause(self, decision: Decision, params: bytes, may_quote: bool) -> str:
        packed = await offload_if_large(len(params), pack, params)
        sent = replace(decision.entry("", b"", now_ms(), params), params=packed, params_text=None, alias=None)
        self._recent.put((sent.labels.scope, sent.signature), sent, len(packed) + OVERHEAD_BYTES)
        if not may_quote:
            return f"To see why, run `runic explain`, or GET /explain/{sent.signature} with the admin token."
        try:
            async with asyncio.timeout(self._timeout_s), self._slots:
                return await self._compare_with_kept(sent, params)
        except TimeoutError:
            return f"The search took too long. GET /explain/{sent.signature} has more time."
        except StoreError:
            return "The store cannot be read just now."

    async def _compare_with_kept(self, sent: Entry, params: bytes) -> str:
        async with self._opening:  # Not before it is needed, since it holds every request whole.
            if self._recorded:
                self._reader, self._recorded = RequestReader(await self._recorded(), unbounded=True), None
        where = Filter(scope=sent.labels.scope, intent=sent.labels.intent, caller=sent.labels.caller)
        known = await self.explainer.explain_repeat(sent, where.caller)
        if known := known or await explain_by_same_params(self._reader.entries, sent, where):
            return describe_in_one_line(known)
        request, (kept, extent) = KeptRequest.of(sent, params), await self._reader.newest(where)
        match = await on_refusal_thread(find_nearest, request, kept)
        stored = match.request if match else None
        if stored:
            stored = (await self._reader.with_answers([stored])).get(stored, stored)
        explanation = await on_refusal_thread(explain_by_comparison, stored, request, extent)
        if match and match.relation is Relation.NONE and not explanation.comparison.only_values_changed:
            explanation.reason = Finding.NEW  # A far one is still shown: the caller expected some answer.
        return await on_refusal_thread(describe_in_one_line, explanation)

    def recent(self, where: Filter) -> list[Entry]:
        """List the matching requests that this process lately refused."""
        return [e for e in self._recent.values() if where.matches(e.labels, e.signature, e.created_ms)]

    def forget(self, where: Filter) -> None:
        for entry in self.recent(where):
            self._recent.drop((entry.labels.scope, entry.signature))
        self.explainer.reader.forget()
