"""A stored answer, made ready to send."""

from proxy.decision.decision import PLAIN, Decision, converts
from proxy.dialects import DIALECTS
from proxy.keeping.shelf import Shelf
from proxy.offload import sized
from proxy.relay.hit_reply import entry_headers
from proxy.units import now_ms
from storage.ids import new_id
from storage.records import Entry, Event

OVERHEAD_BYTES = 1500
"""What a hot entry's objects take besides its text."""


class Replay:
    __slots__ = ("body", "content_type", "created_ms", "head", "miss_id", "size", "upstream_ms", "usage")

    def __init__(self, entry: Entry, content_type: str, body: bytes) -> None:
        self.body = body
        self.created_ms = entry.created_ms
        self.miss_id = entry.miss_id
        self.usage = entry.usage
        self.upstream_ms = entry.upstream_ms
        self.size = len(body) + OVERHEAD_BYTES
        self.content_type = content_type
        self.head = entry_headers(entry, content_type, len(body))

    def hit(self, decision: Decision, now: int) -> Event:
        """The event for serving it: the caller's labels, and the numbers of its miss."""
        return Event(
            new_id(now), now, decision.signature, decision.labels, self.usage, self.upstream_ms, self.miss_id
        )


def young_enough(created_ms: int, max_age_ms: int | None) -> bool:
    return max_age_ms is None or max(0, now_ms() - created_ms) < max_age_ms


class Search:
    """One request's look for a stored answer."""

    def __init__(self, shelf: Shelf[Replay], decision: Decision, max_age_ms: int | None, zero: bool) -> None:
        self._shelf = shelf
        self._decision = decision
        self._max_age_ms = max_age_ms
        self._zero = zero
        self.saw_too_old = False

    async def run(self) -> Replay | None:
        return await self._shelf.load(self._decision.key, (self._decision.form, self._zero), self._choose)

    async def _choose(self, entries: list[Entry]) -> Replay | None:
        form = self._decision.form
        fitting = [entry for entry in entries if entry.form == form]
        fitting += [entry for entry in entries if converts(entry.form, form)]
        for entry in fitting:
            if entry.form == form and not self._zero:
                replay: Replay | None = Replay(entry, entry.content_type, entry.body)
            else:
                replay = await sized(len(entry.body), self._reshape, entry)
            if replay is not None:
                if young_enough(entry.created_ms, self._max_age_ms):
                    return replay
                self.saw_too_old = True
        return None

    def _reshape(self, entry: Entry) -> Replay | None:
        dialect, form = DIALECTS[self._decision.labels.route], self._decision.form
        content_type, body = entry.content_type, entry.body
        if entry.form != form:
            converted = dialect.convert(body, content_type, to_stream=form != PLAIN)
            if converted is None:
                return None
            content_type, body = "application/json" if form == PLAIN else "text/event-stream", converted
        return Replay(entry, content_type, dialect.zero_usage(body, content_type) if self._zero else body)
