"""What the commands that delete share: the cutoff, the dry run, the question and the report."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.terminal import print_json
from proxy.errors import UsageError
from proxy.util.units import counted, format_moment
from storage.interfaces import Cache, Store
from storage.records import Filter

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and delete nothing.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

Narrowing = Callable[[Cache, Filter], Awaitable[Filter]]


async def _as_it_is(_: Cache, where: Filter) -> Filter:
    return where


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


@dataclass(frozen=True)
class Deletion:
    """The entries of a store that match a filter, once `narrow` has had a look at them."""

    store: str | None
    where: Filter
    narrow: Narrowing = _as_it_is

    def run(self, *, dry_run: bool, yes: bool, as_json: bool) -> None:
        if dry_run:
            self._rehearse(as_json)
            return
        if not yes and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            self._ask()
        deleted = options.with_store(self.store, self._delete)
        if as_json:
            print_json({"deleted": deleted})
        else:
            print(f"Deleted {_entries(deleted)}. The ledger is unchanged.")
        if self._period:
            print(f"Cutoff:{self._period}.", file=sys.stderr if as_json else sys.stdout)

    def _rehearse(self, as_json: bool) -> None:
        count = options.with_store(self.store, self._count)
        if as_json:
            cutoff = None if self.where.until_ms is None else format_moment(self.where.until_ms)
            print_json({"deleted": 0, "wouldDelete": count, "cutoff": cutoff})
        else:
            print(f"Would delete {_entries(count)}{self._period}. Nothing was deleted.")

    def _ask(self) -> None:
        count = options.with_store(self.store, self._count)
        if count and not typer.confirm(f"Delete {_entries(count)}{self._period}?"):
            raise UsageError("nothing was deleted")

    @property
    def _period(self) -> str:
        ends = (("since", self.where.since_ms), ("before", self.where.until_ms))
        words = " and ".join(f"{word} {format_moment(ms)}" for word, ms in ends if ms is not None)
        return words and f" stored {words}"

    async def _count(self, store: Store) -> int:
        return await store.cache.count(await self.narrow(store.cache, self.where))

    async def _delete(self, store: Store) -> int:
        return await store.cache.delete(await self.narrow(store.cache, self.where))
