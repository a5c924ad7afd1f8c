"""Reads the usage out of a relayed reply as it passes, whatever its API and its size."""

from typing import NamedTuple

from proxy.billing.figures import JOB_MEMBERS
from proxy.decision.decision import Decision
from proxy.dialects import DIALECTS, Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects
from proxy.dialects.shape import Shape, Sniffer, labelled
from proxy.dialects.skimming import Skimmer
from proxy.dialects.tally import Tally, as_id
from proxy.dialects.usage import read_any_usage
from proxy.limits import INLINE_WORK_BYTES, KIB, MAX_ENTRY_BYTES
from storage.records import Outcome, Usage

MAX_HELD_BYTES = 64 * KIB


class _AnyTally(Tally):
    """Notes the id and the usage of a stream whose API is not known."""

    terminal_types = frozenset().union(*(dialect.tally.terminal_types for dialect in DIALECTS.values()))

    def read_body(self, body: Json) -> None:
        pass

    def read_event(self, kind: str, event: Json) -> None:
        for holder in (event, as_object(event.get("response")), as_object(event.get("message"))):
            self.note_id(holder)
            if usage := as_object(holder.get("usage")):
                self.usage |= {name: value for name, value in usage.items() if value is not None}
                self.usage_final = kind != "message_start"
        self.finished |= any(choice.get("finish_reason") for choice in as_objects(event.get("choices")))

    def read_usage(self) -> Usage:
        return read_any_usage(self.usage, final=self.usage_final)


def dialect_of(route: str) -> Dialect:
    """For a route that has none, one that reads only the usage."""
    return DIALECTS.get(route) or Dialect(route, _AnyTally)


class Reading(NamedTuple):
    """What a reply has shown."""

    usage: Usage
    generation_id: str | None
    judged: Outcome | None
    """None if its API is not known, or it was JSON that was too large to keep."""


class Meter:
    """A stream is read event by event. Of any other reply only the start is kept, and the rest is skimmed."""

    def __init__(self, route: str, content_type: str) -> None:
        self.shape = Shape.JSON if "json" in content_type.lower() else labelled(content_type)
        """As labelled, until its first bytes tell."""
        self.skimmer = Skimmer(*JOB_MEMBERS)
        self._judges = route in DIALECTS
        self._reader = dialect_of(route).reader(content_type)
        self._sniffer: Sniffer | None = Sniffer(content_type)
        self._size = 0

    def feed(self, chunk: bytes) -> int:
        """How many of the last bytes must wait, since they may be the start of the end."""
        if self._sniffer and (shape := self._sniffer.feed(chunk)):
            self.shape, self._sniffer = shape, None
        self.skimmer.feed(chunk)
        before, self._size = self._size, self._size + len(chunk)
        if self.shape is not Shape.STREAM:
            self._reader.feed(chunk[: max(0, INLINE_WORK_BYTES - before)])
            return 0
        if before <= MAX_ENTRY_BYTES < self._size:
            self._reader.overflow()
        return min(self._size - self._reader.feed(chunk), MAX_HELD_BYTES)

    @property
    def finished(self) -> bool:
        """A stream's output has finished. Its usage may be still to come."""
        return self._reader.finished

    @property
    def ended(self) -> bool:
        """Nothing that follows can add to the usage."""
        return self._reader.ended or self.skimmer.ended

    def finish(self, decision: Decision, cut: Outcome | None) -> Reading:
        """`cut` is why the reply is not whole."""
        judged: Outcome | None
        judged, usage, generation_id = self._reader.finish(
            decision.traits, limit_in_signature=decision.limit_in_signature
        )
        if self.shape is Shape.JSON:
            members = self.skimmer.members
            usage = read_any_usage(as_object(members.get("usage")), final=True)
            generation_id = as_id(members.get("id"))
        elif cut and not self.finished:  # What it has reported may be a running count.
            usage = usage._replace(tokens_known=False, cost_known=False)
        if not self._judges or (self.shape is Shape.JSON and self._size > INLINE_WORK_BYTES):
            judged = None
        too_large = Outcome.TOO_LARGE if self._size > MAX_ENTRY_BYTES else None
        return Reading(usage, generation_id, cut or too_large or judged)
