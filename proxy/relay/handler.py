"""Takes every request for an upstream from its headers to its reply. Start reading here.

    read and decide → number it in its run → resolve → book the reply → send its end

To resolve is to look up what the request needs, and to join or launch a flight for what is missing. A request
on a route that is not cached goes the same way: nothing is ever found for it, and nobody can join it.
"""

from functools import partial
from time import perf_counter

from aiohttp import web
from multidict import CIMultiDict

from proxy.auth.auth import Auth
from proxy.cache.cache import Cache
from proxy.cache.response import CachedResponse
from proxy.decision.decision import PLAIN, Target, decide
from proxy.decision.policy import Plan, Reason, ban_on
from proxy.decision.scope import Caller
from proxy.dialects import Dialect
from proxy.dialects.billable import route_of
from proxy.errors import RefusalError
from proxy.explain.refusals import Refusals
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.bodies import read_body
from proxy.http.replies import error_reply
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.fetcher import Fetcher
from proxy.relay.flight import Flight, Flights, Head, NoCall
from proxy.relay.inputs import Inputs, split
from proxy.relay.memo import RequestMemo
from proxy.relay.parts import Missing, Parts, reason_of
from proxy.relay.relayed import dialect_of, identify, not_stored
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.runs import NamedRuns, RunHooks
from proxy.relay.sending import JOINED, Sender
from proxy.settings import Settings
from proxy.upstreams import Upstream
from proxy.util.offload import offload_if_large


class Relay:
    """The handler of every route that leads to an upstream."""

    def __init__(
        self,
        settings: Settings,
        memo: RequestMemo,
        auth: Auth,
        admission: Admission,
        cache: Cache,
        flights: Flights,
        fetcher: Fetcher,
        books: Bookkeeper,
        sender: Sender,
        refusals: Refusals,
        run: RunHooks | None,
        named_runs: NamedRuns,
    ) -> None:
        self._settings = settings
        self._memo = memo
        self._auth = auth
        self._admission = admission
        self._cache = cache
        self._flights = flights
        self._fetcher = fetcher
        self._books = books
        self._sender = sender
        self._refusals = refusals
        self._run = run
        self._named_runs = named_runs

    async def handle(
        self, http: web.BaseRequest, upstream: Upstream, path: str, query: str, dialect: Dialect | None
    ) -> web.StreamResponse:
        """Answer a request for `path` below the upstream's base. With no dialect it is only relayed."""
        received, run, body, caller, request = perf_counter(), self._run, b"", None, None
        try:
            parsed = self._memo.headers(http, upstream)
            token = parsed.credential.token_digest
            member = None if token is None else await self._auth.member(token)
            caller = (member or parsed.credential).caller
            if run is None and parsed.controls.run:
                run = self._named_runs.get(caller.scope, parsed.controls.run)
            if dialect or (run and run.reads_relayed_bodies):
                body = await read_body(http, self._admission)
                self._admission.buffered_bytes += len(body)
            entry_upstream = None if self._settings.portable_entries else upstream.url
            target = Target(
                entry_upstream,
                dialect or dialect_of(http.method, path),
                query,
                parsed.content_type,
                path,
                upstream.name,
            )
            if dialect:
                relayed, (decision, plan, params) = (
                    None,
                    await self._memo.decide(parsed, body, target, caller),
                )
            else:
                relayed = await identify(http.method, path, target, body, member)
                decision, params = decide(
                    relayed.outline(), target._replace(content_type=""), parsed.controls, caller
                )
                plan = Plan(
                    Reason.MEDIA if target.dialect.media else Reason.RELAYED,
                    ban_on(parsed.controls, self._settings),
                )
            request = Request(
                http,
                upstream,
                path,
                target,
                parsed.controls,
                member,
                body,
                decision,
                plan,
                received,
                params,
                relayed,
                not relayed,
            )
            if params and dialect and self._admission.is_crowded():
                request.parsed_params = params = None  # They are as large as the body, and can be made again.
            if run:
                run.admit(request)
                if replayed := await run.replay(request):
                    return await self._send_replayed(request, replayed)

            if (
                request.controls.per_input
                and dialect
                and (inputs := await offload_if_large(len(body), split, request))
            ):
                parts: Parts = await Inputs(request, self._cache, *inputs).look_up_all()
            else:
                found = await self._cache.look_up(request.decision, request.plan)
                if isinstance(found, CachedResponse):
                    return await self._sender.send_hit(request, found)
                parts = Parts(request, self._cache, [Missing(request.decision, found)])
            return await self._resolve(parts)
        except RefusalError as refusal:
            return await self.refuse(http, path, refusal, caller, request)
        finally:
            self._admission.buffered_bytes -= len(body)
            if run and request and not (request.finished or request.sent):
                self._books.finish_unanswered(request)

    async def _send_replayed(self, request: Request, replayed: Reply | CachedResponse) -> web.StreamResponse:
        if isinstance(replayed, CachedResponse):
            return await self._sender.send_hit(request, replayed, in_store=False)
        added = {headers.CACHE: "hit"} | (
            {headers.SIGNATURE: request.decision.signature} if request.signed else {}
        )
        return await self._sender.send_whole(request, replayed, CIMultiDict(headers.CORS), added)

    async def _resolve(self, parts: Parts) -> web.StreamResponse:
        """Get every missing part from some flight, and reply. A second round follows another's failure."""
        request = parts.request
        while parts.incomplete():
            reason = reason_of(parts.missing.values())
            try:
                if ban := request.plan.ban:
                    if request.relayed:
                        raise not_stored(request.relayed, ban)
                    raise await parts.refusal(self._refusals, ban, reason)
                if response := await self._follow(parts, reason, *self._join_or_launch(parts, reason)):
                    return response
            except RefusalError as refusal:
                raise refusal.with_headers(request.miss_headers(reason)) from None
            await parts.look_up(parts.missing.values())
        return await parts.send(self._sender)

    def _join_or_launch(self, parts: Parts, reason: Reason) -> tuple[Flight, bool]:
        """Launch a flight for the parts that none is bringing, or else join one. Says whether it launched.

        This must stay synchronous: an `await` between finding no flight and launching one would let two
        identical requests both pay.
        """
        request, wanted, slots, joinable = parts.request, [], [], None
        if not request.relayed or route_of(request.http.method, request.path).may_cost:
            self._cache.check_room(for_answer=not request.relayed)
        for key, each in parts.missing.items():
            if each.absent.reason is Reason.NAMES:  # Another's answer would most likely not do either.
                each = parts.missing[key] = each._replace(
                    decision=each.decision._replace(waits_for_equals=False)
                )
            slot = each.decision.slot
            if each.shareable and (flight := self._flights.joinable(slot)):
                joinable = flight
            else:
                wanted.append(each)
                slots.append(slot)
        if joinable and not wanted:
            return joinable, False
        fetch = partial(self._fetcher.fetch, parts, wanted)
        return self._flights.launch(request.decision, () if reason.bypasses else slots, fetch), True

    async def _follow(
        self, parts: Parts, reason: Reason, flight: Flight, launched: bool
    ) -> web.StreamResponse | None:
        """Send the flight's reply if it is this request's. Otherwise wait for its end, and return None."""
        request, leader = parts.request, flight.decision
        same = parts.live and leader.key == request.decision.key

        async def keep_waiting() -> None:
            pays = launched and not flight.peer_is_alive
            theirs, own = leader.hidden, request.decision.hidden
            differs = {
                headers.RENAMED: theirs.names != own.names,
                headers.MASKED: theirs.masked != own.masked,
            }
            hit = JOINED | {name: "true" for name in differs if differs[name]}
            await request.keep_waiting(parts.miss_headers(reason) if pays else hit)

        subscriber = flight.subscribe()
        try:
            if launched:
                flight.set_patience(0 if request.relayed or request.decision.form != PLAIN else None)
            match start := await flight.started(keep_waiting):
                case Head() if launched and (parts.live or not start.ok):
                    added = request.miss_headers(reason)
                    return await self._sender.send_own_call(request, flight, subscriber, start, added)
                case Head() if same:
                    return await self._sender.send_joined_call(request, flight, subscriber, start)
                case Head():
                    while await flight.next_piece(subscriber):
                        await keep_waiting()
                case NoCall(RefusalError() as refusal) if launched:
                    raise refusal
                case RefusalError() if launched or same:
                    raise start
            return None
        finally:
            flight.unsubscribe(subscriber)

    async def refuse(
        self,
        http: web.BaseRequest,
        path: str,
        refusal: RefusalError,
        caller: Caller | None = None,
        request: Request | None = None,
    ) -> web.StreamResponse:
        """Book a refusal, and send it. `request` is None if it was refused before it could be read."""
        await self._books.finish_refused(refusal, http.method, path, caller, request)
        if request and (early := request.begun):
            return await early.fail(refusal, path)
        return error_reply(refusal.with_headers(headers.CORS), path)
