"""One run, from loading its cassette to its exit status."""

import sys
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from proxy.cassette.terms import Terms
from proxy.observe.log import Log
from proxy.run import report
from proxy.run.agents import program_for
from proxy.run.entrance import Entrance
from proxy.run.environment import likely_secrets
from proxy.run.launcher import Ended, launch
from proxy.run.matching import terms_for
from proxy.run.recorder import Recorder
from proxy.run.recording import Recording
from proxy.run.routing import Router
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.util.prose import print_prose
from proxy.util.units import counted
from storage.interfaces import Cache, Store
from storage.location import opened


def say(*lines: str) -> None:
    """Standard output belongs to the command."""
    print_prose(*(f"runic: {line}" for line in lines), file=sys.stderr)


class Run:
    """A command, the proxy that it is given, and the cassette if it has one."""

    def __init__(
        self,
        settings: Settings,
        command: Sequence[str],
        cassette: Path | None,
        *,
        fresh_repeats: bool,
        prune: bool,
        intercept: bool,
    ) -> None:
        self._program = program_for(command)
        self._prune = prune
        self._intercept = intercept
        self._recording = recording = Recording(cassette, offline=settings.offline) if cassette else None
        self._given = Terms.of(settings, fresh_repeats=fresh_repeats)
        terms = terms_for(self._given, recording.terms if recording else (), offline=settings.offline)
        self._settings = settings = sum(terms[1:], terms[0]).applied_to(settings)
        self._recorder = Recorder(settings, terms, recording.records if recording else None)
        self._tally = report.RunTotals()
        self._entrance = Entrance()

    async def status(self) -> int:
        recording = self._recording
        with Log("text").writing():
            async with opened(self._settings.store) as store:
                if recording is None:
                    return self._judge(await self._serve(store, None))
                say(*recording.additions(self._given))
                status = self._judge(await self._serve(store, await recording.cue(store)))
                await self._save(recording, store, succeeded=status == 0)
                return status

    async def _serve(self, store: Store, recorded: Cache | None) -> Ended:
        router = Router(self._program.environment, self._settings, {}, cassette=bool(self._recording))
        settings = router.settings
        service = Service(settings, store, run=self._recorder, compared_with=recorded, aliases=router.aliases)
        service.activity.listeners.append(self._tally.count)

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            self._entrance.note(request)
            return await service.app.handle(request)

        say(*router.notices)
        return await launch(self._program, router, service, handle, intercept=self._intercept)

    def _judge(self, ended: Ended) -> int:
        status, requests, notes = ended
        say(*notes)
        if not requests:
            say(*report.NO_REQUESTS, *([] if self._intercept else [report.TRY_INTERCEPT]))
            return status or int(self._recording is not None or self._settings.offline)
        say(*report.spending(self._tally.totals, self._recorder))
        if misses := self._recorder.misses:
            say(f"{counted(misses.total(), 'request')} had no recorded answer:", *report.listed(misses))
            say("if the change is meant, run it once without --offline to record it.")
        return status or int(bool(misses))

    async def _save(self, recording: Recording, store: Store, *, succeeded: bool) -> None:
        """Also after a failure: the answers are paid for."""
        say(*recording.warnings())
        if self._prune and not succeeded:
            say("nothing was pruned, since the run failed.")
        secrets = self._entrance.secrets | likely_secrets(self._program.environment)
        pruning_to = self._tally.repeated_misses if self._prune and succeeded else None
        async for line in recording.save(store, self._recorder, secrets, pruning_to):
            say(line)
