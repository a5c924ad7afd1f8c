"""The task behind a flight: claims the missing answers, makes one call for them, and books it."""

import asyncio
import contextlib
from collections.abc import Sequence

from proxy.auth.accounts import Account
from proxy.auth.auth import Auth
from proxy.billing.settler import Settler
from proxy.cache.cache import Cache
from proxy.cache.claims import Claims, pauses
from proxy.dialects.apis.responses import RESPONSES, forgotten_id
from proxy.dialects.billable import route_of
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.http.upstream import UpstreamClient
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.call import Call
from proxy.relay.flight import Flight, NoCall
from proxy.relay.parts import Missing, Parts
from proxy.relay.relayed import RelayedCall
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.request import Request
from proxy.relay.thinking import ReplayedThinking
from proxy.util.offload import offload_if_large
from storage.records import Event, Filter, Outcome


class Fetcher:
    """Makes sure that a call is needed and allowed, and that it is booked."""

    def __init__(
        self,
        client: UpstreamClient,
        cache: Cache,
        auth: Auth,
        admission: Admission,
        books: Bookkeeper,
        settler: Settler,
        thinking: ReplayedThinking,
    ) -> None:
        self._client = client
        self._cache = cache
        self._auth = auth
        self._admission = admission
        self._books = books
        self._settler = settler
        self._thinking = thinking

    async def fetch(self, parts: Parts, wanted: Sequence[Missing], flight: Flight) -> None:
        """Look once more, and then call. With one flight for each slot at a time, nothing is paid twice."""
        cache, claims = self._cache, self._cache.claims
        with contextlib.ExitStack() as held:
            if claims and (slots := {each.decision.slot for each in wanted if each.shareable}):
                held.enter_context(claims.interested(slots))
                wanted = await self._claim(claims, parts, wanted, flight)
            elif changed := [each for each in wanted if cache.may_have_changed(*each)]:
                await parts.look_up(changed)
                wanted = parts.still_missing(wanted)
            try:
                flight.finish(await self._call(parts, wanted, flight) if wanted else NoCall())
            except RefusalError as refusal:
                flight.finish(NoCall(refusal))

    async def _claim(
        self, claims: Claims, parts: Parts, wanted: Sequence[Missing], flight: Flight
    ) -> list[Missing]:
        """Wait until this process may call for some of the parts, and return those, or all are found."""
        for pause_s in pauses():
            won = await claims.take({each.decision.slot for each in wanted if each.shareable})
            await parts.look_up(wanted)  # The winner looks too: the last holder may have just finished.
            wanted = parts.still_missing(wanted)
            ours = [each for each in wanted if each.decision.slot in won or not each.shareable]
            if ours or not wanted:
                break
            flight.wait_for_peer(alive=not claims.is_lapsing(wanted[0].decision.slot))
            await asyncio.sleep(pause_s)
        flight.close_to_joiners(but=[each.decision.slot for each in ours])
        return ours

    async def _call(self, parts: Parts, wanted: Sequence[Missing], flight: Flight) -> Reply:
        """Make and book the call. Raises RefusalError if its caller may not make it."""
        request = parts.request
        replaced = [each.decision.key for each in wanted if each.absent.reason.replaces]
        order = await self._cache.next_order(replaced) if replaced else 0
        team_key = self._auth.team_key(request.upstream, request.decision) if request.member else None
        payers = self._payers(request)
        async with contextlib.AsyncExitStack() as turns:
            for payer in payers:
                await turns.enter_async_context(payer.turn(request.decision.labels))
            if request.relayed:
                call: Call = RelayedCall(self._client, parts, wanted, flight, team_key, self._settler)
            else:
                call = Call(self._client, parts, wanted, flight, team_key, self._thinking)
            request.sent = parts.live
            try:
                reply = await call.make(order, busy=self._admission.requests > 1)
                if not reply.answers:
                    flight.close_to_joiners()  # A retry must reach the model, not this reply.
                if reply.status >= 400 and reply.status != CALLER_LEFT:
                    passed = call.head.headers if call.head else {}
                    reply.describe_failure(request.caller, passed, request.controls.credentials, team_key)
                    await self._note_forgotten_id(request, reply)
                await self._books.finish(request, reply)
                if reply.event:
                    self._charge(payers, call, reply.event)
            finally:
                await call.close()
        return reply

    async def _note_forgotten_id(self, request: Request, reply: Reply) -> None:
        """Outdate the entries that hand out a response id which the upstream says it no longer has."""
        labels = request.decision.labels
        if labels.route == RESPONSES.route and reply.status in (400, 404):
            size = len(request.body)
            if forgotten := await offload_if_large(size, forgotten_id, request.body, reply.body or b""):
                await self._cache.outdate(Filter(labels.scope, route=labels.route), forgotten)

    def _payers(self, request: Request) -> list[Account]:
        """List the accounts that the call counts against."""
        if request.relayed and not route_of(request.http.method, request.path).billable:
            return []
        token = request.member and self._auth.account_of(request.member.token)
        return [payer for payer in (token, request.run and request.run.budget) if payer]

    def _charge(self, payers: list[Account], call: Call, miss: Event) -> None:
        """Count a miss against its payers, and have its cost asked for if it has none."""
        upstream = call.request.upstream
        ended_well = (miss.judged or miss.outcome) not in (
            Outcome.ABANDONED,
            Outcome.INCOMPLETE,
            Outcome.ERROR,
        )
        for payer in payers:
            payer.note(miss, final=ended_well and not miss.job and not self._settler.asks(upstream))
        if not miss.usage.cost_known:
            self._settler.ask_later(upstream, miss, call.headers, payers=payers)
