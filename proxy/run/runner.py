"""Carries out one `runic run`, from opening its store to its receipt and exit status."""

import json
import secrets
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from proxy.cassette.secrets import clean_command
from proxy.dialects.jsontext import Json
from proxy.explain.run_calls import earlier_runs, find_run, run_json
from proxy.explain.run_diff import diff_json
from proxy.observe.log import Log
from proxy.run.agents import Program
from proxy.run.hooks import CommandHooks
from proxy.run.launcher import CommandResult, launch
from proxy.run.policy import RunOptions, RunPolicy
from proxy.run.receipt import EARLIER_RUNS, NO_REQUESTS, TRY_INTERCEPT, Receipt, choose_earlier, say
from proxy.run.routing import Router
from proxy.server.serving import Handler
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.util.units import now_ms, usd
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


class Runner:
    """Starts one command, with a store of its own or a team's server as its cache."""

    def __init__(
        self, settings: Settings, program: Program, options: RunOptions, flags: Sequence[str], intercept: bool
    ) -> None:
        """`flags` are the arguments of `runic run` that a fork of this run would share."""
        self._settings = settings
        self._program = program
        self._options = options
        self._intercept = intercept
        run_id, command = secrets.token_hex(12), clean_command(program.command, program.environment)
        name = options.name or run_id[:SHORT_ID_DIGITS]
        self._policy = RunPolicy(options, name)
        followed = [f"--fork={start}={session}" for start, session in self._policy.forks]
        self._flags = clean_command([*flags, *followed], program.environment)
        self._run = Run(run_id, name, now_ms(), command, self._describe_options({}))
        self._receipt = Receipt(name)

    async def execute(self, server: str | None, recording: "Recording | None") -> int:
        with Log("text").writing():
            return await (self._run_on_server(server) if server else self._run_on_store(recording))

    async def _run_on_store(self, recording: "Recording | None") -> int:
        offline, receipt = self._settings.offline, self._receipt
        async with opened(self._settings.store) as store:
            routes, own = {}, {}
            if recording:
                routes, own = recording.routes, recording.routes_by_session(self._policy.fork_at(1).session)
            elif offline:
                routes = await recorded_routes(store, self._run.command)
            environment = self._program.environment
            router = Router(environment, self._settings, routes, cassette=bool(recording), of_sessions=own)
            replay = recording.player.replay if recording else None
            hooks = CommandHooks(self._run, self._policy, receipt, replay)
            recorded = recording.entries if recording and offline else None
            service = Service(
                router.settings, store, run=hooks, compared_with=recorded, aliases=router.aliases
            )
            service.activity.listeners.append(hooks.count_events)
            await self._save(store)
            ended = await self._launch(router, service, service.app.handle)
            if await self._save(store) and receipt.may_have_parted:
                receipt.diff = await self._diff_with_earlier(store)
            status = self._report(ended)
            if recording is None:
                return status
            if offline and receipt.unanswered:
                recording.preview_bill()
            succeeded, routes = bool(ended.requests) and not status, router.routes(for_store=False)
            saved = await recording.save(store, self._run, routes, succeeded=succeeded)
            return status or int(not (succeeded and saved))

    async def _run_on_server(self, url: str) -> int:
        from proxy.run.forwarding import Forwarder

        router = Router(self._program.environment, self._settings, {}, cassette=False)
        service, self._receipt.server = Service(router.settings, MemoryStore()), url
        forwarder = Forwarder(url, self._run, self._policy, self._receipt, router, service)
        async with aclosing(forwarder):
            ended = await self._launch(router, service, forwarder.handle)
            say(*await forwarder.finish(self._run))
        return self._report(ended)

    async def _launch(self, router: Router, service: Service, handler: Handler) -> CommandResult:
        """Serve the command, and note how it ended. If it swallows a refusal, the run still fails."""
        say(*router.notices)
        ended = await launch(self._program, router, service, handler, intercept=self._intercept)
        missed_offline = self._settings.offline and (self._receipt.unanswered or not ended.requests)
        status = ended.status or int(bool(missed_offline or self._receipt.over_budget))
        options = self._describe_options(router.routes(for_store=True))
        self._run = replace(self._run, options=options, exit_status=status, ended_ms=now_ms())
        return ended

    def _describe_options(self, routes: dict[str, str]) -> str:
        options, budget = self._options, self._options.budget_nano_usd
        described = {
            **{name: getattr(options, name) for name in ("repeats", "session", "refresh", "fork")},
            "forks": self._policy.forks,
            "offline": self._settings.offline,
            "budgetUsd": None if budget is None else usd(budget),
            "flags": [flag.encode(errors="replace").decode() for flag in self._flags],
            "routes": routes,
        }
        return json.dumps(described)

    async def _save(self, store: Store) -> bool:
        """Save the run's own row. A store that is out must not stop the run, whose steps are kept anyway."""
        try:
            await store.runs.save(self._run)
        except StoreError as error:
            say(f"cannot save the run's command line and exit status: {error}")
            return False
        return True

    async def _diff_with_earlier(self, store: Store) -> Json | None:
        if (run := await find_run(store, self._run.id, ALL)) is None:
            return None
        earlier = {each.id: each for each in await earlier_runs(store, run, ALL, EARLIER_RUNS)}
        chosen = choose_earlier(run_json(run), list(map(run_json, earlier.values())))
        return chosen and await diff_json(store, earlier[chosen["id"]], run, ALL, limit=1)

    def _report(self, ended: CommandResult) -> int:
        """Print the receipt, and return the exit status."""
        if ended.requests:
            say(*self._receipt.lines(offline=self._settings.offline))
        else:
            say(*NO_REQUESTS, *([] if self._intercept else [TRY_INTERCEPT]))
        if (fork := self._options.fork) and not self._policy.has_forked:
            say(f"it made fewer than {fork:,} model calls, so --fork changed nothing.")
        elif fork and not (self._options.session or self._options.name):
            say(f"to replay this fork for free, add --session {self._run.name}.")
        say(*ended.notes)
        return self._run.exit_status or 0
