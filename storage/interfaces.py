"""Declares the interfaces of a store. The tests in `tests/storage` hold every store to them.

`ServingStore` and its `Leases` are the eight methods that answer and book requests. The rest of `Store` is
for rules, teams, budgets, reports and upkeep.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from storage.records import (
    ALL,
    AccessToken,
    Alias,
    Budget,
    CompactionResult,
    Entry,
    Event,
    Filter,
    Grouping,
    GroupKey,
    Removals,
    Run,
    ScopeInfo,
    Spent,
    Step,
    Totals,
)


class StoreError(Exception):
    """The store cannot be opened, read or written. The message is one line, fit to show."""


class RecordRefusedError(StoreError):
    """The records are at fault, not the store, so trying again is of no use."""


class StoreFullError(StoreError):
    """There is no space for this write. A smaller one may still fit."""


class Leases(Protocol):
    """Tells processes which of them is making a call."""

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> dict[bytes, int]:
        """Take or renew slots. Return those that another owner holds, with the milliseconds left to each."""

    async def held_by_others(self, prefix: bytes, owner: bytes) -> list[bytes]:
        """List the slots with this prefix that other owners hold."""

    async def release(self, slots: Collection[bytes], owner: bytes) -> None: ...


class ServingStore(Protocol):
    """What the proxy needs in order to answer and book requests."""

    @property
    def claims(self) -> Leases: ...

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        """Read every form of these keys, oldest first, without params. A damaged entry is left out."""

    async def append(
        self, events: Sequence[Event], entries: Sequence[Entry] = (), steps: Sequence[Step] = ()
    ) -> None:
        """Commit all or nothing. It is safe to repeat after a StoreError.

        It skips a miss that is held, a step whose id or number is held, and a settlement unless it is the
        first of a miss that is held. A step creates its run if there is none.
        """

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        """Give a number above the `write_order` of these keys' entries, and above any given before."""

    async def removals(self, cursor: int | None) -> Removals:
        """List what any process deleted, replaced or settled since `cursor`. None starts from now."""

    def busy(self) -> bool:
        """Say whether a write of this process is under way, and the store is at work on it or one ahead."""


class EntryStore(Protocol):
    """Lists, searches and erases stored answers."""

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        after: int | None = None,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        """List the entries between two positions, newest first. Bodies are empty unless asked for.

        A damaged body leaves its entry out, if bodies are asked for. Damaged params are given as None.
        """

    async def count(self, where: Filter) -> int: ...

    async def scopes(self) -> list[ScopeInfo]:
        """List the scopes that have entries, by name."""

    async def narrow(self, where: Filter, phrase: str) -> Filter:
        """Narrow a filter to the entries that may hold a phrase in one line of their text. None is lost."""

    async def index(self, text_of: Callable[[Entry], str]) -> bool:
        """Index a few more entries for `narrow`. False if none was left. `text_of` runs on another thread."""

    async def outdate(self, where: Filter, generation_id: str) -> int:
        """Mark as `outdated` the entries whose miss has this id, list them as removals, and count them."""

    async def delete(self, where: Filter) -> int:
        """Erase entries, and the text in runs that is theirs or that the filter selects. Count entries."""


class Ledger(Protocol):
    """Reads the append-only log of events."""

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        """List events with their positions, which count from 1 in commit order, going on from `after`."""

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        """Sum each group that has events. Without `by` the one key is None."""

    async def spent(self, where: Filter) -> Spent:
        """Sum what counts against a budget. For one caller since a time, it is quick enough for each call."""

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        """Count the hits of those of these misses that have any."""

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        """Find misses by id, with their settlements' numbers added."""

    async def settlements(self, miss_ids: Collection[bytes]) -> dict[bytes, Event]:
        """Find the settlements of these misses, by the miss's id."""

    async def unsettled(
        self, where: Filter, *, limit: int, after: int | None = None
    ) -> list[tuple[int, Event]]:
        """List the misses that have neither a known cost nor a settlement, as `page` does."""

    async def miss_of_job(self, scope: str, path: str) -> Event | None:
        """Find the first unsettled miss that started the job which is polled at this path."""


class RunLog(Protocol):
    """Runs and their steps. Steps enter through `ServingStore.append`."""

    async def save(self, run: Run) -> None:
        """Add a run, or update the one that has its id."""

    async def page(
        self, where: Filter, *, limit: int, before: int | None = None, command: Sequence[str] | None = None
    ) -> list[Run]:
        """List runs, newest first. `run` and `run_id` pick runs; other labels, those with such steps."""

    async def steps(
        self,
        run_id: str,
        where: Filter = ALL,
        *,
        limit: int,
        after: int = 0,
        bodies: bool = False,
        params_text: bool = False,
    ) -> list[Step]:
        """List a run's steps that have the filter's labels, by number. Events have their settled numbers."""


class Aliases(Protocol):
    """Further keys of entries, under rules. An entry's first alias enters with it."""

    async def find(self, keys: Collection[bytes]) -> list[Alias]:
        """List the aliases that have these keys, oldest entry first."""

    async def add(self, aliases: Sequence[Alias], scan_key: bytes, progress: str) -> None:
        """Add aliases to the entries that are still served, by position, and note the scan's progress."""

    async def progress(self, scan_key: bytes) -> str | None: ...


class Tokens(Protocol):
    """Access tokens, known by digest only."""

    async def add(self, token: AccessToken) -> bool:
        """Add a token. Return False if one that is not revoked has its name."""

    async def find(self, digest: bytes) -> AccessToken | None: ...

    async def all(self) -> list[AccessToken]:
        """List the tokens, oldest first, revoked ones included."""

    async def revoke(self, name: str, now_ms: int) -> bool:
        """Revoke a token. Return False if none in force has that name."""

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        """Change a token's budget. Return False if none in force has that name."""


class Store(ServingStore, Protocol):
    """A whole store. Its parts share one place and one lifetime."""

    @property
    def entries(self) -> EntryStore: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def runs(self) -> RunLog: ...

    @property
    def aliases(self) -> Aliases: ...

    @property
    def tokens(self) -> Tokens: ...

    async def tidy(self) -> bool:
        """Do one short step of upkeep, which changes no result. Return True if there is more to do."""

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> CompactionResult:
        """Store older entries in the present way, and give free space back to the system.

        `on_progress` is told how many more entries have been looked at.
        """

    async def audit(self) -> list[str]:
        """Recompute all that is derived from the log, and describe each disagreement."""
