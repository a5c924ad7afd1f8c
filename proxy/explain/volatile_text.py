"""Recognises values that change from run to run (times, ids, temporary paths) by their shape alone.

A value is judged as a pair, the stored text beside the sent one. The result has a pattern for all values that
are written like those two.
"""

import re
import tempfile
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from functools import cache
from itertools import pairwise, takewhile
from operator import eq, ne
from pathlib import PurePath
from typing import NamedTuple

from proxy.dialects.names import UnescapedText
from proxy.util.calendar_names import MONTH_PATTERN, MONTHS, WEEKDAY_PATTERN, WEEKDAYS, WEEKS


class Kind(StrEnum):
    """The kinds of value that change from run to run, as messages name them."""

    DATE = "a date"
    TIME = "a time"
    DURATION = "a duration"
    ID = "an id"
    TEMPORARY_PATH = "a temporary path"
    FOLDER = "the working folder"
    PORT = "a port"
    ADDRESS = "an address"

    @property
    def is_name(self) -> bool:
        """Whether it matters which such values are equal, so that they are renamed and never masked."""
        return self not in (Kind.DATE, Kind.TIME, Kind.DURATION)


class Volatile(NamedTuple):
    """A kind of changing value, and how it is written."""

    kind: Kind
    form: str
    """An RE2 pattern for the value."""


ANY_FOLDERS = r"(?:/[\pL\d_.@+~-]+)*/"

LETTER = r"[0-9A-Za-z\u00c0-\u0dff]"
"""Of the scripts that put spaces between words. In others, each character counts as a word."""
_END = f"(?!{LETTER})"
_MONTH = f"(?i:{MONTH_PATTERN}){_END}"
_SHORT_WEEKDAYS = "Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_WEEKDAY = f"(?:(?i:{WEEKDAY_PATTERN})|{_SHORT_WEEKDAYS}){_END}"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_DAY = r"[0-3]?\d(?:st|nd|rd|th|er|\.)?"
_DATE = "|".join(
    (
        rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d(?!\d)",
        rf"20\d\d[01]\d[0-3]\d(?:[-_T]?\d{{6}}Z?)?{_END}",
        r"(?:\d{4}[年년] ?)?\d\d?[月월] ?\d\d?[日일](?: ?[\uff08(][^\W\d][\uff09)])?",
        rf"{_DAY}[ /-](?:de |of )?(?:{_MONTH}|[^\W\d_]{{3,12}})\.?,?[ /-](?:de )?{_YEAR}",
        rf"{_DAY}[ -](?:de |of )?{_MONTH}(?! +\d\d? )",  # In "12 Dec 28 22:19", the 12 is a file's size.
        rf"(?=[^\W\d]{{2}})(?:{_MONTH}(?:\.? +{_DAY}(?<!\.){_END}(?:,? {_YEAR})?| {_YEAR})|{_WEEKDAY})",
    )
)
_ZONE = r"Z| ?(?:GMT)?[-+]\d\d:?\d\d(?: \([A-Za-z ]+ Time\))?| (?:UTC|GMT|[CEW]ET|[A-Z]{1,2}[SD]T)"
_CLOCK = (
    rf"[0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?!\d)(?:\s?[AaPp][Mm]{_END})?(?:(?:{_ZONE}){_END})?"
    rf"|\d\d?[時时点]\d\d?分(?:\d\d?秒)?|[0-2]?\dh[0-5]\d{_END}|(?<=\d[_T])[0-2]\d-[0-5]\d-[0-5]\d"
)
_EPOCH = rf"(?:1[6-9]|2[01])\d{{8}}(?:(?:\d{{3}}){{1,3}}|\.\d+)?{_END}"
_PYTHON_MOMENT = rf"{_YEAR}, 1?\d, [1-3]?\d(?:, \d+){{0,4}}(?=\)|, tzinfo|$)"
"""As in `datetime.date(2026, 3, 5)`."""
_MOMENT = (
    rf"(?<!:)(?:{_CLOCK})|{_EPOCH}|{_PYTHON_MOMENT}"
    rf"|(?:{_DATE})(?:(?:[T_:]|,? at |,? *)(?:{_DATE}|(?:{_CLOCK})(?: {_YEAR})?)){{0,3}}"
)
_UNIT = (
    r"[mµμun]?s|secs?|min|мс|сек|(?:ミリ|毫)?秒|초"
    r"|(?i:(?:milli)?se[ckg][ou]nd[aeioy]?[nrs]?|minut[aeioy]?[nrs]?|секунд[аы]?|saniye|detik)"
)
_NUMBER = r"\d+(?:[.,]\d+)*(?:e-\d+)?"
_DURATION = rf"(?:\d+m ?)?{_NUMBER} ?(?:{_UNIT}){_END}"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_MIXED_CASE_ID = r"(?a:(?=[\w-]{0,30}[a-z][A-Z])[\w-]{11,64})"
_OBJECT_ADDRESS = "0x[0-9a-fA-F]{9,16}"
_HOST = r"(?:localhost|\d{1,3}(?:\.\d{1,3}){3}|\[::1?\])"
_PRIVATE_ADDRESS = r"(?:10\.\d+|127\.\d+|172\.(?:1[6-9]|2\d|3[01])|192\.168)\.\d+\.\d+"
_PATH_WORD = r"(?:[\w@+~-](?<![a-zA-Z0-9_][^\0-\u0dff]))+"
"""It ends where a script without spaces goes on after a Latin name."""
_PATH = rf"(?:(?<![/.~<_])(?<!{LETTER})|(?<=\\[nt])|(?<=\\u....)|(?<=file://))(?:/\.?{_PATH_WORD}(?:\.{_PATH_WORD})*)+"
_VALUES = {
    "path": _PATH,
    "id": rf"{_UUID}|tmp(?a:\w{{8}}){_END}",
    "address": rf"{_HOST}:\d{{2,5}}|{_PRIVATE_ADDRESS}",
    "moment": _MOMENT,
    "duration": _DURATION,
}
_OTHER_TOKENS = (
    rf"‹[a-z\d ]+›|\\(?:[nrt]|u[0-9a-f]{{4}})|{_MIXED_CASE_ID}"
    rf"|\d+\.\d+(?:e-\d+)?{_END}|{LETTER}{{1,64}}|(?s:.)"
)

ROUGH_PATTERNS = (
    r"/[\pL\d_.@+~/-]+|\btmp\w+|[\w-]*(?:\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]|\d{4})[\w-]*|\d+(?:[-/.:,]\d+)+",
    r"\d{4}(?:, \d+){2,}|\d+ ?(?:\\u\w+)+",
    rf"\d+ ?(?:{_UNIT}|[AaPp][Mm]|[年月日時时点分년월일])|(?:_\w?s|Ms)\W+\d+",
    r"\d+\S* [\pL\\]\S* \d{4}",
    rf"(?i:\d+\S* (?:de |of )?(?:{MONTH_PATTERN})|(?:{MONTH_PATTERN})\.? +\d+|{WEEKDAY_PATTERN})",
    rf"\b(?:{_SHORT_WEEKDAYS})\b|[\x{{ff08}}(]\pL[\x{{ff09}})]",
)
"""For RE2. They hide every volatile value and more, to find requests that are worth comparing."""

_UNIT_BEFORE = re.compile(r"(?:[_ (](?:[mun]?s|secs?|seconds|millis)\)?|[a-z](?:Ms|Seconds))\W{1,4}$")
_PORT_BEFORE = re.compile(r"(?:(?<![a-z])port|\\nport|Port|PORT|" + _HOST + r")\W{1,4}$")


@cache
def tokeniser(*, paths: bool) -> re.Pattern[str]:
    """Return a pattern that splits text into words and whole values. A value's group names its shape."""
    shapes = (f"(?P<{name}>{shape})" for name, shape in _VALUES.items() if paths or name != "path")
    return re.compile("|".join([*shapes, _OTHER_TOKENS]))


def escape_pattern(text: str) -> str:
    """Escape text for RE2. `re.escape` would make it hard to read, by escaping spaces and dashes too."""
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text).replace("\t", r"\t").replace("\n", r"\n")
    return "".join(each if each.isprintable() else rf"\x{{{ord(each):x}}}" for each in escaped)


def allow_escapes(form: str) -> str:
    """Widen a value's pattern to the `\\u` escapes that JSON may write for its letters."""

    def either(found: re.Match[str]) -> str:
        code = f"{ord(found[0]):04x}" if len(found[0]) == 1 else "00b5" if "µ" in found[0] else "...."
        return rf"(?:{found[0]}|\\u{code})"

    return re.sub(r"\[\\pL.*?\]|\\pL|\[mµ\]|[^\0-\x7f]", either, form)


def _all_match(pattern: str, *texts: str) -> bool:
    return all(re.fullmatch(pattern, text) for text in texts)


def classify(old: str, new: str, before: str = "") -> Volatile | None:
    """Tell which kind of value changed. `before` is the text before it, where a field may name its unit."""
    if _all_match(_UUID, old, new):
        return Volatile(Kind.ID, "[0-9a-f-]{36}" if (old + new).islower() else "[0-9a-fA-F-]{36}")
    if _all_match(_WEEKDAY, old, new):
        return Volatile(Kind.DATE, _weekday_form(old, new))
    if _all_match(_MOMENT, old, new):
        is_time = re.search(rf"{_CLOCK}|{_EPOCH}|\d{{8}}.?\d{{6}}|(?:, \d+){{4}}", new)
        return Volatile(Kind.TIME if is_time else Kind.DATE, _any_of(_moment_form(old), _moment_form(new)))
    if _all_match(_DURATION, old, new):
        return Volatile(Kind.DURATION, _duration_form(old, new))
    if _all_match(_NUMBER, old, new) and _UNIT_BEFORE.search(before):
        return Volatile(Kind.DURATION, r"\d[\d.e-]*")
    if _all_match(r"\d{4,5}", old, new) and _PORT_BEFORE.search(before):
        return Volatile(Kind.PORT, r"\d{4,5}")
    if _all_match(rf"{_HOST}:\d+", old, new) and old.rpartition(":")[0] == (host := new.rpartition(":")[0]):
        return Volatile(Kind.PORT, rf"{escape_pattern(host)}:\d+")
    if _all_match(rf"{_PRIVATE_ADDRESS}(?::\d+)?", old, new):
        return Volatile(Kind.ADDRESS, r"\d+\.\d+\.\d+\.\d+" + r":\d+" * (":" in new))
    if _all_match("0x[0-9a-fA-F]+", old, new):  # A shorter one may be an error code.
        return Volatile(Kind.ADDRESS, _OBJECT_ADDRESS) if _all_match(_OBJECT_ADDRESS, old, new) else None
    return Volatile(Kind.ID, form) if (form := _id_form(old, new)) else None


def _any_of(*forms: str) -> str:
    """Join patterns, the longest first, since a shorter one may match just the start of its value."""
    distinct = sorted(dict.fromkeys(forms), key=len, reverse=True)
    return f"(?:{'|'.join(distinct)})" if distinct[1:] else forms[0]


def _week_of(*weekdays: str) -> list[str]:
    """List the weekdays of the languages that these names belong to."""
    weeks = (week for week in WEEKS if any(name.lower() in week for name in weekdays))
    return list(dict.fromkeys(name for week in weeks for name in week)) or _SHORT_WEEKDAYS.split("|")


def _weekday_form(*weekdays: str) -> str:
    return f"(?i:{'|'.join(sorted(_week_of(*weekdays), key=len, reverse=True))})"


def _moment_form(text: str) -> str:
    has_marks = re.search(r"[\u0900-\u0dff]", text)
    parts = {
        r"(?<=:\d\d)[.,]\d+": r"(?:[.,]\d+)?",
        r"^\d{4}(?:, \d+){2,}$": r"\d+(?:, \d+)+",
        r"\d+(?:er)?(?= (?:\w+(?:ier|bre)|mars|avril|mai|juin|juillet|août)\b)": r"\d+(?:er)?",
        r"\d+": r"\d+",
        r"\(.* Time\)": r"\([^)]+\)",
        " +": " +",
        r"(?<=\d)(?:st|nd|rd|th)": "[a-z]{2}",
        rf"[AaPp][Mm]{_END}": "[AaPp][Mm]",
        r"\+|(?<=:\d\d)-|(?<=[ T])-": "[-+]",
        # In a script without spaces, a run of any letters would take in the words that follow.
        rf"(?=[^\0-\u0dff]){_WEEKDAY}": _weekday_form(*(name for name in WEEKDAYS if name in text)),
        r"\w+-feira|sábado|domingo": r"[\pL-]+",
        rf"{_WEEKDAY}|(?<=[\uff08(])\w|(?:(?!\d){LETTER}){{3,}}": r"[\pL\pM]+" if has_marks else r"\pL+",
    }
    forms = list(parts.values())
    return "".join(
        forms[part.lastindex - 1] if part.lastindex else escape_pattern(part[0])
        for part in re.finditer("|".join([*(f"({shape})" for shape in parts), "."]), text)
    )


def _duration_form(old: str, new: str) -> str:
    """Allow for the units that programs switch between, as from 950ms to 1.2s, or 1 second to 2 seconds."""
    units = [re.sub(r"^.*\d ?", "", text) for text in (old, new)]
    unit = _any_of(*("[mµ]?s" if u in ("s", "ms", "µs") else u[:6] + r"\pL*" * (len(u) > 2) for u in units))
    number = r"\d[\d.e-]*" if re.search(r"\.\d{5}|e-", old + new) else r"\d[\d.,]*"
    return r"(?:\d+m ?)?" * bool(re.search(r"m ?\d", old + new)) + f"{number} ?{unit}"


def _looks_random(old: str, new: str) -> bool:
    """Tell whether most characters changed, and digits are mixed in among letters."""
    if len(old) < 6 or sum(map(ne, old, new)) < min(len(old) / 2, 8) or not re.search(r"\d", old + new):
        return False
    switches = (sum(a.isdigit() != b.isdigit() for a, b in pairwise(text)) for text in (old, new))
    return max(switches) >= 2 or (_all_match("[0-9a-f]+", old, new) and not (old + new).isdigit())


def _shared_start(old: str, new: str) -> str:
    return new[: sum(takewhile(bool, map(eq, old, new)))]


def _fixed_start(old: str, new: str, random_chars: int) -> str:
    """Return the prefix that a program put before the random part, such as `tmp` or `job_`."""
    shared = _shared_start(old, new)[: max(0, len(new) - random_chars)]
    found = re.match(r".*[-_.]|tmp", shared)
    return found[0] if found else ""


def _id_form(old: str, new: str) -> str | None:
    if not _all_match(r"(?a)[\w-]{6,64}", old, new):
        return None
    start = _fixed_start(old, new, 6)
    old, new = old[len(start) :], new[len(start) :]
    if _all_match(r"\d{15,}", old, new):
        return rf"{start}\d{{15,}}"
    shorter, longer = sorted((len(old), len(new)))
    if longer - shorter > 2 * (shorter > 8) or not (start == "tmp" or _looks_random(old, new)):
        return None
    is_base64 = longer >= 16 or not (_all_match("[^A-Z-]+", old, new) or _all_match("[^a-z-]+", old, new))
    letters = "[0-9a-f]" if _all_match("[0-9a-f]+", old, new) else r"[\w-]" if is_base64 else r"\w"
    # JavaScript's `Math.random().toString(36).slice(2)` has about 11 characters.
    is_fixed = shorter == longer and not (letters == r"\w" and _all_match("[0-9a-z]{10,12}", old, new))
    return f"{start}{letters}{{{longer if is_fixed else f'{shorter - 2},{longer + 2}'}}}"


def _temporary_form(old: str, new: str, in_temporary_root: bool) -> str | None:
    """Return a pattern for two names of a file or folder, if they were made to be unique."""
    (old, extension), (new, other) = (re.split(r"(?=\.[a-z]{1,5}$)|$", name)[:2] for name in (old, new))
    if (
        old == new
        or extension != other
        or (re.search(_MOMENT, new) and _all_match(r"[a-z_-]*[\d_-]{8,}", old, new))
    ):
        return None
    start = _fixed_start(old, new, 6) or _shared_start(old, new)[: max(0, len(new) - 8)]
    ends = old[len(start) :], new[len(start) :]
    stem = re.sub(r"(?<=[-_.])[a-z]?\d+$|\d{9,}$", "", new)  # Less a counter, or Go's random number.
    if in_temporary_root and stem and not extension and _all_match(rf"{re.escape(stem)}[a-z]?\d+", old, new):
        return rf"{escape_pattern(stem)}[a-z]?\d+"
    if len(old) == len(new) and _all_match(r"(?a)\w{6,12}", *ends):
        unusual = re.search(r"[\d_]|.[A-Z]", " ".join(ends)) and sum(map(ne, *ends)) > 3
        if start in ("tmp", "tmp.") or (unusual if in_temporary_root else start and _looks_random(*ends)):
            return rf"{escape_pattern(start)}\w{{{len(ends[0])}}}{escape_pattern(extension)}"
    return None


def is_path(text: str) -> bool:
    return bool(re.fullmatch(_PATH, text))


def temporary_start(old: str, new: str) -> tuple[str, str, Volatile] | None:
    """Find the start of two paths that ends in a temporary name."""
    roots = {"tmp", "temp", "Temp", "T", PurePath(tempfile.gettempdir()).name}
    was, now = old.split("/"), new.split("/")
    while len(was) > 1 and len(now) > 1:
        if form := _temporary_form(was[-1], now[-1], not roots.isdisjoint(now[:-1])):
            return "/".join(was), "/".join(now), Volatile(Kind.TEMPORARY_PATH, ANY_FOLDERS + form)
        del was[-1], now[-1]
    return None


def looks_measured(text: str) -> bool:
    """Tell a timing, such as 1.24s or 35 ms, from a setting, such as 30s."""
    return bool(re.search(r"\d[.,]\d|\d ?[mµμun]s|\d$", text)) and _all_match(f"{_DURATION}|{_NUMBER}", text)


def another_moment(moment: str) -> str:
    """Make up a date or time that is written like this one."""
    if re.search(r"\d", moment):
        return re.sub(r"\d(?!\d)", lambda digit: str(int(digit[0]) ^ 1), moment, count=1)
    return next(name for name in _week_of(moment) if name.lower() != moment.lower())


def _days_around(moment_ms: int) -> set[date]:
    """Return the dates that it is somewhere on Earth at this moment."""
    moment = datetime.fromtimestamp(moment_ms / 1000, UTC)
    return {(moment + timedelta(hours=offset)).date() for offset in (-12, 0, 14)}


def _names_day(text: str, day: date) -> bool:
    """Tell whether a date or time, in any order of its parts, falls on this day."""
    if re.fullmatch(_EPOCH, text):
        return day in _days_around(int(text[:10]) * 1000)
    written = re.sub(_CLOCK, " ", text).lower()
    numbers = [int(number) for number in re.findall(r"\d+", written)]
    if not numbers:
        return WEEKDAYS.get(written.strip(" ,")) == day.isoweekday() or written.startswith(
            f"{day:%a}".lower()
        )
    months = [MONTHS[word] for word in re.findall(f"{LETTER}+", written) if word in MONTHS]
    if not months and re.search(r"\d\S* [^\W\d]{3,}\.? \d{4}", written):  # In a language that is not listed.
        months = [day.month]
    forms = ([day.day], [day.day, day.year], [day.day, day.year % 100], [day.year] * len(months))
    dated = [sorted([day.month, *form]) for form in forms]
    return text.startswith(f"{day:%Y%m%d}") or sorted(numbers + months) in dated


def _names_minute(text: str, moment_ms: int) -> bool:
    """Tell whether a time of day with no date was read off the clock just before, here or in UTC."""
    if not re.fullmatch(_CLOCK, text):
        return False
    hour, minute = map(int, re.findall(r"\d+", text)[:2])
    if half := re.search(r"(?i)\d\s?([ap])m", text):
        hour = hour % 12 + 12 * (half[1] in "Pp")
    clocks = (datetime.fromtimestamp(moment_ms / 1000, zone) for zone in (None, UTC))
    return any(((now.hour - hour) * 60 + now.minute - minute) % (24 * 60) <= 3 for now in clocks)


def shows_clock(text: str, moment_ms: int, system_prompt: str = "") -> bool:
    """Tell whether a date or time is that of a request: by its clock, or by the date in its system prompt."""
    text = UnescapedText(text).text
    stated = re.match(r"\d{4}-\d\d-\d\d", text)
    on_the_day = any(_names_day(text, day) for day in _days_around(moment_ms))
    return on_the_day or _names_minute(text, moment_ms) or bool(stated and stated[0] in system_prompt)
