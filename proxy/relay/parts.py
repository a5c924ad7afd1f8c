"""Looks up, keeps and sends the answers that a request needs: one, or one for each embeddings input."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

from aiohttp import web

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.lookup import Missing
from proxy.cache.reader import KEYS_PER_READ
from proxy.cache.records import Answer
from proxy.cache.response import CachedResponse
from proxy.decision.credentials import withhold_secrets
from proxy.decision.decision import Decision
from proxy.decision.policy import Reason
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.relay.flight import Head
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.sending import Sender
from storage.records import Outcome

Refuse = Callable[[Decision, bytes], Awaitable[RefusalError]]
"""Words the 412 for a decision and its params."""


def reason_of(missing: Iterable[Missing]) -> Reason:
    """Give the reason for a call that brings these. Any other says more than that they are new."""
    for each in missing:
        if each.reason is not Reason.NEW:
            return each.reason
    return Reason.NEW


class Parts:
    """A request that is one decision. `Inputs` extends this to a request that is many."""

    live = True
    """Whether the upstream's reply can go to the caller as it arrives."""

    def __init__(self, request: Request, cache: Cache, missing: Iterable[Missing]) -> None:
        self.request = request
        self.missing = {each.decision.key: each for each in missing}
        self.found: dict[bytes, CachedResponse] = {}
        self._cache = cache
        self._plan = request.plan

    @property
    def most_bytes(self) -> int:
        """The size of the largest reply that is kept."""
        return limits.MAX_ENTRY_BYTES

    async def look_up(self, some: Iterable[Missing]) -> None:
        """Look these up again. A batch goes a few at a time, so that other callers get their turns."""
        decisions = [each.decision for each in some if each.shareable]
        for start in range(0, len(decisions), KEYS_PER_READ):
            batch = decisions[start : start + KEYS_PER_READ]
            looking = [self._cache.look_up(decision, self._plan) for decision in batch]
            results = await asyncio.gather(*looking) if len(batch) > 1 else [await looking[0]]
            for decision, result in zip(batch, results, strict=True):
                if isinstance(result, Missing):
                    self.missing[decision.key] = result
                else:
                    self.found[decision.key] = result
                    self.missing.pop(decision.key, None)

    def still_missing(self, some: Iterable[Missing]) -> list[Missing]:
        return [now for each in some if (now := self.missing.get(each.decision.key))]

    def incomplete(self) -> bool:
        return bool(self.missing)

    def miss_headers(self, reason: Reason) -> dict[str, str]:
        return self.request.miss_headers(reason)

    async def body_for(self, wanted: Sequence[Missing]) -> bytes:
        """Return the body of a call for these parts."""
        return self.request.body

    async def keep(self, wanted: Sequence[Missing], head: Head, reply: Reply, order: int) -> None:
        """Add the answers to store to a billed call's reply. `order` is for those that replace others."""
        if reply.event and reply.event.outcome is Outcome.STORED and reply.body is not None:
            body = withhold_secrets(reply.body, head.content_type, self.request.decision.secrets)
            reply.answers = [answer_to(wanted[0], head, body, await self.request.params(), order)]

    async def refusal(self, refuse: Refuse) -> RefusalError:
        """Explain why nothing can be served, given that the upstream may not be called."""
        return await refuse(self.request.decision, await self.request.params())

    async def send(self, sender: Sender) -> web.StreamResponse:
        """Send the reply, once nothing is missing."""
        (stored,) = self.found.values()
        return await sender.send_hit(self.request, stored)


def answer_to(missing: Missing, head: Head, body: bytes, params: bytes, order: int) -> Answer:
    """Make the answer to store for a missing part. `order` counts only if it replaces another."""
    replaces, generation_id = missing.reason.replaces, head.headers.get(headers.GENERATION_ID)
    order = order if replaces else missing.order
    return Answer(missing.decision, head.content_type, body, params, order, replaces, generation_id)
