"""Explanations in words. All that comes from a request is made printable."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

from proxy.decision.pointers import pointer_to
from proxy.explain.nearest import Explanation
from proxy.explain.search import Extent
from proxy.explain.values import ABSENT, Difference, shared_ends, text_of
from proxy.util.units import printable

SHORT_SIGNATURE_DIGITS = 12
DIFFERENCES_IN_A_LINE = 3
SHOWN_CHARS = 160
CONTEXT_CHARS = 30
SHOWN_EDITS = 3
ALIGNED_CHARS = 20_000
_WORD = re.compile(r"\S{1,20}\s*|\s+")

Span = tuple[int, int]


def counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def cut(text: str, most: int = SHOWN_CHARS) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-most // 3 :]}"


def _edits(old: str, new: str) -> list[tuple[Span, Span]]:
    """Where the texts differ. Edits far apart are found one by one, to leave out what lies between."""
    head, tail = shared_ends(old, new)
    whole = (head, len(old) - tail), (head, len(new) - tail)
    middles = old[slice(*whole[0])], new[slice(*whole[1])]
    if not SHOWN_CHARS < max(map(len, middles)) <= ALIGNED_CHARS:
        return [whole]
    words = [_WORD.findall(middle) for middle in middles]

    def span(side: int, first: int, last: int) -> Span:
        return head + sum(map(len, words[side][:first])), head + sum(map(len, words[side][:last]))

    groups = list(SequenceMatcher(None, words[0], words[1]).get_grouped_opcodes(CONTEXT_CHARS // 3))
    changes = [[change for change in group if change[0] != "equal"] for group in groups]
    return [(span(0, run[0][1], run[-1][2]), span(1, run[0][3], run[-1][4])) for run in changes]


def _excerpt(text: str, spans: list[Span]) -> str:
    pieces, shown_to = [], 0
    for first, last in spans:
        start, end = max(shown_to, first - CONTEXT_CHARS), min(len(text), last + CONTEXT_CHARS)
        first = max(first, start)
        pieces += [
            "…" * (start > shown_to),
            text[start:first],
            cut(text[first:last]),
            text[max(first, last) : end],
        ]
        shown_to = end
    return "".join(pieces) + "…" * (shown_to < len(text))


def _shown(value: Any) -> str:
    return "absent" if value is ABSENT else printable(cut(text_of(value).decode()))


def sides(difference: Difference) -> tuple[str, str]:
    """The stored and the sent value, as JSON. Long texts are cut down to what differs."""
    _, old, new = difference
    if not (isinstance(old, str) and isinstance(new, str)):
        return _shown(old), _shown(new)
    if max(len(old), len(new)) > SHOWN_CHARS // 2:
        edits = _edits(old, new)[:SHOWN_EDITS]
        old, new = _excerpt(old, [edit[0] for edit in edits]), _excerpt(new, [edit[1] for edit in edits])
    return printable(json.dumps(old, ensure_ascii=False)), printable(json.dumps(new, ensure_ascii=False))


def named(explanation: Explanation) -> tuple[list[tuple[str, Difference]], list[tuple[str, Difference]]]:
    """The differences in the params, each with its path, and the others, each with what it is."""
    return (
        [(printable(cut(pointer_to(d.steps))), d) for d in explanation.differences],
        [(str(d.steps[0]), d) for d in explanation.other],
    )


def verdict(explanation: Explanation) -> str:
    """A sentence; or, if anything differs, the words that lead up to the list."""
    nearest, sent = explanation.nearest, explanation.sent
    if nearest is None:
        if explanation.extent.params_missing:
            return "There is nothing to compare."
        stored = "was stored before it" if sent.position else "is stored"
        whose = "by this access token" if sent.labels.caller else "in this scope"
        return f'Nothing {stored} for the intent "{printable(sent.labels.intent)}" {whose}.'
    if explanation.differences:
        return f"The nearest entry, {nearest[:SHORT_SIGNATURE_DIGITS]}, differs in"
    if explanation.other:
        which = "An entry" if nearest == sent.signature else f"The entry {nearest[:SHORT_SIGNATURE_DIGITS]}"
        return f"{which} has the same params, but differs in"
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
    line = f"{verdict(explanation)} {'; '.join(parts)}." if parts else verdict(explanation)
    return " ".join([line, *caveats(explanation.extent)])
