"""A request on a cached route, once it has been read and decided."""

from dataclasses import dataclass

from aiohttp import web

from proxy.auth.auth import Member
from proxy.decision.controls import Controls
from proxy.decision.decision import PLAIN, Decision, Target, decide
from proxy.decision.policy import Plan, Reason
from proxy.decision.scope import Caller
from proxy.http import headers
from proxy.relay.waiting import EarlyReply
from proxy.util.offload import offload_if_large


@dataclass(slots=True)
class ModelRequest:
    """What a caller sent, and what it asks for."""

    http: web.BaseRequest
    target: Target
    controls: Controls
    member: Member | None
    body: bytes
    decision: Decision
    plan: Plan
    received: float
    """When it came, by `perf_counter`."""
    parsed_params: bytes | None = None
    early: EarlyReply | None = None

    async def keep_waiting(self, marks: dict[str, str]) -> None:
        """Let the caller hear something, if it is time. Nothing can be put before a sound or a raw text."""
        if not self.target.dialect.tally.reads_raw:
            self.early = self.early or EarlyReply(
                self.http, self.received, streamed=self.decision.form != PLAIN
            )
            await self.early.pad(marks | {headers.SIGNATURE: self.decision.signature})

    @property
    def begun(self) -> EarlyReply | None:
        """The reply, if its status and headers went out during a wait."""
        return self.early if self.early and self.early.response is not None else None

    async def params(self) -> bytes:
        """Its params as canonical JSON. A remembered decision comes without them, so this may parse."""
        if self.parsed_params is None:
            _, self.parsed_params = await offload_if_large(
                len(self.body), decide, self.body, self.target, self.controls, Caller("")
            )
        return self.parsed_params

    def marks(self, reason: Reason) -> dict[str, str]:
        """The headers that tell the caller of a miss or a bypass."""
        return {
            headers.CACHE: reason.result,
            headers.SIGNATURE: self.decision.signature,
            headers.REASON: reason.value,
        }
