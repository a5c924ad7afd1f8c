"""One upstream call on a cached route: from the last look to the verdict and the commit."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

import aiohttp
from multidict import CIMultiDict

from proxy import limits
from proxy.auth.auth import Auth, Permit
from proxy.cache.cache import Absent, Answer, Cache, Spend
from proxy.cache.response import CachedResponse
from proxy.decision.controls import Mode
from proxy.decision.decision import PLAIN
from proxy.decision.policy import Reason
from proxy.dialects import Reader
from proxy.dialects.sse import is_event_stream
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.prebuilt import PIECE_BYTES
from proxy.http.reply_body import ReplyBody
from proxy.http.upstream import BREAKS, Upstream
from proxy.observe.activity import Activity, Report
from proxy.relay.flight import Declined, Flight, Head
from proxy.relay.hooks import RecordedResponse, RelayHooks
from proxy.relay.request import ModelRequest
from proxy.util.offload import offload_if_large
from storage.records import Event, Outcome

SOCKET_BUFFER_BYTES = 16 * limits.KIB
_NO_DEADLINE = contextlib.nullcontext()

Kept = tuple[Spend, Sequence[Answer]]
Keep = Callable[[Spend, Head, bytes], Awaitable[Kept]]
"""From a call's verdict, its head and its request's params to what is recorded."""


class Fetcher:
    """Makes the call that feeds a flight."""

    def __init__(
        self,
        cache: Cache,
        upstream: Upstream,
        auth: Auth,
        admission: Admission,
        activity: Activity,
        on_unpriced: Callable[[Event, CIMultiDict[str]], None],
        hooks: RelayHooks,
    ) -> None:
        """`on_unpriced` is told of each miss with no known cost, and of the headers that its call had."""
        self._on_unpriced = on_unpriced
        self._cache = cache
        self._upstream = upstream
        self._auth = auth
        self._admission = admission
        self._activity = activity
        self._hooks = hooks

    async def run(self, request: ModelRequest, absent: Absent, flight: Flight) -> None:
        """A slot has one flight at a time, and each looks again before it calls. So nothing is paid twice."""
        decision = request.decision
        async with self._cache.last_look(decision, request.plan, absent, flight.still_waiting) as found:
            if isinstance(found, CachedResponse):
                flight.begin(found)
                return
            reason = found.reason
            order = await self._cache.next_order([decision.key]) if reason.replaces else found.order

            async def keep(spend: Spend, head: Head, params: bytes) -> Kept:
                if spend.outcome is not Outcome.STORED:
                    return spend, ()
                generation_id = head.headers.get(headers.GENERATION_ID)
                return spend, [
                    Answer(
                        decision,
                        head.content_type,
                        flight.body(),
                        params,
                        order,
                        reason.replaces,
                        generation_id,
                    )
                ]

            await self.call(request, reason, flight, keep)

    async def call(self, request: ModelRequest, reason: Reason, flight: Flight, keep: Keep) -> None:
        """Make the call, if its caller may, and commit it with the answers that `keep` makes of it."""
        try:
            async with self._auth.permit(request.member, request.decision) as permit:
                params = await request.params()
                with self._admission.holding(len(params)):
                    await self._call(request, reason, params, permit, flight, keep)
        except RefusalError as refusal:
            flight.begin(Declined(refusal))

    async def _call(
        self, request: ModelRequest, reason: Reason, params: bytes, permit: Permit, flight: Flight, keep: Keep
    ) -> None:
        passed = _upstream_headers(request, reason, permit.team_key)
        decision, started = request.decision, time.perf_counter()
        try:
            reply = await self._send(request, passed)
        except asyncio.CancelledError:
            self._hooks.served(decision, None, params)
            raise
        except RefusalError as refusal:
            self._hooks.served(decision, RecordedResponse(refusal.status, "", b""), params)
            self._report_unbilled(request, reason, refusal.status)
            flight.begin(refusal)
            return

        head = Head(reply.status, headers.to_caller(reply.headers))
        dialect = request.target.dialect
        billed = reply.status == 200 or (dialect.media and 200 < reply.status < 300)
        reader = dialect.reader(head.content_type) if billed else None
        plain = reader is None or (decision.form == PLAIN and not is_event_stream(head.content_type))
        if plain:
            flight.carry_on_alone()
        if plain and self._admission.requests > 1 and _has_arrived(reply):
            flight.begin_soon(head)
        else:
            flight.begin(head)
        await _receive(reply, reader, flight)

        miss = None
        if reader is None:
            self._report_unbilled(request, reason, reply.status)
        else:
            upstream_ms = round((time.perf_counter() - started) * 1000)
            spend = await _judge(request, reason, reader, flight, head, upstream_ms)
            spend, answers = await keep(spend, head, params)
            if not answers:
                flight.close_to_joiners()  # A retry must reach the model, not this answer.
            miss = await self._cache.record_miss(decision, reason, spend, answers, request.received)
            permit.paid(miss.usage)
            if not miss.usage.cost_known:
                self._on_unpriced(miss, passed)
        if self._hooks.listening:
            self._hooks.served(decision, flight.recorded(head, miss), params)
        flight.finish(miss)

    async def _send(self, request: ModelRequest, passed: CIMultiDict[str]) -> aiohttp.ClientResponse:
        target, body = request.target, request.body
        # The client's own timer starts only once the body is written, and a large one can get stuck.
        can_stick = len(body) > SOCKET_BUFFER_BYTES
        try:
            async with asyncio.timeout(limits.UPSTREAM_SILENCE_S) if can_stick else _NO_DEADLINE:
                return await self._upstream.send("POST", target.dialect.route, target.query, passed, body)
        except TimeoutError:
            raise self._upstream.silence() from None

    def _report_unbilled(self, request: ModelRequest, reason: Reason, status: int) -> None:
        seconds = time.perf_counter() - request.received
        self._activity.note(Report(reason.result, status, seconds, request.decision, None, reason))


def _upstream_headers(request: ModelRequest, reason: Reason, team_key: str | None) -> CIMultiDict[str]:
    passed = headers.to_upstream(request.http.headers, team_key)
    passed.popall("Content-Length", None)
    passed.popall("Content-Encoding", None)
    if reason.replaces or request.controls.mode is Mode.REFRESH or request.decision.sample > 0:
        passed["X-OpenRouter-Cache"] = "false"
    return passed


def _has_arrived(reply: aiohttp.ClientResponse) -> bool:
    """Whether all of a short reply came with its headers."""
    content = reply.content
    return content.is_eof() and content.total_bytes <= PIECE_BYTES and "Content-Encoding" not in reply.headers


async def _receive(reply: aiohttp.ClientResponse, reader: Reader | None, flight: Flight) -> None:
    """Feed the flight to the reply's end. It is cancelled if every caller left or the server is stopping."""
    try:
        await _pump(ReplyBody(reply), reader, flight)
    except (*BREAKS, asyncio.CancelledError):
        flight.break_off()  # What was billed is recorded anyway.
    finally:
        flight.carry_on_alone()
        reply.release()  # Closes the connection unless the reply was read to its end.


async def _pump(content: ReplyBody, reader: Reader | None, flight: Flight) -> None:
    close_by: float | None = None
    while True:
        if close_by is None:
            chunk = await content.read()
        else:
            try:
                async with asyncio.timeout_at(close_by):
                    chunk = await content.read()
            except TimeoutError:
                return
        if not chunk:
            return
        fitted = not flight.too_large
        flight.feed(chunk, reader.feed(chunk) if reader else flight.size + len(chunk))
        if reader:  # Many loops stop at the finish reason, and the usage comes after it.
            flight.linger(limits.AFTER_OUTPUT_S if reader.finished else 0)
        if reader and reader.ended and close_by is None:
            flight.carry_on_alone()
            close_by = asyncio.get_running_loop().time() + limits.AFTER_LAST_EVENT_S
        if flight.too_large:
            if reader and fitted:
                reader.overflow()
            await flight.shed()


async def _judge(
    request: ModelRequest, reason: Reason, reader: Reader, flight: Flight, head: Head, upstream_ms: int
) -> Spend:
    """The reader's verdict, overruled by what only the relay knows."""
    decision = request.decision
    outcome, usage, id_in_body = await offload_if_large(
        flight.size, reader.finish, decision.traits, limit_in_signature=decision.limit_in_signature
    )
    if flight.deserted:
        outcome = Outcome.ABANDONED
    elif flight.too_large:
        outcome = Outcome.TOO_LARGE
    elif (head.status != 200 or (flight.broken and not reader.ended)) and outcome is not Outcome.ERROR:
        outcome = Outcome.INCOMPLETE
    generation_id = (head.headers.get(headers.GENERATION_ID) or id_in_body or "")[: limits.MAX_NAME_BYTES]
    judged = None
    if reason.bypasses:
        outcome, judged = Outcome.BYPASSED, outcome
    return Spend(outcome, usage, upstream_ms, generation_id or None, head.status, judged)
