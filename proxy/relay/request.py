"""Holds a request for an upstream, once it has been read and decided."""

import json
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from proxy.auth.members import Member
from proxy.decision.controls import Controls
from proxy.decision.decision import PLAIN, Decision, Target, decide
from proxy.decision.policy import Plan, Reason
from proxy.decision.scope import Caller
from proxy.http import headers
from proxy.http.padding import EarlyReply
from proxy.upstreams import Upstream
from proxy.util.offload import offload_if_large

if TYPE_CHECKING:
    from proxy.relay.runs import RunHooks

SILENCE_S = 3.0
"""How long a waiting caller is left without a byte. OpenRouter's SDK gives up after 5 s."""


class RelayedRequest(NamedTuple):
    """What identifies a request on a route that is not cached."""

    method: str
    path: str
    query: str
    body_sha256: str
    """Empty if there is no body, or if it is relayed as it arrives."""

    def outline(self) -> bytes:
        """Return the JSON that stands for its params."""
        return json.dumps({"method": self.method, "path": self.path, "bodySha256": self.body_sha256}).encode()

    def decide(self, target: Target, controls: Controls, caller: Caller) -> tuple[Decision, bytes]:
        """Return its decision and params. Its outline is JSON, whatever its body's Content-Type is."""
        return decide(self.outline(), replace(target, content_type=""), controls, caller)


class Request(Struct):
    """What a caller sent, and what it asks for."""

    http: web.BaseRequest
    upstream: Upstream
    path: str
    """Below the upstream's base URL, as the caller wrote it."""
    target: Target
    controls: Controls
    member: Member | None
    body: bytes
    """Empty if it is relayed as it arrives."""
    decision: Decision
    plan: Plan
    received: float
    """When it came, by `perf_counter`."""
    parsed_params: bytes | None = None
    relayed: RelayedRequest | None = None
    """Set on the routes that are not cached."""
    signed: bool = True
    """Whether the caller is told the signature. A relayed request has one only if it is billable and sent."""
    run: "RunHooks | None" = None
    number: int = 0
    """Its place in its run, from 1."""
    finished: bool = False
    """Whether its reply has been booked."""
    sent: bool = False
    """Whether an upstream call has taken over the duty to book it."""
    early: EarlyReply | None = None
    """Set if the reply's status and headers went out during a wait."""

    @property
    def caller(self) -> Caller:
        return Caller(self.decision.labels.scope, self.decision.labels.caller)

    @property
    def has_budget(self) -> bool:
        return bool((self.member and self.member.token.budget) or (self.run and self.run.budget))

    async def params(self) -> bytes:
        """Return the params as canonical JSON. A remembered decision lacks them, so this may parse."""
        if self.parsed_params is None:
            _, self.parsed_params = await offload_if_large(
                len(self.body), decide, self.body, self.target, self.controls, self.caller
            )
        return self.parsed_params

    def in_same_run(self, decision: Decision) -> Decision:
        """Give another reading of this request the labels and the sample that its run chose."""
        if self.run is None:
            return decision
        own = self.decision.labels
        labels = decision.labels._replace(session=own.session, run=own.run, run_id=own.run_id)
        return replace(decision, labels=labels).with_sample(self.decision.sample)

    def miss_headers(self, reason: Reason) -> dict[str, str]:
        """Return the headers that tell the caller of a miss or a bypass."""
        if not self.signed:
            return {}
        return {
            headers.CACHE: reason.result,
            headers.SIGNATURE: self.decision.signature,
            headers.REASON: reason.value,
        }

    async def keep_waiting(self, added: dict[str, str]) -> None:
        """Send padding if the caller has heard nothing for a while. Audio and raw text cannot be padded."""
        parser, heard = self.target.dialect.parser, self.early.padded_at if self.early else self.received
        if parser.reads_raw or perf_counter() - heard < SILENCE_S:
            return
        if self.early is None:
            # Gemini sends events only on request, and its Python SDK takes a comment for an error.
            gemini = parser.ends_at_close
            streamed = self.decision.form != PLAIN and (not gemini or "alt=sse" in self.target.query)
            added = added | {headers.SIGNATURE: self.decision.signature}
            self.early = EarlyReply(self.http, added, streamed=streamed, comments=not gemini)
        await self.early.pad()
