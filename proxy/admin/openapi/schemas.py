"""The bodies of requests and replies."""

from proxy.admin.openapi.explanations import EXPLANATIONS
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
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Outcome

_MOMENT = whole("Milliseconds since 1970.")
_NEXT = or_null(text("Pass it as `after` for the next page. Null on the last."))
_STALE = flag("Older than `--stale-after`. It is served all the same.")
_LABELS = {
    "intent": text(),
    "model": or_null(text("As requested.")),
    "session": text(),
    "route": text(),
    "caller": or_null(text("The name of an access token.")),
    "scope": text("Whose it is."),
}
_APPORTIONED = {
    "inputsReused": whole("Embedding inputs that were served one by one from earlier calls."),
    "apportionedTokensSaved": whole("Their part of those calls' usage, by length. It is in no other figure."),
    "apportionedCostSavedUsd": number("Their part of the cost, likewise."),
}
_PREVIEW = or_null(text("The start of the question. Null if it is not kept, or not yours to read."))
_SEARCHED = {
    "searched": whole("With `q`: how many were looked through."),
    "stoppedEarly": flag("With `q`: the search ran out of time, and `next` continues it."),
}
_TOTALS = {
    "totalSpent": whole("Tokens of the misses."),
    "totalSaved": whole("Tokens of the hits."),
    "tokensWithoutRunic": whole("Spent and saved together."),
    "savingsPercent": number("`totalSaved / tokensWithoutRunic`, from 0 to 1.", maximum=1),
    "hits": whole(),
    "misses": whole(),
    "costSpentUsd": number(),
    "costSavedUsd": number(),
    "unknownUsage": whole("Misses for which no token count was reported."),
    "unknownCost": whole("Misses for which no cost was reported."),
    "upstreamMsSpent": whole("How long the misses took."),
    "upstreamMsSaved": whole("How long the hits would have taken."),
}
_AGE = {"createdAt": _MOMENT, "age": whole("Seconds."), "stale": _STALE}
_ENTRY = {
    "signature": SIGNATURE,
    **_LABELS,
    "sample": whole(),
    "form": text("`plain`, or a stream with its options."),
    **_AGE,
    "tokensSpent": whole(),
    "costUsd": number(),
    "hits": whole(),
    "id": text("Names this one answer."),
    "missId": or_null(text("The event that paid for it.")),
}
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
        _TOTALS, **_APPORTIONED, groups=list_of(ref("Group"), "With `by` only, in order of key.")
    ),
    "Group": record(
        {"key": or_null(text("Null for events that have none, as hits have no outcome.")), **_TOTALS},
        **_APPORTIONED,
    ),
    "Event": record(
        {
            "id": text(),
            "timestamp": _MOMENT,
            "kind": choice(("hit", "miss")),
            "signature": SIGNATURE,
            "missId": or_null(text("The miss that a hit repeats, or that a settlement completes.")),
            "outcome": or_null(choice(Outcome, "Null on a hit.")),
            "tokensSpent": whole("On a hit, those of its miss."),
            "costUsd": number("On a hit, that of its miss."),
            "usageKnown": flag(),
            "costKnown": flag(),
            **_LABELS,
            "generationId": or_null(text("The upstream's id.")),
            "upstreamMs": whole(),
            "reason": or_null(text("Why a miss was not a hit, as in `X-Runic-Reason`.")),
            "judged": or_null(choice(Outcome, "The outcome that a bypassed answer would have had.")),
            **_APPORTIONED,
            "renamed": flag("The hit's answer was rewritten with the request's own names."),
        },
        preview=_PREVIEW,
    ),
    "EventPage": record({"events": list_of(ref("Event")), "next": _NEXT}, **_SEARCHED),
    "Entry": record({**_ENTRY, "preview": _PREVIEW}),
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
        }
    ),
    "Failures": record({"failures": list_of(ref("Failure"), "Newest first.")}),
    "Failure": record(
        {
            "timestamp": _MOMENT,
            "status": whole("The HTTP status that the caller got.", minimum=400),
            "refusal": or_null(text("The cause, if it was Runic that refused.")),
            **{name: text() | {"type": ["string", "null"]} for name in _LABELS},
        }
    ),
    "Deleted": record({"deleted": whole("How many entries were removed.")}),
    **EXPLANATIONS,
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
