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
from typing import NamedTuple


class Kind(StrEnum):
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
    kind: Kind
    form: str
    """An RE2 pattern for the value."""


ANY_FOLDERS = r"(?:/[\pL\d_.@+~-]+)*/"
FOLDER_FORM = r'/[^\n"]*?'
"""A folder's name may hold spaces, so only the text after it can end it."""

_MONTHS = """january february march april may june july august september october november december jan feb mar
apr jun jul aug sep sept oct nov dec januar februar märz mai juni juli oktober dezember janvier février mars
avril juin juillet août septembre octobre novembre décembre enero febrero marzo abril mayo junio julio agosto
septiembre octubre noviembre diciembre gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
janeiro fevereiro março maio junho julho setembro outubro novembro dezembro januari februari maart mei
augustus января февраля марта апреля мая июня июля августа сентября октября ноября декабря"""
_WEEKDAYS = """(?:mon|tues|wednes|thurs|fri|satur|sun)day mittwoch
(?:mon|diens|donners|frei|sams|sonn)tag (?:lun|mar|mercre|jeu|vendre|same)di dimanche lunes martes miércoles
jueves viernes sábado domingo (?:lune|marte|mercole|giove|vener)dì sabato domenica
(?:segunda|terça|quarta|quinta|sexta)-feira (?:maan|dins|woens|donder|vrij|zater|zon)dag понедельник вторник
среда четверг пятница суббота воскресенье (?-i:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"""

LETTER = r"[0-9A-Za-z\u00c0-\u0dff]"
"""Of the scripts that put spaces between words. In others, each character counts as a word."""
_END = f"(?!{LETTER})"
_MONTH = f"(?i:{'|'.join(_MONTHS.split())}){_END}"
_WEEKDAY = f"(?i:{'|'.join(_WEEKDAYS.split())}){_END}|[月火水木金土日]曜日|星期[一二三四五六日天]|.요일"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_DAY = r"[0-3]?\d(?:st|nd|rd|th|er|\.)?"
_DATE = "|".join(
    (
        rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d(?!\d)",
        rf"20\d\d[01]\d[0-3]\d(?:[-_T]?\d{{6}}Z?)?{_END}|(?:\d{{4}}[年년] ?)?\d\d?[月월] ?\d\d?[日일]",
        rf"{_DAY}[ -](?:de |of )?(?:[^\W\d_]{{3,12}}\.?,?[ -](?:de )?{_YEAR}|{_MONTH})",
        rf"{_MONTH}(?:\.? +[0-3]?\d(?:st|nd|rd|th)?{_END}(?:,? {_YEAR})?| {_YEAR})|{_WEEKDAY}",
    )
)
_CLOCK = (
    r"[0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?!\d)(?:\s?[AaPp][Mm]\b|Z|[-+]\d\d:?\d\d)?"
    r"|\d\d?[時时点]\d\d?分(?:\d\d?秒)?"
)
_EPOCH = rf"(?:1[6-9]|2[01])\d{{8}}(?:\d{{3}}|\.\d+)?{_END}"
_MOMENT = rf"(?<!:)(?:{_CLOCK})|(?:{_DATE})(?:(?:T|,? at |,? *)(?:{_DATE}|{_CLOCK})){{0,3}}|{_EPOCH}"
_UNIT = r"[mµμun]?s|secs?|(?i:(?:milli)?se[ckg][ou]nd[eo]?[sn]?|minutes?)|min|мс|сек|(?:ミリ|毫)?秒|초"
_NUMBER = r"\d+(?:[.,]\d+)?(?:e-\d+)?"
_DURATION = rf"(?:\d+m ?)?{_NUMBER} ?(?:{_UNIT})(?![A-Za-z\d])"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_MIXED_CASE_ID = r"(?a:(?=[\w-]{0,30}[a-z][A-Z])[\w-]{16,64})"
_HOST = r"(?:localhost|\d{1,3}(?:\.\d{1,3}){3}|\[::1?\])"
_PRIVATE_ADDRESS = r"(?:10\.\d+|127\.\d+|172\.(?:1[6-9]|2\d|3[01])|192\.168)\.\d+\.\d+"
_PATH = r"(?:(?<![\w/.›~<])|(?<=\\[nt])|(?<=file://))(?:/[\w@+~-]*(?:\.[\w@+~-]+)*(?<!/))+"
_VALUES = {
    "id": rf"{_UUID}|tmp(?a:\w{{8}}){_END}",
    "address": rf"{_HOST}:\d{{2,5}}|{_PRIVATE_ADDRESS}",
    "moment": _MOMENT,
    "duration": _DURATION,
}
_OTHER_TOKENS = rf"‹[a-z\d ]+›|\\[nrt]|{_MIXED_CASE_ID}|\d+\.\d+(?:e-\d+)?{_END}|{LETTER}{{1,64}}|(?s:.)"

ROUGH_PATTERNS = (
    r"/[\pL\d_.@+~/-]+|\btmp\w+|[\w-]*(?:\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]|\d{4})[\w-]*|\d+(?:[-/.:,]\d+)+",
    rf"\d+ ?(?:{_UNIT}|[AaPp][Mm]|[年月日時时点分년월일])|(?:_\w?s|Ms)\W+\d+|.曜日|星期.",
    r"\d+\S* \pL+\S* \d{4}",
    rf"(?i:(?:\d+\S* (?:de )?)?(?:{'|'.join(_MONTHS.split())})\b(?: +\d+)?|{'|'.join(_WEEKDAYS.split())})",
)
"""For RE2. They hide every volatile value and more, to find requests that are worth comparing."""

_UNIT_BEFORE = re.compile(r"(?:[_ (](?:[mun]?s|secs?|seconds|millis)\)?|[a-z](?:Ms|Seconds))\W{1,4}$")
_PORT_BEFORE = re.compile(r"(?:(?<![a-z])port|Port|PORT)\W{1,4}$")
_TEMPORARY_ROOTS = frozenset({"tmp", "temp", "Temp", "T"})


@cache
def tokeniser(folder: str | None) -> re.Pattern[str]:
    """Split text into words and whole values, whose group names their shape. With None, paths are split too.

    `folder` is kept whole even if it holds spaces.
    """
    spaced = rf"{re.escape(folder)}(?!\w)(?:/[\w.@+~-]*\w)*|" if folder and " " in folder else ""
    shapes = _VALUES if folder is None else {"path": spaced + _PATH} | _VALUES
    return re.compile("|".join([*(f"(?P<{name}>{shape})" for name, shape in shapes.items()), _OTHER_TOKENS]))


def literal(text: str) -> str:
    """Escape text for RE2. `re.escape` would make it hard to read, by escaping spaces and dashes too."""
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text).replace("\t", r"\t").replace("\n", r"\n")
    return "".join(each if each.isprintable() else rf"\x{{{ord(each):x}}}" for each in escaped)


def _both(pattern: str, *texts: str) -> bool:
    return all(re.fullmatch(pattern, text) for text in texts)


def classify(old: str, new: str, before: str = "") -> Volatile | None:
    """Tell which kind of value changed. `before` is the text before it, where a field may name its unit."""
    if _both(_UUID, old, new):
        return Volatile(Kind.ID, "[0-9a-f-]{36}" if (old + new).islower() else "[0-9a-fA-F-]{36}")
    if _both(_MOMENT, old, new):
        is_time = re.search(rf"{_CLOCK}|{_EPOCH}|\d{{8}}.?\d{{6}}", new)
        return Volatile(Kind.TIME if is_time else Kind.DATE, _either(_moment_form(old), _moment_form(new)))
    if _both(_DURATION, old, new):
        return Volatile(Kind.DURATION, _duration_form(old, new))
    if _both(_NUMBER, old, new) and _UNIT_BEFORE.search(before):
        return Volatile(Kind.DURATION, r"\d[\d.e-]*")
    if _both(r"\d{4,5}", old, new) and _PORT_BEFORE.search(before):
        return Volatile(Kind.PORT, r"\d{4,5}")
    if _both(rf"{_HOST}:\d+", old, new) and old.rpartition(":")[0] == (host := new.rpartition(":")[0]):
        return Volatile(Kind.PORT, rf"{literal(host)}:\d+")
    if _both(rf"{_PRIVATE_ADDRESS}(?::\d+)?", old, new):
        return Volatile(Kind.ADDRESS, r"\d+\.\d+\.\d+\.\d+" + r":\d+" * (":" in new))
    if _both("0x[0-9a-fA-F]{6,16}", old, new):
        return Volatile(Kind.ADDRESS, "0x[0-9a-fA-F]+")
    return Volatile(Kind.ID, form) if (form := _id_form(old, new)) else None


def _either(*forms: str) -> str:
    return forms[0] if len(set(forms)) == 1 else f"(?:{'|'.join(dict.fromkeys(forms))})"


def _moment_form(text: str) -> str:
    parts = {
        r"(?<=:\d\d)[.,]\d+": r"(?:[.,]\d+)?",
        r"\d+": r"\d+",
        " +": " +",
        r"(?<=\d)(?:st|nd|rd|th)": "[a-z]{2}",
        r"[AaPp][Mm]\b": "[AaPp][Mm]",
        r"(?<=:\d\d)[-+]": "[-+]",
        rf".曜日|星期.|.요일|(?:(?!\d){LETTER}){{3,}}(?:-feira)?": r"[\pL-]+"
        if "-feira" in text
        else r"\pL+",
    }
    forms = list(parts.values())
    return "".join(
        forms[part.lastindex - 1] if part.lastindex else literal(part[0])
        for part in re.finditer("|".join([*(f"({shape})" for shape in parts), "."]), text)
    )


def _duration_form(old: str, new: str) -> str:
    """Allow for the units that programs switch between, as from 950ms to 1.2s."""
    units = [re.sub(r"^.*\d ?", "", text) for text in (old, new)]
    number = (
        r"\d[\d.e-]*" if re.search(r"\.\d{5}|e-", old + new) else r"[\d,]+" if "," in old + new else r"[\d.]+"
    )
    unit = _either(
        *("m?s" if unit in ("s", "ms") else re.sub("(?<=...)s?$", "s?", unit, count=1) for unit in units)
    )
    return r"(?:\d+m ?)?" * bool(re.search(r"m ?\d", old + new)) + f"{number} ?{unit}"


def _looks_random(old: str, new: str) -> bool:
    """Whether most characters changed, and digits are mixed in among letters."""
    if len(old) < 6 or sum(map(ne, old, new)) < min(len(old) / 2, 8) or not re.search(r"\d", old + new):
        return False
    switches = (sum(a.isdigit() != b.isdigit() for a, b in pairwise(text)) for text in (old, new))
    return max(switches) >= 2 or (_both("[0-9a-f]+", old, new) and not (old + new).isdigit())


def _shared_start(old: str, new: str) -> str:
    return new[: sum(takewhile(bool, map(eq, old, new)))]


def _fixed_start(old: str, new: str, random_chars: int) -> str:
    """Return the prefix that a program put before the random part, such as `tmp` or `job_`."""
    shared = _shared_start(old, new)[: max(0, len(new) - random_chars)]
    found = re.match(r".*[-_.]|tmp", shared)
    return found[0] if found else ""


def _id_form(old: str, new: str) -> str | None:
    if not _both(r"(?a)[\w-]{6,64}", old, new):
        return None
    start = _fixed_start(old, new, 6)
    old, new = old[len(start) :], new[len(start) :]
    shorter, longer = sorted((len(old), len(new)))
    if longer - shorter > 2 * (shorter > 8) or not (start == "tmp" or _looks_random(old, new)):
        return None
    letters = "[0-9a-f]" if _both("[0-9a-f]+", old, new) else r"[\w-]" if longer >= 16 else r"\w"
    return f"{start}{letters}{{{longer if shorter == longer else f'{shorter - 2},{longer + 2}'}}}"


def _temporary_form(old: str, new: str, in_temporary_root: bool) -> str | None:
    """Return a pattern for two names of a file or folder, if they were made to be unique."""
    (old, extension), (new, other) = (re.split(r"(?=\.[a-z]{1,5}$)|$", name)[:2] for name in (old, new))
    if (
        old == new
        or extension != other
        or (re.search(_MOMENT, new) and _both(r"[a-z_-]*[\d_-]{8,}", old, new))
    ):
        return None
    start = _fixed_start(old, new, 6) or _shared_start(old, new)[: max(0, len(new) - 8)]
    ends = old[len(start) :], new[len(start) :]
    if len(old) == len(new) and _both(r"(?a)\w{6,12}", *ends):
        unusual = re.search(r"[\d_]|.[A-Z]", " ".join(ends)) and sum(map(ne, *ends)) > 3
        if start in ("tmp", "tmp.") or (unusual if in_temporary_root else start and _looks_random(*ends)):
            return rf"{literal(start)}\w{{{len(ends[0])}}}{literal(extension)}"
    start = _fixed_start(old, new, 1)
    if in_temporary_root and not extension and _both(rf"{re.escape(start)}[a-z]?\d+", old, new) and start:
        return rf"{literal(start)}[a-z]?\d+"
    return None


def changed_folder(old: str, new: str, folder: str) -> tuple[str, str, Volatile] | None:
    """Find the start of two paths that is a temporary one, or the working `folder`."""
    was, now = old.split("/"), new.split("/")
    depth = folder.count("/") + 1 if folder and f"{new}/".startswith(f"{folder}/") else 0
    for cut in range(min(len(was), len(now)) - 1):
        old, new = "/".join(was[: len(was) - cut]), "/".join(now[: len(now) - cut])
        if len(now) - cut == depth:
            return (old, new, Volatile(Kind.FOLDER, FOLDER_FORM)) if old != new else None
        in_root = new.startswith(f"{tempfile.gettempdir()}/") or _TEMPORARY_ROOTS & {*now[: -cut - 1]}
        if form := _temporary_form(was[-cut - 1], now[-cut - 1], bool(in_root)):
            return old, new, Volatile(Kind.TEMPORARY_PATH, ANY_FOLDERS + form)
    return None


def _days_around(moment_ms: int) -> set[date]:
    """Return the dates that it is somewhere on Earth at this moment."""
    moment = datetime.fromtimestamp(moment_ms / 1000, UTC)
    return {(moment + timedelta(hours=offset)).date() for offset in (-12, 0, 14)}


def _names_day(text: str, day: date) -> bool:
    """Whether a date or time, in any order of its parts, falls on this day."""
    if re.fullmatch(_EPOCH, text):
        return day in _days_around(int(text[:10]) * 1000)
    written = re.sub(_CLOCK, " ", text)
    numbers = [int(number) for number in re.findall(r"\d+", written)]
    month = re.search(_MONTH, written)
    if month and month[0].lower() in _MONTHS.split()[:12] and month[0].lower() != f"{day:%B}".lower():
        return False
    expected = [day.day] if re.search(r"[^\W\d]{3}", written) else [day.day, day.month]
    dated = [expected, [*expected, day.year], [*expected, day.year % 100], [day.day, day.month, day.year]]
    whole = text.startswith(f"{day:%Y%m%d}") or text in (f"{day:%A}", f"{day:%B %Y}")
    return whole or sorted(numbers) in map(sorted, dated)


def _names_minute(text: str, moment_ms: int) -> bool:
    """Whether a time of day with no date is within a few minutes of this moment, here or in UTC."""
    if not re.fullmatch(_CLOCK, text):
        return False
    hour, minute = map(int, re.findall(r"\d+", text)[:2])
    clocks = (datetime.fromtimestamp(moment_ms / 1000, zone) for zone in (None, UTC))
    return any(((now.hour - hour) * 60 + now.minute - minute + 1) % 720 <= 10 for now in clocks)


def shows_clock(text: str, moment_ms: int, system_prompt: str = "") -> bool:
    """Tell whether a date or time is that of a request: by its clock, or by the date in its system prompt."""
    stated = re.match(r"\d{4}-\d\d-\d\d", text)
    on_the_day = any(_names_day(text, day) for day in _days_around(moment_ms))
    return on_the_day or _names_minute(text, moment_ms) or bool(stated and stated[0] in system_prompt)
