"""Detects that an answer depends on a hidden value: it quotes it, quotes a part, or derives a date from it.

Texts are normalised, then compared. A false alarm costs one paid call, and a missed quote gives a wrong
answer, so only what is too short to tell from chance is let through.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from urllib.parse import unquote

from msgspec import Struct

from proxy.dialects.jsontext import join_surrogates
from proxy.dialects.names import MIN_NAME_LENGTH
from proxy.util.calendar_names import MONTHS, WEEKDAYS

_CODE_UNIT = re.compile(r"\\\\*+(?:u([0-9a-fA-F]{4}))?")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_BLANK_ESCAPE = re.compile(r"\\[nrt]")
_THOUSANDS_COMMA = re.compile(r",(?<=\d,)(?=\d{3})")
_COMMA_IN_A_NUMBER = re.compile(r",(?<=\d,)\d")
"""A pattern that begins with a character is searched much faster than one that first looks behind."""
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d+),(?=\d\d?(?!,?\d))")
_WORD = re.compile(r"[a-z0-9]+|[^\W_a-z0-9]+")
_NUMBER = re.compile(r"\d(?<![a-su-z0-9.]\d)\d*(?:[.:]\d+)*(?=[a-z]*(?![a-z0-9]))")
"""With or without a unit after it, or ISO 8601's T before it. The digits within an id are no number."""
_FOLDER = re.compile(r"[^/\\]+")
_DURATION = re.compile(
    r"(\d(?<![\w.]\d)\d{0,8}(?:\.(\d{1,20}))?) ?(?:(ms\b|milli|毫秒|мс)|s\b|se[ckg]|秒|сек)"
)
_MIN_WORD = 3
_MIN_END = 4
"""The shortest start or end of an id that counts as a quote of it."""
_MAX_END = 64
_SURE_START = 7
"""A start of this length counts whatever touches it."""

_LETTERS = re.compile(r"[^\0-`{-\x7f\u2000-\u303f]+(?:-feira)?")
_MONTHS = {name.casefold()[:size] for name in MONTHS for size in (3, 4, None)} - {"list", "out", "pro", "set"}
"""With their abbreviations, but for those that often stand by a number in English."""
_DATES_ALONE = {
    *(name.casefold() for name in (*WEEKDAYS, *(month for month in MONTHS if len(month) > 4))),
    *("june", "july", "mon", "tue", "wed", "thu", "fri"),
}
_CALENDAR_WORDS = _MONTHS | _DATES_ALONE
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_UNIX_TIME = r"1[5-9]\d{8}(?:\d{3})?"
_GAP = r"(?:[-/_]|\. ?)"
_DATE_IN_A_WORD = rf"\d{{4}}(?:(?:{_GAP}|, ?)\d\d?){{2}}|(?:\d\d?{_GAP}){{2}}\d{{4}}|20\d\d[01]\d[0-3]\d"
_DATE_FORMS = (
    r"(?<!\.)[0-3]\d\.[01]\d\.\d\d(?!\.\d)|(?:(?<=[au]m )|(?<=den )|(?<=bis ))\d\d?\.\d\d?\.|20\d\d-w\d\d",
    rf"\d\d?/\d\d?/\d\d|\d\d/\d\d|(?:19|20)\d\d-[01]\d|{_UNIX_TIME}|\d\d? [^\W\d_a-z]{{3,9}} \d{{4}}",
    r"(?:\d{4} ?[年년] ?)?\d\d? ?[月월] ?\d\d? ?[日일号]|(?:星期|周)[一二三四五六日天]|.曜日|.요일",
    r"(?:(?<=on )|(?<=for ))(?:\d\d?/\d\d?|sat|sun)",
    r"(?<=the )\d\d(?:st|nd|rd|th)|(?:(?<=on the )|(?<=for the )|(?<=by the ))\d(?:st|nd|rd|th)",
    r"""(?:day|month)["']? ?[\0:=][\0 "']*\d\d?""",  # A field in JSON, or an argument in code.
)
_DATE = re.compile(
    rf"(?:(?<!\d)(?:{_DATE_IN_A_WORD})|(?<![a-z0-9])(?:{'|'.join(_DATE_FORMS)}))(?![a-su-z0-9]|t[a-z])"
)
_find_spans_of_days = re.compile(r"(?<![\w.])\d+ (?:more )?(?:day|week|month)s?\b").findall
_find_years = re.compile(r"(?<![\w.])(?:19|20)\d\d(?!\w)").findall
_find_clock_times = re.compile(
    r"(?<![\d:\[])(?:[0-2]?\d:[0-5]\d(?::[0-5]\d)?|(?<![a-z])[0-2]?\d(?:h[0-5]\d| ?(?:[ap]m|uhr)\b)"
    rf"|\d\d?[時时点시](?: ?\d\d?)?|{_UNIX_TIME})(?!\d)"
).findall


def normalise_text(text: str) -> str:
    """Decode the escapes of URLs, HTML and source code, and fold case, dashes and look-alike characters."""
    text = _CODE_UNIT.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], text)
    text = html.unescape(unquote(text))
    if not text.isascii():
        text = _DASH.sub("-", unicodedata.normalize("NFKC", join_surrogates(text)))
    return text.casefold()


def _without_markup(text: str) -> str:
    """Remove the escapes of code and Markdown, marks of emphasis, and commas between thousands."""
    return _BLANK_ESCAPE.sub(" ", _THOUSANDS_COMMA.sub("", text)).replace("\\", "").replace("*", "")


def has_word(text: str, part: str) -> bool:
    """Tell whether the part occurs in the text with no Latin letter or digit extending it."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        edges = text[start - 1 : start] + part[0], part[-1] + text[end : end + 1]
        if not any(len(edge) == 2 and edge.isascii() and edge.isalnum() for edge in edges):
            return True
        start = text.find(part, start + 1)
    return False


def _find_dates(text: str) -> list[str]:
    """Find dates in digits and in words. Only the calendar's words that the text holds go into a pattern."""
    if not (words := _CALENDAR_WORDS.intersection(_LETTERS.findall(text))):
        return _DATE.findall(text)
    month, alone = ("|".join(sorted(words & each)) or "(?!)" for each in (_MONTHS, _DATES_ALONE))
    day_first = rf"{_DAY}[ -](?:de |of )?(?:{month})(?:\.?,?[ -](?:de )?\d{{4}})?"
    month_first = rf"(?:{month})\.? +(?:\d{{4}}|{_DAY}(?:,? \d{{4}})?)"
    compact = rf"\d\d(?:{month})(?:\d\d){{1,2}}|(?:{month})-\d\d"
    in_words = rf"(?<![a-z0-9])(?:{day_first}|{month_first}|{compact}|{alone})(?![a-z0-9])"
    return _DATE.findall(text) + re.findall(in_words, text)


def is_time(value: str) -> bool:
    return bool(_find_dates(value) or _find_clock_times(value))


def _find_changed_parts(old: list[str], new: list[str]) -> list[str]:
    """Return the old parts that are gone, or that have left a position by which one would pick them."""
    if len(old) == len(new):
        return [part for part, other in zip(old, new, strict=True) if part != other]
    kept = set(new)
    ends = [old[n] for n in (0, -1) if old and new and old[n] != new[n]]
    return [*(part for part in old if part not in kept), *ends]


def _changed_folders(old: str, new: str) -> list[str]:
    """Return a path's changed folders, also as one word, and each two that no longer follow one another."""
    was, now = _FOLDER.findall(old), _FOLDER.findall(new)
    changed = _find_changed_parts(was, now)
    changed += ["".join(words) for folder in changed if len(words := _WORD.findall(folder)) > 1]
    return [*changed, *map("/".join, set(pairwise(was)).difference(pairwise(now)))]


class _Parts(Struct, frozen=True):
    """The parts of a value that have changed."""

    tokens: frozenset[str]
    """Words and numbers, and the starts and ends by which one might shorten them."""
    hints: tuple[str, ...]
    """A text that holds none of these holds no token. Looking for them is quicker than splitting it."""
    folders: tuple[str, ...]
    starts: tuple[str, ...]
    """Those that count whatever touches them: of an id, and of a name before a wildcard."""


@lru_cache(maxsize=4096)
def _split_changes(old: str, new: str) -> _Parts:
    if old == new:  # They differ only in what was folded, so any part may have changed.
        new = ""
    old_words, old_numbers = _WORD.findall(old), _NUMBER.findall(_without_markup(old))
    words = _find_changed_parts(old_words, _WORD.findall(new))
    numbers = _find_changed_parts(old_numbers, _NUMBER.findall(_without_markup(new)))
    folders = _changed_folders(old, new) if "/" in old or "\\" in old else []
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
    starts = [word[:_SURE_START] for word in words if len(word) >= _SURE_START and not word.isalpha()]
    stems = (name[:size] for name in folders or [old] for size in range(_MIN_END, min(len(name), _MAX_END)))
    starts += [f"{stem}*" for stem in stems if stem not in new]
    return _Parts(
        frozenset(tokens),
        tuple(hints),
        tuple(folder for folder in folders if _WORD.search(folder)),
        tuple(start for start in starts if start not in new),
    )


@lru_cache(maxsize=4096)
def _derived_time_searches(old: str, new: str) -> tuple[Callable[[str], list[str]], ...]:
    """Return the searches for what may follow from a value's date, year or time of day, if that changed."""
    searches = (_find_dates, _find_years, _find_clock_times) if is_time(old) or is_time(new) else ()
    moved = tuple(find for find in searches if find(old) != find(new))
    return (*moved, _find_spans_of_days) if _find_dates in moved else moved


def _read_timing(value: str) -> re.Match[str] | None:
    return _DURATION.match(value.replace(",", ".")) or _DURATION.fullmatch(f"{value}s")


def _rounds_to(value: str, said: re.Match[str]) -> bool:
    """Tell whether a timing, in either unit if it has none, rounds to a duration that an answer holds."""
    if not ((timing := _read_timing(value)) and float(said[1])):
        return False
    in_ms = [1] if timing[3] else [1000] if timing.end() <= len(value) else [1, 1000]
    amounts = (float(timing[1]) * unit / (1 if said[3] else 1000) for unit in in_ms)
    return any(abs(amount - float(said[1])) * 10 ** len(said[2] or "") <= 0.5 for amount in amounts)


class AnswerText:
    """All that a model said in one answer: its text and its tool arguments."""

    def __init__(self, text: str) -> None:
        if _COMMA_IN_A_NUMBER.search(bare := _without_markup(text)):
            bare = _DECIMAL_COMMA.sub(r"\1.", bare)
        self._text = text if bare == text else f"{text}\n{bare}"

    @cached_property
    def _tokens(self) -> set[str]:
        numbers = _NUMBER.findall(self._text)
        words = (word for word in _WORD.findall(self._text) if len(word) >= _MIN_WORD or not word.isdigit())
        return {*words, *numbers, *(number.rpartition(":")[0] for number in numbers)}

    @cached_property
    def _durations(self) -> list[re.Match[str]]:
        return list(_DURATION.finditer(self._text))

    def find_rounding(self, old: str, new: str) -> str | None:
        """Return a duration that states a changed timing in rounder figures, or in another unit."""
        said = self._durations if _read_timing(old) else ()
        return next((each[0] for each in said if _rounds_to(old, each) and not _rounds_to(new, each)), None)

    def find_quote(self, old: str, new: str) -> str | None:
        """Return what the answer repeats of a value that has changed: all of it, a part, or None."""
        whole, text = old.strip(), self._text
        if not _WORD.search(whole):
            return None
        if whole in text and (
            len(whole) >= MIN_NAME_LENGTH
            or (whole in self._tokens if _NUMBER.fullmatch(whole) else has_word(text, whole))
        ):
            return whole
        parts = _split_changes(old, new)
        found = [
            *(parts.tokens & self._tokens if any(hint in text for hint in parts.hints) else ()),
            *(folder for folder in parts.folders if has_word(text, folder)),
            *(start for start in parts.starts if start in text),
        ]
        return max(sorted(found), key=len, default=None)

    def find_derived_time(self, changes: list[tuple[str, str]], request: bytes) -> str | None:
        """Return a date or a time that the model may have worked out from one that has changed."""
        moved = dict.fromkeys(find for old, new in changes for find in _derived_time_searches(old, new))
        if not (said := [time for find in moved for time in find(self._text)]):
            return None
        asked = _without_markup(normalise_text(request.decode(errors="replace")))
        return next((time for time in said if not has_word(asked, time)), None)
