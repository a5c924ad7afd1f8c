"""The 412 for a request that the cache cannot serve and that may not go to the upstream."""

from proxy.decision.decision import Decision, Reason
from proxy.errors import RefusalError
from proxy.explain import why_missed
from proxy.offload import sized
from proxy.service import Service
from proxy.units import now_ms
from storage.interfaces import StoreError
from storage.packing import pack

_CAUSES = {
    Reason.TOO_OLD: "The stored answer is older than the request's maximum age.",
    Reason.OFF: "The request turned the cache off.",
    Reason.NO_INTENT: "It has no X-Runic-Intent, and this proxy caches only requests that have one.",
    Reason.SIDE_EFFECTS: "It uses server tools that act, and such requests are never cached.",
}


def rule(service: Service) -> str:
    return "Runic is offline" if service.settings.offline else "the request asks for the cache only"


async def refusal(service: Service, decision: Decision, params: bytes, reason: Reason) -> RefusalError:
    """All of it goes in the message, since that is all an SDK shows."""
    cause, tape = _CAUSES.get(reason), service.tape
    if cause is None:
        sent = decision.unanswered(await sized(len(params), pack, params), now_ms())
        service.unanswered.put((sent.labels.scope, sent.signature), sent, len(sent.params or b"") + 2000)
        try:
            cause = await why_missed((tape and tape.recorded) or service.store.cache, sent)
        except StoreError:
            cause = "The store cannot be read just now."
    refused = RefusalError(
        412,
        f"No stored answer for {decision.signature}, and {rule(service)}. {cause}",
        metadata={"signature": decision.signature, "reason": reason.value},
    )
    if tape:
        tape.refused(decision, refused, params)
    return refused
