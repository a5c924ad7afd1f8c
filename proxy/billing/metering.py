"""Signs a relayed request and reads its reply's usage as they stream past, at any size."""

import contextlib
import hashlib
import json
from typing import NamedTuple

from msgspec.structs import replace

from proxy.billing.jobs import JOB_MEMBERS
from proxy.decision.controls import Controls
from proxy.decision.decision import Decision, Target, decide
from proxy.decision.scope import Caller
from proxy.dialects import DIALECTS, Dialect
from proxy.dialects.jsontext import Skimmer
from proxy.dialects.reader import BodyFormat
from proxy.dialects.request_body import FormSkimmer, boundary_of
from proxy.errors import RefusalError
from proxy.limits import INLINE_WORK_BYTES, MAX_ENTRY_BYTES
from storage.records import Outcome, Usage

_KEPT_FIELDS = ("model", "response_format")


class MeteredReply(NamedTuple):
    usage: Usage
    generation_id: str | None
    judged: Outcome | None
    """None if the API is not known, or the reply was JSON that was too large to keep."""


class UsageMeter:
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

    def finish(self, decision: Decision, cut: Outcome | None) -> MeteredReply:
        """`cut` is why the reply stopped short, if it did."""
        verdict = self.reader.finish(decision.traits, limit_in_signature=decision.limit_in_signature)
        usage, cut = verdict.usage, None if self.ended else cut
        if cut and self.reader.format is BodyFormat.STREAM and not self.reader.finished:
            usage = usage._replace(tokens_known=False, cost_known=False)  # It may be a running count.
        judged = verdict.outcome if self._judges and self._size <= self._most_bytes else None
        too_large = Outcome.TOO_LARGE if self._size > MAX_ENTRY_BYTES else None
        return MeteredReply(usage, verdict.generation_id, cut or too_large or judged)


class RequestDigest:
    """Signs a request whose body is relayed as it arrives.

    A small body is kept, and gets the signature that it would have if it were cached. Of a larger one
    only a hash and a few fields are kept, and they stand for its params.
    """

    def __init__(self, target: Target, controls: Controls, caller: Caller) -> None:
        self._target, self._controls, self._caller = target, controls, caller
        self._body: bytearray | None = bytearray()
        self._hash = hashlib.sha256()
        boundary = boundary_of(target.content_type)
        self._skimmer = FormSkimmer(boundary, *_KEPT_FIELDS) if boundary else Skimmer(*_KEPT_FIELDS)

    def feed(self, chunk: bytes) -> None:
        if self._body is not None and len(self._body) + len(chunk) <= INLINE_WORK_BYTES:
            self._body += chunk
        else:
            self._body = None
        self._hash.update(chunk)
        self._skimmer.feed(chunk)

    def decide(self) -> Decision:
        """Make the decision from what has been sent so far."""
        body, self._body = self._body, None
        if body is not None:
            with contextlib.suppress(RefusalError):  # What Runic cannot read is for the upstream to judge.
                return decide(bytes(body), self._target, self._controls, self._caller)[0]
        fields = {name: value for name, value in self._skimmer.members.items() if isinstance(value, str)}
        outline = json.dumps(fields | {"sha256": self._hash.hexdigest()}).encode()
        decision, _ = decide(outline, replace(self._target, content_type=""), self._controls, self._caller)
        return replace(decision, traits=replace(decision.traits, stream=None))
