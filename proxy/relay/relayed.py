"""Relays the routes that are not cached. Their bodies pass as they arrive, and only their usage is read."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from proxy import limits
from proxy.auth.auth import check_member_route
from proxy.auth.members import Member
from proxy.billing.jobs import job_state
from proxy.billing.metering import RequestDigest, UsageMeter
from proxy.billing.settler import Settler
from proxy.cache.lookup import Missing
from proxy.decision.decision import Target
from proxy.decision.policy import Ban
from proxy.decision.scope import public_query
from proxy.dialects import DIALECTS, MEDIA_DIALECTS, usage_only
from proxy.dialects.billable import Billing, job_path, route_of
from proxy.dialects.jsontext import as_text
from proxy.dialects.reader import BodyFormat
from proxy.dialects.request_body import boundary_of
from proxy.errors import RefusalError
from proxy.http.bodies import body_pieces
from proxy.http.headers import reroute_upload
from proxy.http.upstream import BREAKS, Body, UpstreamClient, UpstreamReply
from proxy.relay.call import Call
from proxy.relay.flight import Flight, Head
from proxy.relay.parts import Parts
from proxy.relay.reply import Reply
from proxy.relay.request import RelayedRequest
from proxy.util.offload import offload_if_large

KEPT_ERROR_BYTES = 64 * limits.KIB


async def identify(
    method: str, target: Target, body: bytes, member: Member | None
) -> tuple[RelayedRequest, Target]:
    """Check that a request may be relayed. Return what tells it from others, and its route's target."""
    path, route = target.path, route_of(method, target.path).name
    if _leaves_base(path):
        raise RefusalError(400, "The path has a `..` step, which would leave the upstream's base path.")
    if member:
        check_member_route(method, path)
    digest = await offload_if_large(len(body), fingerprint, body, target.content_type)
    relayed = RelayedRequest(method, path, public_query(target.query), digest)
    return relayed, replace(target, dialect=DIALECTS.get(route) or usage_only(route))


def _leaves_base(path: str) -> bool:
    """Say whether any server on the way, however it decodes, could read a `..` step in the path."""
    for _ in range(3):
        path = unquote(path)
    return any(step.partition(";")[0].strip() == ".." for step in re.split(r"[/\\#]", path))


def fingerprint(body: bytes, content_type: str) -> str:
    """Hash a body without its form boundary, which is random on every run."""
    if boundary := boundary_of(content_type):
        body = body.replace(boundary, b"")
    return hashlib.sha256(body).hexdigest() if body else ""


def relay_refusal(asked: RelayedRequest, ban: Ban) -> RefusalError:
    """Word the 412 for a request that only its upstream could answer."""
    message = f"No stored answer for {asked.method} /{asked.path}, and {ban}."
    if asked.method == "POST" and asked.path in MEDIA_DIALECTS:
        message += " Stored media is served only with --media or X-Runic-Cache: on."
    return RefusalError(412, message)


class RelayedCall(Call):
    """A call whose request and reply may be of any size and any API."""

    def __init__(
        self,
        client: UpstreamClient,
        parts: Parts,
        wanted: Sequence[Missing],
        flight: Flight,
        team_key: str | None,
        settler: Settler,
    ) -> None:
        super().__init__(client, parts, wanted, flight, team_key)
        request = self.request
        self._settler = settler
        self._route = route_of(request.http.method, request.path)
        self._digest = RequestDigest(request.target, request.controls, request.caller)
        self._meter: UsageMeter | None = None
        self._response: UpstreamReply | None = None
        self._goes_on = False
        """Whether the reply goes on after all that the ledger needs."""
        self._length: int | None = None
        flight.most_bytes = limits.MAX_ENTRY_BYTES if request.run else 0

    async def make(self, order: int, *, busy: bool) -> Reply:
        reply = await super().make(order, busy=busy)
        if not (self._route.billable or reply.event):
            reply.result = None
        if self._goes_on:
            reply.body = None
        return reply

    async def _open(self) -> UpstreamReply:
        request = self.request
        body: Body = request.body or (b"" if self._route.billable else None)
        if request.run and request.run.reads_relayed_bodies:
            await offload_if_large(len(request.body), self._digest.feed, request.body)
        elif request.http.body_exists:
            body = self._relay_body(body_pieces(request.http))
        try:
            return await self._send(body)
        finally:
            if self._route.may_cost:
                request.decision = request.in_same_run(self._digest.decide())
                request.signed = self._route.billable

    async def _relay_body(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yield the body's chunks, hash them if the call may cost, and note when all is sent."""
        async for chunk in body:
            if self._route.may_cost:
                self._digest.feed(chunk)
            if self.request.http.content.at_eof():  # Its caller may leave before this is written.
                self._note_sent()
            yield chunk

    def _note_sent(self) -> None:
        if self._route.billable and self._response is None:
            self._may_be_billed = True
            self._flight.set_orphan_timeout(None)

    def _begin(self, head: Head, response: UpstreamReply, busy: bool) -> None:
        flight, self._response = self._flight, response
        reroute_upload(head.headers, self.request.http, self.request.upstream.url, self.request.path)
        if "Content-Length" in response.headers and "Content-Encoding" not in response.headers:
            self._length = int(response.headers["Content-Length"])
            head.headers["Content-Length"] = str(self._length)
        if not head.ok:
            flight.most_bytes = max(flight.most_bytes, KEPT_ERROR_BYTES)
        elif self._route.billing is not Billing.FREE:
            self._meter = UsageMeter(self.request.target.dialect, head.headers.get("Content-Type", ""))
            self._reader, self._plain = self._meter.reader, False
        # The head of an empty reply is also its end, which must wait for the commit.
        flight.begin(head, held=self._length == 0 or head.status == 204)

    def _read(self, chunk: bytes) -> tuple[int, bool]:
        before, meter = self._flight.size, self._meter
        released = meter.feed(chunk) if meter else before + len(chunk)
        is_last = before + len(chunk) == self._length
        return min(released, before) if is_last else released, bool(meter and meter.ended)

    def _orphan_timeout_s(self) -> float | None:
        if not (self._meter and self._route.may_cost):
            return 0
        if self._meter.reader.format is BodyFormat.STREAM:
            return super()._orphan_timeout_s()
        return None if self._meter.reader.format is BodyFormat.JSON and self._route.billable else 0

    async def _receive(self, response: UpstreamReply) -> None:
        self._goes_on = not await self._pump(response)

    async def _judge(self, head: Head, reply: Reply, order: int) -> None:
        meter, route, request, cut = self._meter, self._route, self.request, self._flight.cut
        if meter is None:
            return
        if route.billing is Billing.POLL and (meter.ended or "status" in meter.members):
            job = job_state(meter.members)
            await self._settler.note_poll(
                request.upstream, request.caller.scope, route.name, job, self.headers
            )
        if not route.may_cost:
            return
        usage, id_in_body, judged = meter.finish(request.decision, cut)
        generation_id, job_at = head.generation_id, None
        if route.billing is Billing.JOB:
            _, usage, id_in_job = job_state(meter.members)
            generation_id, id_in_body = id_in_job or generation_id, None
            job_at = job_path(route.name, as_text(meter.members.get("id")))
        else:
            usage = await self._add_price(usage)
        if route.billable or any(usage):
            reply.event = self._miss(judged, usage, generation_id or id_in_body)
            reply.event.job = job_at

    async def close(self) -> None:
        """Relay whatever follows the part that was booked. An unknown API may have more to say."""
        if self._response is None:
            return
        with self._response:
            if self._goes_on:
                self._meter = None
                self._flight.feed(b"", self._flight.size)
                try:
                    await self._pump(self._response)
                except (*BREAKS, asyncio.CancelledError):
                    self._flight.break_off()
