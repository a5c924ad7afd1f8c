"""Reads a run's log as numbered model calls, grouped into conversations, and writes runs as JSON."""

import contextlib
import hashlib
import json
import re
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Collection, Hashable
from dataclasses import dataclass, replace

from proxy.decision.aliases import rules_of
from proxy.decision.follow_ups import response_id_of
from proxy.decision.matching import HiddenValues, UnsafeAnswerError, adapt_answer
from proxy.decision.rules.pointers import remove_values
from proxy.decision.signature import canonical
from proxy.dialects import DIALECTS
from proxy.dialects.billable import route_of
from proxy.dialects.jsontext import Json, load_object
from proxy.explain.conversations import History, Linker, Turn, history_of
from proxy.limits import MIB
from proxy.reports.events import with_late_costs
from proxy.reports.preview import answer_preview, preview
from proxy.reports.summary import Summary
from proxy.reports.texts import answer_texts, is_binary
from proxy.util.offload import offload_if_large
from proxy.util.units import usd
from storage.interfaces import Store
from storage.records import Entry, Event, Filter, Outcome, Run, Step, Usage

SHORT_VALUE_BYTES = 8
"""A hidden value this short is swapped only where it stands alone."""
PAGE_STEPS = 500
PAGE_BYTES = 4 * MIB


async def find_run(store: Store, name: str | None, where: Filter) -> Run | None:
    """Find the newest run of this name, or else the one with this id. With no name, the newest of all."""
    for chosen in (replace(where, run=name), replace(where, run_id=name)):
        for run in await store.runs.page(chosen, limit=1):
            return run
    return None


async def earlier_runs(store: Store, run: Run, where: Filter, limit: int = 1) -> list[Run]:
    """List the runs of the same command before this one, newest first."""
    return await store.runs.page(where, limit=limit, before=run.position, command=run.command)


async def step_pages(store: Store, run: Run, where: Filter) -> AsyncIterator[list[Step]]:
    """Yield a run's steps with their text, in order, in pages of bounded size."""
    limit, after = 4, 0
    while page := await store.runs.steps(
        run.id, where, limit=limit, after=after, bodies=True, params_text=True
    ):
        yield page
        limit = min(2 * limit, PAGE_STEPS, 1 + PAGE_BYTES // (1 + max(map(_step_size, page))))
        after = page[-1].number


def _step_size(step: Step) -> int:
    return sum(entry.size for entry in step.entries)


async def read_step(store: Store, run: Run, number: int, where: Filter) -> Step | None:
    found = await store.runs.steps(run.id, where, limit=1, after=number - 1, bodies=True, params_text=True)
    return found[0] if found and found[0].number == number else None


def is_failure(status: int, result: str | None, event: Event | None) -> bool:
    """Tell whether a call got an error or a bad answer, which a rerun will not get again."""
    outcome = event and (event.judged or event.outcome)
    return status >= 400 or result == "joined" or outcome not in (None, Outcome.STORED, Outcome.BYPASSED)


@dataclass(slots=True, eq=False)
class LoggedCall(Turn):
    """One model call of a run. It holds digests and previews, and none of the text itself."""

    step: Step
    entry_id: int | None = None
    """The stored answer that it got, if that is still served."""
    request_keys: tuple[Hashable, ...] = ()
    """Two calls asked the same if they share one of these."""
    answer: Hashable = None
    """None if it was erased."""
    preview: str | None = None
    answer_preview: str | None = None
    history: History | None = None
    response_id: str | None = None
    n: int = 0
    fork_at: int = 0
    """Its number among the calls that a rerun makes, which leaves out those that failed."""
    retried: bool = False
    """Whether it failed, and a later call asked the same."""

    @property
    def failed(self) -> bool:
        return is_failure(self.step.status, self.step.result, self.step.event)

    @property
    def usage(self) -> Usage:
        return self.step.event.usage if self.step.event else Usage()

    @property
    def kind(self) -> str:
        return self.step.event.kind if self.step.event else "failed" if self.failed else "hit"


def answer_text(entry: Entry) -> str:
    """Return what an answer says, without the ids and times that differ between any two."""
    if is_binary(entry.content_type):
        return f"({len(entry.body):,} bytes, SHA-256 {hashlib.sha256(entry.body).hexdigest()[:12]})"
    return "\n".join(dict.fromkeys(answer_texts(entry)))


def _sent_params(params_text: bytes, differences: list[list[str]]) -> bytes:
    """Put a hit's own hidden values into the stored request, so that the turns after it continue it."""
    swaps: dict[bytes, deque[bytes]] = defaultdict(deque)
    for old, new in differences:
        swaps[canonical(old)[1:-1]].append(canonical(new)[1:-1])

    def next_value(found: re.Match[bytes]) -> bytes:
        values = swaps[found[0]]
        return values.popleft() if len(values) > 1 else values[0]

    patterns = (
        re.escape(old) if len(old) > SHORT_VALUE_BYTES else rb"(?:(?<!\w)|(?<=\\n))%b(?!\w)" % re.escape(old)
        for old in sorted(swaps, key=len, reverse=True)
    )
    text = re.sub(b"|".join(patterns), next_value, params_text)
    return text if load_object(text) else params_text


def _differences(step: Step) -> list[list[str]]:
    return [pair for pair in json.loads(step.differences or "[]") if pair[0]]


def _is_from_cassette(entry: Entry, step: Step) -> bool:
    """Tell whether a cassette served the step, which then keeps its text as it was exchanged."""
    return step.result == "hit" and entry.run_only and entry.miss_id is None


def _with_answer_renamed(entry: Entry, names: dict[str, str]) -> Entry:
    if names and (dialect := DIALECTS.get(entry.labels.route)):
        hidden = HiddenValues(names=tuple(names)), HiddenValues(names=tuple(names.values()))
        with contextlib.suppress(UnsafeAnswerError):
            return replace(entry, body=adapt_answer(dialect, entry.body, entry.content_type, *hidden).body)
    return entry


def restore_values(entry: Entry, step: Step) -> Entry:
    """Give a stored request and answer the values that a hit under rules sent and received."""
    if not ((differences := _differences(step)) and entry.params_text) or _is_from_cassette(entry, step):
        return entry
    sent = replace(entry, params_text=_sent_params(entry.params_text, differences))
    return _with_answer_renamed(sent, dict(differences))


def _as_stored(entry: Entry, step: Step) -> Entry:
    """Give an answer the names that it was paid for with, so that every hit on it reads the same."""
    if not _is_from_cassette(entry, step):
        return entry
    return _with_answer_renamed(entry, {new: old for old, new in _differences(step)})


def _call_of(step: Step, ignored: Collection[str]) -> LoggedCall:
    call = LoggedCall(replace(step, entries=()), request_keys=(step.signature,))
    if step.entries:
        entry = step.entries[0]
        sent = restore_values(entry, step)
        call.entry_id = None if entry.run_only else entry.position
        call.preview, call.answer_preview = preview(sent), answer_preview(sent)
        call.answer = step.status, hash(answer_text(_as_stored(entry, step)))
        call.response_id = response_id_of(entry)
        if len(step.entries) == 1 and entry.params_text:
            # A cassette's hit keeps its own text, so only its event names the request that was recorded.
            call.request_keys = (hash(entry.params_text), step.signature, (step.event or entry).signature)
            call.history = history_of(remove_values(load_object(sent.params_text or b"") or {}, ignored))
    return call


def _is_model_call(step: Step) -> bool:
    return step.event is not None or route_of("POST", step.labels.route).billable


async def read_calls(
    store: Store, run: Run, where: Filter, ignored: Collection[str] = ()
) -> list[LoggedCall]:
    """Read a run's model calls, in time and memory that grow in line with their number.

    A hit holds the stored request's values in ignored fields, so turns are linked without those fields. If
    only a later page shows which they are, the reading starts over, once.
    """
    calls: list[LoggedCall] = []
    async for page in step_pages(store, run, where):
        if not ignored:
            ignored = {each for step in page for entry in step.entries[:1] for each in rules_of(entry).ignore}
            if ignored and calls:
                return await read_calls(store, run, where, ignored)
        completed = await with_late_costs(store, [step.event for step in page if step.event])
        page = [replace(step, event=completed.get(step.id, step.event)) for step in page]
        size = sum(map(_step_size, page))
        described = (_call_of(step, ignored) for step in page if _is_model_call(step))
        calls += await offload_if_large(size, list, described)
    _number_calls(calls)
    return calls


def _number_calls(calls: list[LoggedCall]) -> None:
    """Give each call its numbers. One that was retried shares the turn of its retry."""
    retries: dict[LoggedCall, LoggedCall] = {}
    next_alike: dict[str, LoggedCall] = {}
    for call in reversed(calls):
        if call.failed and (retry := next_alike.get(call.step.signature)):
            call.retried, retries[call] = True, retry
        else:
            next_alike[call.step.signature] = call

    linker, answered = Linker(), 0
    for n, call in enumerate(calls, 1):
        call.n, call.fork_at = n, answered + 1
        answered += not call.failed
        if not call.retried:
            linker.add(call, call.history or history_of({}), call.response_id, call.step.labels.scope)
        call.history = None
    for call, retry in retries.items():
        call.conversation, call.turn_number = retry.conversation, retry.turn_number
        call.previous = retry.previous


def run_json(run: Run) -> Json:
    return {
        "id": run.id,
        "name": run.name,
        "command": [word.encode(errors="replace").decode() for word in run.command],
        "options": json.loads(run.options),
        "startedAt": run.started_ms,
        "endedAt": run.ended_ms,
        "exitStatus": run.exit_status,
        **Summary({None: run.totals}).json(),
    }


def call_json(call: LoggedCall) -> Json:
    step, usage, event = call.step, call.usage, call.step.event
    return {
        "n": call.n,
        "step": step.number,
        "forkAt": call.fork_at,
        "kind": call.kind,
        "result": step.result,
        "status": step.status,
        "signature": step.signature,
        **{name: getattr(step.labels, name) for name in ("scope", "session", "model", "route", "upstream")},
        "timestamp": step.timestamp_ms,
        "eventId": event and event.id.hex(),
        "missId": event.miss_id.hex() if event and event.miss_id else None,
        "entryId": None if call.entry_id is None else str(call.entry_id),
        "outcome": event and event.outcome,
        "reason": event and event.reason,
        "tokens": usage.tokens,
        "costUsd": usd(usage.cost_nano_usd),
        "costKnown": usage.cost_known,
        "listPriceUsd": usd(usage.list_price_nano_usd) if usage.list_price_known else None,
        "masked": bool(event and event.masked),
        "renamed": bool(event and event.renamed),
        "erased": step.erased,
        "retried": call.retried,
        "conversation": call.conversation,
        "turn": call.turn_number,
        "previous": call.previous and call.previous.n,
        "preview": call.preview,
        "answerPreview": call.answer_preview,
    }


async def runs_page_json(store: Store, where: Filter, limit: int, before: int | None = None) -> Json:
    runs = await store.runs.page(where, limit=limit + 1, before=before)
    cursor = str(runs[limit - 1].position) if len(runs) > limit else None
    return {"runs": list(map(run_json, runs[:limit])), "next": cursor}


async def run_with_calls_json(store: Store, run: Run, where: Filter) -> Json:
    return run_json(run) | {"calls": list(map(call_json, await read_calls(store, run, where)))}


def step_json(step: Step) -> Json:
    entry = restore_values(step.entries[0], step) if len(step.entries) == 1 else None
    return {
        "route": step.labels.route,
        "status": step.status,
        "params": entry and load_object(entry.params_text or b""),
        "contentType": entry and entry.content_type,
        "body": entry.body.decode(errors="replace") if entry and not is_binary(entry.content_type) else None,
        "erased": step.erased,
    }
