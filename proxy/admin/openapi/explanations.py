"""The replies of /explain and /explain/{signature}."""

from proxy.admin.openapi.shapes import (
    SIGNATURE,
    Schema,
    anything,
    flag,
    list_of,
    number,
    or_null,
    record,
    ref,
    text,
    whole,
)

_SEARCH = {
    "searched": whole("How many entries were compared."),
    "stoppedEarly": flag("Older entries were left out."),
    "paramsMissing": flag("Some entries were stored without params, and could not be compared."),
}
_SIDES = {
    "stored": anything("The nearest entry's value. Left out if it has none."),
    "sent": anything("This request's value. Left out if it has none."),
}
_SPEND = {"misses": whole(), "tokensSpent": whole(), "costUsd": number()}
_VALUES = list_of(
    record({name: text() for name in ("what", "stored", "sent")}),
    "Two values that each flag would make equal.",
)
COMPARISON = {
    "differences": list_of(ref("Difference")),
    "differencesLeftOut": whole(),
    "other": list_of(record({"what": text()}, **_SIDES), "What differed apart from the params."),
    "edits": list_of(ref("Edit"), "One for each difference between two strings."),
}

EXPLANATIONS: dict[str, Schema] = {
    "Explanation": record(
        {
            "nearest": or_null(SIGNATURE) | {"description": "Null if no earlier entry is near."},
            **COMPARISON,
            **_SEARCH,
            "reason": text("Such as `changed`, `new`, `later-turn`, `refresh` or `deleted`."),
            "message": text("The reason in words."),
            "partedAt": or_null(SIGNATURE) | {"description": "Its conversation's first miss."},
            "rule": {"oneOf": [ref("Rule"), {"type": "null"}], "description": "What would make it a hit."},
        }
    ),
    "Difference": record({"path": text("A JSON Pointer into the params.")}, **_SIDES),
    "Edit": record(
        {
            "path": text("That of a difference."),
            "changes": list_of(
                record({name: text() for name in ("before", "stored", "sent", "after")}),
                "Where its two strings differ, each with the text around it.",
            ),
            "changesLeftOut": whole(),
        }
    ),
    "Suggestions": record(
        {
            "suggestions": list_of(ref("Suggestion"), "Dearest first."),
            "invalidations": list_of(ref("Invalidated"), "One for each suggestion, in their order."),
            "rules": list_of(ref("Rule"), "Dearest first."),
            **_SEARCH,
        }
    ),
    "Suggestion": record(
        {
            "paths": list_of(text(), "JSON Pointers that alone kept these misses from being hits."),
            **_SPEND,
            "values": _VALUES,
            "flag": text("The `--ignore` flags for them, quoted for a shell."),
        }
    ),
    "Rule": record(
        {
            "flag": text("Presets and masks, or `--embeddings per-input`, quoted for a shell."),
            "what": text("What differed, in words."),
            **_SPEND,
            "values": _VALUES,
            "followingMisses": whole("Later turns of the conversations that parted there."),
            "followingTokensSpent": whole(),
            "followingCostUsd": number(),
            "example": SIGNATURE | {"description": "The newest such miss."},
            "invalidates": ref("Invalidated"),
        },
        inputs=whole("Of embeddings: how many those misses had."),
        inputsRepeated=whole("And how many of them had been embedded before."),
    ),
    "Invalidated": record(
        {
            "entries": whole(
                "Entries that have had hits, and that `--embeddings per-input` would stop from serving."
            ),
            "hits": whole(),
            "tokensSpent": whole("What those entries cost, and would cost once more."),
            "costUsd": number(),
        }
    ),
}
