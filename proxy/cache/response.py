"""Makes a stored answer ready to send: in the form that a request wants, and checked against its rules."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from proxy.decision import follow_ups
from proxy.decision.decision import PLAIN, Decision, can_convert
from proxy.decision.matching import AdaptedAnswer, HiddenValues, UnsafeAnswerError, adapt_answer
from proxy.decision.policy import Plan, Reason
from proxy.dialects import DIALECTS
from proxy.http.prebuilt import entry_headers
from proxy.util.offload import offload_if_large
from proxy.util.units import now_ms
from storage.records import Alias, Entry

OVERHEAD_BYTES = 1500
"""What a hot entry's objects take besides its text."""


class CachedResponse(Struct, eq=False):
    """An entry's answer as one request is to get it. The fields after `body` are an `AdaptedAnswer`'s."""

    entry: Entry
    content_type: str
    body: bytes
    renamed: bool = False
    masked: bool = False
    differences: str = ""
    head: bytes = b""
    """Its headers, which are laid out when it is made or copied."""

    def __post_init__(self) -> None:
        self.head = entry_headers(self.entry, self.content_type, len(self.body), self.renamed, self.masked)

    @property
    def size(self) -> int:
        return len(self.body) + (0 if self.body is self.entry.body else len(self.entry.body)) + OVERHEAD_BYTES


def is_young_enough(entry: Entry, plan: Plan) -> bool:
    return plan.max_age_ms is None or max(0, now_ms() - entry.created_ms) < plan.max_age_ms


async def make_response(
    entries: Sequence[Entry], decision: Decision, plan: Plan, alias: Alias | None = None
) -> CachedResponse | Reason:
    """Make a response from the forms of one answer, or say why they give none.

    `alias` is what led to them, unless they were stored for exactly this request.
    """
    form, reason = decision.form, Reason.NEW
    if len(entries) > 1:
        entries = sorted(entries, key=lambda entry: entry.form != form)
    for entry in entries:
        if entry.form != form and not can_convert(entry.form, form):
            continue
        response: CachedResponse | Reason
        if entry.form == form and alias is None and not plan.zero_usage:
            response = CachedResponse(entry, entry.content_type, entry.body)
        else:
            response = await offload_if_large(len(entry.body), _reshape, entry, decision, plan, alias)
        if isinstance(response, Reason):
            reason = response if reason is Reason.NEW else reason
        elif is_young_enough(entry, plan) and (plan.ban or not entry.outdated):
            return response
        else:
            reason = Reason.TOO_OLD
    return reason


def _reshape(entry: Entry, decision: Decision, plan: Plan, alias: Alias | None) -> CachedResponse | Reason:
    dialect, form = DIALECTS[decision.labels.route], decision.form
    content_type, answer = entry.content_type, AdaptedAnswer(entry.body)
    if entry.form != form:
        converted = dialect.convert(entry.body, content_type, to_stream=form != PLAIN, lossy=bool(plan.ban))
        if converted is None:
            return Reason.NEW
        content_type = "application/json" if form == PLAIN else "text/event-stream"
        answer = AdaptedAnswer(converted)
    if alias:
        if alias.position != entry.position and entry.keyed_by_rules:
            return Reason.NEW  # In formats 1 and 2, each form under a key could be for other hidden text.
        stored = HiddenValues.parse(alias.hidden)
        try:
            answer = adapt_answer(dialect, answer.body, content_type, stored, decision.hidden)
        except UnsafeAnswerError:
            return Reason.NAMES
    body = dialect.zero_usage(answer.body, content_type) if plan.zero_usage else answer.body
    return CachedResponse(entry, content_type, body, answer.renamed, answer.masked, answer.differences)


async def suits_follow_ups(
    response: CachedResponse,
    alias: Alias,
    decision: Decision,
    find: Callable[[str], Awaitable[list[follow_ups.FollowUp]]],
) -> bool:
    """Tell whether every kept answer that continues this one, however far on, holds for the request too."""
    if not (response.differences and decision.labels.route == follow_ups.ROUTE):
        return True
    stored, chain, seen = HiddenValues.parse(alias.hidden), [response.entry], set()
    for entry in chain:  # The list grows as the chain is followed.
        response_id = await offload_if_large(len(entry.body), follow_ups.response_id_of, entry)
        for each in await find(response_id) if response_id and response_id not in seen else ():
            check = follow_ups.is_unaffected
            if not await offload_if_large(len(each.entry.body), check, each, stored, decision.hidden):
                return False
            chain.append(each.entry)
        seen.add(response_id)
    return True
