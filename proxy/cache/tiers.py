"""Looks up answers wherever they are: hot in memory, in the store, or queued on their way there."""

import asyncio
import contextlib
import time
from collections.abc import Hashable

from proxy import limits
from proxy.cache.aliases import AliasScanner
from proxy.cache.health import READ, Health
from proxy.cache.reader import BatchReader
from proxy.cache.response import CachedResponse, choose, young_enough
from proxy.cache.results import Absent
from proxy.cache.timeout import StoreTimeout
from proxy.decision.aliases import in_order_of_trial
from proxy.decision.decision import Decision
from proxy.decision.policy import Plan, Reason
from proxy.dialects import DIALECTS
from proxy.util.lru import Lru
from proxy.util.offload import offload_if_large
from storage.interfaces import Store, StoreError
from storage.records import Alias, Entry

POLL_TIMEOUTS_S = (0.3, 0.3, 5.0)
"""Short at first, to get past a connection that died in silence. Then long, for a store that is slow."""
MOST_VARIANTS = 8
MOST_TRIED = 32
"""How many of the answers under one alias are checked for a request, newest first."""
NEWER_ENTRIES_S = 1.0
"""How often hits under rules look for newer answers that other processes stored under other rules."""


class Tiers:
    """Finds a request's answer by its literal key, or else through its alias.

    Only reading makes an entry hot. Writing just forgets its key, so the store alone decides which of two
    rival answers stays, and answers that are never asked for again take no memory. An answer that an alias
    led to is never hot: another process may at any time store one for exactly that request.
    """

    def __init__(self, store: Store, health: Health, timeout: StoreTimeout | None) -> None:
        self._store = store
        self._health = health
        self._entries = BatchReader(lambda keys: store.get(keys), health, timeout)
        self._aliases = BatchReader(lambda keys: store.aliases.find(keys), health, timeout)
        self.scanner = AliasScanner(store, self._aliases, self._hold_alias, self._release_alias)
        self.jobs = (self._entries.run, self._aliases.run, self.scanner.run, self._watch)
        self._hot: Lru[bytes, dict[Hashable, CachedResponse]] = Lru(limits.HOT_ENTRY_BYTES)
        self._unwritten: dict[bytes, list[Entry]] = {}
        self._unwritten_aliases: dict[bytes, list[Alias]] = {}
        self._versions = [0] * 2**16
        self._written_at = 0.0
        self.cursor: int | None = None
        """How far it has read the store's removals."""

    async def look_up(self, decision: Decision, plan: Plan) -> CachedResponse | Absent:
        if plan.skip is not None:
            return Absent(plan.skip)
        key, variant = decision.key, (decision.form, plan.zero_usage, plan.ban)
        hot = (variants := self._hot.get(key)) and variants.get(variant)
        if hot and young_enough(hot.created_ms, plan.max_age_ms):
            return hot
        aliases = self._aliases.get(decision.alias) if decision.alias else None  # Both trips start at once.
        version = self.version_of(decision)
        while True:
            entries = await self.read(key)
            own_version = self._version(key)
            found = await choose(entries, decision, plan) if entries else Reason.NEW
            if own_version == self._version(key):
                break
        if isinstance(found, CachedResponse):
            self._keep_hot(key, variant, found)
        elif found is Reason.NEW and (decision.alias or self.scanner.has_old_entries):
            found = await self._look_up_under_rules(decision, plan, aliases, version)
        if found is Reason.NEW and (unordered := decision.without_order()):
            found = await self._look_up_unordered(unordered, plan)
        if isinstance(found, CachedResponse):
            return found
        return Absent(found, version, max((entry.asked_us for entry in entries), default=0))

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
            if reading is None or version != self.version_of(decision):
                version, reading = self.version_of(decision), self._aliases.get(key)
            aliases = await reading + self._unwritten_aliases.get(key, [])
            found = await self._try_aliases(aliases, decision, plan)
            if isinstance(found, CachedResponse):
                return found
            while version == self.version_of(decision):
                if not await scanner.advance(scan, began) and version == self.version_of(decision):
                    scanner.expect(scan, decision)
                    return found

    async def _try_aliases(
        self, aliases: list[Alias], decision: Decision, plan: Plan
    ) -> CachedResponse | Reason:
        reason = Reason.NEW
        for alias in in_order_of_trial(aliases, decision.hidden, decision.sample, decision.repeat)[
            :MOST_TRIED
        ]:
            found = await choose(await self.read(alias.entry_key), decision, plan, alias)
            if isinstance(found, CachedResponse):
                return found
            reason = found if reason is Reason.NEW else reason
        return reason

    def version_of(self, decision: Decision) -> int:
        """Return a number that changes when this process stores or removes an answer for the decision."""
        return self._version(decision.key) + (self._version(decision.alias) if decision.alias else 0)

    def _version(self, key: bytes) -> int:
        """Keys share numbers, so one can change without cause."""
        return self._versions[key[0] << 8 | key[1]]

    def _keep_hot(self, key: bytes, variant: Hashable, response: CachedResponse) -> None:
        if (others := self._hot.get(key)) and len(others) < MOST_VARIANTS:
            variants = others | {variant: response}
            self._hot.put(key, variants, sum(each.size for each in variants.values()))
        else:
            self._hot.put(key, {variant: response}, response.size)

    async def read(self, key: bytes) -> list[Entry]:
        """Read every form of the key, written or not, as it is when this returns."""
        while True:
            version = self._version(key)
            stored = await self._entries.get(key)
            if version == self._version(key):
                break
        if key not in self._unwritten:
            return stored
        entries = stored + self._unwritten[key]
        replaced_us = max((entry.asked_us for entry in entries if entry.replaces), default=0)
        return [entry for entry in entries if entry.asked_us >= replaced_us]

    def queued(self, entry: Entry) -> None:
        """Serve the entry, which carries its usage, until it has left the queue."""
        self._unwritten.setdefault(entry.key, []).append(entry)
        self._forget(entry.key)
        if entry.alias:
            self._hold_alias(entry.alias)

    def dequeued(self, entry: Entry) -> None:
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
            self._versions = [version + 1 for version in self._versions]
        for key in keys or ():
            self._forget(key)

    async def _watch(self) -> None:
        """Catch up a few times a second, for ever."""
        while True:
            await asyncio.sleep(limits.REMOVAL_POLL_S)
            try:
                await self._poll()
            except Exception as error:
                self._health.fail(READ, error)
            else:
                self._health.recover(READ)

    async def _poll(self) -> None:
        for timeout_s in POLL_TIMEOUTS_S:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return await self.catch_up()
        raise StoreError("it does not answer")
