"""What each route does, takes and returns."""

from collections.abc import Mapping
from typing import NamedTuple

from proxy import limits
from proxy.admin.openapi.shapes import Schema, choice, flag, ref, text, whole
from proxy.reports.events import Format, Kind, View
from proxy.reports.fields import TOTAL_FIELDS
from proxy.reports.phrase import MAX_PHRASE_CHARACTERS
from storage.records import Grouping, Outcome

JSON = "application/json"
_MOMENT = "An ISO 8601 date or time (UTC unless it says otherwise), or an age such as `7d`."

PARAMETERS: dict[str, Schema] = {
    "since": text(f"From this time on. {_MOMENT}"),
    "until": text(f"Before this time. {_MOMENT}"),
    "before": text(f"Stored before this time. {_MOMENT}"),
    "intent": text("Only this intent."),
    "model": text("Only this model, as requested."),
    "session": text("Only this session."),
    "caller": text("Only the access token of this name."),
    "run": text("Only the runs of this name."),
    "upstream": text("Only this upstream: `default`, or its name."),
    "scope": text("Only this scope, as an event or an entry gives it."),
    "signature": text("A decision's signature, or its first digits.", pattern="^[0-9a-fA-F]{6,64}$"),
    "id": text("Only the answer with this `id`."),
    "miss": text("Only what belongs to the miss with this event `id`."),
    "kind": choice(Kind, "Only hits, or only misses."),
    "outcome": choice(Outcome, "Only misses with this outcome."),
    "judged": choice(Outcome, "Only bypassed misses whose answer was bad in this way."),
    "q": text(
        "A phrase in a kept prompt or answer that you may read, whatever its case, accents or emphasis.",
        maxLength=MAX_PHRASE_CHARACTERS,
    ),
    "preview": flag("Gives each event of a JSON page its `preview`."),
    "by": choice(Grouping, "Adds `groups`. Months, days and hours are in UTC."),
    "sort": choice([field.name for field in TOTAL_FIELDS], "Puts the groups with the most of this first."),
    "limit": whole("The size of a page.", 1, maximum=limits.MAX_PAGE_SIZE, default=limits.PAGE_SIZE),
    "after": text("The `next` of the page before."),
    "order": choice(
        ("oldest", "newest", "answers"), "Which come first. `answers`: the newest whose answer holds `q`."
    )
    | {"default": "oldest"},
    "view": choice(View, "`calls` folds each settlement into its miss, and into the hits before it.")
    | {"default": "events"},
    "format": choice(("json", *Format), "`csv` and `jsonl` stream every page.") | {"default": "json"},
    "all": flag("Must be `true` to delete with no filter."),
    **dict.fromkeys(("name", "a", "b"), text("A run's id, or a name, which means its newest run.")),
    "step": whole("A call's `step`.", 1),
    "file": text("The file's name."),
    "X-Runic-Session": text("Keeps entries apart, and labels events.", default="default"),
    "X-Runic-Sample": whole("The n-th independent artifact.", maximum=limits.MAX_SAMPLE, default=0),
    "X-Runic-Max-Age": whole("Seconds. An older artifact is not a hit."),
}


class Operation(NamedTuple):
    name: str
    summary: str
    returns: dict[str, Schema]
    """By media type."""
    takes: Schema | None = None
    headers: tuple[str, ...] = ()
    parameters: Mapping[str, Schema] = {}
    """Those that it has not in common with others."""


OPERATIONS = {
    "GET /summary": Operation(
        "getSummary",
        "Add up what was spent and saved",
        {JSON: ref("Summary"), "text/csv": text("A heading row, then one Group a row.")},
        parameters={
            "limit": whole("At most so many groups.", 1),
            "format": choice(("json", "csv"), "`csv` has the groups alone, if there are any.")
            | {"default": "json"},
        },
    ),
    "GET /report": Operation(
        "getReport",
        "Download the totals and their breakdowns as one spreadsheet",
        {"text/csv": text("A heading row, a row of totals, then one group a row.")},
        parameters={"by": choice(Grouping, "Only this breakdown.")},
    ),
    "GET /ledger": Operation(
        "listEvents",
        "List or export the ledger's events",
        {
            JSON: ref("EventPage"),
            "text/csv": text("A heading row, then one Event a row."),
            "application/x-ndjson": text("One Event a line."),
        },
    ),
    "GET /bypassed": Operation(
        "getBypassed", "Add up the bad answers among the bypassed, by `judged`", {JSON: ref("Summary")}
    ),
    "GET /failures": Operation(
        "listFailures",
        "Count this process's calls that ended in an error status",
        {JSON: ref("Failures")},
    ),
    "GET /entries": Operation("listEntries", "List the stored answers", {JSON: ref("EntryPage")}),
    "DELETE /entries": Operation("deleteEntries", "Delete the answers that match", {JSON: ref("Deleted")}),
    "GET /entries/{signature}": Operation(
        "getDecision", "Show a decision with its params and answers", {JSON: ref("Decision")}
    ),
    "DELETE /entries/{signature}": Operation(
        "deleteDecision", "Delete a decision's answers", {JSON: ref("Deleted")}
    ),
    "GET /explain": Operation(
        "listSuggestions", "Find the fields that keep misses from being hits", {JSON: ref("Suggestions")}
    ),
    "GET /explain/{signature}": Operation(
        "explainMiss", "Compare a decision with the nearest earlier entry", {JSON: ref("Explanation")}
    ),
    "GET /runs": Operation("listRuns", "List runs, newest first", {JSON: ref("RunPage")}),
    "GET /runs/{name}": Operation("getRun", "Show a run with its calls", {JSON: ref("RunWithCalls")}),
    "PUT /runs/{name}": Operation(
        "endRun",
        "Give one of your own runs its command line and exit status",
        {JSON: ref("Run")},
        ref("RunEnding"),
        parameters={"name": text("The `X-Runic-Run-Id` of its requests, or else their `X-Runic-Run`.")},
    ),
    "GET /runs/{name}/steps/{step}": Operation(
        "getStep", "Show one request of a run, and its reply", {JSON: ref("Step")}
    ),
    "GET /runs/{a}/diff/{b}": Operation(
        "diffRuns", "Find where each conversation of run b parted from run a", {JSON: ref("RunDiff")}
    ),
    "POST /decisions/lookup": Operation(
        "lookUpArtifact",
        "Look for an artifact. A hit is ledgered",
        {JSON: ref("Lookup")},
        ref("LookupRequest"),
        ("X-Runic-Session", "X-Runic-Sample", "X-Runic-Max-Age"),
    ),
    "POST /decisions/store": Operation(
        "storeArtifact",
        "Store an artifact, and ledger what it cost",
        {JSON: ref("Stored")},
        ref("StoreRequest"),
        ("X-Runic-Session", "X-Runic-Sample"),
    ),
    "GET /whoami": Operation("getViewer", "Say what this credential may see", {JSON: ref("Viewer")}),
    "GET /healthz": Operation("getHealth", "Say whether callers are being answered", {JSON: ref("Health")}),
    "GET /metrics": Operation("getMetrics", "Prometheus metrics of all callers", {"text/plain": text()}),
    "GET /openapi.json": Operation("getDescription", "This description", {JSON: {"type": "object"}}),
    "GET /": Operation("getDashboard", "The dashboard", {"text/html": text()}),
    "GET /dashboard/{file}": Operation(
        "getDashboardFile",
        "A file that the dashboard loads. Their names may change",
        dict.fromkeys(("text/css", "text/javascript", "image/svg+xml"), text()),
    ),
}
