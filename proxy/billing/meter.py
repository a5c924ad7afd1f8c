"""Reads the usage out of a relayed reply as it passes, whatever its API and its size."""

from typing import NamedTuple

from proxy.billing.figures import JOB_MEMBERS
from proxy.decision.decision import Decision
from proxy.dialects import DIALECTS, Dialect
from proxy.dialects.jsontext import Skimmer
from proxy.dialects.reader import BodyFormat
from proxy.limits import INLINE_WORK_BYTES, MAX_ENTRY_BYTES
from storage.records import Outcome, Usage


class Reading(NamedTuple):
    usage: Usage
    generation_id: str | None
    judged: Outcome | None
    """None if the API is not known, or the reply was JSON that was too large to keep."""


class Meter:
    """Wraps a dialect's reader, so that it keeps little and holds back nothing but the end of the reply."""

    def __init__(self, dialect: Dialect, content_type: str) -> None:
        self.reader = dialect.reader(content_type)
        self._judges = dialect.route in DIALECTS
        self._skimmer = Skimmer(*JOB_MEMBERS)
        self.members = self._skimmer.members
        """Those of a JSON reply that describe a job."""
        self._size = self._released = 0

    def feed(self, chunk: bytes) -> int:
        """Return how many of all the bytes so far may go out before the commit."""
        before, self._size = self._size, self._size + len(chunk)
        self._skimmer.feed(chunk)
        released = self.reader.feed(chunk)
        if before <= self._most_bytes < self._size:
            self.reader.overflow()
        if self.reader.format is BodyFormat.STREAM:
            return released
        if not self._skimmer.ended:
            self._released = self._size
        return self._released

    @property
    def _most_bytes(self) -> int:
        return INLINE_WORK_BYTES if self.reader.format is BodyFormat.JSON else MAX_ENTRY_BYTES

    @property
    def ended(self) -> bool:
        """Whether nothing that follows can add to the usage."""
        return self.reader.ended or self._skimmer.ended

    def finish(self, decision: Decision, cut: Outcome | None) -> Reading:
        """`cut` is why the reply stopped short, if it did."""
        verdict = self.reader.finish(decision.traits, limit_in_signature=decision.limit_in_signature)
        usage, cut = verdict.usage, None if self.ended else cut
        if cut and self.reader.format is BodyFormat.STREAM and not self.reader.finished:
            usage = usage._replace(tokens_known=False, cost_known=False)  # It may be a running count.
        judged = verdict.outcome if self._judges and self._size <= self._most_bytes else None
        too_large = Outcome.TOO_LARGE if self._size > MAX_ENTRY_BYTES else None
        return Reading(usage, verdict.generation_id, cut or too_large or judged)
