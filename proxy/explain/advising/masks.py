"""A mask for one change, if the words around it show that it is neither the question nor a result."""

import re
from typing import NamedTuple

from proxy.explain.advising.kinds import ID, KINDS, TEMPORARY_PATH, TIME, Kind, literal
from proxy.explain.advising.tips import Option
from proxy.explain.comparing.changes import Span
from proxy.explain.requests.conversation import Speaker
from proxy.util.rules import Rules

REACH_CHARS = 200
"""How far to each side of a change its line is read."""

_CLAUSE_BREAK = re.compile(rf"[.!?]\s|\\n|[,;(\[{{<|›。、\x00-\x08\x0a-\x1f]|\d|{TIME.pattern}", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+")
_LAST_WORDS = re.compile(r"(?:[^\W\d_]{1,20}+[\W_]{0,4}+){1,3}$")
_IN_A_QUESTION = re.compile(r"(?:[^.!。\])]|\.\S)*[?\uff1f]")
_FIRST_WORD = re.compile(r"Z?+[^\w‹]{0,4}(?!UTC\b)[^\W\d_]{1,20}")
_STAMP = re.compile(r"\d:\d\d:\d\d")
"""No person writes the seconds."""
_RANDOM_END = re.compile(r"(tmp\.?)(\w+)|([A-Za-z]+[-_.])((?=\w*(?:[a-z][\dA-Z]|\d[A-Za-z]))\w+)")


class _Found(NamedTuple):
    """A text of some kind, with what its line has before and after it."""

    before: str
    text: str
    after: str


def _around(pattern: str, text: str, change: Span) -> _Found | None:
    """The match that the change begins in. A word that changed may begin just before it."""
    start, end = change
    left, right = max(0, start - REACH_CHARS), start + REACH_CHARS
    for match in re.compile(pattern, re.ASCII).finditer(text, left, right):
        first, last = match.span(match.lastindex or 0)
        if first < max(end, start + 1) and start < last:
            return _Found(
                text[left:first].rpartition("\n")[2], text[first:last], text[last:right].partition("\n")[0]
            )
    return None


def _option(pattern: str, what: str, *, is_name: bool) -> Option:
    rules = Rules(rename=(pattern,)) if is_name else Rules(mask=(pattern,))
    return Option("--rename" if is_name else "--mask", pattern, what, rules, frozenset({pattern}))


def _is_incidental(kind: Kind, found: _Found, clause: str, speaker: Speaker) -> bool:
    if speaker is Speaker.USER and _IN_A_QUESTION.match(found.after):
        return False
    starts_a_line = not found.before.strip("[( ")
    if kind is TIME and _STAMP.search(found.text) and (starts_a_line or speaker is Speaker.SYSTEM):
        return True
    cues = {Speaker.USER: [kind.said], Speaker.TOOL: [kind.printed]}.get(speaker, [kind.said, kind.printed])
    return any(re.search(cue, " ".join(_WORD.findall(clause)).lower()) for cue in cues)


def _held_in_place(form: str, clause: str, after: str) -> str | None:
    """By the words before it, or else by the one after."""
    if words := _LAST_WORDS.search(clause):
        pattern = f"{literal(words[0])}({form})"
    elif word := _FIRST_WORD.match(after):
        pattern = f"({form}){literal(word[0])}"
    else:
        return None
    pattern = pattern.replace("\t", r"\t")
    return pattern if pattern.isprintable() else None


def mask_for(text: str, change: Span, speaker: Speaker, *, acts: bool) -> Option | None:
    """`acts`: the answer may call tools. A path in such a call must be this run's own, so it is renamed."""
    if speaker is Speaker.MODEL:
        return None
    if (path := _around(TEMPORARY_PATH, text, change)) and (name := _RANDOM_END.fullmatch(path.text)):
        prefix, end = filter(None, name.groups())
        folder = path.before[path.before.rindex("/", 0, -1) :]
        return _option(rf"{folder}({literal(prefix)}\w{{{len(end)}}})", "a temporary path", is_name=acts)
    for kind in KINDS:
        if found := _around(kind.pattern, text, change):
            clause = _CLAUSE_BREAK.split(found.before)[-1]
            pattern = _held_in_place(kind.form(found.text), clause, found.after)
            if pattern and _is_incidental(kind, found, clause, speaker):
                return _option(pattern, kind.what, is_name=kind is ID and text.count(found.text) > 1)
    return None
