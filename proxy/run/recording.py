"""Replays from a run's cassette while the command runs, and afterwards exports the run's log into it."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from proxy.cassette import merging, transfer
from proxy.cassette.calls import (
    SCOPE_NAME,
    MatchOptions,
    RecordedCall,
    abbreviate_flags,
    make_portable,
)
from proxy.cassette.cassette import Cassette
from proxy.cassette.files import CassetteFile
from proxy.cassette.merging import ServedRequest
from proxy.cassette.order import ReplayQuery
from proxy.cassette.player import Player, RequestNote
from proxy.cassette.secrets import Secrets
from proxy.decision.aliases import RuleRecord, folders_of
from proxy.decision.controls import DEFAULT_SESSION
from proxy.errors import UsageError
from proxy.explain.run_calls import read_step
from proxy.explain.wording import short_signature
from proxy.relay.bookkeeper import CREDENTIAL_ROUTES
from proxy.relay.inputs import VECTOR
from proxy.relay.reply import CALLER_LEFT
from proxy.run.environment import dummy_keys
from proxy.run.receipt import format_counts, say
from proxy.settings import Settings
from proxy.util.rules import Rules
from proxy.util.units import counted, printable, show_spend
from storage.interfaces import EntryStore, Store
from storage.location import Location
from storage.records import ALL, Outcome, Run, Step

PASSING_STATUSES = frozenset({401, 402, 408, 429, CALLER_LEFT, *range(500, 1000)})
"""The statuses that tell of the account or the moment, not of the request. No replay repeats them."""


class Recording:
    """One run's use of a cassette. The run must take its `settings` and `repeats`."""

    def __init__(
        self,
        path: str,
        settings: Settings,
        repeats: str | None,
        environment: Mapping[str, str],
        confirm_prune: Callable[[], bool] | None,
    ) -> None:
        """`confirm_prune` is given if unused calls are to go. It is asked before most of the sessions do."""
        if settings.offline and not Path(path).exists():
            raise UsageError(f"there is no cassette {path}; record it by running once without --offline")
        self._offline = settings.offline
        self._confirm_prune = confirm_prune
        self.cassette = cassette = Cassette(path)
        self._options = options = self._choose_options(settings, repeats)
        self.repeats, self.routes = options.repeats, dict(sorted(cassette.merged_options.routes))
        dummies = dummy_keys(environment, self.routes) if self._offline else {}
        self.secrets = Secrets({**environment, **dummies})
        settings = replace(settings, rules=options.rules, per_input=options.per_input, media=options.media)
        if self._offline:
            memory = Location.parse("memory")
            settings = replace(
                settings, store=memory, scope=SCOPE_NAME, portable_entries=True, keep_params=False
            )
        else:
            cassette.check_writable()
            settings = replace(settings, shares_calls=True)
        self.settings = settings
        self.player = Player(cassette, self.secrets, options.rules, offline=self._offline)
        say(*cassette.warnings())

    def _choose_options(self, settings: Settings, repeats: str | None) -> MatchOptions:
        """Add the run's flags to the cassette's. A recording into a folder has only its own."""
        recorded, kept = self.cassette.options, self.cassette.merged_options
        # A file of version 1 says nothing of its options, and replays under the flags that it is given.
        if not repeats or (self._offline and recorded - {MatchOptions()}):
            repeats = kept.repeats if recorded else "auto"
        given = MatchOptions(settings.rules, repeats, settings.per_input, settings.media)
        more = [] if self._offline else sorted(set(kept.flags()) - set(given.flags()))
        if self.cassette.is_folder and not self._offline:
            if more:
                say(f"this run lacks what {self.cassette.path} was recorded with: {abbreviate_flags(more)}")
            return given
        if more and given.flags():
            say(f"{self.cassette.path} also keeps what it was recorded with: {abbreviate_flags(more)}")
        return replace(given | kept, repeats=repeats)

    def routes_by_session(self, unnamed: str) -> dict[str, dict[str, str]]:
        """Give each session its own file's routes, since another may have been recorded with other keys."""
        routes: dict[str, dict[str, str]] = {}
        for file in self.cassette.files.values():
            own = dict(sorted(route for options in file.options for route in options.routes))
            routes |= {call.session: own for call in file.calls}
        return routes | {"": routes.get(unnamed or DEFAULT_SESSION, {})}

    async def entries(self) -> EntryStore:
        """Open all the recorded requests as a store, for a refused one to be compared with."""
        return (await transfer.open_as_store(self.cassette, bad_replies=True)).entries

    def preview_bill(self) -> None:
        """Say what was paid for the calls that a replay did not reach, in the sessions where it missed."""
        asked = self.player.asked.values()
        sessions = {each.session for each in asked if not each.served}
        used = {call for each in asked for call in each.served}
        rest = [call for call in self.cassette.calls if call.session in sessions and call not in used]
        if paid := {call.miss.id: call.miss.usage for call in rest if call.miss}.values():
            tokens, cost = sum(each.tokens for each in paid), sum(each.cost_nano_usd for each in paid)
            amount = counted(tokens, "token")
            if any(each.cost_known or each.list_price_known for each in paid):
                amount = show_spend(tokens, cost, sum(each.list_price_nano_usd for each in paid))
            say(f"its recording went on for {counted(len(paid), 'call')}, {amount}: a preview of the bill.")

    async def save(self, store: Store, logged: Run, routes: Mapping[str, str], *, succeeded: bool) -> bool:
        """Bring the cassette up to date, also after a failure. Returns whether all went as asked."""
        cassette, runs = self.cassette, defaultdict[Path, list[ServedRequest]](list)
        async for served in self._list_served(store, logged):
            runs[cassette.path_of(served.call.session)].append(served)
        prune = self._may_prune({served.call.session for run in runs.values() for served in run}, succeeded)
        routes = {**dict(sorted(self._options.routes)), **routes}
        options = replace(self._options, rules=self._public_rules(), routes=frozenset(routes.items()))
        counts, lost = Counter[str](), set[str]()

        def change(path: Path, now: CassetteFile) -> CassetteFile:
            found = {call.identity for call in cassette.files.get(path, CassetteFile()).calls}
            added = [call for call in now.calls if call.identity not in found]
            conflicts = merging.conflicting_sessions(added, runs[path], self.player.keys_of)
            lost.update(conflicts)
            run = [served for served in runs[path] if served.call.session not in conflicts]
            after = self._merge_file(now, run, options, found if prune and not conflicts else set())
            old, new = ({call.identity for call in file.calls} for file in (now, after))
            counts.update(written=len(new - old), removed=len(old - new))
            return after

        if prune or not self._offline:
            cassette.update({*runs, *(cassette.files if prune else ())}, change)
        written, removed = counts["written"], counts["removed"]
        if written or removed:
            say(f"{cassette.path}: {counted(written, 'call')} written, {removed:,} removed.")
        if written and self.secrets.withheld:
            say(f"withheld from the cassette: {', '.join(sorted(self.secrets.withheld))}.")
        if prune:
            say(f"--prune dropped {counted(removed, 'call')}.")
        if lost:
            say("another run has just recorded other answers to the same requests, so record this one again.")
            say("these sessions were not written:", *format_counts(Counter(map(printable, sorted(lost)))))
        return not lost and (prune or not self._confirm_prune)

    def _may_prune(self, used: set[str], succeeded: bool) -> bool:
        sessions = {call.session for call in self.cassette.calls}
        if self._confirm_prune and not succeeded:
            say("nothing was pruned, since the run failed.")
        elif self._confirm_prune and 2 * len(unused := sorted(sessions - used)) > len(sessions):
            say(f"--prune would drop {len(unused):,} of the {counted(len(sessions), 'session')}:")
            say(*format_counts(Counter(map(printable, unused))))
            return self._confirm_prune()
        return succeeded and self._confirm_prune is not None

    def _merge_file(
        self, now: CassetteFile, run: list[ServedRequest], options: MatchOptions, prunable: set[Hashable]
    ) -> CassetteFile:
        """Merge a run into one file, and drop the `prunable` calls that it did not use."""
        calls, every, used = now.calls, now.options, {served.call.identity for served in run}
        moved: set[tuple[str, str]] = set()
        if records := run and not self._offline:
            calls, used = merging.merge(calls, run, self.player.keys_of)
        calls = [call for call in calls if call.identity in used or call.identity not in prunable]
        if records:  # The options of earlier recordings stay for as long as a call may need them.
            moved = _find_moved_routes(every, options)
            earlier = {replace(each, routes=each.routes - moved) for each in every}
            every = {options} if all(call.identity in used for call in calls) else earlier | {options}
        # Other tests' routes are no reason to write a file.
        flags_before, flags_after = (
            {replace(o, routes=frozenset()) for o in each} for each in (now.options, every)
        )
        if (calls, flags_after) == (now.calls, flags_before) and not moved:
            return now
        old = set(now.calls)  # What an older release wrote may hold secrets too.
        return CassetteFile(every, [self._clean(call) if call in old else call for call in calls])

    def _clean(self, call: RecordedCall) -> RecordedCall:
        return call.without_secrets(self.secrets).with_tree(self.cassette.trees)

    def _public_rules(self) -> Rules:
        """Return the run's rules, less any pattern that spells out a secret."""
        rules = self._options.rules
        mask, rename = (
            tuple(pattern for pattern in patterns if self.secrets.clean_text(pattern) == pattern)
            for patterns in (rules.mask, rules.rename)
        )
        return replace(rules, mask=mask, rename=rename)

    async def _list_served(self, store: Store, run: Run) -> AsyncIterator[ServedRequest]:
        """Yield what each request of the run got, in order: from the cassette, or else from the run's log."""
        left_out = Counter[str]()
        for number, asked in sorted(self.player.asked.items()):
            calls = list(asked.served)
            if not self._offline and all(call.entry.form == VECTOR for call in calls):
                step = await read_step(store, run, number, ALL)
                if step and (fault := _why_left_out(step)):
                    left_out[f"{fault} for {step.labels.intent} {short_signature(step.signature)}"] += 1
                elif step:
                    calls += await self._export_step(store, step, asked)
            for call in calls:
                is_part = call.entry.form == VECTOR  # Each input of a batch is looked up by itself.
                query = ReplayQuery.of(call.entry, numbered=False) if is_part else asked.query
                yield ServedRequest(call, query, asked.sample_named)
        if left_out:
            say("left out of the cassette:", *format_counts(left_out))

    async def _export_step(self, store: Store, step: Step, asked: RequestNote) -> list[RecordedCall]:
        """Export a step of the run's log: one call, or one for each of its vectors."""
        calls, good = [], step.event is not None and step.event.outcome in (None, Outcome.STORED)
        for call in await transfer.attach_misses(store, step.entries):
            entry = call.entry
            if asked.served and entry.form != VECTOR:
                continue  # The step holds the reply that was put together from the cassette's vectors.
            if asked.relayed:
                entry = replace(asked.relayed, content_type=entry.content_type, body=entry.body)
            elif entry.params_text and not entry.keyed_by_rules:  # No rule is part of a recorded request.
                signature = entry.literal_signature or entry.signature
                rules = RuleRecord(folders=folders_of(entry))
                entry = replace(entry, signature=signature, literal_signature=None, rules=rules.dump())
            entry = make_portable(replace(entry, sample=asked.query.sample))
            if good:
                miss = call.miss and replace(call.miss, labels=entry.labels, signature=entry.signature)
                call = RecordedCall(entry, miss)
            else:
                entry = replace(entry, created_ms=0, generation_id=None)
                call = RecordedCall(entry, good=False, status=step.status, broken=step.broken)
            calls.append(self._clean(call))
        return calls


def _find_moved_routes(earlier: set[MatchOptions], now: MatchOptions) -> set[tuple[str, str]]:
    """List the recorded routes that have since led to another upstream."""
    taken = dict(now.routes)
    return {(route, to) for each in earlier for route, to in each.routes if taken.get(route, to) != to}


def _why_left_out(step: Step) -> str:
    if step.status in PASSING_STATUSES:
        return str(step.status)
    if CREDENTIAL_ROUTES.fullmatch(step.labels.route):
        return "a reply that deals in credentials"
    return "no whole reply" if step.erased or (step.broken and not step.entries[0].body) else ""
