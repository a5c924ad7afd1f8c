"""Reruns a command against its recorded run, with no upstream, while a `Learner` makes rules."""

import asyncio
import json
import shlex
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

from msgspec import structs

from proxy.cache.response import CachedResponse, make_response
from proxy.cassette.secrets import Secrets, clean_command, restore_secrets
from proxy.cassette.transfer import steps_of
from proxy.decision.decision import Decision
from proxy.dialects.jsontext import load_object
from proxy.errors import RefusalError, UsageError
from proxy.explain.kept_requests import KeptRequest
from proxy.explain.learner import Learner, MismatchError
from proxy.explain.offers import Offer
from proxy.explain.run_calls import step_pages
from proxy.explain.wording import difference_lines
from proxy.relay.inputs import split_inputs
from proxy.relay.reply import Reply
from proxy.relay.request import Request
from proxy.relay.runs import RunHooks
from proxy.run.agents import program_for
from proxy.run.launcher import launch
from proxy.run.receipt import NO_REQUESTS, say
from proxy.run.recording import PASSING_STATUSES, Recording
from proxy.run.routing import Router
from proxy.run.runner import recorded_routes
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.util.units import counted, now_ms, printable
from storage.interfaces import Store
from storage.location import opened
from storage.memory import MemoryStore
from storage.records import ALL, Entry, Run, Step

RUNS_LOOKED_AT = 50
_WHAT_NEXT = (
    "nothing was written. If the change is meant, pay for it with `runic run`, and then learn again.",
    "If it cannot matter to the answer, add your own `mask` or `ignore` for it to runic.toml.",
)


class LearningHooks(RunHooks):
    """Answers each request from the recorded steps. After the first that cannot be answered, refuses all."""

    def __init__(self, steps: Sequence[Step], settings: Settings, secrets: Secrets | None) -> None:
        """`secrets` is given if the steps are a cassette's, which holds none."""
        super().__init__("learn", "learn")
        self.scratch = MemoryStore()
        self.answered = 0
        self.parting: list[str] = []
        """Where and why learning stopped, if it did."""
        self._secrets = secrets
        self._one_at_a_time = asyncio.Lock()
        self._relayed: dict[tuple[str, str], deque[Reply]] = defaultdict(deque)
        self._statuses: dict[KeptRequest, int] = {}
        for step in steps:
            for entry in step.entries:
                outline = load_object(entry.params_text or b"") or {}
                if "bodySha256" in outline:
                    reply = Reply(step.status, entry.content_type, entry.body)
                    self._relayed[outline["method"], outline["path"]].append(reply)
                else:
                    self._statuses[KeptRequest.of(entry)] = step.status
        self.learner = Learner(list(self._statuses), settings.rules)

    async def replay(self, request: Request) -> Reply | CachedResponse | None:
        if request.relayed:  # No rule reaches these, so their bodies are not compared.
            replies = self._relayed[request.relayed.method, request.relayed.path]
            return copy(replies.popleft() if len(replies) > 1 else replies[0]) if replies else None
        if request.controls.per_input and (parts := split_inputs(request)):
            vectors = [
                (await self._answer(request.number, each.decision, each.params))[1] for each in parts[1]
            ]
            await self.scratch.append([], vectors)  # The relay then finds them, and joins them.
            self.answered += 1
            return None
        status, entry = await self._answer(request.number, request.decision, await request.params())
        self.answered += 1
        plan = structs.replace(request.plan, max_age_ms=None)
        if status == 200 and isinstance(
            found := await make_response([entry], request.decision, plan), CachedResponse
        ):
            return found
        return Reply(status, entry.content_type, entry.body)

    async def _answer(self, number: int, decision: Decision, params: bytes) -> tuple[int, Entry]:
        """Return the recorded status, and an entry for this request that holds the recorded answer."""
        params, withheld = self._secrets.clean_params(params) if self._secrets else (params, [])
        sent = decision.entry("", b"", now_ms(), params)
        async with self._one_at_a_time:
            try:
                if not self.parting:
                    stored, body = await asyncio.to_thread(self.learner.answer, KeptRequest.of(sent))
                    kept, body = stored.entry, restore_secrets(body, stored.entry.content_type, withheld)
                    answer = replace(sent, body=body, form=kept.form, content_type=kept.content_type)
                    return self._statuses[stored], answer
            except MismatchError as mismatch:
                self.parting = _describe_mismatch(mismatch, f"request {number:,}")
        raise RefusalError(412, "`runic learn` has stopped: a request differs from the recorded run.")


def _describe_mismatch(mismatch: MismatchError, where: str) -> list[str]:
    if (found := mismatch.found) is None:
        return [f"stopped at {where}: the recorded run has no such request left."]
    shown = list(difference_lines(replace(found, differences=found.unexplained or found.differences)))
    if found.objection:
        return [f"stopped at {where}, which no rule can serve: {printable(found.objection)}.", *shown]
    return [f"stopped at {where}, which differs in more than dates, times, ids, paths and ports:", *shown]


async def _last_run(store: Store, command: Sequence[str]) -> Run:
    """Find the command's last run that got answers. One that was interrupted or refused is a last resort."""
    runs = await store.runs.page(ALL, limit=RUNS_LOOKED_AT, command=command)
    answered = [run for run in runs if run.totals.hits + run.totals.misses]
    if not answered:
        typed = printable(shlex.join(command))
        raise UsageError(f"this command has no recorded run to learn from; first run `runic run -- {typed}`")
    return next(filter(_ran_to_its_end, answered), answered[0])


def _ran_to_its_end(run: Run) -> bool:
    if json.loads(run.options).get("offline"):
        return run.exit_status == 0
    return run.exit_status is not None and run.exit_status < 128


def _replayable_steps(steps: Iterable[Step]) -> list[Step]:
    usable = [step for step in steps if step.status not in (412, *PASSING_STATUSES) and not step.broken]
    if any(entry.params_text is None for step in usable for entry in step.entries):
        raise UsageError("the run was recorded with --no-keep-params, so there are no prompts to compare")
    return usable


async def learn_from_rerun(
    settings: Settings, command: Sequence[str], cassette: str | None, *, intercept: bool
) -> list[Offer] | None:
    """Return the rules that the rerun needed. If it failed, say why and return None."""
    program, settings = program_for(command), replace(settings, offline=True)
    if cassette:
        recording = Recording(cassette, settings, None, program.environment, None)
        settings, routes, secrets = recording.settings, recording.routes, recording.secrets
        steps, source, had_failed = list(steps_of(recording.cassette)), cassette, False
    else:
        async with opened(settings.store, read_only=True) as store:
            run = await _last_run(store, clean_command(command, program.environment))
            steps = [step async for page in step_pages(store, run, ALL) for step in page]
            routes = await recorded_routes(store, run.command)
        secrets, source, had_failed = None, f"run {run.name}", bool(run.exit_status)
    say(f"replaying {printable(source)}; no upstream is called.")
    hooks = LearningHooks(_replayable_steps(steps), settings, secrets)
    router = Router(program.environment, settings, routes, cassette=True)
    service = Service(router.settings, hooks.scratch, run=hooks)
    ended = await launch(program, router, service, service.app.handle, intercept=intercept)
    try:
        hooks.learner.finish()
    except MismatchError as mismatch:
        hooks.parting = hooks.parting or _describe_mismatch(mismatch, "the end")
    if not ended.requests:
        say(*NO_REQUESTS)
    elif hooks.parting:  # Said last, since the command's own traceback would bury it.
        say(*hooks.parting, *_WHAT_NEXT)
    elif ended.status and not had_failed:
        say(f"the command failed with status {ended.status}, so nothing was written.")
    else:
        say(f"{counted(hooks.answered, 'call')} answered from the recording.", *ended.notes)
        if unused := hooks.learner.unused:
            say(f"{counted(unused, 'recorded request')} did not come again.")
        say(*map(printable, hooks.learner.warnings.values()))
        return hooks.learner.offers
    return None
