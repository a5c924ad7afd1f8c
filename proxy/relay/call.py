"""Makes one upstream call: sends the request, feeds the reply to a flight, and judges it."""

import asyncio
import contextlib
from collections.abc import Sequence
from time import perf_counter

from msgspec.structs import replace

from proxy import limits
from proxy.billing.prices import with_list_price
from proxy.cache.lookup import Missing
from proxy.cache.records import new_event
from proxy.decision.controls import Mode
from proxy.decision.decision import PLAIN
from proxy.decision.scope import public_query
from proxy.dialects import Reader
from proxy.dialects.sse import is_event_stream
from proxy.dialects.usage_rewriting import USAGE_ON_REQUEST, UsageFilter, add_include_usage
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.prebuilt import PIECE_BYTES
from proxy.http.upstream import BREAKS, Body, UpstreamClient, UpstreamReply
from proxy.relay.flight import Flight, Head
from proxy.relay.parts import Parts, reason_of
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.thinking import MOST_ERROR_BYTES, ReplayedThinking, refuses_thinking
from proxy.util.offload import offload_if_large
from storage.records import Event, Outcome, Usage


class Call:
    """A call on a cached route. `RelayedCall` adapts it to the other routes."""

    def __init__(
        self,
        client: UpstreamClient,
        parts: Parts,
        wanted: Sequence[Missing],
        flight: Flight,
        team_key: str | None,
        thinking: ReplayedThinking | None = None,
    ) -> None:
        self.request = parts.request
        self.reason = reason_of(wanted)
        key_header = self.request.upstream.key_header(self.request.path, team_key) if team_key else None
        self.headers = headers.upstream_headers(self.request.http.headers, key_header)
        """As the upstream gets them."""
        self.head: Head | None = None
        self._client = client
        self._query = public_query(self.request.target.query) if team_key else self.request.target.query
        self._parts = parts
        self._thinking = thinking
        self._may_be_billed = False
        self._wanted = wanted
        self._flight = flight
        self._started = perf_counter()
        self._reader: Reader | None = None
        self._usage_filter: UsageFilter | None = None
        self._plain = True
        flight.most_bytes = parts.most_bytes

    async def make(self, order: int, *, busy: bool) -> Reply:
        """Make the call, and return what is to be booked. A cancellation ends it early, and is not raised.

        `order` is the write order of an answer that replaces another. `busy` says that other requests wait.
        """
        flight = self._flight
        try:
            response = await self._open()
        except (asyncio.CancelledError, RefusalError) as error:
            return self._without_reply(error)

        head = self.head = Head(response.status, headers.caller_headers(response.headers))
        self._begin(head, response, busy)
        try:
            await self._receive(response)
        except (*BREAKS, asyncio.CancelledError):
            flight.break_off()  # What was billed is booked anyway.
        finally:
            flight.set_orphan_timeout(None)

        reply = Reply(head.status, head.content_type, flight.body(), flight.cut is not None)
        reply.result, reply.reason = self.reason.result, self.reason
        if head.ok:
            reply.partial = not self._parts.live
            await self._judge(head, reply, order)
        return reply

    async def close(self) -> None:
        """Do what is left once the reply is booked."""

    async def _open(self) -> UpstreamReply:
        """Send the request. A 400 for thinking that Runic replayed is not billed, and gets one more try."""
        request = self.request
        if self.reason.replaces or request.controls.mode is Mode.REFRESH or request.decision.sample > 0:
            self.headers["X-OpenRouter-Cache"] = "false"
        body = await self._parts.body_for(self._wanted)
        if self._must_ask_for_usage() and (
            asking := await offload_if_large(len(body), add_include_usage, body)
        ):
            body, self._usage_filter = asking, UsageFilter()
        response = await self._send(body)
        if response.status != 400 or not (self._thinking and request.controls.has_rules):
            return response
        with contextlib.ExitStack() as first:
            first.push(response)
            refused = refuses_thinking(await response.peek(MOST_ERROR_BYTES))
            if not (mended := refused and self._thinking.remove_from(body)):
                first.pop_all()
                return response
        return await self._send(mended)

    def _must_ask_for_usage(self) -> bool:
        """Tell whether this is a stream whose tokens would go unbooked unless Runic asks for them."""
        request, vendor = self.request, self.request.upstream.vendor
        if not request.decision.traits.stream or request.target.dialect.route not in USAGE_ON_REQUEST:
            return False
        return bool(vendor and vendor.stream_usage_on_request) or (
            request.has_budget and not request.upstream.is_openrouter
        )

    async def _send(self, body: Body) -> UpstreamReply:
        request, sent, self._may_be_billed = self.request, self.headers, False
        if isinstance(body, bytes):
            sent.popall("Content-Encoding", None)  # It was decompressed when it was read.
        return await self._client.send(
            request.upstream, request.http.method, request.path, self._query, sent, body, self._note_sent
        )

    def _note_sent(self) -> None:
        self._may_be_billed = True

    def _without_reply(self, error: asyncio.CancelledError | RefusalError) -> Reply:
        """Book a call that was sent and then given up as one of unknown cost, since it may be billed."""
        if isinstance(error, RefusalError):
            reply, given_up = Reply.of_refusal(error, self.request.path), error.status == 504
        else:
            reply, given_up = Reply(CALLER_LEFT, "", None), True
        if given_up and self._may_be_billed:
            reply.event = self._miss(self._flight.cut or Outcome.INCOMPLETE, Usage(), None)
        if reply.event or reply.refusal:
            reply.result, reply.reason = self.reason.result, self.reason
        return reply

    def _begin(self, head: Head, response: UpstreamReply, busy: bool) -> None:
        """Choose the body's reader, and pass on the head. A busy process sends a short reply in one write."""
        request = self.request
        self._reader = request.target.dialect.reader(head.content_type) if head.ok else None
        self._plain = not head.ok or (
            request.decision.form == PLAIN and not is_event_stream(head.content_type)
        )
        if self._plain:
            self._usage_filter = None
        self._flight.begin(head, held=busy and self._plain and response.has_arrived(PIECE_BYTES))

    def _read(self, chunk: bytes) -> tuple[int, bool]:
        """Return how many of all the bytes so far may go out, and whether the reply's last event has come."""
        flight, reader = self._flight, self._reader
        if reader is None:
            return flight.size + len(chunk), False
        if flight.size <= flight.most_bytes < flight.size + len(chunk):
            reader.overflow()
        return reader.feed(chunk), reader.ended

    def _orphan_timeout_s(self) -> float | None:
        """Say how long to go on with no caller. A plain call is billed anyway, unlike a stream."""
        if self._plain or self._reader is None or self._reader.ended:
            return None
        # Many loops stop at the finish reason, and the usage comes after it.
        return limits.AFTER_OUTPUT_S if self._reader.finished else 0

    async def _receive(self, response: UpstreamReply) -> None:
        try:
            await self._pump(response)
        finally:
            response.release()
            if self._usage_filter and (rest := self._usage_filter.feed(b"")):
                self._flight.feed(rest, self._usage_filter.release(0))

    async def _pump(self, response: UpstreamReply) -> bool:
        """Feed the flight to the reply's end. False if the upstream left it open after its last event."""
        flight, close_by = self._flight, None
        flight.set_orphan_timeout(self._orphan_timeout_s())
        while True:
            if close_by is None:
                chunk = await response.read()
            else:
                try:
                    async with asyncio.timeout_at(close_by):
                        chunk = await response.read()
                except TimeoutError:
                    return False
            if not chunk:
                return True
            released, ended = self._read(chunk)
            if usage_filter := self._usage_filter:
                chunk = usage_filter.feed(chunk)
                released = usage_filter.release(released)
            flight.feed(chunk, released)
            flight.set_orphan_timeout(self._orphan_timeout_s())
            if ended and close_by is None:
                close_by = asyncio.get_running_loop().time() + limits.AFTER_LAST_EVENT_S
            if flight.too_large:
                await flight.wait_for_readers()

    async def _judge(self, head: Head, reply: Reply, order: int) -> None:
        """Give a 2xx its event and its answers. What only the relay knows overrules the reader's verdict."""
        reader, flight, decision = self._reader, self._flight, self.request.decision
        assert reader is not None
        traits = decision.traits if self._parts.live else replace(decision.traits, inputs=len(self._wanted))
        work = flight.size + limits.INLINE_WORK_BYTES * traits.has_schema
        verdict = await offload_if_large(
            work, reader.finish, traits, limit_in_signature=decision.limit_in_signature
        )
        outcome = verdict.outcome
        if flight.cut is Outcome.ABANDONED:
            outcome = Outcome.ABANDONED
        elif flight.too_large:
            outcome = Outcome.TOO_LARGE
        elif (head.status != 200 or (flight.cut and not reader.ended)) and outcome is not Outcome.ERROR:
            outcome = Outcome.INCOMPLETE
        generation_id = head.generation_id or verdict.generation_id
        reply.event = self._miss(outcome, await self._add_price(verdict.usage), generation_id)
        await self._parts.keep(self._wanted, head, reply, order)

    async def _add_price(self, usage: Usage) -> Usage:
        assert self._reader is not None
        request, report = self.request, self._reader.parser.usage_report()
        return await with_list_price(usage, report, request.upstream, request.decision.labels.model)

    def _miss(self, outcome: Outcome | None, usage: Usage, generation_id: str | None) -> Event:
        miss = new_event(self.request.decision, usage, round((perf_counter() - self._started) * 1000))
        miss.reason, miss.generation_id = self.reason.value, generation_id
        miss.outcome, miss.judged = (Outcome.BYPASSED, outcome) if self.reason.bypasses else (outcome, None)
        return miss
