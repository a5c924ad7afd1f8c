"""The 412 for a request that the cache cannot serve and that may not go to the upstream."""

from proxy import limits
from proxy.decision.decision import Decision
from proxy.decision.policy import Ban, Reason
from proxy.errors import RefusalError
from proxy.explain import why_missed
from proxy.util.lru import Lru
from proxy.util.offload import offload_if_large
from proxy.util.units import now_ms
from storage.interfaces import Cache, StoreError
from storage.packing import pack
from storage.records import Entry, Filter

OVERHEAD_BYTES = 2000

_CAUSES = {
    Reason.TOO_OLD: "The stored answer is older than the request's maximum age.",
    Reason.OFF: "The request turned the cache off.",
    Reason.NO_INTENT: "It has no X-Runic-Intent, and this proxy caches only requests that have one.",
    Reason.SIDE_EFFECTS: "It uses server tools that act, and such requests are never cached.",
}


class Refusals:
    """Words each 412, and remembers the latest requests that got one, so that they too can be explained."""

    def __init__(self, compared_with: Cache) -> None:
        self._compared_with = compared_with
        self._recent: Lru[tuple[str, str], Entry] = Lru(limits.UNANSWERED_BYTES)

    async def refuse(self, decision: Decision, params: bytes, ban: Ban, reason: Reason) -> RefusalError:
        """The refusal. All that is known goes in its message, since that is all an SDK shows."""
        cause = _CAUSES.get(reason) or await self._difference(decision, params)
        return RefusalError(
            412,
            f"No stored answer for {decision.signature}, and {ban}. {cause}",
            metadata={"signature": decision.signature, "reason": reason.value},
        )

    async def _difference(self, decision: Decision, params: bytes) -> str:
        packed = await offload_if_large(len(params), pack, params)
        sent = decision.unanswered(packed, now_ms())
        self._recent.put((sent.labels.scope, sent.signature), sent, len(packed) + OVERHEAD_BYTES)
        try:
            return await why_missed(self._compared_with, sent)
        except StoreError:
            return "The store cannot be read just now."

    def recent(self, where: Filter) -> list[Entry]:
        """The matching requests that this process lately refused."""
        return [e for e in self._recent.values() if where.matches(e.labels, e.signature, e.created_ms)]

    def forget(self, where: Filter) -> None:
        for entry in self.recent(where):
            self._recent.drop((entry.labels.scope, entry.signature))
