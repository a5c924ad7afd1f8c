"""The one upstream call that a request makes for those of its inputs that nobody has paid for."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.lock import pauses
from proxy.cache.results import Absent, Answer, Spend
from proxy.decision.policy import Reason
from proxy.dialects import vectors
from proxy.http import headers
from proxy.relay.fetch import Fetcher, Kept
from proxy.relay.flight import Flight, Head
from proxy.relay.flights import Flights
from proxy.relay.inputs import Input, Inputs
from proxy.relay.request import ModelRequest
from proxy.util.offload import offload_if_large
from storage.records import Outcome

OTHER_CALLS_S = 2.0
"""How long a miss's commit waits for the calls that bring its other vectors, to count those as reused."""


@dataclass
class InputCall:
    """One request's call, and what came of it."""

    request: ModelRequest
    inputs: Inputs
    reason: Reason
    sent: list[tuple[Input, int]] = field(default_factory=list)
    """Each with the order of its answer. Empty if others had them all in hand, and no call was made."""
    outcome: Outcome | None = None
    bad_reply: bytes = b""


class InputCalls:
    """Makes those calls, and knows which inputs are under way in this process."""

    def __init__(self, cache: Cache, flights: Flights, fetcher: Fetcher) -> None:
        self._cache = cache
        self._flights = flights
        self._fetcher = fetcher
        self._under_way: dict[bytes, Flight] = {}

    def unattended(self, request: ModelRequest, inputs: Inputs) -> list[Input]:
        """The missing inputs that are not under way. A refresh joins no earlier call."""
        under_way = {} if request.plan.skip else self._under_way
        return [each for each in inputs.missing() if each.decision.key not in under_way]

    async def look_up(
        self, request: ModelRequest, inputs: Inputs, some: Sequence[Input]
    ) -> list[tuple[Input, Absent]]:
        """Note the vectors that are stored, and give the inputs that have none."""
        absent = []
        found = await self._cache.look_up_each([each.decision for each in some], request.plan)
        for each, entry in zip(some, found, strict=True):
            if isinstance(entry, Absent):
                absent.append((each, entry))
            else:
                inputs.stored[entry.key] = entry
        return absent

    def launch(self, call: InputCall, wanted: Sequence[Input]) -> Flight:
        """It is no coroutine, so of the requests that want an input only one can launch for it."""
        self._cache.check_room()
        flight = self._flights.launch(None, partial(self._run, call, wanted), streamed=False)
        flight.allow(limits.MAX_VECTOR_BATCH_BYTES)
        self._under_way.update((each.decision.key, flight) for each in wanted)
        return flight

    async def _run(self, call: InputCall, wanted: Sequence[Input], flight: Flight) -> None:
        decisions = [each.decision for each in wanted]
        claims = (
            contextlib.nullcontext(decisions) if call.request.plan.skip else self._cache.claimed(decisions)
        )
        try:
            async with claims as won:
                ours = {decision.key for decision in won}
                self._release([each for each in wanted if each.decision.key not in ours], flight)
                # As before any call, a last look: another may have finished since the first.
                absent = await self.look_up(
                    call.request, call.inputs, [each for each in wanted if each.decision.key in ours]
                )
                if absent:
                    await self._send(call, absent, flight)
        finally:
            self._release(wanted, flight)

    def _release(self, some: Sequence[Input], flight: Flight) -> None:
        for each in some:
            if self._under_way.get(each.decision.key) is flight:
                del self._under_way[each.decision.key]

    async def _send(self, call: InputCall, absent: list[tuple[Input, Absent]], flight: Flight) -> None:
        some, request = [each for each, _ in absent], call.request
        call.reason = reason_of(absent)
        order = (
            await self._cache.next_order([each.decision.key for each in some]) if call.reason.replaces else 0
        )
        call.sent = [(each, order or found.order) for each, found in absent]
        body = await offload_if_large(len(request.body), call.inputs.body_for, some)
        decision = request.decision._replace(traits=request.decision.traits._replace(inputs=len(some)))
        reduced = replace(request, body=body, decision=decision, parsed_params=b"")
        await self._fetcher.call(reduced, call.reason, flight, partial(self._keep, call, flight))

    async def _keep(self, call: InputCall, flight: Flight, spend: Spend, head: Head, _: bytes) -> Kept:
        reply, parts = flight.body(), None
        if spend.outcome is Outcome.STORED:
            parts = await offload_if_large(len(reply), vectors.take_apart, reply, len(call.sent))
        if parts is None:
            call.outcome = Outcome.INCOMPLETE if spend.outcome is Outcome.STORED else spend.outcome
            call.bad_reply = reply
            return spend._replace(outcome=call.outcome), ()
        shares = vectors.apportion(spend.usage, [vectors.length_of(each.item) for each, _ in call.sent])
        replaces, generation_id = call.reason.replaces, head.headers.get(headers.GENERATION_ID)
        answers = [
            Answer(
                each.decision, "application/json", part, each.params, order, replaces, generation_id, share
            )
            for (each, order), part, share in zip(call.sent, parts, shares, strict=True)
        ]
        call.inputs.paid.update((answer.decision.key, answer) for answer in answers)
        await self._wait_for_other_calls(call)
        reused, saved = call.inputs.count_reuse()
        return spend._replace(inputs_reused=reused, apportioned=saved), answers

    async def _wait_for_other_calls(self, call: InputCall) -> None:
        # A stop ends the wait too, and not the call: what was billed must be recorded.
        with contextlib.suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(OTHER_CALLS_S):
                for pause_s in pauses():
                    await self.look_up(call.request, call.inputs, self.unattended(call.request, call.inputs))
                    if not call.inputs.missing():
                        return
                    await asyncio.sleep(pause_s)


def reason_of(absent: Sequence[tuple[Input, Absent]]) -> Reason:
    return next((found.reason for _, found in absent if found.reason is not Reason.NEW), Reason.NEW)
