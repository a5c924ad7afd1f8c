"""A request on a cached route: decision, look-up, then a hit or a flight."""

from dataclasses import dataclass
from time import perf_counter, time_ns

from aiohttp import web
from blake3 import blake3

from proxy import limits
from proxy.bodies import read_body
from proxy.decision.controls import Controls, Mode
from proxy.decision.decision import PLAIN, Decision, Reason, Target, decide
from proxy.decision.scope import Caller
from proxy.dialects import Dialect
from proxy.errors import RefusalError
from proxy.gate import Member
from proxy.observe.activity import Report
from proxy.offload import sized
from proxy.relay import headers, offline, sending
from proxy.relay.call import Call, Head, Start, slot_of
from proxy.relay.flights import Flight, Flights
from proxy.relay.hit_reply import send_hit
from proxy.relay.recall import Recall
from proxy.relay.replay import Replay, Search, young_enough
from proxy.relay.tape import Take
from proxy.service import Service
from proxy.units import is_stale


@dataclass(slots=True)
class _Request:
    """A request that the hot entries could not answer."""

    http: web.BaseRequest
    target: Target
    controls: Controls
    member: Member | None
    body: bytes
    decision: Decision
    parsed_params: bytes | None
    received: float

    async def params(self) -> bytes:
        """A remembered decision comes without them."""
        if self.parsed_params is None:
            _, self.parsed_params = await sized(
                len(self.body), decide, self.body, self.target, self.controls, Caller("")
            )
        return self.parsed_params

    def marks(self, reason: Reason) -> dict[str, str]:
        return {
            headers.CACHE: reason.result,
            headers.SIGNATURE: self.decision.signature,
            headers.REASON: reason.value,
        }


class CachedRoutes:
    def __init__(self, service: Service, recall: Recall) -> None:
        self._service = service
        self._recall = recall
        self._settings = service.settings
        self._portable = service.tape is not None and service.tape.portable
        self._upstream_name = None if self._portable else service.settings.upstream
        self.flights: Flights[Start] = Flights(service.load)

    async def handle(self, http: web.BaseRequest, dialect: Dialect, query: str) -> web.StreamResponse:
        received = perf_counter()
        service, recall = self._service, self._recall
        ask = recall.ask(http)
        controls, caller, member = ask.controls, ask.credential.caller, None
        if ask.credential.token_digest is not None:
            member = await service.gate.member(ask.credential.token_digest)
            caller = member.caller

        body = await read_body(http, service.load)
        size = len(body)
        service.load.buffered_bytes += size
        try:
            # As safe as SHA-256, and three times as fast on a long prompt. It is never stored.
            digest = blake3(body) if size <= limits.INLINE_WORK_BYTES else await sized(size, blake3, body)
            known = (ask.digest, digest.digest(), caller)
            decision, params = recall.decisions.get(known), None
            if decision is None:
                target = Target(self._upstream_name, dialect, query)
                decision, params = await sized(size, decide, body, target, controls, caller)
                recall.remember(known, decision)

            reason = self._reason_not_to_look(decision, controls)
            if reason is None and service.tape is None:
                replay = service.shelf.hot(decision.key, (decision.form, controls.zero_usage))
                if replay and young_enough(replay.created_ms, controls.max_age_ms):
                    return await self._hit(http, replay, decision, received)

            if service.tape:
                decision = service.tape.adjust(decision)
            target = Target(self._upstream_name, dialect, query)
            request = _Request(http, target, controls, member, body, decision, params, received)
            return await self._look_further(request, reason)
        finally:
            service.load.buffered_bytes -= size

    def _reason_not_to_look(self, decision: Decision, controls: Controls) -> Reason | None:
        if controls.mode is Mode.OFF:
            return Reason.OFF
        if controls.intent is None and self._settings.require_intent:
            return Reason.NO_INTENT
        if decision.asked.side_effects:
            return Reason.SIDE_EFFECTS
        return Reason.REFRESH if controls.mode is Mode.REFRESH and not self._settings.offline else None

    async def _hit(
        self, http: web.BaseRequest, replay: Replay, decision: Decision, received: float
    ) -> web.StreamResponse:
        service, size = self._service, len(replay.body)
        service.journal.check_room()
        if size > limits.INLINE_WORK_BYTES:
            service.load.check_bytes()
        now = time_ns() // 1_000_000
        hit = replay.hit(decision, now)
        if service.tape:
            take = Take(200, replay.content_type, replay.body, source=replay.miss_id or b"")
            service.tape.served(decision, take, None)
        age_s = max(0, now - replay.created_ms) // 1000
        stale = is_stale(replay.created_ms, now, self._settings.stale_after_s)
        service.load.buffered_bytes += size  # A slow reader keeps the body in memory.
        try:
            await service.journal.append(hit)
            return await send_hit(http, replay.head, replay.body, age_s, stale)
        finally:
            service.load.buffered_bytes -= size
            service.activity.note(Report("hit", 200, perf_counter() - received, decision, hit, None))

    async def _look_further(self, request: _Request, reason: Reason | None) -> web.StreamResponse:
        service, decision, controls = self._service, request.decision, request.controls
        signed = {headers.SIGNATURE: decision.signature}
        max_age_ms = controls.max_age_ms
        replaying = service.tape if self._portable and self._settings.offline else None
        if replaying:
            if take := replaying.due(decision):
                return await sending.play(request.http, take, signed)
            reason = max_age_ms = None  # Whatever the request got when it was recorded, it gets again.

        search = None
        if reason is None:
            search = Search(service.shelf, decision, max_age_ms, controls.zero_usage)
            if replay := await search.run():
                return await self._hit(request.http, replay, decision, request.received)
            reason = Reason.TOO_OLD if search.saw_too_old else Reason.NEW
        if replaying and (take := replaying.last(decision)):
            return await sending.play(request.http, take, signed)

        try:
            if self._settings.offline or controls.mode is Mode.ONLY:
                raise await offline.refusal(service, decision, await request.params(), reason)
            return await self._miss(request, reason, search)
        except RefusalError as refusal:
            refusal.headers = request.marks(reason) | refusal.headers
            raise

    async def _miss(self, request: _Request, reason: Reason, search: Search | None) -> web.StreamResponse:
        service, decision = self._service, request.decision
        service.journal.check_room()
        slot = None if reason.bypasses else slot_of(decision)
        if slot and search and (flight := self.flights.joinable(slot)):
            return await self._ride(request, flight, search, None)

        waits = request.member or (
            request.parsed_params is None and len(request.body) > limits.INLINE_WORK_BYTES
        )
        params = await request.params()
        team_key = await self._team_key(request.member, decision) if request.member else None
        if waits and slot and search:  # Meanwhile another caller may have begun this call, or finished it.
            if replay := await search.run():
                return await self._hit(request.http, replay, decision, request.received)
            if flight := self.flights.joinable(slot):
                return await self._ride(request, flight, search, None)

        service.load.check_room_for_call()
        passed = headers.to_upstream(request.http.headers, team_key)
        passed.popall("Content-Length", None)
        passed.popall("Content-Encoding", None)
        if request.controls.mode is Mode.REFRESH or decision.sample > 0:
            passed["X-OpenRouter-Cache"] = "false"
        flight = Flight(service.load, needs_riders=decision.form != PLAIN)
        query, body = request.target.query, request.body
        call = Call(service, flight, decision, params, reason, search, query, passed, body, request.received)
        self.flights.launch(slot, flight, call.run, len(params))
        return await self._ride(request, flight, search, reason)

    async def _team_key(self, member: Member, decision: Decision) -> str:
        if decision.asked.side_effects:
            raise RefusalError(403, "An access token cannot use server tools that act. Use your own API key.")
        await self._service.gate.check_budget(member)
        return self._service.gate.upstream_key()

    async def _ride(
        self, request: _Request, flight: Flight[Start], search: Search | None, led_for: Reason | None
    ) -> web.StreamResponse:
        """`led_for` is why this request made the call, or None if it joined."""
        decision, zero_usage = request.decision, request.controls.zero_usage
        rider = flight.board()
        try:
            match await flight.wait_for_head():
                case Head() as head if led_for:
                    return await sending.lead(request.http, flight, rider, head, request.marks(led_for))
                case Head() as head:
                    return await sending.follow(
                        request.http,
                        flight,
                        rider,
                        head,
                        self._service,
                        decision,
                        zero_usage,
                        request.received,
                    )
                case Replay() as theirs:
                    own = await search.run() if search and not led_for else None
                    return await self._hit(request.http, own or theirs, decision, request.received)
                case RefusalError() as refusal:
                    raise RefusalError(refusal.status, refusal.message)
                case None:
                    raise RefusalError(503, "Runic stopped before the upstream replied. Retry.")
        finally:
            flight.leave(rider)
