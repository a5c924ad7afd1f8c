"""A whole store in memory, with its tokens and claims."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from storage.interfaces import RecordRefusedError
from storage.memory.entries import MemoryEntryStore
from storage.memory.ledger import MemoryLedger
from storage.memory.runs import MemoryRunLog
from storage.pacing import map_paced
from storage.packing import pack
from storage.records import (
    MAX_COST_NANO_USD,
    MAX_TOKENS,
    AccessToken,
    Budget,
    CompactionResult,
    Entry,
    Event,
    Outcome,
    Step,
)


def _pack_params(entry: Entry) -> Entry:
    text = entry.params_text
    return entry if text is None else replace(entry, params=pack(text), params_text=None)


class MemoryTokens:
    """The access tokens, by digest."""

    def __init__(self) -> None:
        self._tokens: dict[bytes, AccessToken] = {}

    def _find_active(self, name: str) -> AccessToken | None:
        return next((t for t in self._tokens.values() if t.name == name and t.revoked_ms is None), None)

    async def add(self, token: AccessToken) -> bool:
        if token.digest in self._tokens or (token.revoked_ms is None and self._find_active(token.name)):
            return False
        self._tokens[token.digest] = token
        return True

    async def find(self, digest: bytes) -> AccessToken | None:
        return self._tokens.get(digest)

    async def all(self) -> list[AccessToken]:
        return sorted(self._tokens.values(), key=lambda token: (token.created_ms, token.name))

    async def revoke(self, name: str, now_ms: int) -> bool:
        if token := self._find_active(name):
            self._tokens[token.digest] = token._replace(revoked_ms=now_ms)
        return token is not None

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        if token := self._find_active(name):
            self._tokens[token.digest] = token._replace(budget=budget)
        return token is not None


class MemoryClaims:
    """The leases, each with its owner and its end."""

    def __init__(self) -> None:
        self._leases: dict[bytes, tuple[bytes, float]] = {}

    def _others_leases(self, owner: bytes) -> dict[bytes, int]:
        """Give the milliseconds left to each lease of another owner."""
        now = time.monotonic()
        left = {slot: until - now for slot, (holder, until) in self._leases.items() if holder != owner}
        return {slot: round(seconds * 1000) for slot, seconds in left.items() if seconds > 0}

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> dict[bytes, int]:
        held = self._others_leases(owner)
        self._leases.update(dict.fromkeys(slots - held.keys(), (owner, time.monotonic() + lease_ms / 1000)))
        return {slot: held[slot] for slot in slots if slot in held}

    async def held_by_others(self, prefix: bytes, owner: bytes) -> list[bytes]:
        return [slot for slot in self._others_leases(owner) if slot.startswith(prefix)]

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        for slot in slots:
            if slot in self._leases and self._leases[slot][0] == owner:
                del self._leases[slot]


class MemoryStore:
    """The parts of a store, with no upkeep to do."""

    def __init__(self) -> None:
        events: list[Event] = []
        misses: dict[bytes, Event] = {}
        self.ledger = MemoryLedger(events, misses)
        self.entries = MemoryEntryStore(misses)
        self.runs = MemoryRunLog(self.entries, events, misses)
        self.aliases = self.entries.aliases
        self.tokens = MemoryTokens()
        self.claims = MemoryClaims()
        self.get = self.entries.get
        self.next_order, self.removals = self.entries.next_order, self.entries.removals

    async def append(
        self, events: Sequence[Event], entries: Sequence[Entry] = (), steps: Sequence[Step] = ()
    ) -> None:
        for tokens, cost, *_ in (event.usage for event in events):
            if not (0 <= tokens <= MAX_TOKENS and 0 <= cost <= MAX_COST_NANO_USD):
                raise RecordRefusedError("tokens or cost out of range")
        packed = await map_paced(_pack_params, entries, lambda entry: len(entry.params_text or b""))
        for event in events:
            if event.outcome is not Outcome.SETTLED:
                self.ledger.add(event)
            elif miss := self.ledger.settle(event):
                self.entries.announce_settlement(miss.id)
        added = self.runs.add(steps)
        for step in added:  # Before an entry of this commit replaces their sources.
            self.entries.link(step.id, () if step.entries else step.sources)
        for entry in packed:
            self.entries.put(entry)
        for step in added:
            self.entries.link(step.id, step.sources, [_pack_params(entry) for entry in step.entries])

    def busy(self) -> bool:
        return False

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> CompactionResult:
        return CompactionResult()

    async def tidy(self) -> bool:
        return False

    async def audit(self) -> list[str]:
        """Find nothing: no other process can reach this store to damage it."""
        return []
