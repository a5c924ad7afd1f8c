"""The driver of the cached routes: decide, look up, then hit, join, fetch or refuse."""

from functools import partial
from time import perf_counter
from typing import NamedTuple, assert_never

from aiohttp import web

from proxy.auth.auth import Auth, Member
from proxy.cache.cache import Absent, Cache
from proxy.cache.response import CachedResponse
from proxy.decision.decision import PLAIN, Target, decide
from proxy.decision.policy import Ban, Reason, plan_for
from proxy.dialects import Dialect
from proxy.dialects.apis.embeddings import EMBEDDINGS
from proxy.errors import RefusalError
from proxy.explain.refusals import Refusals
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.bodies import read_body
from proxy.relay.fetch import Fetcher
from proxy.relay.flight import Declined, Flight, Head, Subscriber
from proxy.relay.flights import Flights
from proxy.relay.hooks import RecordedResponse, RelayHooks
from proxy.relay.inputs import Inputs
from proxy.relay.memo import SHORT_BODY_BYTES, ParsedHeaders, RequestMemo, digest_of
from proxy.relay.per_input import PerInputHandler
from proxy.relay.request import ModelRequest
from proxy.relay.sending import JOINED, Sender
from proxy.settings import Settings
from proxy.util.offload import offload_if_large


class LookUp:
    """Nothing is known yet."""


class Join(NamedTuple):
    """The request follows a call that another made."""

    flight: Flight
    subscriber: Subscriber
    reason: Reason


class Await(NamedTuple):
    """The request waits for a call whose answer has other names, and can be rewritten only when whole."""

    flight: Flight
    subscriber: Subscriber


class Fetch(NamedTuple):
    """The request has launched a call."""

    flight: Flight
    subscriber: Subscriber
    reason: Reason


class Refuse(NamedTuple):
    """Nothing stored will do, and the upstream may not be called."""

    ban: Ban
    reason: Reason


State = LookUp | CachedResponse | RecordedResponse | Join | Await | Fetch | Refuse | web.StreamResponse
"""A `CachedResponse` is a hit, a `RecordedResponse` is a hook's answer, and aiohttp's response is the end."""

_LOOK_UP = LookUp()


async def _inputs_of(request: ModelRequest) -> Inputs | None:
    """None unless the request is for embeddings that may be cached one by one."""
    if request.target.dialect is not EMBEDDINGS or (request.plan.skip and request.plan.skip.bypasses):
        return None
    return await offload_if_large(len(request.body), Inputs.of, request)


class CachingHandler:
    """Takes each request on a cached route from its headers to its reply."""

    def __init__(
        self,
        settings: Settings,
        memo: RequestMemo,
        auth: Auth,
        admission: Admission,
        cache: Cache,
        flights: Flights,
        fetcher: Fetcher,
        sender: Sender,
        refusals: Refusals,
        hooks: RelayHooks,
        per_input: PerInputHandler,
    ) -> None:
        self._settings = settings
        self._memo = memo
        self._auth = auth
        self._admission = admission
        self._cache = cache
        self._flights = flights
        self._fetcher = fetcher
        self._sender = sender
        self._refusals = refusals
        self._hooks = hooks
        self._per_input = per_input

    async def handle(self, http: web.BaseRequest, dialect: Dialect, query: str) -> web.StreamResponse:
        received, parsed = perf_counter(), self._memo.headers(http)
        token = parsed.credential.token_digest
        member = None if token is None else await self._auth.member(token)
        body = await read_body(http, self._admission)
        self._admission.buffered_bytes += len(body)
        request = None
        try:
            request = await self._decide(http, parsed, member, body, dialect, query, received)
            return await self._drive(request)
        except RefusalError as refusal:
            if request and (early := request.begun):
                return await early.fail(refusal, dialect.route)
            raise
        finally:
            self._admission.buffered_bytes -= len(body)

    async def _decide(
        self,
        http: web.BaseRequest,
        parsed: ParsedHeaders,
        member: Member | None,
        body: bytes,
        dialect: Dialect,
        query: str,
        received: float,
    ) -> ModelRequest:
        size, controls, caller = len(body), parsed.controls, (member or parsed.credential).caller
        target = Target(self._settings.entry_upstream, dialect, query, parsed.content_type)
        same = body if size <= SHORT_BODY_BYTES else await offload_if_large(size, digest_of, body)
        key, params = (parsed.digest, same, caller), None
        if known := self._memo.recall(key):
            decision, plan = known
        else:
            decision, params = await offload_if_large(
                parsed.work(size), decide, body, target, controls, caller
            )
            plan = plan_for(decision.traits, controls, self._settings)
            self._memo.remember(key, decision, plan)
        request = ModelRequest(http, target, controls, member, body, decision, plan, received, params)
        self._hooks.adjust(request)
        return request

    async def _drive(self, request: ModelRequest) -> web.StreamResponse:
        state: State = self._hooks.answer_first(request.decision) or _LOOK_UP
        while True:
            match state:
                case CachedResponse():
                    return await self._sender.hit(request, state)
                case LookUp():
                    if request.controls.per_input and (inputs := await _inputs_of(request)):
                        state = await self._per_input.answer(request, inputs)
                    else:
                        found = await self._cache.look_up(request.decision, request.plan)
                        state = found if isinstance(found, CachedResponse) else self._route(request, found)
                case Join():
                    state = await self._join(request, state)
                case Await():
                    state = await self._await(request, state)
                case Fetch():
                    state = await self._fetch(request, state)
                case RecordedResponse():
                    return await self._sender.replay(request, state)
                case Refuse(ban, reason):
                    raise await self._refusal(request, ban, reason)
                case web.StreamResponse():
                    return state
                case _:
                    assert_never(state)

    def _route(self, request: ModelRequest, absent: Absent) -> State:
        """What to do about a miss. It is no coroutine, so of identical requests only one can launch."""
        decision, plan, reason = request.decision, request.plan, absent.reason
        if plan.ban:
            return self._hooks.answer_last(decision) or Refuse(plan.ban, reason)
        slot = None if reason.bypasses else decision.slot
        try:
            self._cache.check_room()
            if slot and plan.skip is None and (flight := self._flights.joinable(slot)):
                if flight.names != decision.names:
                    return Await(flight, flight.subscribe())
                return Join(flight, flight.subscribe(), reason)
            call = partial(self._fetcher.run, request, absent)
            flight = self._flights.launch(slot, call, streamed=decision.form != PLAIN, names=decision.names)
        except RefusalError as refusal:
            raise refusal.with_headers(request.marks(reason)) from None
        return Fetch(flight, flight.subscribe(), reason)

    async def _join(self, request: ModelRequest, state: Join) -> State:
        flight, subscriber, reason = state
        try:
            match start := await flight.started(partial(request.keep_waiting, JOINED)):
                case Head():
                    return await self._sender.follow(request, flight, subscriber, start)
                case CachedResponse() | Declined():
                    return _LOOK_UP  # What the other caller was given or denied says nothing of this one.
                case RefusalError():
                    raise start.with_headers(request.marks(reason))
        finally:
            flight.unsubscribe(subscriber)

    async def _await(self, request: ModelRequest, state: Await) -> State:
        flight, subscriber = state
        keep_waiting = partial(request.keep_waiting, JOINED | {headers.RENAMED: "true"})
        try:
            await flight.started(keep_waiting)
            while await flight.next_piece(subscriber):
                await keep_waiting()
        finally:
            flight.unsubscribe(subscriber)
        return _LOOK_UP

    async def _fetch(self, request: ModelRequest, state: Fetch) -> State:
        flight, subscriber, reason = state

        async def keep_waiting() -> None:
            await request.keep_waiting(JOINED if flight.expects_hit else request.marks(reason))

        try:
            match start := await flight.started(keep_waiting):
                case Head():
                    return await self._sender.lead(request, flight, subscriber, start, reason)
                case CachedResponse():
                    return start
                case Declined():
                    raise start.refusal.with_headers(request.marks(reason))
                case RefusalError():
                    raise start.with_headers(request.marks(reason))
        finally:
            flight.unsubscribe(subscriber)

    async def _refusal(self, request: ModelRequest, ban: Ban, reason: Reason) -> RefusalError:
        params = await request.params()
        refusal = await self._refusals.refuse(request.decision, params, ban, reason)
        self._hooks.refused(request.decision, refusal, params)
        return refusal.with_headers(request.marks(reason))
