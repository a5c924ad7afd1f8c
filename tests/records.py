"""Events and entries for tests that fill a store directly."""

import hashlib
from dataclasses import replace

from storage.ids import new_id
from storage.packing import pack
from storage.records import Entry, Event, Labels, Outcome, Share, Usage

NOW_MS = 1_800_000_000_000
LABELS = Labels("key:a", "summarize", "acme/small", "default", "chat/completions")


def signature(name):
    return hashlib.sha256(str(name).encode()).hexdigest()


def miss(name="q", *, tokens=10, cost=500, at=NOW_MS, outcome=Outcome.STORED, known=True, **labels):
    usage = Usage(tokens, cost, known, known)
    return Event(
        new_id(at), at, signature(name), LABELS._replace(**labels), usage, 40, None, outcome, "gen-1"
    )


def hit(original, *, at=NOW_MS, **labels):
    return replace(
        original,
        id=new_id(at),
        timestamp_ms=at,
        labels=original.labels._replace(**labels),
        miss_id=original.id,
        outcome=None,
        reason=None,
        judged=None,
        job=None,
        inputs_reused=0,
        apportioned=Share(),
    )


def settlement(original, *, tokens=10, cost=500):
    return original.settlement(new_id(NOW_MS), Usage(tokens, cost, True, True))


def entry(original, **changes):
    fields = {
        "labels": original.labels,
        "signature": original.signature,
        "sample": 0,
        "context": "{}",
        "form": "plain",
        "content_type": "application/json",
        "body": b'{"answer":42}',
        "created_ms": original.timestamp_ms,
        "generation_id": original.generation_id,
        "miss_id": original.id,
        "params": pack(b'{"q":1}'),
    }
    return Entry(**fields | changes)
