"""Explanations in words. All that comes from a request is made printable."""

import json
from itertools import islice
from typing import Any

from proxy.decision.policy import Reason
from proxy.decision.rules.pointers import pointer_to
from proxy.explain.comparing.changes import SHOWN_CHARS, changes, cut, excerpt
from proxy.explain.explanation import Explanation, Finding
from proxy.explain.requests.corpus import Extent
from proxy.explain.requests.values import ABSENT, Difference, text_of
from proxy.util.units import counted, printable

SHORT_SIGNATURE_DIGITS = 12
DIFFERENCES_IN_A_LINE = 3
SHOWN_CHANGES = 3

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


def short(signature: str) -> str:
    return signature[:SHORT_SIGNATURE_DIGITS]


def _shown(value: Any) -> str:
    return "absent" if value is ABSENT else printable(cut(text_of(value).decode()))


def sides(difference: Difference) -> tuple[str, str]:
    """The stored and the sent value, as JSON. Long texts are cut down to what differs."""
    _, old, new = difference
    if not (isinstance(old, str) and isinstance(new, str)):
        return _shown(old), _shown(new)
    if max(len(old), len(new)) > SHOWN_CHARS // 2:
        found = list(islice(changes(old, new), SHOWN_CHANGES))
        old, new = excerpt(old, [each.stored for each in found]), excerpt(new, [each.sent for each in found])
    return printable(json.dumps(old, ensure_ascii=False)), printable(json.dumps(new, ensure_ascii=False))


def named(explanation: Explanation) -> tuple[list[tuple[str, Difference]], list[tuple[str, Difference]]]:
    """The differences in the params, each with its path, and the others, each with what it is."""
    return (
        [(printable(cut(pointer_to(d.steps))), d) for d in explanation.differences],
        [(str(d.steps[0]), d) for d in explanation.other],
    )


def lead_in(explanation: Explanation) -> str:
    """The words before the list of what differs from the nearest entry."""
    nearest = explanation.nearest or ""
    if explanation.differences:
        return f"The nearest entry, {short(nearest)}, differs in"
    which = "An entry" if nearest == explanation.sent.signature else f"The entry {short(nearest)}"
    return f"{which} has the same params, but differs in"


def _nothing_near(explanation: Explanation) -> str:
    sent = explanation.sent
    stored = "was stored before it" if sent.position or sent.miss_id else "is stored"
    if explanation.extent.searched:
        return f"It is a new request: nothing like it {stored}."
    whose = "by this access token" if sent.labels.caller else "in this scope"
    return f'Nothing {stored} for the intent "{printable(sent.labels.intent)}" {whose}.'


def verdict(explanation: Explanation) -> str:
    """The reason, as a sentence."""
    if cause := CAUSES.get(explanation.reason):
        return cause
    if explanation.parted_at:
        return f"It is a later turn of a conversation that first missed at {short(explanation.parted_at)}."
    if explanation.earlier_outcome:
        return f"The same request came before, but its answer was not stored ({explanation.earlier_outcome})."
    if explanation.reason is Finding.NEW:
        return _nothing_near(explanation)
    if count := len(explanation.differences) + explanation.left_out:
        return f"{lead_in(explanation)} {counted(count, 'place')}."
    if explanation.other:
        return f"{lead_in(explanation)} {', '.join(name for name, _ in named(explanation)[1])}."
    return "A matching entry is stored now."


def caveats(extent: Extent) -> list[str]:
    newest = counted(extent.searched, "entry", "entries")
    said = {
        f"The search stopped early, after the newest {newest}.": extent.stopped_early,
        "Entries stored with --no-keep-params cannot be compared.": extent.params_missing,
    }
    return [sentence for sentence, applies in said.items() if applies]


def one_line(explanation: Explanation) -> str:
    paths, other = named(explanation)
    listed = paths[:DIFFERENCES_IN_A_LINE] + other[:DIFFERENCES_IN_A_LINE]
    parts = ["{}: stored {}, sent {}".format(name, *sides(difference)) for name, difference in listed]
    if more := len(paths) + explanation.left_out + len(other) - len(listed):
        parts.append(f"and {more:,} more")
    sentences = [] if parts and explanation.reason is not Finding.NEW else [verdict(explanation)]
    if parts:
        sentences.append(f"{lead_in(explanation)} {'; '.join(parts)}.")
    return " ".join([*sentences, *caveats(explanation.extent)])
