"""Describes what a request got, in the form in which it is booked."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from proxy import limits
from proxy.cache.records import Answer, new_event
from proxy.cache.response import CachedResponse
from proxy.decision.credentials import withhold_secrets
from proxy.decision.decision import Decision
from proxy.decision.scope import Caller
from proxy.dialects.jsontext import as_object, as_text, load_object
from proxy.errors import RefusalError
from proxy.http.replies import error_body
from proxy.http.upstream import wait_asked_s
from proxy.observe.activity import Failure
from storage.records import EntryRef, Event

JSON = "application/json"
CALLER_LEFT = 499
MAX_MESSAGE_CHARS = 300


class Reply(Struct):
    """A reply as its caller gets it, with all that it adds to the store."""

    status: int
    content_type: str
    body: bytes | None
    """None if there was none, or it was too large to keep."""
    broken: bool = False
    """Whether it stopped short of its end."""
    result: str | None = None
    """What the log and the metrics call it, as in `Report`. None leaves it out of both."""
    event: Event | None = None
    sources: Sequence[EntryRef] = ()
    """The entries that hold it. There are none unless it is a good answer in the store."""
    differences: str = ""
    """For a hit under rules: the hidden values in which the request differs from the stored one."""
    answers: Sequence[Answer] = ()
    """The answers to store."""
    reason: str | None = None
    """Why it was not a hit."""
    refusal: RefusalError | None = None
    """Set if Runic wrote it, and not the upstream."""
    failure: Failure | None = None
    partial: bool = False
    """True for the call that brought some of a request's vectors. The request's own reply follows."""
    booked: Event | None = None
    """For that reply: the call's miss, which is already committed."""

    @property
    def keys(self) -> list[bytes]:
        return [source.key for source in self.sources]

    @classmethod
    def of_hit(cls, decision: Decision, stored: CachedResponse, *, in_store: bool) -> "Reply":
        """Make the reply for a stored answer. One from a cassette is not `in_store`, and nor is its miss."""
        entry = stored.entry
        hit = new_event(decision, entry.usage, entry.upstream_ms, entry.miss_id if in_store else None)
        hit.signature, hit.renamed, hit.masked = entry.signature, stored.renamed, stored.masked
        reply = cls(200, stored.content_type, stored.body, False, "hit", hit)
        if decision.labels.run_id:
            reply.sources, reply.differences = (entry.ref,) if in_store else (), stored.differences
        return reply

    @classmethod
    def of_refusal(cls, refusal: RefusalError, path: str) -> "Reply":
        return cls(refusal.status, JSON, error_body(refusal, path), refusal=refusal)

    def describe_failure(
        self,
        caller: Caller | None,
        passed: Mapping[str, str],
        secrets: Sequence[bytes] = (),
        team_key: str | None = None,
    ) -> None:
        """Note what an error reply says, for the list of failures. `passed` are its headers."""
        secrets = [*secrets, team_key.encode()] if team_key else secrets
        body = withhold_secrets((self.body or b"")[: limits.INLINE_WORK_BYTES], JSON, secrets)
        error = as_object(load_object(body)).get("error")
        message = as_text(error) or as_text(as_object(error).get("message"))
        shown = message[:MAX_MESSAGE_CHARS].encode(errors="replace").decode()
        self.failure = Failure(caller, shown, wait_asked_s(passed), team_key is not None)
