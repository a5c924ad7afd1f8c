"""The `runic prune` command."""

from dataclasses import replace

import click

from proxy.cli import options
from proxy.cli.deletion import delete_entries, deletion_flags
from proxy.errors import UsageError
from proxy.util.units import now_ms
from storage.location import Location
from storage.records import Filter


@click.command()
@click.option("--older-than", "age_s", type=options.DURATION, required=True, help="Such as 12h or 30d.")
@options.store
@options.filters(*options.LABELS)
@click.option("--all", "everything", is_flag=True, help="Allow an age of 0 with no filter.")
@deletion_flags
def prune(age_s: float, store: Location, where: Filter, everything: bool, **how: bool) -> None:
    """Erase the entries that were stored longer ago than this. Their events stay."""
    age_ms = round(age_s * 1000)
    if not age_ms and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a longer age, a filter such as --intent, or --all"
        )
    delete_entries(store, replace(where, until_ms=max(0, now_ms() - age_ms)), None, **how)
