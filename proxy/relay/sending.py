"""Writes a flight to one caller."""

import socket
import struct
import time

from aiohttp import HttpVersion11, web
from multidict import CIMultiDict

from proxy.decision.decision import Decision
from proxy.dialects import DIALECTS
from proxy.dialects.sse import is_event_stream
from proxy.observe.activity import Report
from proxy.offload import sized
from proxy.relay import headers
from proxy.relay.call import Head, Start, take_of
from proxy.relay.flights import Flight, Rider
from proxy.relay.tape import Take
from proxy.service import Service
from proxy.units import now_ms
from storage.ids import new_id
from storage.records import Outcome

_KEPT_ON_A_HIT = ("Content-Type", headers.GENERATION_ID)
_JOINED = {headers.CACHE: "hit", headers.COALESCED: "true", "Age": "0", headers.STALE: "false"}


def break_off(request: web.BaseRequest) -> None:
    """End the reply so that no client can take it for complete."""
    if (transport := request.transport) is None:
        return
    if request.version >= HttpVersion11:
        transport.close()  # What was written is still delivered; the last chunk never is.
    else:
        linger = struct.pack("ii", 1, 0)  # A close is how HTTP/1.0 ends cleanly, so reset instead.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()


class _Zeroing:
    """Zeroes the usage of an answer as it arrives, an event at a time."""

    def __init__(self, route: str, content_type: str) -> None:
        self._zero = DIALECTS[route].zero_usage
        self._content_type = content_type
        self._is_stream = is_event_stream(content_type)
        self._pending = bytearray()

    async def feed(self, piece: bytes, *, last: bool = False) -> bytes:
        pending = self._pending
        if not pending and piece.isspace():
            return piece
        searched = max(0, len(pending) - 2)
        pending += piece
        ends = [at + len(gap) for gap in (b"\n\n", b"\n\r\n") if (at := pending.rfind(gap, searched)) >= 0]
        ready = len(pending) if last else max(ends, default=0) if self._is_stream else 0
        whole = bytes(pending[:ready])
        del pending[:ready]
        return await sized(ready, self._zero, whole, self._content_type) if whole else b""


async def _finish(
    request: web.BaseRequest, response: web.StreamResponse, end: bytes | None, broken: bool
) -> web.StreamResponse:
    if end is None or broken:
        await response.write(end or b"")
        break_off(request)
    else:
        await response.write_eof(end)
    return response


class _ResponseWithBody(web.StreamResponse):
    """For when bytes are ready: the headers wait for them, which saves a system call and a packet."""

    _send_headers_immediately = False


async def play(request: web.BaseRequest, take: Take, added: dict[str, str]) -> web.StreamResponse:
    """A recorded reply, broken off where the original was."""
    marked = headers.CORS | added | {headers.CACHE: "hit", "Content-Type": take.content_type}
    response = web.StreamResponse(status=take.status, headers=marked)
    await response.prepare(request)
    return await _finish(request, response, take.body, take.broken)


async def lead(
    request: web.BaseRequest, flight: Flight[Start], rider: Rider, head: Head, added: dict[str, str]
) -> web.StreamResponse:
    """For the caller whose request made the call."""
    kind = _ResponseWithBody if flight.has_piece(rider) else web.StreamResponse
    response = kind(status=head.status, headers=head.headers)
    response.headers.update(added)
    await response.prepare(request)
    while piece := await flight.next_piece(rider):
        await response.write(piece)
    return await _finish(request, response, flight.end(rider), flight.broken)


async def follow(
    request: web.BaseRequest,
    flight: Flight[Start],
    rider: Rider,
    head: Head,
    service: Service,
    decision: Decision,
    zero_usage: bool,
    received: float,
) -> web.StreamResponse:
    """For a caller who joined. A hit only if the answer is stored and the caller is there at its end."""
    passed = head.headers
    if head.status == 200:
        passed = CIMultiDict(headers.CORS | {name: passed[name] for name in _KEPT_ON_A_HIT if name in passed})
    response = web.StreamResponse(status=head.status, headers=passed)
    response.headers.update(_JOINED | {headers.SIGNATURE: decision.signature})
    zeroing = None
    if zero_usage and head.status == 200:
        zeroing = _Zeroing(decision.labels.route, passed.get("Content-Type", ""))

    await response.prepare(request)
    while piece := await flight.next_piece(rider):
        await response.write(await zeroing.feed(piece) if zeroing else piece)
    end = flight.end(rider)
    if zeroing and end is not None:
        end = await zeroing.feed(end, last=True)

    hit, miss = None, flight.miss
    if miss and miss.outcome is Outcome.STORED:
        now = now_ms()
        hit = miss._replace(
            id=new_id(now), timestamp_ms=now, labels=decision.labels, miss_id=miss.id, outcome=None
        )
        await service.journal.append(hit)
    if service.tape:
        service.tape.served(decision, take_of(flight, head.status, passed.get("Content-Type", "")), None)
    seconds = time.perf_counter() - received
    service.activity.note(Report("hit" if hit else "joined", head.status, seconds, decision, hit, None))
    return await _finish(request, response, end, flight.broken)
