"""What a store offers. The tests in `tests/storage` hold every store to it."""

from collections.abc import Collection, Sequence
from typing import Protocol

from storage.records import (
    AccessToken,
    Entry,
    Event,
    Filter,
    Grouping,
    GroupKey,
    Removals,
    ScopeInfo,
    Totals,
)


class StoreError(Exception):
    """The store cannot be opened, read or written. The message is one line, fit to show."""


class RecordRefusedError(StoreError):
    """The records are at fault, not the store, so trying again is of no use."""


class StoreFullError(StoreError):
    """There is no space for this write. A smaller one may still fit."""


class Cache(Protocol):
    """Stored answers. They enter through `Ledger.append`, together with their miss."""

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        """Every form of these keys, oldest first, without params."""

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        bodies: bool = False,
        params: bool = False,
    ) -> list[Entry]:
        """Entries below the position `before`, newest first. Bodies are empty unless asked for."""

    async def delete(self, where: Filter) -> int:
        """Erase entries, never events, and say how many."""

    async def removals(self, cursor: int | None) -> Removals:
        """What any process deleted or replaced since `cursor`. None starts from now."""

    async def scopes(self) -> list[ScopeInfo]:
        """The scopes that have entries, by name."""


class Ledger(Protocol):
    """The append-only log."""

    async def append(self, events: Sequence[Event], entries: Sequence[Entry] = ()) -> None:
        """Commit all or nothing. Safe to repeat after a StoreError; a miss already held is skipped."""

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        """Events with their positions, which count from 1 in commit order, going on from `after`."""

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        """The totals of each group that has events. Without `by` the one key is None."""

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        """Those of these misses that the ledger has."""

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        """How often each miss was repeated, for those that were."""


class Tokens(Protocol):
    """Access tokens, known by digest only."""

    async def add(self, token: AccessToken) -> bool:
        """False if a token that is not revoked has that name."""

    async def find(self, digest: bytes) -> AccessToken | None: ...

    async def all(self) -> list[AccessToken]:
        """Oldest first, revoked ones included."""

    async def revoke(self, name: str, now_ms: int) -> bool:
        """False if no token in force has that name."""


class Claims(Protocol):
    """Leases that tell processes which of them is making a call."""

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        """Take or renew those of the slots that are free, lapsed or the owner's, and return them."""

    async def release(self, slots: Collection[bytes], owner: bytes) -> None: ...


class Store(Protocol):
    @property
    def cache(self) -> Cache: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def tokens(self) -> Tokens: ...

    @property
    def claims(self) -> Claims: ...

    async def tidy(self) -> bool:
        """Do one short step of upkeep, which changes no result. True if there is more to do."""

    async def audit(self) -> list[str]:
        """Recompute all that is derived from the log, and describe each disagreement."""

    async def close(self) -> None: ...
