"""Writes an answer to one caller: a stored one, a flight, or a recording."""

from time import perf_counter, time_ns

from aiohttp import web
from multidict import CIMultiDict

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.response import CachedResponse
from proxy.decision.policy import Reason
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.prebuilt import PIECE_BYTES, send_hit
from proxy.http.replies import break_off
from proxy.observe.activity import Activity, Report
from proxy.relay.flight import Flight, Head, Subscriber
from proxy.relay.hooks import RecordedResponse, RelayHooks
from proxy.relay.request import ModelRequest
from proxy.util.offload import offload_if_large
from proxy.util.units import is_stale

_KEPT_ON_A_HIT = ("Content-Type", headers.GENERATION_ID)
JOINED = {headers.CACHE: "hit", headers.COALESCED: "true", "Age": "0", headers.STALE: "false"}


async def _begin(
    request: ModelRequest, status: int, passed: CIMultiDict[str], marks: dict[str, str]
) -> web.StreamResponse:
    if request.early and request.early.response is not None:
        if status != 200:
            raise RefusalError(status, f"The upstream answered {status} after a long wait. Retry.")
        return request.early.response
    response = web.StreamResponse(status=status, headers=passed)
    response.headers.update(marks)
    await response.prepare(request.http)
    return response


async def _finish(
    http: web.BaseRequest, response: web.StreamResponse, end: bytes | None, broken: bool
) -> web.StreamResponse:
    if end is None or broken:
        await response.write(end or b"")
        break_off(http)
    else:
        await response.write_eof(end)
    return response


async def play(
    http: web.BaseRequest, recorded: RecordedResponse, added: dict[str, str]
) -> web.StreamResponse:
    """Send a recorded reply, broken off where the original was."""
    marked = headers.CORS | added | {headers.CACHE: "hit", "Content-Type": recorded.content_type}
    response = web.StreamResponse(status=recorded.status, headers=marked)
    await response.prepare(http)
    return await _finish(http, response, recorded.body, recorded.broken)


class Sender:
    """Sends answers on the cached routes. It holds back the end of a hit until its event is committed."""

    def __init__(
        self, cache: Cache, admission: Admission, activity: Activity, hooks: RelayHooks, stale_after_s: float
    ) -> None:
        self._cache = cache
        self._admission = admission
        self._activity = activity
        self._hooks = hooks
        self._stale_after_s = stale_after_s

    async def hit(self, request: ModelRequest, stored: CachedResponse) -> web.StreamResponse:
        admission, size, decision = self._admission, len(stored.body), request.decision
        self._cache.check_room(for_answer=False)
        if size > limits.INLINE_WORK_BYTES:
            admission.check_bytes()
        self._hooks.hit(decision, stored)
        now = time_ns() // 1_000_000
        age_s = max(0, now - stored.created_ms) // 1000
        stale = is_stale(stored.created_ms, now, self._stale_after_s)
        admission.buffered_bytes += size  # A slow reader keeps the body in memory.
        try:
            await self._cache.record_hit(
                decision,
                stored.miss_id,
                stored.usage,
                stored.upstream_ms,
                request.received,
                renamed=stored.renamed,
            )
            if request.early and (early := request.begun):
                return await early.finish(stored.body)
            return await send_hit(request.http, stored.head, stored.body, age_s, stale)
        finally:
            admission.buffered_bytes -= size

    async def whole(
        self,
        request: ModelRequest,
        passed: CIMultiDict[str],
        marks: dict[str, str],
        body: bytes,
        *,
        broken: bool = False,
    ) -> web.StreamResponse:
        """Send a 200 whose event is committed."""
        if not broken:
            marks = marks | {"Content-Length": str(len(body))}
        with self._admission.holding(len(body)):
            response = await _begin(request, 200, passed, marks)
            for start in range(0, len(body), PIECE_BYTES):
                await response.write(body[start : start + PIECE_BYTES])
            return await _finish(request.http, response, b"", broken)

    async def replay(self, request: ModelRequest, recorded: RecordedResponse) -> web.StreamResponse:
        return await play(request.http, recorded, {headers.SIGNATURE: request.decision.signature})

    async def lead(
        self, request: ModelRequest, flight: Flight, subscriber: Subscriber, head: Head, reason: Reason
    ) -> web.StreamResponse:
        """Send a flight to the caller whose request launched it."""
        if (body := flight.whole()) and not request.begun:
            whole = web.Response(status=head.status, headers=head.headers, body=body)
            whole.headers.update(request.marks(reason))
            return whole
        response = await _begin(request, head.status, head.headers, request.marks(reason))
        while piece := await flight.next_piece(subscriber):
            await response.write(piece)
        return await _finish(request.http, response, flight.end(subscriber), flight.broken)

    async def follow(
        self, request: ModelRequest, flight: Flight, subscriber: Subscriber, head: Head
    ) -> web.StreamResponse:
        """Send a flight to a caller who joined. It is a hit if the answer is stored and the caller stays."""
        decision, passed = request.decision, head.headers
        if head.status == 200:
            kept = {name: passed[name] for name in _KEPT_ON_A_HIT if name in passed}
            passed = CIMultiDict(headers.CORS | kept)
        editor = None
        if request.plan.zero_usage and head.status == 200:
            editor = request.target.dialect.live_zeroing(passed.get("Content-Type", ""))

        response = await _begin(
            request, head.status, passed, JOINED | {headers.SIGNATURE: decision.signature}
        )
        while piece := await flight.next_piece(subscriber):
            await response.write(await offload_if_large(flight.size, editor.feed, piece) if editor else piece)
        end = flight.end(subscriber)
        if editor and end is not None:
            end = await offload_if_large(flight.size, editor.finish, end)

        if miss := flight.stored:
            await self._cache.record_hit(decision, miss.id, miss.usage, miss.upstream_ms, request.received)
        else:
            seconds = perf_counter() - request.received
            self._activity.note(Report("joined", head.status, seconds, decision, None, None))
        if self._hooks.listening:
            self._hooks.served(decision, flight.recorded(head, miss), None)
        return await _finish(request.http, response, end, flight.broken)
