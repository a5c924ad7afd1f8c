"""A stored answer, made ready to send."""

from proxy.decision.decision import PLAIN, Decision, converts
from proxy.decision.policy import Plan, Reason
from proxy.dialects import DIALECTS
from proxy.http.prebuilt import entry_headers
from proxy.util.offload import offload_if_large
from proxy.util.units import now_ms
from storage.records import Entry

OVERHEAD_BYTES = 1500
"""What a hot entry's objects take besides its text."""


class CachedResponse:
    """An entry in the form that a request wants, with its headers laid out and its miss's numbers."""

    __slots__ = (
        "body",
        "content_type",
        "created_ms",
        "entry",
        "head",
        "miss_id",
        "renamed",
        "size",
        "upstream_ms",
        "usage",
    )

    def __init__(self, entry: Entry, content_type: str, body: bytes, renamed: bool = False) -> None:
        self.entry = entry
        self.body = body
        self.created_ms = entry.created_ms
        self.miss_id = entry.miss_id
        self.usage = entry.usage
        self.upstream_ms = entry.upstream_ms
        self.size = len(body) + (0 if body is entry.body else len(entry.body)) + OVERHEAD_BYTES
        self.content_type = content_type
        self.renamed = renamed
        self.head = entry_headers(entry, content_type, len(body), renamed)

    def with_body(self, body: bytes) -> "CachedResponse":
        return CachedResponse(self.entry, self.content_type, body, self.renamed)


def young_enough(created_ms: int, max_age_ms: int | None) -> bool:
    return max_age_ms is None or max(0, now_ms() - created_ms) < max_age_ms


async def choose(entries: list[Entry], decision: Decision, plan: Plan) -> CachedResponse | Reason:
    """The response that one key's entries give to a request, or why they give none."""
    form, reason = decision.form, Reason.NEW
    fitting = [entry for entry in entries if entry.form == form]
    fitting += [entry for entry in entries if entry.form != form and converts(entry.form, form)]
    for entry in fitting:
        if entry.form == form and entry.names == decision.names and not plan.zero_usage:
            response: CachedResponse | Reason = CachedResponse(entry, entry.content_type, entry.body)
        else:
            response = await offload_if_large(len(entry.body), _reshaped, entry, decision, plan)
        if isinstance(response, Reason):
            reason = response if reason is Reason.NEW else reason
        elif young_enough(entry.created_ms, plan.max_age_ms):
            return response
        else:
            reason = Reason.TOO_OLD
    return reason


def _reshaped(entry: Entry, decision: Decision, plan: Plan) -> CachedResponse | Reason:
    dialect, form = DIALECTS[decision.labels.route], decision.form
    content_type, body = entry.content_type, entry.body
    if entry.form != form:
        converted = dialect.convert(body, content_type, to_stream=form != PLAIN, lossy=plan.ban is not None)
        if converted is None:
            return Reason.NEW
        content_type, body = "application/json" if form == PLAIN else "text/event-stream", converted
    if renamed := entry.names != decision.names:
        if len(entry.names) != len(decision.names):
            return Reason.NAMES
        rewritten = dialect.rename(body, content_type, dict(zip(entry.names, decision.names, strict=True)))
        if rewritten is None:
            return Reason.NAMES
        body = rewritten
    if plan.zero_usage:
        body = dialect.zero_usage(body, content_type)
    return CachedResponse(entry, content_type, body, renamed)
