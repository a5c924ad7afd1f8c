"""Checks and compiles the RE2 patterns of masks and renames."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import re2

from proxy.decision.rules.places import parse_place
from proxy.limits import MAX_PATTERN_BYTES, MAX_PATTERNS
from proxy.util.rules import FOLDER, split_rule

ANY_TEXT = "(?s:.)"

Spans = list[tuple[int, int]]
"""The start and end of a match, and then of each group. They are -1 for what did not match."""
Search = Callable[[bytes, int, int], Spans]
"""Finds the first match in a text between two offsets."""

_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\(\?[a-zA-Z]*-[a-zA-Z]*m", re.DOTALL)
"""An escape, quoted text, or a flag that turns multi-line mode off."""
_LINE_ANCHORS = {r"\A": "(?:^)", r"\z": "(?:$)"}
_PROBES = (b"", b"a", b" ", b"a b\n\n1.")
"""Texts in which a pattern such as `\\b` shows that it can match nothing at all."""
_SHOWN_CHARS = 80


def _options(**chosen: object) -> Any:
    options = re2.Options()
    for name, value in {"log_errors": False, **chosen}.items():
        setattr(options, name, value)
    return options


def compile_pattern(pattern: str, **options: object) -> Any:
    return re2.compile(pattern.encode(), _options(**options))


def compile_search(pattern: str, *, at_start: bool = False, **options: object) -> Search:
    """Compile a pattern, to be called without RE2's Python wrapper, which takes longer than a match does."""
    anchors = re2._re2.RE2.Anchor
    anchor = anchors.ANCHOR_START if at_start else anchors.UNANCHORED
    return partial(compile_pattern(pattern, **options)._regexp.Match, anchor)


def compile_set(patterns: Iterable[str], *, at_start: bool = False) -> Any:
    """Compile a set whose `Match` tells which of the patterns a text holds, or begins with."""
    together = (re2.Set.MatchSet if at_start else re2.Set.SearchSet)(_options())
    for pattern in patterns:
        together.Add(pattern)
    together.Compile()
    return together


def quote_pattern(pattern: str) -> str:
    """Quote a pattern for a message, cut short if it is long."""
    short = pattern if len(pattern) <= _SHOWN_CHARS else pattern[:_SHOWN_CHARS] + "…"
    return f"'{short.encode(errors='replace').decode()}'"


def _find_fault(rule: str) -> str | None:
    pattern, at = split_rule(rule)
    try:
        size = len(rule.encode())
    except UnicodeError:
        return "is not UTF-8"
    if size > MAX_PATTERN_BYTES:
        return f"has {size:,} bytes, and at most {MAX_PATTERN_BYTES:,} are allowed"
    if at and pattern == FOLDER:
        return "is no pattern, so it cannot be held to a place"
    try:
        if pattern != rule:
            parse_place(at)
        regex = compile_pattern(pattern)
    except ValueError as error:
        return f"has a bad place: {error}"
    except re2.error as error:
        return f"is not an RE2 pattern ({error.args[0].decode(errors='replace')})"
    if r"\C" in _TOKEN.findall(pattern):
        return r"has \C, which could split a character; use a dot"
    if any(match.start() == match.end() for probe in _PROBES for match in regex.finditer(probe)):
        return "matches the empty string; make it ask for at least one character"
    return None


def check_patterns(patterns: Iterable[str], *, beside: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the distinct rules, or raise ValueError naming a bad one. `beside` counts towards the limit."""
    distinct = tuple(dict.fromkeys(patterns))
    if (count := len(distinct) + len(beside)) > MAX_PATTERNS:
        raise ValueError(
            f"at most {MAX_PATTERNS} patterns can be given, masks and renames together, not {count}"
        )
    for pattern in distinct:
        if fault := _find_fault(pattern):
            raise ValueError(f"{quote_pattern(pattern)} {fault}")
    return distinct


def loosen(pattern: str) -> str:
    """Return a pattern that matches wherever this one would, in texts that are joined by line ends."""
    if any(token.startswith((r"\Q", "(")) for token in _TOKEN.findall(pattern)):
        return ANY_TEXT
    return f"(?m:{_TOKEN.sub(lambda token: _LINE_ANCHORS.get(token[0], token[0]), pattern)})"
