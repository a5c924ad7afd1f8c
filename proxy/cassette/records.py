"""What a line can hold."""

import json
from dataclasses import replace
from typing import NamedTuple

from proxy.decision.parsing import JsonObject
from proxy.decision.signature import canonical
from proxy.relay.tape import OtherRequest, Take
from storage.records import Entry, Event

FORMAT = "runic-cassette"
VERSION = 1

Slot = tuple[str, str, str, str, int, str, str]
"""Names one request. Lines are sorted by it, and then by turn."""


class Stored(NamedTuple):
    """An answer that the cache keeps, with the miss that paid for it."""

    entry: Entry
    miss: Event | None


class Kept(NamedTuple):
    """A reply that the cache would not keep, and which repeat of its request got it, from 0."""

    asked: Entry | OtherRequest
    turn: int
    take: Take


Record = Stored | Kept


def slot_of(asked: Entry | OtherRequest) -> Slot:
    if isinstance(asked, OtherRequest):
        return "other", asked.path, asked.method, asked.query, 0, asked.body_sha256, ""
    labels = asked.labels
    return "decision", labels.intent, asked.signature, labels.session, asked.sample, asked.context, asked.form


def place_of(record: Record) -> tuple[Slot, int]:
    if isinstance(record, Stored):
        return slot_of(record.entry), -1
    return slot_of(record.asked), record.turn


def context_of(entry: Entry) -> JsonObject:
    context: JsonObject = json.loads(entry.context)
    return context


def with_context(entry: Entry, context: JsonObject) -> Entry:
    return replace(entry, context=canonical(context).decode())
