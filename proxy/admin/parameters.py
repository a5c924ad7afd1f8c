"""Declares each parameter of the proxy's own routes once: how it is parsed, and how it is described."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from proxy import limits
from proxy.reports import json_schema
from proxy.reports.events import EventKind, Format, View
from proxy.reports.fields import TOTAL_FIELDS
from proxy.reports.phrase import MAX_PHRASE_CHARACTERS, Phrase
from proxy.reports.search import FIRST_PAGE, Cursor
from proxy.reports.signatures import parse_prefix
from proxy.reports.summary import parse_field
from proxy.util.units import now_ms, parse_moment_ms
from storage.records import Grouping, Outcome

LABELS = ("intent", "model", "session", "caller", "upstream", "run")
FILTERS = ("since", "until", *LABELS)


class Parameter(NamedTuple):
    schema: json_schema.Schema
    parse: Callable[[str], Any]
    """Raises ValueError, with the cause."""
    default: Any = None


def text(description: str, parse: Callable[[str], Any] = str, **rules: object) -> Parameter:
    return Parameter(json_schema.text(description, **rules), parse)


def choice(values: Iterable[str], description: str, *, first_is_default: bool = False) -> Parameter:
    """Accept one of the values, in any letter case. A member of an enum is parsed as that member."""
    known = {str(value): value for value in values}

    def parse(word: str) -> str:
        if (value := known.get(word.strip().lower())) is None:
            raise ValueError(f"it must be one of {', '.join(known)}")
        return value

    default = {"default": next(iter(known.values()))} if first_is_default else {}
    return Parameter(json_schema.choice(known, description) | default, parse, **default)


def integer(description: str, least: int, most: int, **default: int) -> Parameter:
    def parse(digits: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", digits.strip()) or not least <= int(digits) <= most:
            raise ValueError(f"it must be a whole number from {least} to {most}")
        return int(digits)

    return Parameter(json_schema.integer(description, least, maximum=most, **default), parse, **default)


def _flag(description: str) -> Parameter:
    words = choice(("true", "false"), description)
    return Parameter(json_schema.flag(description), lambda word: words.parse(word) == "true", False)


def _moment(description: str) -> Parameter:
    forms = "An ISO 8601 date or time (UTC unless it says otherwise), or an age such as `7d`."
    return text(f"{description} {forms}", lambda moment: parse_moment_ms(moment, now_ms()))


def _parse_event_id(digits: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{32}", digits.strip()):
        raise ValueError("it must be the 32 hex digits of an event's id or missId")
    return bytes.fromhex(digits)


PARAMETERS = {
    "since": _moment("From this time on."),
    "until": _moment("Before this time."),
    "before": _moment("Stored before this time."),
    "intent": text("Only this intent."),
    "model": text("Only this model, as requested."),
    "session": text("Only this session."),
    "caller": text("Only the access token of this name."),
    "run": text("Only the runs of this name."),
    "upstream": text("Only this upstream: `default`, or its name."),
    "scope": text("Only this scope, as an event or an entry gives it."),
    "signature": text("A signature, or its first digits.", parse_prefix, pattern="^[0-9a-fA-F]{6,64}$"),
    "id": text("Only the answer with this `id`.", integer("", 0, 2**63 - 1).parse),
    "miss": text("Only what belongs to the miss with this event `id`.", _parse_event_id),
    "kind": choice(EventKind, "Only hits, or only misses."),
    "outcome": choice(Outcome, "Only misses with this outcome."),
    "judged": choice(Outcome, "Only bypassed misses whose answer was bad in this way."),
    "q": text("A phrase in a prompt or answer that you may read.", Phrase, maxLength=MAX_PHRASE_CHARACTERS),
    "preview": _flag("Gives each event of a JSON page its `preview`."),
    "by": choice(Grouping, "What to group by. Months, days and hours are in UTC."),
    "sort": text("The groups with most of it come first.", parse_field, enum=[f.name for f in TOTAL_FIELDS]),
    "limit": integer("The size of a page.", 1, limits.MAX_PAGE_SIZE, default=limits.PAGE_SIZE),
    "after": Parameter(json_schema.text("The `next` of the page before."), Cursor.parse, FIRST_PAGE),
    "order": choice(
        ("oldest", "newest", "answers"), "`answers`: first those that answered `q`.", first_is_default=True
    ),
    "view": choice(View, "`calls` folds a settlement into its miss and earlier hits.", first_is_default=True),
    "format": choice(("json", *Format), "`csv` and `jsonl` stream every page.", first_is_default=True),
    "all": _flag("Must be `true` to delete with no filter."),
    **dict.fromkeys(("name", "a", "b"), text("A run's id, or a name, which means its newest run.")),
    "step": integer("A call's `step`.", 1, 2**31 - 1),
    "file": text("The file's name."),
}
