"""Describes the JSON bodies of the proxy's own routes. The tests check real replies against them."""

from proxy.reports.fields import ENTRY_FIELDS, EVENT_FIELDS, LABEL_FIELDS, TOTAL_FIELDS
from proxy.reports.json_schema import (
    anything,
    choice,
    flag,
    integer,
    list_of,
    number,
    or_null,
    record,
    ref,
    text,
)
from proxy.reports.phrase import Side
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD

_TOTALS, _EVENT, _ENTRY, _LABELS = (
    {field.name: field.schema for field in fields}
    for fields in (TOTAL_FIELDS, EVENT_FIELDS, ENTRY_FIELDS, LABEL_FIELDS)
)
_SIGNATURE, _MOMENT = _EVENT["signature"], _EVENT["timestamp"]
_NEXT = or_null(text("Pass it as `after` for the next page. Null on the last."))
_PREVIEW = or_null(text("The start of the question. Null if it is not kept, or not yours to read."))
_ANSWER_PREVIEW = or_null(text("The tools that the answer called, or its first words."))
_STALE = flag("Older than `--stale-after`. It is served all the same.")
_AGE_AND_HITS = {"createdAt": _MOMENT, "age": integer("Seconds."), "stale": _STALE, "hits": integer()}
_SEARCHED = {
    "searched": integer("With `q`: how many were looked through."),
    "stoppedEarly": flag("With `q`: the search ran out of time, and `next` continues it."),
}

_STATUS = {
    "Error": record(
        error=record(
            code=integer("The HTTP status.", 400),
            message=text("The cause and the cure."),
            metadata={"type": "object"},
        )
    ),
    "Health": record(status=choice(("ok", "degraded", "refusing")), optional={"problems": list_of(text())}),
    "Description": anything("An OpenAPI document.", type="object"),
    "Viewer": record(
        scope=or_null(text("The one scope that may be seen. Null for all.")),
        caller=_LABELS["caller"],
        signedIn=flag("False with no credential, which sees only the figures."),
        budget=or_null(
            record(
                limitUsd=number(),
                spentUsd=number(),
                remainingUsd=number(),
                window=text("`day`, `week`, `month` or a duration."),
            )
        ),
    ),
}

_LEDGER = {
    "Summary": record(**_TOTALS, optional={"groups": list_of(ref("Group"), "With `by`, in order of key.")}),
    "Group": record(key=or_null(text("Null for events that have none, as hits have no outcome.")), **_TOTALS),
    "EventPage": record(events=list_of(ref("Event")), next=_NEXT, optional=_SEARCHED),
    "Event": record(
        **_EVENT,
        optional={
            "settled": flag("With `view=calls`: a settlement completed these figures."),
            "preview": _PREVIEW,
            "answerPreview": _ANSWER_PREVIEW,
            "turn": or_null(integer("With `preview`: its number in its conversation.", 1)),
            "match": ref("Match"),
        },
    ),
    "Match": record(**{"in": choice(Side)}, before=text(), text=text("As it is spelt there."), after=text()),
    "Failures": record(
        failures=list_of(ref("Failure"), "One for each status and caller, newest first."),
        worker=text("Identifies the process, which counts only its own failures."),
    ),
    "Failure": record(
        timestamp=integer("Of the latest, in milliseconds since 1970."),
        firstTimestamp=_MOMENT,
        count=integer("How many there were since `firstTimestamp`.", 1),
        status=integer("The HTTP status that the caller got.", 400),
        refusal=or_null(text("The latest cause, if it was Runic that refused.")),
        message=or_null(text("The upstream's latest message, unless it was to a teammate.")),
        retryAfter=or_null(number("The seconds that the latest reply asked to wait.")),
        teamKey=flag("The calls were made with `--upstream-key`."),
        **dict.fromkeys(_LABELS, or_null(text("Null if unknown, or not the same for all."))),
    ),
}

_ENTRIES = {
    "EntryPage": record(entries=list_of(ref("Entry")), next=_NEXT, optional=_SEARCHED),
    "Entry": record(**_ENTRY | _AGE_AND_HITS, preview=_PREVIEW, optional={"match": ref("Match")}),
    "Answer": record(
        **_ENTRY | _AGE_AND_HITS,
        contentType=text(),
        body=text("As the upstream sent it."),
        optional={"bodyBase64": text("In place of a body that is not text.")},
    ),
    "Decision": record(
        signature=_SIGNATURE,
        intent=text(),
        params=anything("Null if they were not kept."),
        **_AGE_AND_HITS,
        answers=list_of(ref("Answer"), "Newest first."),
        answersLeftOut=integer("How many older answers are not listed."),
        answersWithheld=integer("How many more there are that a teammate paid for."),
        alternatives=record(
            own=integer("How many other answers could serve the newest one's request."),
            withheld=integer("How many more could, which a teammate paid for."),
        ),
        marks=list_of(ref("Mark"), "The text in `params` that is no part of the decision."),
    ),
    "Mark": record(
        path=text("A JSON Pointer to a string."),
        start=integer("In characters."),
        end=integer(),
        kind=choice(("mask", "rename")),
        pattern=text(),
        preset=or_null(text("The preset that has this pattern.")),
    ),
    "Deleted": record(deleted=integer("How many entries were removed.")),
}

_SEARCH_EXTENT = {
    "searched": integer("How many entries were compared."),
    "stoppedEarly": flag("Older entries were left out."),
    "paramsMissing": flag("Some entries were stored without params, and could not be compared."),
}
_SIDES = {
    "stored": anything("The nearest entry's value. Left out if it has none."),
    "sent": anything("This request's value. Left out if it has none."),
}
_COMPARISON = {
    "differences": list_of(ref("Difference")),
    "differencesLeftOut": integer(),
    "other": list_of(record(what=text(), optional=_SIDES), "What differed apart from the params."),
    "edits": list_of(ref("Edit"), "One for each difference between two strings."),
}
_ADVICE = {
    "flag": text("The flags that would have made these misses hits, quoted for a shell."),
    "values": list_of(record(what=text(), stored=text(), sent=text()), "Two that each flag makes equal."),
    "misses": integer(),
    "tokensSpent": integer(),
    "costUsd": number(),
}
_EXPLANATIONS = {
    "Explanation": record(
        nearest=or_null(_SIGNATURE) | anything("Null if no earlier entry is near."),
        **_COMPARISON | _SEARCH_EXTENT,
        reason=text("Such as `changed`, `new`, `later-turn`, `refresh` or `deleted`."),
        message=text("The reason in words."),
        partedAt=or_null(_SIGNATURE) | anything("Its conversation's first miss."),
        rule=anything("What would make it a hit.", oneOf=[ref("Rule"), {"type": "null"}]),
    ),
    "Difference": record(path=text("A JSON Pointer into the params."), optional=_SIDES),
    "Edit": record(
        path=text("That of a difference."),
        changes=list_of(record(before=text(), stored=text(), sent=text(), after=text()), "Each in context."),
        changesLeftOut=integer(),
    ),
    "Suggestions": record(
        suggestions=list_of(ref("Suggestion"), "Dearest first."),
        rules=list_of(ref("Rule"), "Dearest first."),
        **_SEARCH_EXTENT,
    ),
    "Suggestion": record(paths=list_of(text(), "JSON Pointers to the fields to ignore."), **_ADVICE),
    "Rule": record(
        **_ADVICE,
        what=text("What differed, in words."),
        followingMisses=integer("Later turns of the conversations that parted there."),
        followingTokensSpent=integer(),
        followingCostUsd=number(),
        example=_SIGNATURE | anything("The newest such miss."),
        invalidates=ref("Invalidated"),
        optional={
            "inputs": integer("Of embeddings: how many those misses had."),
            "inputsRepeated": integer("And how many of them had been embedded before."),
        },
    ),
    "Invalidated": record(
        entries=integer("Entries with hits, which `--embeddings per-input` would stop from serving."),
        hits=integer(),
        tokensSpent=integer("What those entries cost, and would cost once more."),
        costUsd=number(),
    ),
}

_COMMAND = list_of(text(), "Without its secrets. Empty for a run that only a header named.")
_OPTIONS = anything("What it ran under, such as `repeats`, `session` and `fork`.", type="object")
_RUN = {
    "id": text("Unique, and can stand in for the name."),
    "name": text(),
    "command": _COMMAND,
    "exitStatus": anything("Null if it has not ended, or was killed.", type=["integer", "null"]),
    "options": _OPTIONS,
    "startedAt": _MOMENT,
    "endedAt": or_null(_MOMENT),
    **_TOTALS,
}
_RUNS = {
    "Run": record(**_RUN),
    "RunPage": record(runs=list_of(ref("Run")), next=_NEXT),
    "RunWithCalls": record(**_RUN, calls=list_of(ref("Call"))),
    "RunEnding": record(
        command=_COMMAND, exitStatus={"type": ["integer", "null"]}, optional={"options": _OPTIONS}
    ),
    "Call": record(
        n=integer("Its place among the run's model calls.", 1),
        step=integer("Its place among all of the run's requests.", 1),
        forkAt=integer("The `--fork` that starts here. Calls that failed do not count.", 1),
        kind=choice(("hit", "miss", "failed"), "One that failed has no event."),
        result=text("As in the log, such as `bypass` or `refused`."),
        status=integer("The HTTP status that the caller got."),
        **{name: _EVENT[name] for name in ("signature", "scope", "session", "model", "route", "upstream")},
        **{name: _EVENT[name] for name in ("timestamp", "missId", "outcome", "reason", "masked", "renamed")},
        eventId=or_null(text()),
        entryId=or_null(text("The `id` of its answer, while that is still served.")),
        tokens=integer("Spent by a miss, or saved by a hit."),
        costUsd=number(),
        costKnown=flag(),
        listPriceUsd=or_null(_EVENT["listPriceUsd"]),
        erased=flag(),
        retried=flag("It failed, and a later call asked the same."),
        conversation=integer(minimum=1),
        turn=integer(minimum=1),
        previous=or_null(integer("The `n` of the call that it continues.", 1)),
        preview=_PREVIEW,
        answerPreview=_ANSWER_PREVIEW,
    ),
    "Step": record(
        route=text(),
        status=integer(),
        params=anything("Null if they were erased, or not kept."),
        contentType=or_null(text()),
        body=or_null(text("Null if it was erased, or is not text.")),
        erased=flag(),
    ),
    "RunDiff": record(
        a=ref("Run"),
        b=ref("Run"),
        partings=list_of(ref("Parting"), "One for each conversation that differs."),
        partingsLeftOut=integer(),
        unreached=ref("Calls", "Those of `a` that `b` got no answer to."),
    ),
    "Parting": record(
        **dict.fromkeys("ab", or_null(integer("The call's `n`. Null if this run made no such call.", 1))),
        cause=choice(("request", "answer")),
        **_COMPARISON,
        advice=list_of(text(), "Lines that say what changed, and what to do."),
        conclusion=list_of(text(), "The last of those lines, which leave out the changed text."),
        after=record(a=ref("Calls"), b=ref("Calls")),
    ),
    "Calls": record(
        calls=list_of(integer(), "The `n` of each."),
        did=list_of(text(), "The first few `answerPreview`s."),
        tokens=integer("Spent or saved."),
        costUsd=number("Spent or saved."),
        costSpentUsd=number(),
        listPriceUsd=number(),
    ),
}

_DECISION = {"intent": text(minLength=1), "params": anything(type="object")}
_FOUND = {"artifact": anything("What was stored."), "tokensSpent": integer(), "stale": _STALE}
_ARTIFACTS = {
    "LookupRequest": record(**_DECISION),
    "Lookup": {
        "oneOf": [
            record(hit={"const": False}, signature=_SIGNATURE),
            record(hit={"const": True}, signature=_SIGNATURE, **_FOUND, createdAt=_MOMENT),
        ]
    },
    "StoreRequest": record(
        **_DECISION,
        artifact=anything("Any JSON."),
        tokensSpent=integer(maximum=MAX_TOKENS),
        optional={"costUsd": or_null(number(maximum=MAX_COST_NANO_USD // NANO_PER_USD))},
    ),
    "Stored": record(signature=_SIGNATURE),
}

SCHEMAS = _STATUS | _LEDGER | _ENTRIES | _EXPLANATIONS | _RUNS | _ARTIFACTS
