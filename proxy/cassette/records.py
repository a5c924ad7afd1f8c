"""What a line can hold."""

import json
from dataclasses import replace
from typing import NamedTuple

from proxy.decision.decision import Decision
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.relay.request import RelayedRequest
from storage.records import Entry, Event, Usage

FORMAT = "runic-cassette"
VERSION = 2
"""The newest that is read. A file that needs nothing of it is written as version 1."""

RequestId = tuple[str, str, str, str, int, str, str]
"""Names one request. Lines are sorted by it, and then by turn."""


class RecordedResponse(NamedTuple):
    """A reply as a caller got it."""

    status: int
    content_type: str
    body: bytes
    broken: bool = False
    source: bytes | None = None
    """If it is a stored answer: the id of its miss, or empty if it has none."""


class EntryRecord(NamedTuple):
    """An answer that the cache keeps, with the miss that paid for it. That has its settled numbers."""

    entry: Entry
    miss: Event | None


class ReplyRecord(NamedTuple):
    """A reply that the cache would not keep, and which repeat of its request got it, from 0."""

    asked: Entry | RelayedRequest
    turn: int
    response: RecordedResponse


Record = EntryRecord | ReplyRecord
Place = tuple[RequestId, int]
"""A request and a turn, which is -1 for its entry. A cassette serves one line for each."""


def request_id(asked: Decision | Entry | RelayedRequest) -> RequestId:
    if isinstance(asked, RelayedRequest):
        return "other", asked.path, asked.method, asked.query, 0, asked.body_sha256, ""
    labels = asked.labels
    return "decision", labels.intent, asked.signature, labels.session, asked.sample, asked.context, asked.form


def place_of(record: Record) -> Place:
    if isinstance(record, EntryRecord):
        return request_id(record.entry), -1
    return request_id(record.asked), record.turn


def asked_in(record: Record) -> Entry | RelayedRequest:
    return record.entry if isinstance(record, EntryRecord) else record.asked


def name_of(asked: Decision | Entry | RelayedRequest) -> str:
    """A request as messages call it."""
    if isinstance(asked, RelayedRequest):
        return f"{asked.method} /{asked.path}"
    return f"{asked.labels.intent} {asked.signature[:12]}"


def agree(one: Usage, other: Usage) -> bool:
    """Whether both can be one miss's numbers, before and after it was settled."""
    if one.cost_known == other.cost_known:
        return one == other
    first, settled = (other, one) if one.cost_known else (one, other)
    return first.tokens == settled.tokens or not first.tokens_known


def context_of(entry: Entry) -> Json:
    context: Json = json.loads(entry.context)
    return context


def with_context(entry: Entry, context: Json) -> Entry:
    return replace(entry, context=canonical(context).decode())
