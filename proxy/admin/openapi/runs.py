"""The bodies of the routes below /runs."""

from proxy.admin.openapi.explanations import COMPARISON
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

_ENDING = {
    "command": list_of(text(), "Without its secrets. Empty for a run that only a header named."),
    "exitStatus": {"type": ["integer", "null"], "description": "Null if it has not ended, or was killed."},
}
_OPTIONS = {"type": "object", "description": "What it ran under, such as `repeats`, `session` and `fork`."}
_CALL_NUMBER = or_null(whole("The call's `n`. Null if this run made no such call.", 1))


def run_schemas(totals: dict[str, Schema]) -> dict[str, Schema]:
    run = {
        "id": text("Unique, and can stand in for the name."),
        "name": text(),
        **_ENDING,
        "options": _OPTIONS,
        "startedAt": whole("Milliseconds since 1970."),
        "endedAt": or_null(whole()),
        **totals,
    }
    return {
        "Run": record(run),
        "RunPage": record({"runs": list_of(ref("Run")), "next": or_null(text("Pass it as `after`."))}),
        "RunWithCalls": record(run | {"calls": list_of(ref("Call"))}),
        "RunEnding": record(_ENDING | {"exitStatus": {"type": "integer"}}, options=_OPTIONS),
        "Call": record(
            {
                "n": whole("Its place among the run's model calls.", 1),
                "step": whole("Its place among all of the run's requests.", 1),
                "forkAt": whole("The `--fork` that starts here. Calls that failed do not count.", 1),
                "kind": choice(("hit", "miss", "failed"), "One that failed has no event."),
                "result": text("As in the log, such as `bypass` or `refused`."),
                "status": whole("The HTTP status that the caller got."),
                "signature": SIGNATURE,
                **{name: text() for name in ("scope", "session", "route", "upstream")},
                "timestamp": whole(),
                **{name: or_null(text()) for name in ("model", "eventId", "missId", "outcome", "reason")},
                "entryId": or_null(text("The `id` of its answer, while that is still served.")),
                "tokens": whole("Spent by a miss, or saved by a hit."),
                "costUsd": number(),
                "costKnown": flag(),
                "listPriceUsd": or_null(number()),
                **{name: flag() for name in ("masked", "renamed", "erased")},
                "retried": flag("It failed, and a later call asked the same."),
                "conversation": whole("", 1),
                "turn": whole("", 1),
                "previous": or_null(whole("The `n` of the call that it continues.", 1)),
                "preview": or_null(text("The start of the question.")),
                "answerPreview": or_null(text("The tools that the answer called, or its first words.")),
            }
        ),
        "Step": record(
            {
                "route": text(),
                "status": whole(),
                "params": anything("Null if they were erased, or not kept."),
                "contentType": or_null(text()),
                "body": or_null(text("Null if it was erased, or is not text.")),
                "erased": flag(),
            }
        ),
        "RunDiff": record(
            {
                "a": ref("Run"),
                "b": ref("Run"),
                "partings": list_of(ref("Parting"), "One for each conversation that differs."),
                "partingsLeftOut": whole(),
                "unreached": ref("Calls") | {"description": "Those of `a` that `b` got no answer to."},
            }
        ),
        "Parting": record(
            {
                "a": _CALL_NUMBER,
                "b": _CALL_NUMBER,
                "cause": choice(("request", "answer")),
                **COMPARISON,
                "advice": list_of(text(), "Lines that say what changed, and what to do."),
                "conclusion": list_of(text(), "The last of those lines, which leave out the changed text."),
                "after": record({"a": ref("Calls"), "b": ref("Calls")}),
            }
        ),
        "Calls": record(
            {
                "calls": list_of(whole(), "The `n` of each."),
                "did": list_of(text(), "The first few `answerPreview`s."),
                "tokens": whole("Spent or saved."),
                "costUsd": number("Spent or saved."),
                "costSpentUsd": number(),
                "listPriceUsd": number(),
            }
        ),
    }
