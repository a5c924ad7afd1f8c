"""Words the 412 for a request that the cache cannot serve and that may not go to the upstream."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from proxy import limits
from proxy.decision.decision import Decision
from proxy.decision.policy import Ban, Reason
from proxy.errors import RefusalError
from proxy.explain.comparison import KeptRequest
from proxy.explain.explainer import Explainer, Finding, beside, beside_same_params
from proxy.explain.search import KEPT_S, Corpus, Kinship, nearest
from proxy.explain.wording import CAUSES, one_line
from proxy.util.lru import Lru
from proxy.util.offload import offload_if_large
from proxy.util.pacing import promptly
from proxy.util.units import now_ms
from storage.interfaces import EntryStore, StoreError
from storage.packing import pack
from storage.records import Entry, Filter

OVERHEAD_BYTES = 2000
PATIENCE_S = 10.0
"""With a store. A cassette's differences are always waited for, since nothing can ask for them later."""
SEARCHES_AT_ONCE = 4

OpenEntries = Callable[[], Awaitable[EntryStore]]


class Refusals:
    """Words each 412, and remembers the latest requests that got one, so that they too can be explained.

    `recorded` opens what a refused request is compared with, if not the store's entries.
    """

    def __init__(self, explainer: Explainer, recorded: OpenEntries | None = None) -> None:
        self.explainer = explainer
        self._corpus = explainer.corpus
        self._recorded = recorded
        self._opening = asyncio.Lock()
        self._patience_s = None if recorded else PATIENCE_S
        self._turn = asyncio.Semaphore(SEARCHES_AT_ONCE)
        self._recent: Lru[tuple[str, str], Entry] = Lru(limits.UNANSWERED_BYTES)

    async def read_ahead(self) -> None:
        """Keep the params at hand, for a proxy whose every miss is a refusal."""
        while True:
            with suppress(StoreError):
                await self._corpus.newest(Filter())
            await asyncio.sleep(KEPT_S + 1)

    async def refuse(
        self, decision: Decision, params: bytes, ban: Ban, reason: Reason, *, may_quote: bool
    ) -> RefusalError:
        """Make the refusal. All that is known goes in its message, since that is all an SDK shows."""
        cause = CAUSES.get(reason) or await self._cause(decision, params, may_quote)
        return RefusalError(
            412,
            f"No stored answer for {decision.signature}, and {ban}. {cause}",
            metadata={"signature": decision.signature, "reason": reason.value},
        )

    async def _cause(self, decision: Decision, params: bytes, may_quote: bool) -> str:
        packed = await offload_if_large(len(params), pack, params)
        sent = replace(decision.entry("", b"", now_ms(), params), params=packed, params_text=None, alias=None)
        self._recent.put((sent.labels.scope, sent.signature), sent, len(packed) + OVERHEAD_BYTES)
        if not may_quote:
            return f"To see why, run `runic explain`, or GET /explain/{sent.signature} with the admin token."
        try:
            async with asyncio.timeout(self._patience_s), self._turn:
                return await self._search(sent, params)
        except TimeoutError:
            return f"The search took too long. GET /explain/{sent.signature} has more time."
        except StoreError:
            return "The store cannot be read just now."

    async def _search(self, sent: Entry, params: bytes) -> str:
        async with self._opening:  # Not before it is needed, since it holds every request whole.
            if self._recorded:
                self._corpus, self._recorded = Corpus(await self._recorded(), unbounded=True), None
        where = Filter(scope=sent.labels.scope, intent=sent.labels.intent, caller=sent.labels.caller)
        known = await self.explainer.asked_before(sent, where.caller)
        if known := known or await beside_same_params(self._corpus.cache, sent, where):
            return one_line(known)
        request, (kept, extent) = KeptRequest.of(sent, params), await self._corpus.newest(where)
        match = await promptly(nearest, request, kept)
        stored = match and (await self._corpus.with_answers([match.request])).get(
            match.request, match.request
        )
        explanation = await promptly(beside, stored, request, extent)
        if match and match.kinship is Kinship.NONE and not explanation.comparison.only_values_changed:
            explanation.reason = Finding.NEW  # A far one is still shown: the caller expected some answer.
        return await promptly(one_line, explanation)

    def recent(self, where: Filter) -> list[Entry]:
        """List the matching requests that this process lately refused."""
        return [e for e in self._recent.values() if where.matches(e.labels, e.signature, e.created_ms)]

    def forget(self, where: Filter) -> None:
        for entry in self.recent(where):
            self._recent.drop((entry.labels.scope, entry.signature))
        self.explainer.corpus.forget()
