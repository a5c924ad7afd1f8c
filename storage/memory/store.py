"""A whole store in memory, with its tokens and claims."""

import time
from collections.abc import Callable, Collection

from storage.memory.cache import MemoryCache
from storage.memory.ledger import MemoryLedger
from storage.records import (
    AccessToken,
    Budget,
    Compacted,
    Event,
)


class MemoryTokens:
    """The access tokens, by digest."""

    def __init__(self) -> None:
        self._tokens: dict[bytes, AccessToken] = {}

    def _in_force(self, name: str) -> AccessToken | None:
        return next((t for t in self._tokens.values() if t.name == name and t.revoked_ms is None), None)

    async def add(self, token: AccessToken) -> bool:
        if token.digest in self._tokens or (token.revoked_ms is None and self._in_force(token.name)):
            return False
        self._tokens[token.digest] = token
        return True

    async def find(self, digest: bytes) -> AccessToken | None:
        return self._tokens.get(digest)

    async def all(self) -> list[AccessToken]:
        return sorted(self._tokens.values(), key=lambda token: (token.created_ms, token.name))

    async def revoke(self, name: str, now_ms: int) -> bool:
        if token := self._in_force(name):
            self._tokens[token.digest] = token._replace(revoked_ms=now_ms)
        return token is not None

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        if token := self._in_force(name):
            self._tokens[token.digest] = token._replace(budget=budget)
        return token is not None


class MemoryClaims:
    """The leases, each with its owner and its end."""

    def __init__(self) -> None:
        self._leases: dict[bytes, tuple[bytes, float]] = {}

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        now = time.monotonic()
        held = {slot for slot, (holder, until) in self._leases.items() if holder != owner and until > now}
        won = set(slots) - held
        self._leases.update(dict.fromkeys(won, (owner, now + lease_ms / 1000)))
        return won

    async def count(self, prefix: bytes, but_owner: bytes) -> int:
        now = time.monotonic()
        return sum(
            slot.startswith(prefix) and holder != but_owner and until > now
            for slot, (holder, until) in self._leases.items()
        )

    def unrenewed_s(self, slot: bytes) -> float:
        return 0  # No other process has this store.

    async def release(self, slots: Collection[bytes], owner: bytes) -> None:
        for slot in slots:
            if slot in self._leases and self._leases[slot][0] == owner:
                del self._leases[slot]


class MemoryStore:
    """The parts of a store, with no upkeep to do."""

    def __init__(self) -> None:
        misses: dict[bytes, Event] = {}
        self.cache = MemoryCache(misses)
        self.ledger = MemoryLedger(misses, self.cache)
        self.runs = self.ledger.runs
        self.aliases = self.cache.aliases
        self.tokens = MemoryTokens()
        self.claims = MemoryClaims()

    def busy(self) -> bool:
        return False

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> Compacted:
        return Compacted()

    async def tidy(self) -> bool:
        return False

    async def audit(self) -> list[str]:
        """Nothing here is derived, and nothing outside the process can reach it."""
        return []

    async def close(self) -> None:
        """Nothing is held open."""
