"""Copies one store into another. Every step skips what the target holds, so it can be run again.

The target must know every event by its id, hits included. PostgreSQL does.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

from storage.interfaces import EntryStore, Ledger, RunLog, Store, StoreError, Tokens
from storage.records import ALL, Filter, Run, Totals
from storage.sql.database import slices
from storage.sql.store import SqlStore

EVENTS_PER_COMMIT = 2000
ENTRIES_PER_COMMIT = 16
LISTED_ENTRIES = 1000

OnProgress = Callable[[str, int, int | None], None]
"""Told the stage, how much of it is done, and its size if that is known."""


class CopyCounts(NamedTuple):
    totals: Totals
    """Of the source's events, and equally of their copies."""
    entries: int
    rival_entries: int
    """Of those, the ones for which the target keeps an answer of its own."""
    tokens: int
    other_events: int
    """In the target, and not from this source."""


async def _totals(ledger: Ledger) -> Totals:
    return (await ledger.totals(ALL)).get(None, Totals())


async def _copy_tokens(source: Tokens, target: Tokens) -> int:
    tokens = await source.all()
    # Revoked ones first: that frees their names.
    for token in sorted(tokens, key=lambda token: token.revoked_ms is None):
        held = await target.find(token.digest)
        if held is None and not await target.add(token):
            raise StoreError(
                f"each store has its own token named {token.name!r}; revoke one of them, and run this again"
            )
        if held and held.revoked_ms is None and token.revoked_ms is not None:
            await target.revoke(token.name, token.revoked_ms)
    return len(tokens)


async def _copy_events(source: Ledger, target: SqlStore, count: int, on_progress: OnProgress) -> Totals:
    """Copy the first `count`, and add up what the target then holds under their ids."""
    arrived, done = Totals(), 0
    while page := await source.page(ALL, limit=min(EVENTS_PER_COMMIT, count - done), after=done):
        events = [event for _, event in page]
        await target.append(events)
        arrived += await target.ledger.totals_of([event.id for event in events])
        done += len(page)
        on_progress("Events", done, count)
    return arrived


async def _positions(entries: EntryStore) -> list[int]:
    """List the positions of all entries, oldest first."""
    positions: list[int] = []
    while page := await entries.scan(ALL, limit=LISTED_ENTRIES, before=positions[-1] if positions else None):
        positions += [entry.position for entry in page]
    return positions[::-1]


async def _copy_entries(
    source: EntryStore, target: Store, positions: list[int], on_progress: OnProgress
) -> tuple[int, int]:
    copied = rivals = 0
    for some in slices(positions, ENTRIES_PER_COMMIT):
        entries = await source.scan(Filter(positions=some), limit=len(some), bodies=True, params_text=True)
        await target.append([], entries[::-1])
        held = {(e.key, e.form): e.body for e in await target.get({entry.key for entry in entries})}
        rivals += sum(held.get((entry.key, entry.form)) != entry.body for entry in entries)
        copied += len(entries)
        on_progress("Entries", copied, len(positions))
    return copied, rivals


async def _copy_runs(source: RunLog, target: Store, runs: list[Run], on_progress: OnProgress) -> None:
    """Copy runs after their events and entries, so that their steps link to those."""
    for done, run in enumerate(runs, 1):
        await target.runs.save(run)
        after = 0
        while steps := await source.steps(
            run.id, limit=ENTRIES_PER_COMMIT, after=after, bodies=True, params_text=True
        ):
            await target.append([], [], steps)
            after = steps[-1].number
        on_progress("Runs", done, len(runs))


async def transfer(source: Store, target: SqlStore, on_progress: OnProgress) -> CopyCounts:
    """Copy a store. Raise if the copy's totals differ from the source's, or the source grew meanwhile."""
    on_progress("Checking the source", 0, None)
    if problems := await source.audit():
        raise StoreError(
            f"the source fails its checks, and a ledger cannot take a bad event back: {'; '.join(problems)}"
        )
    on_progress("Checking the source", 1, 1)
    await _copy_tokens(source.tokens, target.tokens)  # First, so that a clash of names stops it early.

    # In this order, so that no entry is listed whose miss is left out.
    runs = (await source.runs.page(ALL, limit=sys.maxsize))[::-1]
    positions = await _positions(source.entries)
    totals = await _totals(source.ledger)
    arrived = await _copy_events(source.ledger, target, totals.events, on_progress)
    if arrived != totals:
        raise StoreError(f"the totals differ: the source has {totals}, and the target has {arrived} of it")
    entries, rivals = await _copy_entries(source.entries, target, positions, on_progress)
    await _copy_runs(source.runs, target, runs, on_progress)
    tokens = await _copy_tokens(source.tokens, target.tokens)

    on_progress("Adding up", 0, None)
    while await target.tidy():
        pass
    overall = await _totals(target.ledger)
    others = overall.events - totals.events
    if others <= 0 and overall != totals:
        raise StoreError("the target's summary disagrees with its log; `runic verify` says where")
    if newer := (await _totals(source.ledger)).events - totals.events:
        raise StoreError(
            f"the source is still in use, and gained {newer:,} events during the copy; "
            "stop its server, and run this again to add them"
        )
    return CopyCounts(totals, entries, rivals, tokens, others)
