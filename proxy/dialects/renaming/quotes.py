"""Detects that an answer depends on a hidden value: it quotes it, quotes a part, or derives a date from it.

All texts here are in lower case. A false alarm costs one paid call, and a missed quote gives a wrong answer,
so only what is too short to tell from chance is let through.
"""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

_WORD = re.compile(r"[a-z0-9]+|[^\W_a-z0-9]+")
_NUMBER = re.compile(r"(?<![a-su-z0-9.])\d+(?:[.:]\d+)*(?=[a-zµ]*(?![a-z0-9]))")
"""With or without a unit after it, or ISO 8601's T before it. The digits within an id are no number."""
_FOLDER = re.compile(r"[^/\\]+")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3})")
_MIN_WORD = 3
_MIN_END = 4
"""The shortest start or end of an id that counts as a quote of it."""
_MAX_END = 64
_SURE_START = 7

_MONTH = (
    r"(?:jan|feb|f[eé]v|m[aä]r|apr|avr|abr|ma[iy]|ju[nl]|jui|giu|lug|aug|ago|ao[uû]|se[pt]|o[ck]t|out|ott|nov"
    r"|d[eéi][cz]|ene|gen)(?:uary?|ruary?|[ciyz]h?|il|[es]|ust|t?emb[er]{2}o?|t|ob[er]{2}|v?ier|ro|rero|zo|yo"
    r"|[in]o|sto|ubre|t?iembre|n|llet|naio|braio|ile|gio|gno|lio)?\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_UNIX_TIME = r"1[5-9]\d{8}(?:\d{3})?"
_DATE_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d/\d\d|(?:19|20)\d\d-[01]\d",
    rf"(?:19|20)\d\d[01]\d[0-3]\d|{_UNIX_TIME}",
    rf"{_MONTH} +{_DAY}(?:,? \d{{4}})?|{_DAY} (?:de |of )?{_MONTH}(?:,? (?:de )?\d{{4}})?|{_MONTH} \d{{4}}",
    r"\d\d? [^\W\d_a-z]{3,9} \d{4}|(?:\d{4} ?[年년] ?)?\d\d? ?[月월] ?\d\d? ?[日일号]",
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?<=the )\d\d(?:st|nd|rd|th)",
    r"january|february|march|april|june|july|august|september|october|november|december",
)
_DATE = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(_DATE_FORMS)})(?![a-su-z0-9]|t[a-z])")
_YEAR = re.compile(r"(?<![\w.])(?:19|20)\d\d(?!\w)")
_TIME = re.compile(rf"(?<![\d:\[])(?:[0-2]?\d:[0-5]\d(?::[0-5]\d)?|\d\d? ?[ap]m\b|{_UNIX_TIME})(?!\d)")


def holds(text: str, part: str) -> bool:
    """Tell whether the part occurs in the text with no Latin letter or digit extending it."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        edges = text[start - 1 : start] + part[0], part[-1] + text[end : end + 1]
        if not any(len(edge) == 2 and edge.isascii() and edge.isalnum() for edge in edges):
            return True
        start = text.find(part, start + 1)
    return False


def is_time(value: str) -> bool:
    return bool(_DATE.search(value) or _TIME.search(value))


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(_THOUSANDS.sub("", text))


def _changed(old: list[str], new: list[str]) -> list[str]:
    """Return the old parts that are gone, or that have left a position by which one would pick them."""
    if len(old) == len(new):
        return [part for part, other in zip(old, new, strict=True) if part != other]
    kept = set(new)
    ends = [old[n] for n in (0, -1) if old and new and old[n] != new[n]]
    return [*(part for part in old if part not in kept), *ends]


class _Parts(NamedTuple):
    """The parts of a value that have changed."""

    tokens: frozenset[str]
    """Words and numbers, and the starts and ends by which one might shorten them."""
    hints: tuple[str, ...]
    """A text that holds none of these holds no token. Looking for them is quicker than splitting it."""
    folders: tuple[str, ...]
    id_starts: tuple[str, ...]
    """They count whatever touches them."""


@lru_cache(maxsize=4096)
def _parts(old: str, new: str) -> _Parts:
    old_words, old_numbers = _WORD.findall(old), _numbers(old)
    words, numbers = _changed(old_words, _WORD.findall(new)), _changed(old_numbers, _numbers(new))
    folders = _changed(_FOLDER.findall(old), _FOLDER.findall(new)) if "/" in old or "\\" in old else []
    tokens = {word for word in words if len(word) >= _MIN_WORD or not (word.isalpha() or word.isdigit())}
    if len(old_numbers) == 1 and len(old_words) <= 3 and not folders:  # Such as "5 ms", or "job-7".
        tokens.update(numbers)
    for number in numbers:
        pieces = number, number.rpartition(":")[0], number.partition(".")[0], number.removeprefix("0")
        tokens.update(
            piece for piece in pieces if len(piece) >= _MIN_WORD and (piece == number or piece not in new)
        )
    hints = set(tokens)
    for token in (*words, *numbers):
        sizes = range(_SURE_START - 1 if token.isalpha() else _MIN_END, min(len(token), _MAX_END))
        for ends in [token[:size] for size in sizes], [token[-size:] for size in sizes]:
            changed = [end for end in ends if end not in new]
            tokens.update(changed)
            hints.update(changed[:1])
    starts = (word[:_SURE_START] for word in words if len(word) >= _SURE_START and not word.isalpha())
    return _Parts(
        frozenset(tokens),
        tuple(hints),
        tuple(folder for folder in folders if _WORD.search(folder)),
        tuple(start for start in starts if start not in new),
    )


@lru_cache(maxsize=4096)
def _moved_times(old: str, new: str) -> tuple[re.Pattern[str], ...]:
    """Return the patterns for a value's date, year or time of day, if that has changed."""
    patterns = (_DATE, _YEAR, _TIME) if is_time(old) or is_time(new) else ()
    return tuple(pattern for pattern in patterns if pattern.findall(old) != pattern.findall(new))


class AnswerText:
    """All that a model said in one answer: its text and its tool arguments."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._ungrouped = _THOUSANDS.sub("", text)

    @cached_property
    def _tokens(self) -> set[str]:
        numbers = _numbers(self._text)
        words = {*_WORD.findall(self._text), *_WORD.findall(self._ungrouped)}
        kept = (word for word in words if len(word) >= _MIN_WORD or not word.isdigit())
        return {*kept, *numbers, *(number.rpartition(":")[0] for number in numbers)}

    def quoted(self, old: str, new: str) -> str | None:
        """Return what the answer repeats of a value that has changed: all of it, a part, or None."""
        whole, text = old.strip(), self._text
        if not _WORD.search(whole):
            return None
        if (
            whole in self._ungrouped and whole in self._tokens
            if _NUMBER.fullmatch(whole)
            else holds(text, whole)
        ):
            return whole
        parts = _parts(old, new)
        found = [
            *(parts.tokens & self._tokens if any(hint in self._ungrouped for hint in parts.hints) else ()),
            *(folder for folder in parts.folders if holds(text, folder)),
            *(start for start in parts.id_starts if start in text),
        ]
        return max(sorted(found), key=len, default=None)

    def derived_time(self, changes: list[tuple[str, str]], request: bytes) -> str | None:
        """Return a date or a time that the model may have worked out from one that has changed."""
        moved = dict.fromkeys(pattern for old, new in changes for pattern in _moved_times(old, new))
        if not (said := [time for pattern in moved for time in pattern.findall(self._text)]):
            return None
        asked = request.decode(errors="replace").replace("\\n", "\n").lower()
        return next((time for time in said if not holds(asked, time)), None)
