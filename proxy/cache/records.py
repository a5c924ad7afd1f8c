"""Makes the ledger's event and the store's entry for a request."""

from time import time_ns

from msgspec import Struct

from proxy.decision.decision import Decision
from storage.ids import new_id
from storage.records import Entry, Event, Share, Usage


def new_event(decision: Decision, usage: Usage, upstream_ms: int = 0, miss_id: bytes | None = None) -> Event:
    """Make an event for this moment. It is a hit unless it is given an outcome."""
    now = time_ns() // 1_000_000
    return Event(new_id(now), now, decision.signature, decision.labels, usage, upstream_ms, miss_id)


class Answer(Struct, frozen=True):
    """A good answer, to be stored."""

    decision: Decision
    content_type: str
    body: bytes
    params: bytes
    order: int
    replaces: bool
    generation_id: str | None = None
    share: Share | None = None

    def entry(self, miss: Event, answers: int, *, keep_params: bool) -> Entry:
        """Make its entry, as one of so many that the miss paid for."""
        decision = self.decision
        entry = decision.entry(
            self.content_type, self.body, miss.timestamp_ms, self.params if keep_params else None
        )
        entry.generation_id, entry.miss_id = self.generation_id, miss.id
        entry.usage, entry.upstream_ms = miss.usage, miss.upstream_ms
        entry.write_order, entry.replaces = self.order, self.replaces
        entry.share, entry.batch_inputs = self.share, 0 if self.share is None else answers
        return entry
