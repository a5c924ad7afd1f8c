"""What a store offers. The tests in `tests/storage` hold every store to it."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from storage.records import (
    ALL,
    AccessToken,
    Alias,
    Budget,
    Compacted,
    Entry,
    Event,
    Filter,
    Grouping,
    GroupKey,
    Outcome,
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


class Cache(Protocol):
    """Stored answers. They enter through `Ledger.append`, together with their miss."""

    async def get(self, keys: Collection[bytes]) -> list[Entry]:
        """Every form of these keys, oldest first, without params. A damaged entry is left out."""

    async def scan(
        self,
        where: Filter,
        *,
        limit: int,
        before: int | None = None,
        after: int | None = None,
        bodies: bool = False,
        params: bool = False,
        params_text: bool = False,
    ) -> list[Entry]:
        """List the entries between two positions, newest first. Bodies are empty unless asked for.

        A damaged body leaves its entry out, if bodies are asked for. Damaged params are given as None.
        """

    async def count(self, where: Filter) -> int: ...

    async def next_order(self, keys: Collection[bytes], at_least: int) -> int:
        """A number above the `asked_us` of these keys' entries, and above all that any process was given."""

    async def delete(self, where: Filter) -> int:
        """Erase entries, and the text in runs that is theirs or that the filter selects. Count entries."""

    async def narrow(self, where: Filter, phrase: str) -> Filter:
        """Narrow a filter to the entries that may hold a phrase in one line of their text. None is lost."""

    async def index(self, text_of: Callable[[Entry], str]) -> bool:
        """Index a few more entries for `narrow`. False if none was left. `text_of` runs on another thread."""

    async def outdate(self, where: Filter, generation_id: str) -> int:
        """Mark as `outdated` the entries whose miss has this id, list them as removals, and count them."""

    async def removals(self, cursor: int | None) -> Removals:
        """What any process deleted, replaced or settled since `cursor`. None starts from now."""

    async def deletes(self, cursor: int) -> list[tuple[int, Filter]]:
        """The filters that were deleted by since a cursor of `removals`, each with the cursor after it.

        A store that no other process can reach gives none.
        """

    async def scopes(self) -> list[ScopeInfo]:
        """The scopes that have entries, by name."""


class Ledger(Protocol):
    """The append-only log."""

    async def append(
        self, events: Sequence[Event], entries: Sequence[Entry] = (), steps: Sequence[Step] = ()
    ) -> None:
        """Commit all or nothing. Safe to repeat after a StoreError; a miss already held is skipped.

        So is a step with a held id or number, and a settlement but for the first of a miss that is held.
        A step creates its run if there is none.
        """

    async def page(
        self, where: Filter, *, limit: int, after: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        """Events with their positions, which count from 1 in commit order, going on from `after`."""

    async def totals(self, where: Filter, by: Grouping | None = None) -> dict[GroupKey, Totals]:
        """The totals of each group that has events. Without `by` the one key is None."""

    async def misses(self, ids: Collection[bytes]) -> dict[bytes, Event]:
        """Those of these misses that the ledger has, with their settlements' numbers added."""

    async def settlements(self, miss_ids: Collection[bytes]) -> dict[bytes, Event]:
        """By miss, for those that were settled."""

    async def unsettled(
        self, where: Filter, *, limit: int, after: int | None = None
    ) -> list[tuple[int, Event]]:
        """A page of the misses that have neither a known cost nor a settlement."""

    async def miss_of_job(self, scope: str, path: str) -> Event | None:
        """The first unsettled miss that started the job which is polled at this path."""

    async def judged(self, where: Filter) -> dict[Outcome, Totals]:
        """The totals of the bad answers among the bypassed, by what was wrong."""

    async def spent(self, scope: str, caller: str, since_ms: int | None = None) -> Spent:
        """One caller's part of the totals, quickly enough to ask before a call."""

    async def hit_counts(self, miss_ids: Collection[bytes]) -> dict[bytes, int]:
        """How often each miss was repeated, for those that were."""


class RunLog(Protocol):
    """Runs and their steps. Steps enter through `Ledger.append`."""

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
        """Give kept entries aliases, by position, and note how far the scan that found them has come."""

    async def progress(self, scan_key: bytes) -> str | None: ...


class Tokens(Protocol):
    """Access tokens, known by digest only."""

    async def add(self, token: AccessToken) -> bool:
        """False if a token that is not revoked has that name."""

    async def find(self, digest: bytes) -> AccessToken | None: ...

    async def all(self) -> list[AccessToken]:
        """Oldest first, revoked ones included."""

    async def revoke(self, name: str, now_ms: int) -> bool:
        """False if no token in force has that name."""

    async def set_budget(self, name: str, budget: Budget | None) -> bool:
        """False if no token in force has that name."""


class Claims(Protocol):
    """Leases that tell processes which of them is making a call."""

    async def take(self, slots: Collection[bytes], owner: bytes, lease_ms: int) -> set[bytes]:
        """Take or renew those of the slots that are free, lapsed or the owner's, and return them."""

    async def count(self, prefix: bytes, but_owner: bytes) -> int:
        """How many claims of other owners have not lapsed, of those whose slot begins so."""

    def unrenewed_s(self, slot: bytes) -> float:
        """For how long this process has watched another's claim go without a renewal."""

    async def release(self, slots: Collection[bytes], owner: bytes) -> None: ...


class Store(Protocol):
    """A ledger, a cache, claims and access tokens, which share one place and one lifetime."""

    @property
    def cache(self) -> Cache: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def runs(self) -> RunLog: ...

    @property
    def aliases(self) -> Aliases: ...

    @property
    def tokens(self) -> Tokens: ...

    @property
    def claims(self) -> Claims: ...

    def busy(self) -> bool:
        """Whether a write of this process is under way, and the store is at work on it or on one ahead."""

    async def compact(self, on_progress: Callable[[int], None] = lambda _: None) -> Compacted:
        """Store older entries in the present way, and give free space back to the system.

        `on_progress` is told how many more entries have been looked at.
        """

    async def tidy(self) -> bool:
        """Do one short step of upkeep, which changes no result. True if there is more to do."""

    async def audit(self) -> list[str]:
        """Recompute all that is derived from the log, and describe each disagreement."""

    async def close(self) -> None: ...
