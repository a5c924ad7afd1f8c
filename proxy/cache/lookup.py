"""Looks up answers wherever they are: hot in memory, in the store, or queued on their way there."""

import asyncio
import contextlib
import time
from collections.abc import Hashable
from functools import partial

from msgspec import Struct

from proxy import limits
from proxy.cache.aliases import AliasScanner
from proxy.cache.health import READ, Health
from proxy.cache.reader import BatchReader
from proxy.cache.response import CachedResponse, is_young_enough, make_response, suits_follow_ups
from proxy.decision.aliases import rank_aliases
from proxy.decision.decision import Decision
from proxy.decision.follow_ups import FollowUp, follow_up_key
from proxy.decision.policy import Plan, Reason
from proxy.dialects import DIALECTS
from proxy.util.jobs import every
from proxy.util.lru import Lru, RepeatDetector
from proxy.util.offload import offload_if_large
from storage.interfaces import Store, StoreError
from storage.records import Alias, Entry, Filter

POLL_TIMEOUTS_S = (0.3, 0.3, 5.0)
"""Short at first, to get past a connection that died in silence. Then long, for a store that is slow."""
MOST_VARIANTS = 8
MOST_TRIED = 32
"""How many of the answers under one alias are checked for a request, newest first."""
NEWER_ENTRIES_S = 1.0
"""How often hits under rules look for newer answers that other processes stored under other rules."""


class Missing(Struct, frozen=True):
    """What a look-up gives when nothing stored will do for a decision."""

    decision: Decision
    reason: Reason
    version: int | None = None
    """The key's version at the look-up. None for a refresh or a bypass, which passes over what is stored."""
    order: int = 0
    """The latest order among the key's entries, which an answer that replaces nothing takes."""

    @property
    def shareable(self) -> bool:
        """Whether an answer that another request pays for will do."""
        return self.version is not None


class AnswerFinder:
    """Finds a request's answer by its literal key, or else through its alias.

    An entry becomes hot when it is read for a key that was asked for before. Writing just forgets the key,
    so the store alone decides which of two rival answers stays. An answer that an alias led to is never hot:
    another process may at any time store one for exactly that request.
    """

    def __init__(self, store: Store, health: Health) -> None:
        self._store = store
        self._health = health
        self._entries = BatchReader(lambda keys: store.get(keys), health)
        self._aliases = BatchReader(lambda keys: store.aliases.find(keys), health)
        self.scanner = AliasScanner(store, health, self._hold_alias, self._release_alias)
        watch = every(limits.REMOVAL_POLL_S, self._poll)
        self.jobs = (self._entries.run, self._aliases.run, self.scanner.run, watch)
        self._hot: Lru[bytes, dict[Hashable, CachedResponse]] = Lru(limits.HOT_ENTRY_BYTES)
        self._looked_up = RepeatDetector()
        self._unwritten: dict[bytes, list[Entry]] = {}
        self._unwritten_aliases: dict[bytes, list[Alias]] = {}
        self._versions = [0] * 2**16
        """Raised when this process stores or removes an answer. Keys share them, by their first two bytes."""
        self._written_at = 0.0
        self._has_old_entries = False
        """Whether the store holds entries that format 1 or 2 keyed under rules."""
        self.cursor: int | None = None
        """How far it has read the store's removals."""

    async def start(self) -> None:
        await self.catch_up()
        self._has_old_entries = bool(await self._store.entries.scan(Filter(keyed_by_rules=True), limit=1))

    async def look_up(self, decision: Decision, plan: Plan) -> CachedResponse | Missing:
        if plan.skip is not None:
            return Missing(decision, plan.skip)
        key, variant = decision.key, (decision.form, plan.zero_usage, plan.ban)
        hot = (variants := self._hot.get(key)) and variants.get(variant)
        if hot and (plan.max_age_ms is None or is_young_enough(hot.entry, plan)):
            return hot
        is_repeat = self._looked_up.is_repeat(key)
        aliases = self._aliases.get(decision.alias) if decision.alias else None  # Both trips start at once.
        version, versions, place = self._version_of(decision), self._versions, key[0] << 8 | key[1]
        while True:
            entries = await self.read(key)
            key_version = versions[place]
            found = await make_response(entries, decision, plan) if entries else Reason.NEW
            if key_version == versions[place]:
                break
        if isinstance(found, CachedResponse):
            if is_repeat:
                self._keep_hot(key, variant, found)
            return found
        if found is Reason.NEW and (decision.alias or self._has_old_entries):
            found = await self._look_up_under_rules(decision, plan, aliases, version)
        if found is Reason.NEW and (unordered := decision.without_order()):
            found = await self._look_up_unordered(unordered, plan)
        if isinstance(found, CachedResponse):
            return found
        return Missing(
            decision, found, version, max([entry.write_order for entry in entries]) if entries else 0
        )

    async def _look_up_unordered(self, decision: Decision, plan: Plan) -> CachedResponse | Reason:
        """Look for an answer from before the order of a schema's properties counted, which has that order."""
        found, dialect = await self.look_up(decision, plan), DIALECTS[decision.labels.route]
        if isinstance(found, CachedResponse) and await offload_if_large(
            len(found.body), dialect.follows_order, found.body, found.content_type, decision.traits
        ):
            return found
        return Reason.NEW

    async def _look_up_under_rules(
        self, decision: Decision, plan: Plan, reading: asyncio.Future[list[Alias]] | None, version: int
    ) -> CachedResponse | Reason:
        """Try the answers under the request's alias, and scan kept entries for more until one serves."""
        key, scanner, began = decision.alias or decision.key, self.scanner, time.monotonic()
        scan = scanner.scan_for(decision)
        since = max(began - NEWER_ENTRIES_S, self._written_at)
        if scan.checked_at < since and not scan.lock.locked():
            await scanner.advance(scan, since)
        while True:
            if reading is None or version != self._version_of(decision):
                version, reading = self._version_of(decision), self._aliases.get(key)
            aliases = await reading + self._unwritten_aliases.get(key, [])
            found = await self._try_aliases(aliases, decision, plan, since)
            if isinstance(found, CachedResponse):
                return found
            while version == self._version_of(decision):
                if not await scanner.advance(scan, began) and version == self._version_of(decision):
                    scanner.expect(scan, decision)
                    return found

    async def _try_aliases(
        self, aliases: list[Alias], decision: Decision, plan: Plan, since: float
    ) -> CachedResponse | Reason:
        reason = Reason.NEW
        aliases = rank_aliases(aliases, decision.hidden, decision.sample, decision.repeat)
        for alias in aliases[:MOST_TRIED]:
            found = await make_response(await self.read(alias.entry_key), decision, plan, alias)
            if isinstance(found, CachedResponse):
                find = partial(self._find_follow_ups, decision, since, alias.position)
                if await suits_follow_ups(found, alias, decision, find):
                    return found
                found = Reason.NAMES
            reason = found if reason is Reason.NEW else reason
        return reason

    async def _find_follow_ups(
        self, decision: Decision, since: float, after: int, response_id: str
    ) -> list[FollowUp]:
        """List the kept answers that continue a response, once the scan has come down to its position."""
        scan = self.scanner.follow_up_scan_for(decision)
        while after and not scan.reaches(after, since) and await self.scanner.advance(scan, since):
            pass
        aliases = self._unwritten_aliases.get(key := follow_up_key(scan.key, response_id), []).copy()
        aliases += await self._aliases.get(key)
        return [FollowUp(entry, alias) for alias in aliases for entry in await self.read(alias.entry_key)]

    def may_have_changed(self, missing: Missing) -> bool:
        """Say whether this process has stored or removed anything for the decision since that look-up."""
        return missing.version not in (None, self._version_of(missing.decision))

    def _version_of(self, decision: Decision) -> int:
        versions, key, alias = self._versions, decision.key, decision.alias
        return versions[key[0] << 8 | key[1]] + (versions[alias[0] << 8 | alias[1]] if alias else 0)

    def _keep_hot(self, key: bytes, variant: Hashable, response: CachedResponse) -> None:
        if (others := self._hot.get(key)) and len(others) < MOST_VARIANTS:
            variants = others | {variant: response}
            self._hot.put(key, variants, sum(each.size for each in variants.values()))
        else:
            self._hot.put(key, {variant: response}, response.size)

    async def read(self, key: bytes) -> list[Entry]:
        """Read every form of the key, written or not, as it is when this returns."""
        versions, place, version = self._versions, key[0] << 8 | key[1], None
        while version != versions[place]:
            version = versions[place]
            stored = await self._entries.get(key)
        if key not in self._unwritten:
            return stored
        entries = stored + self._unwritten[key]
        replaced_at = max((entry.write_order for entry in entries if entry.replaces), default=0)
        return [entry for entry in entries if entry.write_order >= replaced_at]

    def note_queued(self, entry: Entry) -> None:
        """Serve the entry, which carries its usage, until it has left the queue."""
        self._unwritten.setdefault(entry.key, []).append(entry)
        self._forget(entry.key)
        if entry.alias:
            self._hold_alias(entry.alias)

    def note_dequeued(self, entry: Entry) -> None:
        key = entry.key
        if others := [other for other in self._unwritten.pop(key) if other is not entry]:
            self._unwritten[key] = others
        self._forget(key)
        self._written_at = time.monotonic()
        if entry.alias:
            self._release_alias(entry.alias)

    def _hold_alias(self, alias: Alias) -> None:
        self._unwritten_aliases.setdefault(alias.key, []).append(alias)
        self._forget(alias.key)

    def _release_alias(self, alias: Alias) -> None:
        held = self._unwritten_aliases[alias.key]
        held.remove(alias)
        if not held:
            del self._unwritten_aliases[alias.key]
        self._forget(alias.key)

    def _forget(self, key: bytes) -> None:
        self._hot.drop(key)
        self._versions[key[0] << 8 | key[1]] += 1

    async def catch_up(self) -> None:
        """Forget what any process has deleted or replaced."""
        self.cursor, keys, _ = await self._store.removals(self.cursor)
        if keys is None:
            self._hot.clear()
            self._versions[:] = [version + 1 for version in self._versions]
        for key in keys or ():
            self._forget(key)

    async def _poll(self) -> None:
        """Catch up, and so find out whether the store can be read."""
        try:
            for timeout_s in POLL_TIMEOUTS_S:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout_s):
                        await self.catch_up()
                    return self._health.recover(READ)
            raise StoreError("it does not answer")
        except Exception as error:
            self._health.fail(READ, error)
