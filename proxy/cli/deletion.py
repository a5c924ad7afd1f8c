"""What the commands that delete share: the dry run, the question and the report."""

import sys
from collections.abc import Awaitable, Callable

import click

from proxy.cli import options
from proxy.cli.terminal import confirm, print_json
from proxy.errors import UsageError
from proxy.util.units import counted, format_moment
from storage.interfaces import Store
from storage.location import Location
from storage.records import Filter

deletion_flags = options.combine(
    click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing."),
    options.yes,
    options.as_json,
)


def delete_entries(
    location: Location,
    where: Filter,
    narrow: Callable[[Store, Filter], Awaitable[Filter]] | None = None,
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete the entries that match, once `narrow` has turned a signature or a phrase into a filter."""
    ends = (("since", where.since_ms), ("before", where.until_ms))
    period = " and ".join(f"{word} {format_moment(ms)}" for word, ms in ends if ms is not None)
    period = period and f" stored {period}"

    async def count(store: Store) -> int:
        return await store.entries.count(await narrow(store, where) if narrow else where)

    async def delete(store: Store) -> int:
        return await store.entries.delete(await narrow(store, where) if narrow else where)

    if dry_run:
        found = options.with_store(location, count)
        if as_json:
            cutoff = None if where.until_ms is None else format_moment(where.until_ms)
            print_json({"deleted": 0, "wouldDelete": found, "cutoff": cutoff})
        else:
            print(f"Would delete {counted(found, 'entry', 'entries')}{period}. Nothing was deleted.")
        return
    if not yes and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        found = options.with_store(location, count)
        if found and not confirm(f"Delete {counted(found, 'entry', 'entries')}{period}?"):
            raise UsageError("nothing was deleted")
    deleted = options.with_store(location, delete, write=True)
    if as_json:
        print_json({"deleted": deleted})
    else:
        print(f"Deleted {counted(deleted, 'entry', 'entries')}. The ledger is unchanged.")
    if period:
        print(f"Cutoff:{period}.", file=sys.stderr if as_json else sys.stdout)
