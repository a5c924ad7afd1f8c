"""The bodies of requests and replies."""

from proxy.admin.openapi.shapes import (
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

SIGNATURE = text("The SHA-256 of the decision, in hex.", pattern="^[0-9a-f]{64}$")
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
}
_SEARCH = {
    "searched": whole("How many entries were compared."),
    "stoppedEarly": flag("Older entries were left out."),
    "paramsMissing": flag("Some entries were stored without params, and could not be compared."),
}
_SIDES = {
    "stored": anything("The nearest entry's value. Left out if it has none."),
    "sent": anything("This request's value. Left out if it has none."),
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
        {"scope": or_null(text("The one scope that may be seen. Null for all.")), "caller": _LABELS["caller"]}
    ),
    "Summary": record(_TOTALS, groups=list_of(ref("Group"), "With `by` only, in order of key.")),
    "Group": record(
        {"key": or_null(text("Null for events that have none, as hits have no outcome.")), **_TOTALS}
    ),
    "Event": record(
        {
            "id": text(),
            "timestamp": _MOMENT,
            "kind": choice(("hit", "miss")),
            "signature": SIGNATURE,
            "missId": or_null(text("The miss that a hit repeats.")),
            "outcome": or_null(choice(Outcome, "Null on a hit.")),
            "tokensSpent": whole("On a hit, those of its miss."),
            "costUsd": number("On a hit, that of its miss."),
            "usageKnown": flag(),
            "costKnown": flag(),
            **_LABELS,
            "generationId": or_null(text("The upstream's id.")),
            "upstreamMs": whole(),
        }
    ),
    "EventPage": record({"events": list_of(ref("Event")), "next": _NEXT}),
    "Entry": record(_ENTRY),
    "EntryPage": record({"entries": list_of(ref("Entry")), "next": _NEXT}),
    "Answer": record({**_ENTRY, "contentType": text(), "body": text("As the upstream sent it.")}),
    "Decision": record(
        {
            "signature": SIGNATURE,
            "intent": text(),
            "params": anything("Null if they were not kept."),
            **_AGE,
            "hits": whole(),
            "answers": list_of(ref("Answer"), "Newest first."),
            "answersLeftOut": whole("How many older answers are not listed."),
        }
    ),
    "Deleted": record({"deleted": whole("How many entries were removed.")}),
    "Explanation": record(
        {
            "nearest": or_null(SIGNATURE),
            "differences": list_of(record({"path": text("A JSON Pointer into the params.")}, **_SIDES)),
            "differencesLeftOut": whole(),
            "other": list_of(record({"what": text()}, **_SIDES), "What differed apart from the params."),
            **_SEARCH,
        }
    ),
    "Suggestions": record({"suggestions": list_of(ref("Suggestion"), "Dearest first."), **_SEARCH}),
    "Suggestion": record(
        {
            "paths": list_of(text(), "JSON Pointers that alone kept these misses from being hits."),
            "misses": whole(),
            "tokensSpent": whole(),
            "costUsd": number(),
            "flag": text("The `--ignore` flags for them, quoted for a shell."),
        }
    ),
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
