"""Caches embeddings input by input: splits a request into a decision for each, and joins the vectors."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from aiohttp import web
from msgspec import structs

from proxy import limits
from proxy.cache.cache import Cache
from proxy.cache.claims import poll_delays
from proxy.cache.lookup import Missing
from proxy.cache.records import Answer, new_event
from proxy.cache.response import CachedResponse
from proxy.decision.decision import Decision, decide
from proxy.decision.policy import Reason
from proxy.decision.rules.pointers import find_values
from proxy.dialects import vectors
from proxy.dialects.apis.embeddings import EMBEDDINGS, inputs_of
from proxy.dialects.jsontext import Json, as_object, dumps
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.relay.flight import Head
from proxy.relay.parts import Parts, Refuse, answer_to
from proxy.relay.reply import JSON, Reply
from proxy.relay.request import Request
from proxy.relay.sending import Sender
from proxy.util.offload import offload_if_large
from proxy.util.units import counted
from storage.records import Entry, EntryRef, Event, Outcome, Share, Usage

VECTOR = "vector"
"""The form of an entry that answers one input. Part of the stored format."""
OTHER_CALLS_S = 2.0
"""How long a miss's commit waits for the calls that bring its other vectors, to count those as reused."""
_FIELDS_OF_EACH_INPUT = frozenset(
    {"model", "models", "input", "dimensions", "encoding_format", "input_type", "provider", "user"}
    | {"session_id", "trace", "metadata", "task", "normalized", "embedding_type", "truncate", "truncation"}
    | {"output_dimension", "output_dtype"}
)
"""Fields that are known to leave each vector independent of the other inputs."""


class Input(NamedTuple):
    """One input of a batch, with the decision that it would be alone."""

    item: object
    decision: Decision
    params: bytes


def _input_for(item: object) -> object:
    """Return the `input` of a request for this item alone."""
    return [item] if isinstance(item, dict) else item


def _is_single_input(item: object) -> bool:
    """Say whether an input is one text, its tokens or its parts, as opposed to a document of chunks."""
    if isinstance(item, list):
        return all(isinstance(token, int) for token in item)
    return isinstance(item, str) or (isinstance(item, dict) and len(item) == 1)


def _treats_inputs_alike(field: tuple[str, object]) -> bool:
    name, value = field
    if name == "provider" and as_object(value).get("options"):  # These go to the provider, unread.
        return False
    return name in _FIELDS_OF_EACH_INPUT or value is None or field == ("late_chunking", False)


def _share_of(vector: Entry | Answer) -> Share:
    """Return a vector's part of its call. A cost that was settled later is shared as the tokens were."""
    share = vector.share or Share()
    if isinstance(vector, Entry) and vector.usage.tokens and not share.cost_nano_usd:
        return Share(share.tokens, vector.usage.cost_nano_usd * share.tokens // vector.usage.tokens)
    return share


def split_inputs(request: Request) -> tuple[Json, list[Input]] | None:
    """Return the request's fields and its inputs, or None if it must be treated as one decision."""
    recipe, skip = request.controls.recipe, request.plan.skip
    if request.target.dialect is not EMBEDDINGS or recipe.explicit is not None or (skip and skip.bypasses):
        return None
    body = EMBEDDINGS.parse(request.body, request.target.content_type)
    items = inputs_of(body)
    if not items or not all(map(_is_single_input, items)) or not all(map(_treats_inputs_alike, body.items())):
        return None
    # A pointer into the batch would mean something else in an input that stands alone.
    views = [{"input": view} for view in (body["input"], *map(_input_for, items))]
    pointers = (*recipe.rules.ignore, *recipe.rules.preset_ignore)
    if any(find_values(view, pointer) for pointer in pointers for view in views):
        return None
    opening = b"{" + vectors.open_object({k: v for k, v in body.items() if k != "input"}) + b'"input":'
    inputs = []
    for item in items:
        alone = opening + dumps(_input_for(item)) + b"}"
        decision, params = decide(alone, request.target, request.controls, request.caller)
        inputs.append(Input(item, structs.replace(request.in_same_run(decision), form=VECTOR), params))
    return body, inputs


class Inputs(Parts):
    """One request's inputs. The vector of each is stored, paid for by this request, or missing."""

    live = False

    def __init__(self, request: Request, cache: Cache, body: Json, inputs: list[Input]) -> None:
        reason, version = (request.plan.skip, None) if request.plan.skip else (Reason.NEW, -1)
        super().__init__(request, cache, (Missing(each.decision, reason, version) for each in inputs))
        self._plan = structs.replace(request.plan, zero_usage=False)
        self._body = body
        self._inputs = inputs
        self._by_key = {each.decision.key: each for each in inputs}
        self._paid: dict[bytes, Answer] = {}
        self._refs: dict[bytes, EntryRef] = {}
        self._replayed: set[bytes] = set()
        """The vectors that the run gave, which the store lacks."""
        self._calls: list[tuple[Head, Event, Json]] = []
        """Those that brought vectors, each with all that its reply held besides them."""
        self._asked = self._rounds_of_misfits = 0
        self._failed: tuple[Head, Reply, Sequence[Missing]] | None = None
        self._counted: set[int] = set()

    @property
    def most_bytes(self) -> int:
        return limits.MAX_VECTOR_BATCH_BYTES

    async def look_up_all(self) -> "Inputs":
        """Ask the request's run for each vector, and then the store for the rest."""
        if run := self.request.run:
            for key, each in self._by_key.items():
                found = await run.replay(
                    structs.replace(self.request, decision=each.decision, parsed_params=each.params)
                )
                if isinstance(found, CachedResponse):
                    self.found[key] = found
                    self._replayed.add(key)
                    del self.missing[key]
        await self.look_up(self.missing.values())
        return self

    def incomplete(self) -> bool:
        if not (self.missing or self._failed):
            self._drop_mismatched()
        return bool(self.missing) and not self._failed

    def _drop_mismatched(self) -> None:
        """Make sure that all vectors are of one model and size, by asking again for those unlike the newest.

        If that brings yet another kind, all are asked for in one call.
        """
        by_age = sorted(self.found.items(), key=lambda item: item[1].entry.created_ms)
        bodies = {key: stored.body for key, stored in by_age} | {k: a.body for k, a in self._paid.items()}
        kinds = {key: vectors.model_and_size(body) for key, body in bodies.items()}
        *_, newest = kinds.values()
        misfits = [key for key, kind in kinds.items() if kind != newest]
        if misfits and self._rounds_of_misfits == 2:
            raise RefusalError(502, "The upstream's vectors for one request differ in size.")
        for key in kinds if misfits and self._rounds_of_misfits else misfits:
            self.found.pop(key, None)
            self._paid.pop(key, None)
            self.missing[key] = Missing(self._by_key[key].decision, Reason.TOO_OLD)
        self._rounds_of_misfits += bool(misfits)

    def miss_headers(self, reason: Reason) -> dict[str, str]:
        return super().miss_headers(reason) | {headers.INPUTS_REUSED: str(len(self._inputs) - self._asked)}

    def _is_whole_batch(self, wanted: Sequence[Missing]) -> bool:
        return [each.decision.key for each in wanted] == [each.decision.key for each in self._inputs]

    async def body_for(self, wanted: Sequence[Missing]) -> bytes:
        self._asked = min(len(self._inputs), self._asked + len(wanted))
        if self._is_whole_batch(wanted):
            return self.request.body
        reduced = self._body | {"input": [self._by_key[each.decision.key].item for each in wanted]}
        return await offload_if_large(len(self.request.body), dumps, reduced)

    async def keep(self, wanted: Sequence[Missing], head: Head, reply: Reply, order: int) -> None:
        miss, body, pieces = reply.event, reply.body, None
        assert miss is not None
        good = miss.outcome is Outcome.STORED
        # A vector of zeros is not stored, but it is the upstream's answer, and a retry would pay again.
        passable = miss.outcome is Outcome.INCOMPLETE and not (reply.broken or self._is_whole_batch(wanted))
        if body and (good or passable):
            pieces = await offload_if_large(len(body), vectors.split_reply, body, len(wanted))
        if pieces is None or not (good or self._are_alike(pieces)):
            miss.outcome = Outcome.INCOMPLETE if good else miss.outcome
            self._failed = head, reply, wanted
            return
        inputs = [self._by_key[each.decision.key] for each in wanted]
        shares = vectors.apportion(miss.usage, [vectors.input_length(each.item) for each in inputs])
        answers = [
            structs.replace(
                answer_to(missing, head, piece, each.params, order), content_type=JSON, share=share
            )
            for missing, each, piece, share in zip(wanted, inputs, pieces, shares, strict=True)
        ]
        reply.answers = answers if good else ()
        for answer in answers:
            key = answer.decision.key
            self._paid[key], self._refs[key] = answer, EntryRef(key, VECTOR, miss.timestamp_ms, miss.id)
            del self.missing[key]
        self._calls.append((head, miss, vectors.envelope_of(pieces[0])))
        await self._wait_for_other_calls()
        miss.inputs_reused, miss.apportioned = self._count_reuse(vectors.model_and_size(pieces[0]))

    def _are_alike(self, pieces: list[bytes]) -> bool:
        """Say whether these vectors and those that were found are all of one model and size."""
        return (
            len({vectors.model_and_size(b) for b in (*pieces, *(s.body for s in self.found.values()))}) == 1
        )

    async def _wait_for_other_calls(self) -> None:
        # A stop ends the wait too, and not the call: what was billed must be booked.
        with contextlib.suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(OTHER_CALLS_S):
                for pause_s in poll_delays():
                    await self.look_up(self.missing.values())
                    if not self.missing:
                        return
                    await asyncio.sleep(pause_s)

    def _vector(self, each: Input) -> Entry | Answer:
        return self._paid.get(each.decision.key) or self.found[each.decision.key].entry

    def _kind(self, each: Input) -> object:
        return vectors.model_and_size(self._vector(each).body)

    def _count_reuse(self, kind: object, *, repeats_a_call: bool = False) -> tuple[int, Share]:
        """Count the inputs that have a vector of this kind and were not counted before, and their saving.

        One use of each paid vector is no saving. A hit that repeats a call has that in its own numbers.
        """
        spent, shares = {*self._paid, *(self.found if repeats_a_call else ())}, []
        for place, each in enumerate(self._inputs):
            if (key := each.decision.key) in spent:
                spent.remove(key)
            elif place not in self._counted and key not in self.missing and self._kind(each) == kind:
                self._counted.add(place)
                shares.append(_share_of(self._vector(each)))
        return len(shares), Share(*map(sum, zip(*shares, strict=True)))

    async def refusal(self, refuse: Refuse) -> RefusalError:
        first = self._by_key[next(iter(self.missing))]
        # Under the request's signature, which is the one that its caller can ask to have explained.
        shown = structs.replace(first.decision, signature=self.request.decision.signature)
        cause = await refuse(shown, first.params)
        lacking = f"No stored vector for {len(self.missing):,} of the {counted(len(self._inputs), 'input')}."
        return RefusalError(412, f"{lacking} {cause.message}", metadata=cause.metadata)

    async def send(self, sender: Sender) -> web.StreamResponse:
        if self._failed:
            return await self._send_failure(sender, *self._failed)
        if not self._calls:
            return await self._send_hit(sender)
        head, miss, envelope = self._calls[-1]
        if len(self._calls) > 1:
            envelope["usage"] = reduce(vectors.sum_usage, [each.get("usage") for _, _, each in self._calls])
        added = self.miss_headers(Reason(miss.reason or Reason.NEW))
        reply = await self._join(envelope)
        reply.booked = miss
        if bad := [event for _, event, _ in self._calls if event.outcome is not Outcome.STORED]:
            reply.booked, reply.sources = bad[0], ()  # A run keeps it whole, as it does any bad answer.
        return await sender.send_whole(self.request, reply, head.headers, added)

    async def _join(self, envelope: Json) -> Reply:
        pieces = [self._vector(each).body for each in self._inputs]
        body = await offload_if_large(sum(map(len, pieces)), vectors.build_reply, envelope, pieces)
        refs = {key: stored.entry.ref for key, stored in self.found.items() if key not in self._replayed}
        refs |= {key: self._refs[key] for key in self._paid}
        sources = [ref for each in self._inputs if (ref := refs.get(each.decision.key))]
        return Reply(200, JSON, body, sources=sources)

    async def _send_hit(self, sender: Sender) -> web.StreamResponse:
        """Repeat a miss if the inputs are exactly that call's. Any other saving is apportioned."""
        request, entries = self.request, [stored.entry for stored in self.found.values()]
        first = entries[0]
        of_one_call = {entry.miss_id for entry in entries} == {first.miss_id or b""}
        repeats = of_one_call and first.batch_inputs == len(entries)
        envelope = vectors.envelope_of(first.body)
        if request.plan.zero_usage or not repeats:
            envelope = json.loads(EMBEDDINGS.zero_usage(dumps(envelope), JSON))
        reply = await self._join(envelope)
        miss_id = None if self._replayed else first.miss_id
        numbers = (first.usage, first.upstream_ms, miss_id) if repeats else (Usage(), 0, None)
        hit = new_event(request.decision, *numbers)
        hit.inputs_reused, hit.apportioned = self._count_reuse(
            vectors.model_and_size(first.body), repeats_a_call=repeats
        )
        hit.masked = any(stored.masked for stored in self.found.values())
        reply.result, reply.event = "hit", hit
        whole = replace(
            first,
            signature=hit.signature,
            usage=hit.usage,
            created_ms=min(entry.created_ms for entry in entries),
            generation_id=first.generation_id if repeats else None,
        )
        stored = CachedResponse(whole, JSON, reply.body or b"", masked=hit.masked)
        stored.head += f"{headers.INPUTS_REUSED}: {len(self._inputs)}\r\n".encode()
        return await sender.send_hit(request, stored, reply)

    async def _send_failure(
        self, sender: Sender, head: Head, call: Reply, wanted: Sequence[Missing]
    ) -> web.StreamResponse:
        """Pass on a bad reply, unless it has vectors that would be taken for those of other inputs."""
        added = self.request.miss_headers(Reason(call.reason or Reason.NEW))
        if call.body is None:
            limit = limits.MAX_VECTOR_BATCH_BYTES // limits.MIB
            message = f"The vectors take more than Runic's limit of {limit} MiB. Send fewer inputs at once."
            raise RefusalError(413, message, headers=added)
        if not self._is_whole_batch(wanted) and b'"embedding"' in call.body:
            new = counted(len(wanted), "new input")
            message = f"The upstream's reply to {new} lacks a good vector. Retry."
            raise RefusalError(502, message, headers=added)
        reply = Reply(call.status, call.content_type, call.body, call.broken, booked=call.event)
        return await sender.send_whole(self.request, reply, head.headers, added)
