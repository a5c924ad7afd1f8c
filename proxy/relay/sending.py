"""Writes a reply to one caller: a stored answer, a whole reply, or a flight as it arrives."""

from dataclasses import dataclass

from aiohttp import web
from msgspec.structs import replace
from multidict import CIMultiDict

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.records import new_event
from proxy.cache.response import CachedResponse
from proxy.decision.credentials import restore
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.prebuilt import PIECE_BYTES, write_hit
from proxy.http.replies import break_off
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.flight import Flight, Head, Subscriber
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.thinking import ReplayedThinking
from proxy.util.offload import offload_if_large
from proxy.util.units import is_stale, now_ms
from storage.records import EntryRef

_KEPT_ON_A_HIT = ("Content-Type", headers.GENERATION_ID)
JOINED = {headers.CACHE: "hit", headers.COALESCED: "true", "Age": "0", headers.STALE: "false"}


async def _send_head(request: Request, head: Head, added: dict[str, str]) -> web.StreamResponse:
    if early := request.early:
        if head.status != 200:
            raise RefusalError(head.status, f"The upstream answered {head.status} after a long wait. Retry.")
        return early.response
    response = web.StreamResponse(status=head.status, headers=head.headers)
    response.headers.update(added)
    await response.prepare(request.http)
    return response


async def _send_end(
    request: Request, response: web.StreamResponse, end: bytes | None, broken: bool
) -> web.StreamResponse:
    if end is None or broken:
        await response.write(end or b"")
        break_off(request.http)
    else:
        await response.write_eof(end)
    return response


@dataclass(slots=True)
class Sender:
    """Sends replies, and holds back the end of each until it is booked."""

    cache: Cache
    admission: Admission
    books: Bookkeeper
    thinking: ReplayedThinking
    stale_after_s: float

    async def send_hit(
        self, request: Request, stored: CachedResponse, reply: Reply | None = None, *, in_store: bool = True
    ) -> web.StreamResponse:
        """Book and send a stored answer. One that was joined from several brings its own `reply`."""
        admission, size, decision = self.admission, len(stored.body), request.decision
        if decision.secrets:
            stored = replace(stored, body=restore(stored.body, decision.secrets))
        self.cache.check_room(for_answer=False)
        if size > limits.INLINE_WORK_BYTES:
            admission.check_bytes()
        if request.controls.has_rules:
            self.thinking.note(stored.body)
        reply = reply or Reply.of_hit(decision, stored, in_store=in_store)
        admission.buffered_bytes += size  # A slow reader keeps the body in memory.
        try:
            await self.books.finish(request, reply)
            if early := request.early:
                return await early.finish(stored.body)
            created_ms, now = stored.entry.created_ms, now_ms()
            age_s, stale = max(0, now - created_ms) // 1000, is_stale(created_ms, now, self.stale_after_s)
            return await write_hit(request.http, stored.head, stored.body, age_s, stale)
        finally:
            admission.buffered_bytes -= size

    async def send_whole(
        self, request: Request, reply: Reply, passed: CIMultiDict[str], added: dict[str, str]
    ) -> web.StreamResponse:
        """Book and send a reply that is all at hand. A broken one is broken off again."""
        body, added = reply.body or b"", added | {"Content-Type": reply.content_type}
        if not reply.broken:
            added["Content-Length"] = str(len(body))
        with self.admission.holding(len(body)):
            await self.books.finish(request, reply)
            response = await _send_head(request, Head(reply.status, passed), added)
            for start in range(0, len(body), PIECE_BYTES):
                await response.write(body[start : start + PIECE_BYTES])
            return await _send_end(request, response, b"", reply.broken)

    async def send_own_call(
        self, request: Request, flight: Flight, subscriber: Subscriber, head: Head, added: dict[str, str]
    ) -> web.StreamResponse:
        """Send a flight to the caller who launched it. The call books it."""
        if (body := flight.single_piece()) and not request.early:
            whole = web.Response(status=head.status, headers=head.headers, body=body)
            whole.headers.update(added)
            return whole
        response = await _send_head(request, head, added)
        while piece := await flight.next_piece(subscriber):
            await response.write(piece)
        return await _send_end(request, response, flight.end(subscriber), flight.cut is not None)

    async def send_joined_call(
        self, request: Request, flight: Flight, subscriber: Subscriber, head: Head
    ) -> web.StreamResponse:
        """Send a flight to a caller who joined. It is a hit if the answer is stored and the caller stays."""
        decision, editor = request.decision, None
        if head.status == 200:
            kept = {name: head.headers[name] for name in _KEPT_ON_A_HIT if name in head.headers}
            head = Head(200, CIMultiDict(headers.CORS | kept))
            if request.plan.zero_usage:
                editor = request.target.dialect.live_zeroing(kept.get("Content-Type", ""))

        response = await _send_head(request, head, JOINED | {headers.SIGNATURE: decision.signature})
        while piece := await flight.next_piece(subscriber):
            await response.write(await offload_if_large(flight.size, editor.feed, piece) if editor else piece)
        end = flight.end(subscriber)
        if editor and end is not None:
            end = await offload_if_large(flight.size, editor.finish, end)

        body = flight.body() if request.run else None
        reply = Reply(head.status, head.content_type, body, flight.cut is not None, "joined")
        if miss := flight.stored:
            reply.result = "hit"
            reply.sources = [EntryRef(decision.key, decision.form, miss.timestamp_ms, miss.id)]
            reply.event = new_event(decision, miss.usage, miss.upstream_ms, miss.id)
        reply.failure = flight.failure and flight.failure._replace(caller=request.caller)
        await self.books.finish(request, reply)
        return await _send_end(request, response, end, reply.broken)
