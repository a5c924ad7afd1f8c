"""The task behind a flight: claims the missing answers, makes one call for them, and books it."""

import asyncio
import contextlib
from collections.abc import Sequence

from proxy.auth.auth import Auth
from proxy.billing.settler import Settler
from proxy.cache.cache import Cache
from proxy.cache.claims import Claims, pauses
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.http.upstream import UpstreamClient
from proxy.relay.bookkeeper import Bookkeeper
from proxy.relay.call import Call
from proxy.relay.flight import Flight, NoCall
from proxy.relay.parts import Missing, Parts
from proxy.relay.relayed import RelayedCall
from proxy.relay.reply import Reply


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
    ) -> None:
        self._client = client
        self._cache = cache
        self._auth = auth
        self._admission = admission
        self._books = books
        self._settler = settler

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
        paid_for = None if request.relayed else request.decision
        async with self._auth.permit(request.member, request.upstream, paid_for) as permit:
            if request.relayed:
                call: Call = RelayedCall(self._client, parts, wanted, flight, permit.team_key, self._settler)
            else:
                call = Call(self._client, parts, wanted, flight, permit.team_key)
            request.sent = parts.live
            try:
                reply = await call.make(order, busy=self._admission.requests > 1)
                if not reply.answers:
                    flight.close_to_joiners()  # A retry must reach the model, not this reply.
                if reply.status >= 400:
                    passed = call.head.headers if call.head else {}
                    reply.describe_failure(
                        request.caller, passed, request.controls.credentials, permit.team_key
                    )
                await self._books.finish(request, reply)
                if miss := reply.event:
                    permit.paid(miss.usage)
                    if not miss.usage.cost_known:
                        self._settler.ask_later(request.upstream, miss, call.headers)
            finally:
                await call.close()
        return reply
