"""Embeddings input by input: look each up, call once for the rest, and put the reply together."""

import asyncio
import json
from functools import reduce
from typing import NamedTuple

from aiohttp import web
from multidict import CIMultiDict

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.lock import pauses
from proxy.cache.results import Absent
from proxy.decision.policy import Ban
from proxy.dialects import vectors
from proxy.dialects.jsontext import Json
from proxy.errors import RefusalError
from proxy.explain.refusals import Refusals
from proxy.http import headers
from proxy.relay.flight import Declined, Flight, Head, Subscriber
from proxy.relay.hooks import RecordedResponse, RelayHooks
from proxy.relay.input_calls import InputCall, InputCalls, reason_of
from proxy.relay.inputs import Input, Inputs
from proxy.relay.request import ModelRequest
from proxy.relay.sending import JOINED, Sender
from proxy.util.offload import offload_if_large
from proxy.util.units import counted, format_usd, is_stale, now_ms
from storage.records import Outcome, Usage

JSON = "application/json"


class Paid(NamedTuple):
    """A call that brought its vectors."""

    call: InputCall
    head: Head
    miss_id: bytes


class PerInputHandler:
    """Takes an embeddings request from its inputs to its reply. To the hooks it is one request."""

    def __init__(
        self,
        cache: Cache,
        calls: InputCalls,
        sender: Sender,
        refusals: Refusals,
        hooks: RelayHooks,
        stale_after_s: float,
    ) -> None:
        self._cache = cache
        self._calls = calls
        self._sender = sender
        self._refusals = refusals
        self._hooks = hooks
        self._stale_after_s = stale_after_s

    async def answer(self, request: ModelRequest, inputs: Inputs) -> web.StreamResponse | RecordedResponse:
        calls, paid = self._calls, list[Paid]()
        for pause_s in pauses():
            absent = await calls.look_up(
                request, inputs, inputs.missing() if request.plan.ban else calls.unattended(request, inputs)
            )
            if absent and request.plan.ban:
                return await self._refuse(request, inputs, absent, request.plan.ban)
            # A second call is made only for inputs that another's call failed to bring.
            if wanted := calls.unattended(request, inputs):
                result = await self._call(InputCall(request, inputs, reason_of(absent)), wanted)
                if isinstance(result, web.StreamResponse):
                    return result
                paid += [result] if result else []
            if not inputs.missing():
                break
            await request.keep_waiting(
                _marks(request, inputs, paid[0].call) if paid else JOINED | _reused(len(inputs))
            )
            await asyncio.sleep(pause_s)
        return await (self._miss(request, inputs, paid) if paid else self._hit(request, inputs))

    async def _call(self, call: InputCall, wanted: list[Input]) -> Paid | web.StreamResponse | None:
        """None if no call was needed after all. A failure is sent to the caller, or raised."""
        request = call.request
        try:
            flight = self._calls.launch(call, wanted)
            subscriber = flight.subscribe()
            try:
                start = await flight.started()
                if isinstance(start, Head):
                    return await self._receive(call, flight, subscriber, start)
            finally:
                flight.unsubscribe(subscriber)
            if not call.sent:
                return None
            assert isinstance(start, Declined | RefusalError)
            raise start.refusal if isinstance(start, Declined) else start
        except RefusalError as refusal:
            await self._served(request, RecordedResponse(refusal.status, "", b""))
            raise refusal.with_headers(request.marks(call.reason)) from None

    async def _receive(
        self, call: InputCall, flight: Flight, subscriber: Subscriber, head: Head
    ) -> Paid | web.StreamResponse:
        request = call.request
        if head.status != 200:
            response = await self._sender.lead(request, flight, subscriber, head, call.reason)
            await self._served(request, flight.recorded(head, None))
            return response
        while await flight.next_piece(subscriber):
            await request.keep_waiting(_marks(request, call.inputs, call))
        if flight.stored:
            return Paid(call, head, flight.stored.id)
        # Vectors for other inputs than the caller's own would be taken for those.
        misleads = len(call.sent) < len(call.inputs) and b'"embedding"' in call.bad_reply
        if flight.too_large or misleads or call.outcome is None:
            raise _unusable(call)
        await self._served(request, flight.recorded(head, None))
        return await self._sender.whole(
            request, head.headers, request.marks(call.reason), call.bad_reply, broken=flight.broken
        )

    async def _miss(self, request: ModelRequest, inputs: Inputs, paid: list[Paid]) -> web.StreamResponse:
        envelopes = [
            vectors.envelope_of(inputs.paid[each.call.sent[0][0].decision.key].body) for each in paid
        ]
        envelope = envelopes[0]
        if len(envelopes) > 1:
            envelope["usage"] = reduce(vectors.added, [each.get("usage") for each in envelopes])
        body = await self._reply(request, inputs, envelope, paid[0].miss_id)
        marks = request.marks(paid[0].call.reason) | _reused(len(inputs) - len(inputs.paid))
        return await self._sender.whole(request, paid[0].head.headers, marks, body)

    async def _hit(self, request: ModelRequest, inputs: Inputs) -> web.StreamResponse:
        """It repeats a miss if its inputs are exactly that call's. Any other saving is apportioned."""
        self._cache.check_room(for_answer=False)
        entries, repeated = list(inputs.stored.values()), inputs.repeated_call()
        envelope = vectors.envelope_of(entries[0].body)
        if request.plan.zero_usage or not repeated:
            envelope = json.loads(request.target.dialect.zero_usage(vectors.dumps(envelope), JSON))
        body = await self._reply(request, inputs, envelope, b"")
        miss_id, usage, upstream_ms = (
            (repeated.miss_id, repeated.usage, repeated.upstream_ms) if repeated else (None, Usage(), 0)
        )
        reused, saved = inputs.count_reuse(repeats_a_call=repeated is not None)
        await self._cache.record_hit(
            request.decision,
            miss_id,
            usage,
            upstream_ms,
            request.received,
            inputs_reused=reused,
            apportioned=saved,
        )

        oldest_ms, now = min(entry.created_ms for entry in entries), now_ms()
        marks = _reused(len(inputs)) | {
            headers.CACHE: "hit",
            headers.SIGNATURE: request.decision.signature,
            "Age": str(max(0, now - oldest_ms) // 1000),
            headers.STALE: str(is_stale(oldest_ms, now, self._stale_after_s)).lower(),
            headers.TOKENS_SAVED: str(usage.tokens),
            headers.COST_SAVED: format_usd(usage.cost_nano_usd),
        }
        if repeated and repeated.generation_id:
            marks[headers.GENERATION_ID] = headers.writable(repeated.generation_id)
        return await self._sender.whole(
            request, CIMultiDict(headers.CORS | {"Content-Type": JSON}), marks, body
        )

    async def _reply(self, request: ModelRequest, inputs: Inputs, envelope: Json, source: bytes) -> bytes:
        parts = inputs.vectors()
        body = await offload_if_large(sum(map(len, parts)), vectors.put_together, envelope, parts)
        self._hooks.used([*inputs.stored, *inputs.paid])
        await self._served(request, RecordedResponse(200, JSON, body, source=source), hit=not source)
        return body

    async def _served(
        self, request: ModelRequest, response: RecordedResponse | None, *, hit: bool = False
    ) -> None:
        if self._hooks.listening:
            self._hooks.served(request.decision, response, None if hit else await request.params())

    async def _refuse(
        self, request: ModelRequest, inputs: Inputs, absent: list[tuple[Input, Absent]], ban: Ban
    ) -> RecordedResponse:
        if recorded := self._hooks.answer_last(request.decision):
            return recorded
        first, found = absent[0]
        # Under the request's signature, which is the one that its caller can ask to have explained.
        shown = first.decision._replace(signature=request.decision.signature)
        cause = await self._refusals.refuse(shown, first.params, ban, found.reason)
        lacking = f"No stored vector for {len(absent):,} of the {counted(len(inputs), 'input')}."
        refusal = RefusalError(412, f"{lacking} {cause.message}", metadata=cause.metadata)
        self._hooks.refused(request.decision, refusal, await request.params())
        raise refusal.with_headers(request.marks(found.reason))


def _reused(count: int) -> dict[str, str]:
    return {headers.INPUTS_REUSED: str(count)}


def _marks(request: ModelRequest, inputs: Inputs, call: InputCall) -> dict[str, str]:
    return request.marks(call.reason) | _reused(len(inputs) - len(call.sent))


def _unusable(call: InputCall) -> RefusalError:
    if call.outcome is Outcome.TOO_LARGE:
        limit = limits.MAX_VECTOR_BATCH_BYTES // limits.MIB
        return RefusalError(
            413, f"The vectors take more than Runic's limit of {limit} MiB. Send fewer inputs at once."
        )
    return RefusalError(
        502,
        "The upstream's reply lacks a good vector for some of the "
        f"{counted(len(call.sent), 'input')} that were new. Retry.",
    )
