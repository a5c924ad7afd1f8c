"""What a line can hold."""

import json
from dataclasses import replace
from typing import NamedTuple

from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.relay.hooks import OtherRequest, RecordedResponse
from storage.records import Entry, Event

FORMAT = "runic-cassette"
VERSION = 1

RequestId = tuple[str, str, str, str, int, str, str]
"""Names one request. Lines are sorted by it, and then by turn."""


class EntryRecord(NamedTuple):
    """An answer that the cache keeps, with the miss that paid for it."""

    entry: Entry
    miss: Event | None


class ReplyRecord(NamedTuple):
    """A reply that the cache would not keep, and which repeat of its request got it, from 0."""

    asked: Entry | OtherRequest
    turn: int
    response: RecordedResponse


Record = EntryRecord | ReplyRecord


def request_id(asked: Entry | OtherRequest) -> RequestId:
    if isinstance(asked, OtherRequest):
        return "other", asked.path, asked.method, asked.query, 0, asked.body_sha256, ""
    labels = asked.labels
    return "decision", labels.intent, asked.signature, labels.session, asked.sample, asked.context, asked.form


def place_of(record: Record) -> tuple[RequestId, int]:
    if isinstance(record, EntryRecord):
        return request_id(record.entry), -1
    return request_id(record.asked), record.turn


def context_of(entry: Entry) -> Json:
    context: Json = json.loads(entry.context)
    return context


def with_context(entry: Entry, context: Json) -> Entry:
    return replace(entry, context=canonical(context).decode())
