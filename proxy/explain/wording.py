"""Writes comparisons and explanations as sentences and as JSON. Text from a request is made printable."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import orjson

from proxy.decision.policy import Reason
from proxy.decision.rules.pointers import pointer_to
from proxy.explain.differences import ABSENT, Change, Difference, Span, dump_exact, find_changes
from proxy.explain.explainer import Explanation, Finding
from proxy.explain.kept_requests import SearchExtent
from proxy.explain.offers import Offer, flags_of
from proxy.explain.rule_search import Comparison
from proxy.util.offload import with_rests
from proxy.util.units import counted, printable

SHORT_SIGNATURE_DIGITS = 12
CONTEXT_CHARS = 30
SHOWN_CHARS = 160
DIFFERENCES_IN_A_LINE = 3
SHOWN_CHANGES = 8
LISTED_CHANGES = 20
LISTED_DIFFERENCES = 100

CAUSES: dict[Finding | Reason, str] = {
    Reason.REFRESH: "The request asked for a refresh, so no stored answer counted.",
    Reason.TOO_OLD: "The stored answer is older than the request's maximum age.",
    Reason.OFF: "The request turned the cache off.",
    Reason.NO_INTENT: "It has no X-Runic-Intent, and this proxy caches only requests that have one.",
    Reason.SIDE_EFFECTS: "It uses server tools that act, and such requests are never cached.",
    Reason.MEDIA: "It asks for media, which this proxy was not told to cache.",
    Reason.RELAYED: "Its route is relayed, and never cached.",
    Reason.NAMES: "The stored answer could not be rewritten whole with this request's names.",
    Finding.REPLACED: "The request asked for a refresh, or the stored answer was past its maximum age.",
    Finding.BYPASSED: "The request bypassed the cache.",
    Finding.DELETED: "An answer to the same request had been stored, and was deleted or pruned.",
    Finding.CONTINUED: "It takes a stored conversation further than any run had gone.",
    Finding.NEW_INPUTS: "Some of its inputs had no stored vector, and only those were paid for.",
    Finding.UNKNOWN: "Its request, or an earlier one, is not stored, so they cannot be compared.",
}


def short_signature(signature: str) -> str:
    return signature[:SHORT_SIGNATURE_DIGITS]


def shorten(text: str, most: int = SHOWN_CHARS) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-most // 3 :]}"


def _excerpt(text: str, spans: Iterable[Span]) -> str:
    """Cut a text down to these spans and a little around them."""
    pieces, shown_to = [], 0
    for first, last in spans:
        start, end = max(shown_to, first - CONTEXT_CHARS), min(len(text), last + CONTEXT_CHARS)
        first = max(first, start)
        pieces += [
            "…" * (start > shown_to),
            text[start:first],
            shorten(text[first:last]),
            text[max(first, last) : end],
        ]
        shown_to = end
    return "".join(pieces) + "…" * (shown_to < len(text))


def _format_value(value: Any) -> str:
    return "absent" if value is ABSENT else printable(shorten(dump_exact(value).decode()))


def format_sides(difference: Difference) -> tuple[str, str]:
    """Write both values as JSON. Long texts are cut down to what differs, volatile values last."""
    _, old, new = difference
    if not (isinstance(old, str) and isinstance(new, str)):
        return _format_value(old), _format_value(new)
    if max(len(old), len(new)) > SHOWN_CHARS // 2:
        found = sorted(find_changes(old, new), key=lambda change: change.volatile is not None)[:SHOWN_CHANGES]
        old, new = (
            _excerpt(old, sorted(c.stored for c in found)),
            _excerpt(new, sorted(c.sent for c in found)),
        )
    return printable(json.dumps(old, ensure_ascii=False)), printable(json.dumps(new, ensure_ascii=False))


def _labelled_differences(found: Comparison) -> list[tuple[str, Difference]]:
    """Name the differences in the params by their paths. Those that no rule would hide come first."""
    real = {difference.steps for difference in found.unexplained}
    ordered = sorted(found.differences, key=lambda difference: difference.steps not in real)
    return [(printable(shorten(pointer_to(each.steps))), each) for each in ordered[:LISTED_DIFFERENCES]]


def _labelled_others(found: Comparison) -> list[tuple[str, Difference]]:
    return [(str(each.steps[0]), each) for each in found.other]


def difference_lines(
    found: Comparison, most: int = LISTED_DIFFERENCES, sides: Sequence[str] = ("stored", "sent")
) -> Iterator[str]:
    for name, difference in _labelled_differences(found)[:most] + _labelled_others(found):
        yield name
        yield from (f"  {side:8}{text}" for side, text in zip(sides, format_sides(difference), strict=True))
    if (more := len(found.differences) - most) > 0:
        yield f"And {counted(more, 'more path')}."


def describe_offer(offer: Offer) -> str:
    stored, sent = (shorten(value) or "absent" for value in (offer.stored, offer.sent))
    return printable(f"{offer.what}: {stored} → {sent}")


def conclusion_lines(found: Comparison) -> list[str]:
    """Say which volatile values changed, whether anything else did, and what to do about it."""
    values = [
        f"{kind} ({shorten(old, 60)} → {shorten(new, 60)})"
        for kind, old, new in found.values[:LISTED_CHANGES]
    ]
    more = len(found.values) - len(values)
    sentences = [f"Changed: {', '.join(values)}{f' and {more:,} more' * bool(more)}."] * bool(values)
    if forgotten := [offer for offer in found.offers if offer.forgotten]:
        sentences.append(f"The stored request was made with {flags_of(forgotten)}, and this one was not.")
    if found.objection:
        sentences.append(f"The stored answer cannot serve under a rule: {found.objection}.")
    elif found.would_hit and found.offers != forgotten:
        sentences.append(f"It would hit with {flags_of(found.offers)}.")
    if values and not (found.only_values_changed or found.would_hit):
        sentences.append("Other text differs too, which no rule should hide.")
    elif values and not found.other and found.offers != (forgotten or None):
        sentences.append("If those values do not matter, `runic learn -- COMMAND` writes the rules.")
    return list(map(printable, sentences))


def describe_nearest(explanation: Explanation) -> str:
    """Write the words before the list of what differs from the nearest entry."""
    nearest = explanation.nearest or ""
    if explanation.comparison.differences:
        return f"The nearest entry, {short_signature(nearest)}, differs in"
    which = "An entry" if nearest == explanation.sent.signature else f"The entry {short_signature(nearest)}"
    return f"{which} has the same params, but differs in"


def _describe_new(explanation: Explanation) -> str:
    sent = explanation.sent
    stored = "was stored before it" if sent.position or sent.miss_id else "is stored"
    if explanation.extent.searched:
        return f"It is a new request: nothing like it {stored}."
    whose = "by this access token" if sent.labels.caller else "in this scope"
    return f'Nothing {stored} for the intent "{printable(sent.labels.intent)}" {whose}.'


def describe_reason(explanation: Explanation) -> str:
    found = explanation.comparison
    if cause := CAUSES.get(explanation.reason):
        return cause
    if explanation.parted_at:
        first = short_signature(explanation.parted_at)
        return f"It is a later turn of a conversation that first missed at {first}."
    if explanation.earlier_outcome:
        return f"The same request came before, but its answer was not stored ({explanation.earlier_outcome})."
    if explanation.reason is Finding.NEW:
        return _describe_new(explanation)
    if found.differences:
        places = f"{describe_nearest(explanation)} {counted(len(found.differences), 'place')}."
        return " ".join([places, *conclusion_lines(found)])
    if found.other:
        return f"{describe_nearest(explanation)} {', '.join(name for name, _ in _labelled_others(found))}."
    return " ".join(conclusion_lines(found)) or "A matching entry is stored now."


def caveat_lines(extent: SearchExtent) -> list[str]:
    newest = counted(extent.searched, "entry", "entries")
    said = {
        f"The search stopped early, after the newest {newest}.": extent.stopped_early,
        "Entries stored with --no-keep-params cannot be compared.": extent.params_missing,
    }
    return [sentence for sentence, applies in said.items() if applies]


def describe_in_one_line(explanation: Explanation) -> str:
    found = explanation.comparison
    listed = (
        _labelled_differences(found)[:DIFFERENCES_IN_A_LINE] + _labelled_others(found)[:DIFFERENCES_IN_A_LINE]
    )
    parts = ["{}: stored {}, sent {}".format(name, *format_sides(difference)) for name, difference in listed]
    if more := len(found.differences) + len(found.other) - len(listed):
        parts.append(f"and {more:,} more")
    sentences = [] if parts and explanation.reason is not Finding.NEW else [describe_reason(explanation)]
    if parts:
        sentences += [f"{describe_nearest(explanation)} {'; '.join(parts)}.", *conclusion_lines(found)]
    return " ".join([*sentences, *caveat_lines(explanation.extent)])


def changes_in_context(old: str, new: str, found: Sequence[Change]) -> Iterator[dict[str, str]]:
    """Yield each change as text, with what both sides have before and after it."""
    starts, ends = [change.stored[0] for change in found], [change.stored[1] for change in found]
    for change, earliest, latest in zip(found, (0, *ends), (*starts[1:], len(old)), strict=False):
        start, end = change.stored
        first, last = max(earliest, start - CONTEXT_CHARS), min(latest, end + CONTEXT_CHARS)
        yield {
            "before": "…" * (first > 0) + old[first:start],
            "stored": shorten(old[start:end]),
            "sent": shorten(new[slice(*change.sent)]),
            "after": old[end:last] + "…" * (last < len(old)),
        }


def _fragment(value: Any) -> orjson.Fragment:
    return orjson.Fragment(dump_exact(value))


def _sides_json(difference: Difference) -> dict[str, orjson.Fragment]:
    """Write both values. One that is absent has no key, which tells it from null."""
    values = {"stored": difference.stored, "sent": difference.sent}
    return {name: _fragment(value) for name, value in values.items() if value is not ABSENT}


def _edits_json(listed: list[Difference]) -> Iterator[dict[str, Any]]:
    for steps, old, new in listed:
        if isinstance(old, str) and isinstance(new, str):
            found = list(with_rests(find_changes(old, new)))
            shown = list(islice(changes_in_context(old, new, found), LISTED_CHANGES))
            path = _fragment(pointer_to(steps))
            yield {"path": path, "changes": _fragment(shown), "changesLeftOut": len(found) - len(shown)}


def comparison_json(found: Comparison) -> dict[str, Any]:
    listed = found.differences[:LISTED_DIFFERENCES]
    return {
        "differences": [{"path": _fragment(pointer_to(each.steps)), **_sides_json(each)} for each in listed],
        "differencesLeftOut": len(found.differences) - len(listed),
        "other": [{"what": each.steps[0], **_sides_json(each)} for each in found.other],
        "edits": list(_edits_json(listed)),
    }


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    return {
        "nearest": explanation.nearest,
        **comparison_json(explanation.comparison),
        **explanation.extent.json(),
        "reason": explanation.reason.value,
        "message": describe_reason(explanation),
        "partedAt": explanation.parted_at,
        "rule": explanation.rule and explanation.rule.json(),
    }
