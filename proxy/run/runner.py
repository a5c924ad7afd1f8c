"""One run, from loading its cassette to its exit status."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from proxy.cassette import file, transfer
from proxy.cassette.records import EntryRecord, ReplyRecord
from proxy.cassette.redaction import redacted
from proxy.observe.log import Log
from proxy.run import changes, report
from proxy.run.command import run_command
from proxy.run.entrance import Entrance
from proxy.run.environment import foreign_keys, notices, redirected
from proxy.run.keys import dummy_aliases, likely_secrets
from proxy.run.recorder import Recorder
from proxy.server.serving import serving
from proxy.server.sockets import allow_many_connections, listen, origin_of
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.util.units import counted, printable
from storage.interfaces import Cache, Store
from storage.location import opened
from storage.memory import MemoryStore
from storage.records import Entry


def say(*lines: str) -> None:
    """Standard output belongs to the command."""
    for line in lines:
        print(f"runic: {printable(line)}", file=sys.stderr)


@dataclass
class Run:
    settings: Settings
    command: Sequence[str]
    cassette: Path | None
    fresh_repeats: bool
    prune: bool
    intercept: bool

    def __post_init__(self) -> None:
        self._recorder = Recorder(
            self.settings, has_cassette=self.cassette is not None, fresh_repeats=self.fresh_repeats
        )
        self._tally = report.RunTotals()
        self._entrance = Entrance(
            foreign_keys(os.environ, self.settings),
            notes_secrets=self.cassette is not None and not self.settings.offline,
        )

    async def status(self) -> int:
        before = file.load(self.cassette) if self.cassette else {}
        with Log("text").writing():
            async with opened(self.settings.store) as store:
                recorded = await self._cue(store, before) if self.cassette else None
                status = self._judge(await self._serve(store, recorded))
                if self.cassette:
                    await self._save(self.cassette, store, before, prune=self.prune and status == 0)
        return status

    async def _cue(self, store: Store, contents: file.Contents) -> Cache | None:
        """Load the cassette. In a replay, gives every recorded request, stored or not, to compare with."""
        stored = [record for record in contents.values() if isinstance(record, EntryRecord)]
        kept = [record for record in contents.values() if isinstance(record, ReplyRecord)]
        await transfer.put(store, stored)
        if self.settings.offline:
            self._recorder.cue(kept)
            everything = MemoryStore()
            unstored = [EntryRecord(record.asked, None) for record in kept if isinstance(record.asked, Entry)]
            await transfer.put(everything, stored + unstored)
            return everything.cache
        return None

    async def _serve(self, store: Store, recorded: Cache | None) -> int:
        aliases = dummy_aliases(os.environ) if self.settings.offline and not self.cassette else None
        service = Service(self.settings, store, hooks=self._recorder, compared_with=recorded, aliases=aliases)
        service.activity.listeners.append(self._tally.count)

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            refusal = self._entrance.refusal_of(request)
            return await service.app.handle(request) if refusal is None else refusal

        allow_many_connections()
        (listener,) = listen("127.0.0.1", 0)
        environment = redirected(os.environ, origin_of(listener), offline=self.settings.offline)
        say(*notices(os.environ, self.settings))
        if not self.intercept:
            async with serving(service, listener, handle) as hurry:
                return await run_command(self.command, environment, hurry.set)

        from proxy.run.intercept.interception import Interception  # Its libraries are slow to load.

        interception = Interception(self.settings, handle, listener.getsockname()[1])
        async with (
            serving(service, listener, interception.handle) as hurry,
            interception.applied_to(environment) as environment,
        ):
            status = await run_command(self.command, environment, hurry.set)
        say(*interception.troubles())
        return status

    def _judge(self, status: int) -> int:
        if not self._entrance.requests:
            say(*report.NO_REQUESTS, *([] if self.intercept else [report.TRY_INTERCEPT]))
            return status or int(self.cassette is not None)
        say(*report.spending(self._tally.totals, self._recorder))
        if misses := self._recorder.misses:
            say(f"{counted(misses.total(), 'request')} had no recorded answer:", *report.listed(misses))
            say("if the change is meant, run it once without --offline to record it.")
        return status or int(bool(misses))

    async def _save(self, path: Path, store: Store, before: file.Contents, *, prune: bool) -> None:
        """Also after a failure: the answers are paid for."""
        left_out, written, removed = self._recorder.left_out, file.Contents(), set[file.Place]()
        if not self.settings.offline:
            stored = [record async for record in transfer.stored_in(store, file.SCOPE)]
            new, removed = changes.recorded(before, stored, self._recorder)
            for place, record in new.items():
                if safe := redacted(record, self._entrance.secrets | likely_secrets(os.environ)):
                    written[place] = safe
                else:
                    left_out["a request with a credential in its URL or headers"] += 1
            if masked := sum(record != new[place] for place, record in written.items()):
                say(f"a credential was taken out of {counted(masked, 'line')} of the cassette.")
        if prune:
            removed |= changes.unused(before, self._recorder, self._tally.repeated_misses) - written.keys()
        elif self.prune:
            say("nothing was pruned, since the run failed.")
        if left_out:
            say("left out of the cassette:", *report.listed(left_out))
        if written or removed:
            file.update(path, written, removed)
            say(f"{path}: {counted(len(written), 'line')} written, {len(removed):,} removed.")
