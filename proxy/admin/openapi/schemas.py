"""The bodies of requests and replies."""

from collections.abc import Callable, Iterable

from proxy.admin.openapi.explanations import EXPLANATIONS
from proxy.admin.openapi.runs import run_schemas
from proxy.admin.openapi.shapes import (
    SIGNATURE,
    Schema,
    anything,
    choice,
    flag,
    list_of,
    number,
    or_null,
    record,
    ref,
    text,
    whole,
)
from proxy.reports.fields import ENTRY_FIELDS, EVENT_FIELDS, LABEL_FIELDS, TOTAL_FIELDS, Field, Type
from proxy.reports.phrase import Side
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Outcome

_TYPES: dict[Type, Callable[[str], Schema]] = {
    Type.COUNT: whole,
    Type.USD: number,
    Type.FRACTION: lambda description: number(description, maximum=1),
    Type.FLAG: flag,
    Type.TEXT: text,
    Type.OPTIONAL_TEXT: lambda description: or_null(text(description)),
}


def properties(fields: Iterable[Field]) -> dict[str, Schema]:
    return {field.name: _TYPES[field.type](field.description) for field in fields}


_MOMENT = whole("Milliseconds since 1970.")
_NEXT = or_null(text("Pass it as `after` for the next page. Null on the last."))
_STALE = flag("Older than `--stale-after`. It is served all the same.")
_LABELS = properties(LABEL_FIELDS)
_PREVIEW = or_null(text("The start of the question. Null if it is not kept, or not yours to read."))
_SEARCHED = {
    "searched": whole("With `q`: how many were looked through."),
    "stoppedEarly": flag("With `q`: the search ran out of time, and `next` continues it."),
}
_AGE = {"createdAt": _MOMENT, "age": whole("Seconds."), "stale": _STALE}
_ENTRY = {**properties(ENTRY_FIELDS), **_AGE, "hits": whole()}
_DECISION = {"intent": text(minLength=1), "params": {"type": "object"}}

SCHEMAS: dict[str, Schema] = {
    "Error": record(
        {
            "error": record(
                {
                    "code": whole("The HTTP status.", minimum=400),
                    "message": text("The cause and the cure."),
                    "metadata": {"type": "object"},
                }
            )
        }
    ),
    "Health": record({"status": choice(("ok", "degraded", "refusing"))}, problems=list_of(text())),
    "Viewer": record(
        {
            "scope": or_null(text("The one scope that may be seen. Null for all.")),
            "caller": _LABELS["caller"],
            "signedIn": flag("False with no credential, which sees only the figures."),
        },
        budget=or_null(
            record(
                {
                    "limitUsd": number(),
                    "spentUsd": number(),
                    "remainingUsd": number(),
                    "window": text("`day`, `week`, `month` or a duration."),
                }
            )
        ),
    ),
    "Summary": record(
        properties(TOTAL_FIELDS), groups=list_of(ref("Group"), "With `by` only, in order of key.")
    ),
    "Group": record(
        {"key": or_null(text("Null for events that have none, as hits have no outcome."))}
        | properties(TOTAL_FIELDS)
    ),
    "Event": record(
        properties(EVENT_FIELDS)
        | {"kind": choice(("hit", "miss")), "outcome": or_null(choice(Outcome, "Null on a hit."))},
        settled=flag("With `view=calls`: a settlement completed these figures."),
        preview=_PREVIEW,
        answerPreview=or_null(text("With `preview`: the tools that the answer called, or its first words.")),
        turn=or_null(whole("With `preview`: its number in its conversation.", 1)),
        match=ref("Match"),
    ),
    "Match": record(
        {
            "in": choice(Side),
            "before": text(),
            "text": text("The phrase, as it is spelt there."),
            "after": text(),
        }
    ),
    "EventPage": record({"events": list_of(ref("Event")), "next": _NEXT}, **_SEARCHED),
    "Entry": record({**_ENTRY, "preview": _PREVIEW}, match=ref("Match")),
    "EntryPage": record({"entries": list_of(ref("Entry")), "next": _NEXT}, **_SEARCHED),
    "Answer": record(
        {**_ENTRY, "contentType": text(), "body": text("As the upstream sent it.")},
        bodyBase64=text("In place of a body that is not text."),
    ),
    "Decision": record(
        {
            "signature": SIGNATURE,
            "intent": text(),
            "params": anything("Null if they were not kept."),
            **_AGE,
            "hits": whole(),
            "answers": list_of(ref("Answer"), "Newest first."),
            "answersLeftOut": whole("How many older answers are not listed."),
            "answersWithheld": whole("How many more there are that a teammate paid for."),
            "alternatives": record(
                {
                    "own": whole("How many other answers could serve the newest one's request."),
                    "withheld": whole("How many more could, which a teammate paid for."),
                }
            ),
            "marks": list_of(ref("Mark"), "The text in `params` that is no part of the decision."),
        }
    ),
    "Mark": record(
        {
            "path": text("A JSON Pointer to a string."),
            "start": whole("In characters."),
            "end": whole(),
            "kind": choice(("mask", "rename")),
            "pattern": text(),
            "preset": or_null(text("The preset that has this pattern.")),
        }
    ),
    "Failures": record(
        {
            "failures": list_of(ref("Failure"), "One for each status and caller, newest first."),
            "worker": text("Identifies the process, which counts only its own failures."),
        }
    ),
    "Failure": record(
        {
            "timestamp": whole("Of the latest, in milliseconds since 1970."),
            "firstTimestamp": _MOMENT,
            "count": whole("How many there were since `firstTimestamp`.", 1),
            "status": whole("The HTTP status that the caller got.", minimum=400),
            "refusal": or_null(text("The latest cause, if it was Runic that refused.")),
            "message": or_null(text("The upstream's latest message, unless it was to a teammate.")),
            "retryAfter": or_null(number("The seconds that the latest reply asked to wait.")),
            "teamKey": flag("The calls were made with `--upstream-key`."),
            **{name: or_null(text("Null if unknown, or not the same for all.")) for name in _LABELS},
        }
    ),
    "Deleted": record({"deleted": whole("How many entries were removed.")}),
    **EXPLANATIONS,
    **run_schemas(properties(TOTAL_FIELDS)),
    "LookupRequest": record(_DECISION),
    "Lookup": {
        "oneOf": [
            record({"hit": {"const": False}, "signature": SIGNATURE}),
            record(
                {
                    "hit": {"const": True},
                    "signature": SIGNATURE,
                    "artifact": anything("What was stored."),
                    "tokensSpent": whole(),
                    "stale": _STALE,
                    "createdAt": _MOMENT,
                }
            ),
        ]
    },
    "StoreRequest": record(
        {**_DECISION, "artifact": anything("Any JSON."), "tokensSpent": whole(maximum=MAX_TOKENS)},
        costUsd=or_null(number(maximum=MAX_COST_NANO_USD // NANO_PER_USD)),
    ),
    "Stored": record({"signature": SIGNATURE}),
}
