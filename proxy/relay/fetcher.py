"""Gets what a request is missing: joins a flight, or claims the answers, makes one call and books it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from proxy.auth.accounts import Account
from proxy.auth.auth import Auth
from proxy.billing.settler import Settler
from proxy.cache.cache import Cache
from proxy.cache.claims import Claims, poll_delays
from proxy.cache.lookup import Missing
from proxy.decision.policy import Reason
from proxy.dialects.apis.responses import RESPONSES, forgotten_id
from proxy.dialects.billable import route_of
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.http.upstream import UpstreamClient
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.call import Call
from proxy.relay.flight import Flight, Flights, NoCall
from proxy.relay.parts import Parts
from proxy.relay.relayed import RelayedCall
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.request import Request
from proxy.relay.thinking import ReplayedThinking
from proxy.util.offload import offload_if_large
from storage.records import Event, Filter, Labels, Outcome

_NOTHING = contextlib.nullcontext()
_MAY_SETTLE_LATER = (Outcome.ABANDONED, Outcome.INCOMPLETE, Outcome.ERROR)


@contextlib.asynccontextmanager
async def _turns_of(payers: Sequence[Account], labels: Labels) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as turns:
        for payer in payers:
            await turns.enter_async_context(payer.turn(labels))
        yield


@dataclass(slots=True)
class Fetcher:
    """Makes sure that a call is needed and allowed, and that it is booked."""

    client: UpstreamClient
    cache: Cache
    auth: Auth
    admission: Admission
    flights: Flights
    books: Bookkeeper
    settler: Settler
    thinking: ReplayedThinking

    def join_or_launch(self, parts: Parts, reason: Reason) -> tuple[Flight, bool]:
        """Launch a flight for the parts that none is bringing, or else join one. Say whether it launched.

        This must stay synchronous: an `await` between finding no flight and launching one would let two
        identical requests both pay.
        """
        request, wanted, slots, joinable = parts.request, [], [], None
        if not request.relayed or route_of(request.http.method, request.path).may_cost:
            self.cache.check_room(for_answer=not request.relayed)
        for key, each in parts.missing.items():
            if each.reason is Reason.NAMES:  # Another's answer would most likely not do either.
                alone = replace(each.decision, waits_for_equals=False)
                each = parts.missing[key] = replace(each, decision=alone)
            slot = each.decision.slot
            if each.shareable and (flight := self.flights.joinable(slot)):
                joinable = flight
            else:
                wanted.append(each)
                slots.append(slot)
        if joinable and not wanted:
            return joinable, False
        fetch = partial(self._fetch, parts, wanted)
        return self.flights.launch(request.decision, () if reason.bypasses else slots, fetch), True

    async def _fetch(self, parts: Parts, wanted: Sequence[Missing], flight: Flight) -> None:
        """Look once more, and then call. With one flight for each slot at a time, nothing is paid twice."""
        claims = self.cache.claims
        slots = {each.decision.slot for each in wanted if each.shareable} if claims else ()
        with claims.keep_claims(slots) if claims else _NOTHING:
            if claims and slots:
                wanted = await self._claim(claims, parts, wanted, flight)
            elif changed := list(filter(self.cache.may_have_changed, wanted)):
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
        for pause_s in poll_delays():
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
        replaced = [each.decision.key for each in wanted if each.reason.replaces]
        order = await self.cache.next_order(replaced) if replaced else 0
        team_key = self.auth.team_key(request.upstream, request.decision) if request.member else None
        payers = self._payers(request)
        async with _turns_of(payers, request.decision.labels) if payers else _NOTHING:
            if request.relayed:
                call: Call = RelayedCall(self.client, parts, wanted, flight, team_key, self.settler)
            else:
                call = Call(self.client, parts, wanted, flight, team_key, self.thinking)
            request.sent = parts.live
            try:
                reply = await call.make(order, busy=self.admission.requests > 1)
                if not reply.answers:
                    flight.close_to_joiners()  # A retry must reach the model, not this reply.
                if reply.status >= 400 and reply.status != CALLER_LEFT:
                    passed = call.head.headers if call.head else {}
                    reply.describe_failure(request.caller, passed, request.controls.credentials, team_key)
                    await self._note_forgotten_id(request, reply)
                await self.books.finish(request, reply)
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
                await self.cache.outdate(Filter(labels.scope, route=labels.route), forgotten)

    def _payers(self, request: Request) -> list[Account]:
        """List the accounts that the call counts against."""
        if request.relayed and not route_of(request.http.method, request.path).billable:
            return []
        token = request.member and self.auth.account_of(request.member.token)
        return [payer for payer in (token, request.run and request.run.budget) if payer]

    def _charge(self, payers: list[Account], call: Call, miss: Event) -> None:
        """Count a miss against its payers, and have its cost asked for if it has none."""
        upstream = call.request.upstream
        ended_well = (miss.judged or miss.outcome) not in _MAY_SETTLE_LATER
        for payer in payers:
            payer.note(miss, final=ended_well and not miss.job and not self.settler.asks(upstream))
        if not miss.usage.cost_known:
            self.settler.ask_later(upstream, miss, call.headers, payers=payers)
