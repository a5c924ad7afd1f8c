"""Signs a request whose body is relayed as it arrives, for the ledger."""

import contextlib
import hashlib
import json

from proxy.decision.controls import Controls
from proxy.decision.decision import Decision, Target, decide
from proxy.decision.scope import Caller
from proxy.dialects.jsontext import Skimmer
from proxy.dialects.request_body import FormSkimmer, boundary_of
from proxy.errors import RefusalError
from proxy.limits import INLINE_WORK_BYTES

_TELLING_FIELDS = ("model", "response_format")


class RequestDigest:
    """A small body is kept, and gets the signature that it would have if it were cached.

    Of a larger one only a hash and a few fields are kept, and they stand for its params.
    """

    def __init__(self, target: Target, controls: Controls, caller: Caller) -> None:
        self._target, self._controls, self._caller = target, controls, caller
        self._body: bytearray | None = bytearray()
        self._hash = hashlib.sha256()
        boundary = boundary_of(target.content_type)
        self._skimmer = FormSkimmer(boundary, *_TELLING_FIELDS) if boundary else Skimmer(*_TELLING_FIELDS)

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
        decision, _ = decide(outline, self._target._replace(content_type=""), self._controls, self._caller)
        return decision._replace(traits=decision.traits._replace(stream=None))
