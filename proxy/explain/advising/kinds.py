"""The kinds of text that change from run to run, and the words that show them to be incidental.

A date can as well be the question, and a time the result, so no kind is recognised by its form alone.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

_WEEKDAY = r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\b"
_PART_OF_A_TIME = "|".join(
    (
        r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}|(?:\d{4}年)?\d\d?月\d\d?日",
        rf"(?:{_MONTH} +\d\d?(?:st|nd|rd|th)?|\d\d? {_MONTH})(?:,? \d{{4}})?|{_WEEKDAY}",
        r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?|\d\d?[時时点]\d\d?分(?:\d\d?秒)?",
        r"1\d{9}(?:\d{3}|\.\d+)?\b",
    )
)
_EVENT = (
    "(?:generated|started|finished|completed|logged|run|ran|built|requested|fetched|retrieved|checked|printed"
    "|request (?:made|sent|received))(?: at| on)?$"
)
"""When the run did something. When a record was created or updated is a result."""
_ID_OF = "(?:request|req|trace|span|run|session|correlation|chunk|call|invocation|execution|job|build)"
_TOOK = (
    r"\b(?:took|elapsed|duration|runtime|wall time|^time|^real)(?: time| ms| s| secs?| seconds)?$"
    r"|\b(?:passed|failed|skipped|finished|done|completed|succeeded|built|compiled|tests?) (?:in|after)$"
)

_TOKENS_OF_A_TIME = re.compile(r"(?<=\d)(?:st|nd|rd|th)|[A-Z][a-z]+|[AP]M|[ap]m|\d+| +|.")
_FORMS = (
    r"\d+",
    "[A-Z][a-z]+day",
    "[A-Z][a-z]+",
    "[AP]M",
    "[ap]m",
    "(?:st|nd|rd|th)",
    " +",
)


def literal(text: str) -> str:
    """`re.escape` would make a pattern hard to read, by escaping spaces and dashes too."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _time_form(text: str) -> str:
    return "".join(
        next((form for form in _FORMS if re.fullmatch(form, token)), literal(token))
        for token in _TOKENS_OF_A_TIME.findall(text)
    )


def _duration_form(text: str) -> str:
    return re.sub(r"[\d.]+", lambda _: r"[\d.]+", text)


def _id_form(text: str) -> str:
    return "[0-9a-f]+" if re.fullmatch("[0-9a-f]+", text) else r"[\w-]+"


class Kind(NamedTuple):
    what: str
    pattern: str
    """For Python and RE2 alike. The text is its group, if it has one."""
    form: Callable[[str], str]
    """From one such text to a short pattern for all that are written like it."""
    said: str
    """Its cue in what a user wrote: looked for in the words before it, in lower case and one space apart."""
    printed: str
    """Its cue in a tool's output. In a system prompt, either will do."""


TIME = Kind(
    "a time",
    rf"\b(?:{_PART_OF_A_TIME})(?:(?:T|,? at |,? *)(?:{_PART_OF_A_TIME}))*",
    _time_form,
    said=r"(?:^|\b(?:the|and|current|local|system|server|utc|today s) )"
    r"(?:date|time|datetime|day)(?: is| now| utc)*$"
    r"|\b(?:today|now|it) (?:is|s)(?: now| currently)?$|^(?:today|now|ts|as of)$|\btimestamp$"
    rf"|(?:現在|今日|今天|现在|当前|^時刻|^时间)\w{{0,4}}$|^(?:\w+ )?{_EVENT}",
    printed=rf"\b{_EVENT}|\b(?:timestamp|ts)$",
)
DURATION = Kind(
    "a duration",
    r"\b(?:\d+m)?\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds|milliseconds)\b",
    _duration_form,
    _TOOK,
    _TOOK,
)
MEASURED_DURATION = DURATION._replace(pattern=r"\b(?:\d+\.\d+ ?(?:m?s|seconds)|\d+ ?ms)\b", printed=r"\bin$")
BARE_DURATION = DURATION._replace(pattern=r'(?:[Dd]uration|[Ee]lapsed|took)\w*"?[:=] ?(\d+(?:\.\d+)?)\b')
ID = Kind(
    "an id",
    r"\b(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?:req|run|call|trace|job)[-_][0-9A-Za-z]{4,}"
    r"|[0-9a-f]{6,64})\b",
    _id_form,
    said=rf"^(?:the |your |x )?(?:{_ID_OF}(?: ?id)?|nonce)(?: is)?$",
    printed=rf"\b(?:{_ID_OF} ?id|nonce)(?: is)?$|^{_ID_OF}$",
)
KINDS = (TIME, DURATION, MEASURED_DURATION, BARE_DURATION, ID)

TEMPORARY_PATH = r"(?:/tmp|/T)/((?:tmp\.?|[A-Za-z]+[-_.])\w{6,12})\b"
"""Its folder holds it in place, so it needs no cue."""
PATTERNS = (*(kind.pattern for kind in KINDS), TEMPORARY_PATH)
