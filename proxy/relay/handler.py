"""Takes every request for an upstream from its headers to its reply. Start reading here.

    read and decide → number it in its run → resolve → book the reply → send its end

To resolve is to look up what the request needs, and to join or launch a flight for what is missing. A request
on a route that is not cached goes the same way: nothing is ever found for it, and nobody can join it.
"""

from dataclasses import dataclass
from functools import partial
from time import perf_counter

from aiohttp import web
from multidict import CIMultiDict

from proxy.auth.auth import Auth
from proxy.auth.key_check import KeyCheck
from proxy.cache.cache import Cache
from proxy.cache.response import CachedResponse
from proxy.decision.decision import PLAIN
from proxy.decision.policy import Ban, Plan, Reason, find_ban
from proxy.decision.scope import Caller
from proxy.errors import RefusalError
from proxy.explain.refusals import Refusals
from proxy.http import headers
from proxy.http.admission import Admission
from proxy.http.bodies import read_body
from proxy.http.replies import error_reply
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.fetcher import Fetcher
from proxy.relay.flight import Flight, Head, NoCall
from proxy.relay.inputs import Inputs, split_inputs
from proxy.relay.memo import Destination, RequestMemo
from proxy.relay.parts import Parts, reason_of
from proxy.relay.relayed import identify, relay_refusal
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.runs import NamedRuns, RunHooks
from proxy.relay.sending import JOINED, Sender
from proxy.settings import Settings
from proxy.util.offload import offload_if_large


@dataclass(slots=True)
class Relay:
    """The handler of every route that leads to an upstream."""

    settings: Settings
    memo: RequestMemo
    auth: Auth
    key_check: KeyCheck
    admission: Admission
    cache: Cache
    fetcher: Fetcher
    books: Bookkeeper
    sender: Sender
    refusals: Refusals
    named_runs: NamedRuns
    run: RunHooks | None
    """The run that every request is part of, under `runic run`."""

    async def handle(self, http: web.BaseRequest, to: Destination, *, cached: bool) -> web.StreamResponse:
        """Answer a request for an upstream. Unless it is `cached`, it is only relayed."""
        received, run, body, caller, request = perf_counter(), self.run, b"", None, None
        try:
            parsed = self.memo.headers(http, to)
            controls, token = parsed.controls, parsed.credential.token_digest
            member = None if token is None else await self.auth.member(token)
            caller = (member or parsed.credential).caller
            if run is None and controls.run:
                run = self.named_runs.get(caller.scope, controls.run)
            if cached or (run and run.reads_relayed_bodies):
                body = await read_body(http, self.admission)
                self.admission.buffered_bytes += len(body)
            if cached:
                target, relayed = parsed.target, None
                decision, plan, params = await self.memo.decide(parsed, body, caller)
                if params and self.admission.is_crowded():
                    params = None  # They are as large as the body, and can be made again.
            else:
                relayed, target = await identify(http.method, parsed.target, body, member)
                decision, params = relayed.decide(target, controls, caller)
                reason = Reason.MEDIA if target.dialect.media else Reason.RELAYED
                plan = Plan(reason, find_ban(controls, offline=self.settings.offline))
            request = Request(
                http, to.upstream, to.path, target, controls, member, body, decision, plan, received, params
            )
            request.relayed, request.signed = relayed, cached
            if run:
                run.admit(request)
                if replayed := await run.replay(request):
                    return await self._send_replayed(request, replayed)

            if controls.per_input and (inputs := await offload_if_large(len(body), split_inputs, request)):
                return await self._resolve(await Inputs(request, self.cache, *inputs).look_up_all())
            found = await self.cache.look_up(request.decision, request.plan)
            if isinstance(found, CachedResponse):
                return await self.sender.send_hit(request, found)
            return await self._resolve(Parts(request, self.cache, [found]))
        except RefusalError as refusal:
            return await self.refuse(http, to.path, refusal, caller, request)
        finally:
            self.admission.buffered_bytes -= len(body)
            if run and request and not (request.finished or request.sent):
                self.books.finish_unanswered(request)

    async def _send_replayed(self, request: Request, replayed: Reply | CachedResponse) -> web.StreamResponse:
        if isinstance(replayed, CachedResponse):
            return await self.sender.send_hit(request, replayed, in_store=False)
        signature = {headers.SIGNATURE: request.decision.signature} if request.signed else {}
        added = {headers.CACHE: "hit", **signature}
        return await self.sender.send_whole(request, replayed, CIMultiDict(headers.CORS), added)

    async def _resolve(self, parts: Parts) -> web.StreamResponse:
        """Get every missing part from some flight, and reply. A second round follows another's failure."""
        request = parts.request
        while parts.incomplete():
            reason = reason_of(parts.missing.values())
            try:
                if ban := request.plan.ban:
                    raise await self._refusal_of_call(parts, ban, reason)
                response = await self._follow(parts, reason, *self.fetcher.join_or_launch(parts, reason))
                if response is not None:
                    return response
            except RefusalError as refusal:
                raise refusal.with_headers(request.miss_headers(reason)) from None
            await parts.look_up(parts.missing.values())
        return await parts.send(self.sender)

    async def _refusal_of_call(self, parts: Parts, ban: Ban, reason: Reason) -> RefusalError:
        """Word a 412. It quotes kept requests only to a caller who could read them through /entries."""
        request = parts.request
        if request.relayed:
            return relay_refusal(request.relayed, ban)
        may_quote = bool(self.run or request.member) or await self.key_check.may_read(
            request.http, request.caller.scope, request.controls.credentials
        )
        return await parts.refusal(partial(self.refusals.refuse, ban=ban, reason=reason, may_quote=may_quote))

    async def _follow(
        self, parts: Parts, reason: Reason, flight: Flight, launched: bool
    ) -> web.StreamResponse | None:
        """Send the flight's reply if it is this request's. Otherwise wait for its end, and return None."""
        request, leader = parts.request, flight.decision
        same = parts.live and leader.key == request.decision.key

        async def keep_waiting() -> None:
            pays, hit = launched and not flight.peer_is_alive, dict(JOINED)
            if leader.hidden.names != request.decision.hidden.names:
                hit[headers.RENAMED] = "true"
            if leader.hidden.masked != request.decision.hidden.masked:
                hit[headers.MASKED] = "true"
            await request.keep_waiting(parts.miss_headers(reason) if pays else hit)

        subscriber = flight.subscribe()
        try:
            if launched and (request.relayed or request.decision.form != PLAIN):
                flight.set_orphan_timeout(0)
            match start := await flight.started(keep_waiting):
                case Head() if launched and (parts.live or not start.ok):
                    added = request.miss_headers(reason)
                    return await self.sender.send_own_call(request, flight, subscriber, start, added)
                case Head() if same:
                    return await self.sender.send_joined_call(request, flight, subscriber, start)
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
        await self.books.finish_refused(refusal, http.method, path, caller, request)
        if request and (early := request.early):
            return await early.fail(refusal, path)
        return error_reply(refusal.with_headers(headers.CORS), path)
