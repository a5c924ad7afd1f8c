"""A whole store in memory, with its tokens and claims."""

import time
from collections.abc import Callable, Collection

from storage.memory.entries import MemoryEntryStore
from storage.memory.ledger import MemoryLedger
from storage.records import AccessToken, Budget, CompactionResult, Event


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
        misses: dict[bytes, Event] = {}
        self.entries = MemoryEntryStore(misses)
        self.ledger = MemoryLedger(misses, self.entries)
        self.runs = self.ledger.runs
        self.aliases = self.entries.aliases
        self.tokens = MemoryTokens()
        self.claims = MemoryClaims()
        self.get, self.append = self.entries.get, self.ledger.append
        self.next_order, self.removals = self.entries.next_order, self.entries.removals

    def busy(self) -> bool:
        return False

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> CompactionResult:
        return CompactionResult()

    async def tidy(self) -> bool:
        return False

    async def audit(self) -> list[str]:
        """Find nothing: no other process can reach this store to damage it."""
        return []
