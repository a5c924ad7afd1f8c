"""One upstream call on a cached route: from the request to the verdict and the commit."""

import asyncio
import contextlib
import hashlib
import time
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
from multidict import CIMultiDict

from proxy import limits
from proxy.decision.decision import PLAIN, Decision, Reason
from proxy.dialects import DIALECTS, Reader
from proxy.dialects.sse import is_event_stream
from proxy.errors import RefusalError
from proxy.observe.activity import Report
from proxy.offload import sized
from proxy.relay import headers
from proxy.relay.connections import ReplyBody
from proxy.relay.flights import Flight
from proxy.relay.replay import Replay, Search
from proxy.relay.tape import Take
from proxy.relay.upstream import BREAKS
from proxy.service import Service
from proxy.units import now_ms
from storage.ids import new_id
from storage.packing import pack
from storage.records import Entry, Event, Outcome

SOCKET_BUFFER_BYTES = 16 * limits.KIB
_NO_DEADLINE = contextlib.nullcontext()
PEER_POLL_S = (0.02, 0.25)
"""While another process makes the call: the first pause between looks, and the longest."""


class Head(NamedTuple):
    status: int
    headers: CIMultiDict[str]


Start = Head | Replay | RefusalError
"""How a flight begins: with the upstream's reply, with what another process paid for, or not at all."""


def slot_of(decision: Decision) -> bytes:
    return hashlib.sha256(decision.key + decision.form.encode()).digest()


def take_of(flight: Flight[Start], status: int, content_type: str) -> Take | None:
    """None if the answer was too large to keep."""
    if flight.size > limits.MAX_ENTRY_BYTES:
        return None
    source = flight.miss.id if flight.miss and flight.miss.outcome is Outcome.STORED else None
    return Take(status, content_type, flight.body(), flight.broken, source)


@dataclass(slots=True)
class Call:
    service: Service
    flight: Flight[Start]
    decision: Decision
    params: bytes
    reason: Reason
    search: Search | None
    """None if no stored answer would do."""
    query: str
    headers: CIMultiDict[str]
    body: bytes
    received: float

    async def run(self) -> None:
        peers = self.service.peers
        if peers is None or self.search is None:
            return await self._call()
        slot = slot_of(self.decision)
        with peers.interested(slot):
            pause_s = PEER_POLL_S[0]
            while True:
                won = await peers.claim(slot)
                # The winner looks too: the last holder may have finished just before.
                if replay := await self.search.run():
                    self.flight.begin(replay)
                    return self.flight.land()
                if won:
                    return await self._call()
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, PEER_POLL_S[1])

    async def _call(self) -> None:
        flight, upstream = self.flight, self.service.upstream
        asked_us, started = time.time_ns() // 1000, time.perf_counter()
        try:
            sending = upstream.send("POST", self.decision.labels.route, self.query, self.headers, self.body)
            # The client's own timer starts only once the body is written, and a large one can get stuck.
            can_stick = len(self.body) > SOCKET_BUFFER_BYTES
            async with asyncio.timeout(limits.UPSTREAM_SILENCE_S) if can_stick else _NO_DEADLINE:
                reply = await sending
        except asyncio.CancelledError:
            if tape := self.service.tape:
                tape.served(self.decision, None, self.params)
            raise
        except (RefusalError, TimeoutError) as error:
            refusal = error if isinstance(error, RefusalError) else upstream.silence()
            flight.begin(refusal)
            self._land(refusal.status, "")
            return

        head = Head(reply.status, headers.to_caller(reply.headers))
        content_type = head.headers.get("Content-Type", "application/json")
        reader = DIALECTS[self.decision.labels.route].reader(content_type) if reply.status == 200 else None
        flight.needs_riders = self.decision.form != PLAIN and is_event_stream(content_type)
        flight.begin(head)
        try:
            await self._receive(reply, reader)
        except (*BREAKS, asyncio.CancelledError):
            # Cancelled: every caller left, or the server is stopping. What was billed is recorded anyway.
            flight.broken = True
        finally:
            flight.needs_riders = False
            reply.release()  # Closes the connection unless the reply was read to its end.
        if reader is not None:
            upstream_ms = round((time.perf_counter() - started) * 1000)
            await self._commit(reader, head, content_type, asked_us, upstream_ms)
        self._land(reply.status, content_type)

    async def _receive(self, reply: aiohttp.ClientResponse, reader: Reader | None) -> None:
        flight, content = self.flight, ReplyBody(reply)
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
            fitted = flight.size <= limits.MAX_ENTRY_BYTES
            flight.feed(chunk, reader.feed(chunk) if reader else flight.size + len(chunk))
            if reader and reader.ended and close_by is None:
                flight.needs_riders = False
                close_by = asyncio.get_running_loop().time() + limits.AFTER_LAST_EVENT_S
            if flight.size > limits.MAX_ENTRY_BYTES:
                if reader and fitted:
                    reader.overflow()
                await flight.shed()

    async def _commit(
        self, reader: Reader, head: Head, content_type: str, asked_us: int, upstream_ms: int
    ) -> None:
        flight, decision, service = self.flight, self.decision, self.service
        verdict = await sized(
            flight.size, reader.finish, decision.asked, limit_in_signature=decision.limit_in_signature
        )
        outcome = self._outcome(verdict.outcome, reader.ended)
        generation_id = head.headers.get(headers.GENERATION_ID)
        now = now_ms()
        miss = flight.miss = Event(
            new_id(now),
            now,
            decision.signature,
            decision.labels,
            verdict.usage,
            upstream_ms,
            None,
            outcome,
            (generation_id or verdict.generation_id or "")[: limits.MAX_NAME_BYTES] or None,
        )
        if outcome is not Outcome.STORED:
            # A retry must reach the model, not this answer.
            flight.joinable = False
            return await service.journal.append(miss)
        entry = Entry(
            decision.labels,
            decision.signature,
            decision.sample,
            decision.context,
            decision.form,
            content_type,
            flight.body(),
            now,
            generation_id,
            miss.id,
            await sized(len(self.params), pack, self.params) if service.settings.keep_params else None,
            asked_us,
            self.reason in (Reason.REFRESH, Reason.TOO_OLD),
            verdict.usage,
            upstream_ms,
        )
        return await service.shelf.keep(miss, entry)

    def _outcome(self, judged: Outcome, ended: bool) -> Outcome:
        flight = self.flight
        if self.reason.bypasses:
            return Outcome.BYPASSED
        if flight.deserted:
            return Outcome.ABANDONED
        if flight.size > limits.MAX_ENTRY_BYTES:
            return Outcome.TOO_LARGE
        if flight.broken and not ended and judged is not Outcome.ERROR:
            return Outcome.INCOMPLETE
        return judged

    def _land(self, status: int, content_type: str) -> None:
        if tape := self.service.tape:
            tape.served(self.decision, take_of(self.flight, status, content_type), self.params)
        self.flight.land()
        seconds = time.perf_counter() - self.received
        self.service.activity.note(
            Report(self.reason.result, status, seconds, self.decision, self.flight.miss, self.reason)
        )
