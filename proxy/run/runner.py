"""One `runic run`, from opening its store to its receipt and exit status."""

import json
import secrets
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from proxy.cassette.secrets import clean_command
from proxy.dialects.jsontext import Json
from proxy.explain.run_calls import earlier_runs, find_run, run_json
from proxy.explain.run_diff import diff_json
from proxy.observe.log import Log
from proxy.run.agents import Program
from proxy.run.hooks import CommandHooks
from proxy.run.launcher import Ended, launch
from proxy.run.policy import RunOptions, RunPolicy
from proxy.run.receipt import EARLIER_RUNS, NO_REQUESTS, TRY_INTERCEPT, Receipt, choose_earlier, say
from proxy.run.routing import Router
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.util.units import now_ms, printable, usd
from storage.interfaces import Store, StoreError
from storage.location import opened
from storage.memory import MemoryStore
from storage.records import ALL, Run

if TYPE_CHECKING:
    from proxy.run.recording import Recording

SHORT_ID_DIGITS = 8
RUNS_WITH_ROUTES = 50


async def recorded_routes(store: Store, command: Sequence[str]) -> dict[str, str]:
    """Merge the routes that recent runs took, for an offline run to follow. The command's own count most."""
    own = await store.runs.page(ALL, limit=RUNS_WITH_ROUTES, command=command)
    routes: dict[str, str] = {}
    for run in reversed([*own, *await store.runs.page(ALL, limit=RUNS_WITH_ROUTES)]):
        if not (options := json.loads(run.options)).get("offline"):
            routes |= options.get("routes", {})
    return routes


@dataclass
class Runner:
    settings: Settings
    program: Program
    options: RunOptions
    flags: Sequence[str]
    """The arguments of `runic run` that would be the same for a fork of this run."""
    intercept: bool

    async def run_on_store(self, recording: "Recording | None" = None) -> int:
        with Log("text").writing():
            async with opened(self.settings.store) as store:
                run = self._new_run()
                routes = await recorded_routes(store, run.command) if self.settings.offline else {}
                routes = recording.routes if recording else routes
                router = Router(self.program.environment, self.settings, routes, cassette=bool(recording))
                hooks = CommandHooks(run, self.options, recording.player.replay if recording else None)
                recorded = recording.entries if recording and self.settings.offline else None
                service = Service(
                    router.settings, store, run=hooks, compared_with=recorded, aliases=router.aliases
                )
                service.activity.listeners.append(hooks.count)
                await _save(store, run)
                say(*router.notices)
                ended = await launch(
                    self.program, router, service, service.app.handle, intercept=self.intercept
                )
                run = self._ended_run(run, ended, hooks.receipt, router)
                if await _save(store, run) and hooks.receipt.may_have_parted:
                    hooks.receipt.diff = await _diff_with_earlier(store, run)
                status = self._report(run, ended, hooks.receipt, hooks.policy)
                if recording is None:
                    return status
                if self.settings.offline and hooks.receipt.unanswered:
                    recording.preview_bill()
                succeeded, routes = bool(ended.requests) and not status, router.routes(for_store=False)
                saved = await recording.save(store, run.id, routes, succeeded=succeeded)
                return status or int(not (succeeded and saved))

    async def run_on_server(self, url: str) -> int:
        from proxy.run.forwarding import Forwarder

        with Log("text").writing():
            run, router = self._new_run(), Router(self.program.environment, self.settings, {}, cassette=False)
            service = Service(router.settings, MemoryStore())
            forwarder = Forwarder(url, run, self.options, router.settings, service)
            say(*router.notices)
            async with aclosing(forwarder):
                ended = await launch(
                    self.program,
                    router,
                    service,
                    lambda request: forwarder.handle(router.restore_keys(request)),
                    intercept=self.intercept,
                )
                run = self._ended_run(run, ended, forwarder.receipt, router)
                say(*await forwarder.finish(run))
            return self._report(run, ended, forwarder.receipt, forwarder.policy)

    def _new_run(self) -> Run:
        run_id, environment = secrets.token_hex(12), self.program.environment
        name, command = self.options.name or run_id[:SHORT_ID_DIGITS], self.program.command
        return Run(run_id, name, now_ms(), clean_command(command, environment), self._options_json({}))

    def _options_json(self, routes: dict[str, str]) -> str:
        options, budget = self.options, self.options.budget_nano_usd
        flags = clean_command(self.flags, self.program.environment)
        described = {
            **{name: getattr(options, name) for name in ("repeats", "session", "refresh", "fork")},
            "offline": self.settings.offline,
            "budgetUsd": None if budget is None else usd(budget),
            "flags": [flag.encode(errors="replace").decode() for flag in flags],
            "routes": routes,
        }
        return json.dumps(described)

    def _ended_run(self, run: Run, ended: Ended, receipt: Receipt, router: Router) -> Run:
        """Settle the exit status. A command that swallows a refusal must not make the run pass."""
        failed = receipt.over_budget or (self.settings.offline and (receipt.unanswered or not ended.requests))
        options = self._options_json(router.routes(for_store=True))
        return replace(run, options=options, exit_status=ended.status or int(bool(failed)), ended_ms=now_ms())

    def _report(self, run: Run, ended: Ended, receipt: Receipt, policy: RunPolicy) -> int:
        if ended.requests:
            say(*receipt.lines(offline=self.settings.offline))
        else:
            say(*NO_REQUESTS, *([] if self.intercept else [TRY_INTERCEPT]))
        if (fork := self.options.fork) and not policy.has_forked:
            say(f"it made fewer than {fork:,} model calls, so --fork changed nothing.")
        elif fork and not (self.options.session or self.options.name):
            say(f"to replay this fork for free, add --session {printable(run.name)}.")
        say(*ended.notes)
        return run.exit_status or 0


async def _save(store: Store, run: Run) -> bool:
    """Keep the run's own row. A store that is out must not stop the run, whose steps are kept anyway."""
    try:
        await store.runs.save(run)
    except StoreError as error:
        say(f"cannot save the run's command line and exit status: {error}")
        return False
    return True


async def _diff_with_earlier(store: Store, run: Run) -> Json | None:
    if (kept := await find_run(store, run.id, ALL)) is None:
        return None
    earlier = {each.id: each for each in await earlier_runs(store, kept, ALL, EARLIER_RUNS)}
    chosen = choose_earlier(list(map(run_json, earlier.values())))
    return chosen and await diff_json(store, earlier[chosen["id"]], kept, ALL, limit=1)
