"""`runic summary`, `runic ledger` and `runic report`: what was spent and saved."""

import difflib
import shlex
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.decision.scope import team_scope
from proxy.errors import UsageError
from proxy.reports.events import EventKind, Format, LedgerReader, View
from proxy.reports.fields import Field, share_saved
from proxy.reports.phrase import Phrase
from proxy.reports.search import Search
from proxy.reports.signatures import parse_prefix, with_prefix
from proxy.reports.summary import REPORT_GROUPINGS, Summary, footnotes, parse_field, report_csv
from proxy.util.files import replace_file
from proxy.util.prose import print_prose
from proxy.util.units import format_moment, printable, show_usd
from storage.interfaces import Store
from storage.records import Filter, Grouping, Outcome, Totals

_HEADINGS = ("Hits", "Misses", "Tokens spent", "Tokens saved", "% of tokens saved", "Spent", "Saved")


async def _guess_value(store: Store, label: str, typed: str) -> str | None:
    """Find the label's value that is most like the typed one, or else one that contains it."""
    if label == "scope":
        teams = {team_scope(token.team) for token in await store.tokens.all()}
        values = sorted(teams | {info.scope for info in await store.entries.scopes()})
    else:
        values = [key for key in await store.ledger.totals(Filter(), Grouping(label)) if isinstance(key, str)]
    known, typed = {each.casefold(): each for each in values if each != typed}, typed.casefold()
    near = difflib.get_close_matches(typed, known, 1) or [each for each in known if typed in each]
    return known[min(near, key=len)] if near else None


async def _warn_of_no_match(store: Store, where: Filter) -> None:
    """Name each filter that no event has, so that a typing mistake is not taken for a bill of nothing."""
    sentences = []
    for label, value in where.labels().items():
        if not await store.ledger.totals(Filter(**{label: value})):  # type: ignore[arg-type]
            sentences.append(f"No event matches --{label} {shlex.quote(value)}.")
            if meant := await _guess_value(store, label, value):
                sentences.append(f"Did you mean --{label} {shlex.quote(meant)}?")
    if not sentences:
        times = {"since": where.since_ms, "until": where.until_ms}
        flags = where.labels() | {name: format_moment(ms) for name, ms in times.items() if ms is not None}
        given = " ".join(f"--{name} {shlex.quote(value)}" for name, value in flags.items())
        sentences.append(f"No event matches {given}." if given else "The ledger has no events yet.")
    print(printable(" ".join(sentences)), file=sys.stderr)


def _format_dollars(nano_usd: int, unknown_calls: int) -> str:
    """Show a sum so that an unknown cost reads neither as free nor as complete."""
    if not unknown_calls:
        return show_usd(nano_usd)
    return f"{show_usd(nano_usd)} + unknown" if nano_usd else "unknown"


def _totals_row(name: str, totals: Totals) -> tuple[object, ...]:
    return (
        name,
        totals.hits,
        totals.misses,
        totals.tokens_spent,
        totals.tokens_saved,
        f"{share_saved(totals.tokens_saved, totals.tokens_spent):.1%}",
        _format_dollars(totals.spent_nano_usd, totals.unknown_cost),
        _format_dollars(totals.saved_nano_usd, totals.unknown_saved_cost),
        show_usd(totals.list_price_spent_nano_usd),
        show_usd(totals.list_price_saved_nano_usd),
    )


def _print_summary(report: Summary) -> None:
    total = report.total()
    headings = [report.by.title() if report.by else "", *_HEADINGS]
    if total.list_price_spent_nano_usd or total.list_price_saved_nano_usd:
        headings += ["Spent at list price", "Saved at list price"]
    rows = [
        *(_totals_row(key or "(none)", totals) for key, totals in report.groups()),
        _totals_row("Total", total),
    ]
    print_table(headings, [row[: len(headings)] for row in rows])
    for note in footnotes(total):
        print_prose("", note)


@click.command()
@options.reads_store
@click.option("--by", type=options.one_of(Grouping), help="One row for each.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option(
    "--sort",
    "field",
    type=options.Parser("FIELD", parse_field),
    help="Largest rows first, as by costSpentUsd.",
)
@click.option("--limit", type=click.IntRange(1), help="At most so many rows.")
@click.option("--format", "form", type=options.one_of(("table", "csv", "json")), default="table")
@options.as_json
async def summary(
    store: Store,
    by: Grouping | None,
    where: Filter,
    field: Field | None,
    limit: int | None,
    form: str,
    as_json: bool,
) -> None:
    """Show what was spent and saved."""
    if (field or limit) and not by:
        raise UsageError("--sort and --limit choose among rows; add --by")
    if as_json and form == "csv":
        raise UsageError("give --json or --format csv, not both")
    grouped = await store.ledger.totals(where, by)
    if not grouped and where != Filter():
        await _warn_of_no_match(store, where)
    report = Summary(grouped, by, field, limit)
    if as_json or form == "json":
        print_json(report.json())
    elif form == "csv":
        sys.stdout.buffer.write(report.csv())
    else:
        _print_summary(report)


@click.command()
@options.reads_store
@click.option("--format", "form", type=options.one_of(Format), default="jsonl", help="How to write it.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option(
    "--signature",
    "prefix",
    type=options.Parser("DIGITS", parse_prefix),
    help="Only this decision, by its first digits.",
)
@click.option("--kind", type=options.one_of(EventKind), help="Only hits, or only misses.")
@click.option("--outcome", type=options.one_of(Outcome), help="Only misses that ended so.")
@click.option(
    "--search",
    "phrase",
    type=options.Parser("PHRASE", Phrase),
    help="Only those whose kept prompt or answer holds this.",
)
@click.option(
    "--view", type=options.one_of(View), default="events", help="`calls` adds a late cost to its call's row."
)
async def ledger(
    store: Store, form: Format, where: Filter, prefix: str | None, phrase: Phrase | None, view: View
) -> None:
    """Print every event, oldest first."""
    reader = LedgerReader(Search(store, phrase), Filter(), view)
    async for piece in reader.export(with_prefix(where, prefix), form):
        sys.stdout.buffer.write(piece)
    labelled = replace(where, kind=None, outcome=None)
    if labelled != Filter() and not await store.ledger.page(labelled, limit=1):
        await _warn_of_no_match(store, labelled)


def _parse_month(text: str) -> tuple[int, int]:
    """Return the first millisecond of a UTC month, and that of the next."""
    try:
        first = datetime.strptime(text.strip(), "%Y-%m").replace(tzinfo=UTC)
    except ValueError:
        raise ValueError(f"{text!r} is not a month such as 2026-11") from None
    following = first.replace(year=first.year + first.month // 12, month=first.month % 12 + 1)
    return int(first.timestamp()) * 1000, int(following.timestamp()) * 1000


@click.command()
@options.reads_store
@click.option("--month", type=options.Parser("YYYY-MM", _parse_month), help="Only this month, in UTC.")
@options.filters("since", "until", *options.EVENT_LABELS)
@click.option("--output", "-o", type=options.PATH, default=".", help="A file, or a folder to write it in.")
async def report(store: Store, month: tuple[int, int] | None, where: Filter, output: Path) -> None:
    """Write one spreadsheet of the totals and their breakdowns, named after its period."""
    if month:
        if where.since_ms is not None or where.until_ms is not None:
            raise UsageError("give --month, or --since and --until, not both")
        where = replace(where, since_ms=month[0], until_ms=month[1])
    if not await store.ledger.totals(where):
        await _warn_of_no_match(store, where)
    name, text = await report_csv(store, where, REPORT_GROUPINGS)
    path = output / name if output.is_dir() else output
    with replace_file(path) as partial:
        partial.write_bytes(text)
    print(f"Wrote {path}")
