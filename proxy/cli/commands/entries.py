"""`runic entries`, `runic prune` and `runic scopes`: looking at stored answers, and erasing them."""

import json
import re
import sys
from dataclasses import replace
from typing import Any

import click
import orjson

from proxy import limits
from proxy.cli import options
from proxy.cli.terminal import confirm, print_json, print_table
from proxy.errors import UsageError
from proxy.explain.wording import short_signature
from proxy.reports.entries import decision_json, entries_json
from proxy.reports.phrase import Phrase
from proxy.reports.search import FIRST_PAGE, Cursor, Search, select_by_phrase
from proxy.reports.signatures import parse_prefix, resolve_prefix
from proxy.util.units import counted, format_duration, format_moment, now_ms, printable, show_usd, to_nano_usd
from storage.interfaces import EntryStore, Store
from storage.location import Location
from storage.records import Filter

_search = click.option(
    "--search",
    "phrase",
    type=options.Parser("PHRASE", Phrase),
    help="Only those with this in the prompt or answer, however it is typed.",
)


@click.group()
def entries() -> None:
    """List, show and erase stored answers. A signature's first digits will do for it."""


async def narrow_to_signature(cache: EntryStore, where: Filter, text: str) -> Filter:
    """Narrow the filter to the one stored signature that begins with the text."""
    prefix = options.parse_flag("SIGNATURE", parse_prefix, text)
    try:
        where = await resolve_prefix(cache, where, prefix)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not await cache.count(where):
        raise no_entry_error(prefix)
    return where


def no_entry_error(signature: str) -> UsageError:
    return UsageError(
        f"no stored entry matches {signature.strip()}; `runic entries list` shows those there are"
    )


def _format_age(entry: dict[str, Any]) -> str:
    return format_duration(entry["age"]) + (" (stale)" if entry["stale"] else "")


def _format_cost(entry: dict[str, Any]) -> str:
    if entry["costKnown"]:
        return show_usd(to_nano_usd(entry["costUsd"]))
    list_price = show_usd(to_nano_usd(entry["listPriceUsd"]))
    return f"{list_price} at list price" if entry["listPriceKnown"] else "cost unknown"


def _format_passage(entry: dict[str, Any]) -> str:
    """Show the passage that a search found, or else the question."""
    if match := entry.get("match"):
        return " ".join("{in}: {before}{text}{after}".format_map(match).split())
    return entry["preview"] or "-"


def _entry_row(entry: dict[str, Any]) -> tuple[object, ...]:
    signature = short_signature(entry["signature"])
    form = entry["form"].partition("{")[0] + (f" #{entry['sample']}" if entry["sample"] else "")
    labels = entry["intent"], entry["model"] or "-", entry["session"], form
    return (
        signature,
        *labels,
        _format_age(entry),
        _format_passage(entry),
        entry["tokensSpent"],
        _format_cost(entry),
        entry["hits"],
    )


@entries.command("list")
@options.reads_store_or_cassette
@options.filters(*options.LABELS, "since", "before")
@_search
@options.page_size(limits.PAGE_SIZE)
@click.option("--after", type=options.Parser("CURSOR", Cursor.parse), help="Go on from the page before.")
@options.stale_after
@options.as_json
async def list_(
    store: Store,
    where: Filter,
    phrase: Phrase | None,
    limit: int,
    after: Cursor | None,
    stale_after_s: float,
    as_json: bool,
) -> None:
    """List entries, newest first. A search lists those whose answer holds the phrase before the rest."""
    search = Search(store, phrase, time_limit_s=None)
    page = await entries_json(search, where, stale_after_s, limit=limit, after=after or FIRST_PAGE)
    if as_json:
        print_json(page)
    elif page["entries"]:
        texts = ["Signature", "Intent", "Model", "Session", "Form", "Age"]
        texts.append("Found in" if phrase else "Question")
        print_table(
            (*texts, "Tokens", "Cost", "Hits"), map(_entry_row, page["entries"]), text_columns=len(texts)
        )
        if page["next"]:
            print(f"\nThere are more: add --after {page['next']}")
    else:
        whole = where == Filter() and after is None and phrase is None
        print("Nothing is stored yet." if whole else "No entry matches.")


def _print_block(text: str) -> None:
    for line in re.split("\r?\n", text.strip()):
        print(f"  {printable(line)}".rstrip())


def _print_decision(decision: dict[str, Any]) -> None:
    print(f"Signature  {decision['signature']}\nIntent     {printable(decision['intent'])}")
    print(f"Stored     {format_moment(decision['createdAt'])}\nAge        {_format_age(decision)}")
    print(f"Hits       {decision['hits']:,}\n\nParams")
    params = json.loads(orjson.dumps(decision["params"]))
    _print_block("(not kept)" if params is None else json.dumps(params, ensure_ascii=False, indent=2))
    for answer in decision["answers"]:
        names = ("model", "session", "sample", "form", "caller", "scope")
        labels = ", ".join(f"{name} {answer[name]}" for name in names if answer[name])
        tokens, hits = counted(answer["tokensSpent"], "token"), counted(answer["hits"], "hit")
        print(f"\nAnswer: {printable(labels)}")
        print(f"Age {_format_age(answer)}, {tokens}, {_format_cost(answer)}, {hits}")
        binary = f"({answer['contentType']}; --json gives it in base64)"
        _print_block(binary if "bodyBase64" in answer else answer["body"])
    if left_out := decision["answersLeftOut"]:
        print(f"\nLeft out: {left_out:,}. To see older answers, add --before or --session.")


@entries.command()
@click.argument("prefix", metavar="SIGNATURE")
@options.reads_store_or_cassette
@options.filters("session", "scope", "before")
@options.stale_after
@options.as_json
async def show(store: Store, prefix: str, where: Filter, stale_after_s: float, as_json: bool) -> None:
    """Show a decision's params and answers."""
    decision = await decision_json(
        store, await narrow_to_signature(store.entries, where, prefix), stale_after_s
    )
    if decision is None:
        raise no_entry_error(prefix)
    (print_json if as_json else _print_decision)(decision)


_deletion_flags = options.combine(
    click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask first."),
    options.as_json,
)


def _delete_entries(
    location: Location,
    where: Filter,
    prefix: str | None = None,
    phrase: Phrase | None = None,
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete the entries that match, or only count them. On a terminal, ask first."""
    ends = (("since", where.since_ms), ("before", where.until_ms))
    period = " and ".join(f"{word} {format_moment(ms)}" for word, ms in ends if ms is not None)
    period = period and f" stored {period}"

    async def select(store: Store) -> Filter:
        chosen = where if prefix is None else await narrow_to_signature(store.entries, where, prefix)
        return await select_by_phrase(store, chosen, phrase) if phrase else chosen

    async def count(store: Store) -> int:
        return await store.entries.count(await select(store))

    async def delete(store: Store) -> int:
        return await store.entries.delete(await select(store))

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


@entries.command()
@click.argument("prefix", metavar="[SIGNATURE]", required=False)
@options.store
@options.filters(*options.LABELS, "since", "before")
@_search
@click.option("--all", "everything", is_flag=True, help="Delete with no filter.")
@_deletion_flags
def delete(
    prefix: str | None, store: Location, where: Filter, phrase: Phrase | None, everything: bool, **how: bool
) -> None:
    """Erase the prompts and answers of the entries that match. Their events stay."""
    if prefix is None and phrase is None and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a signature, a filter such as --intent, or --all"
        )
    _delete_entries(store, where, prefix, phrase, **how)


@click.command()
@click.option("--older-than", "age_s", type=options.DURATION, required=True, help="Such as 12h or 30d.")
@options.store
@options.filters(*options.LABELS)
@click.option("--all", "everything", is_flag=True, help="Allow an age of 0 with no filter.")
@_deletion_flags
def prune(age_s: float, store: Location, where: Filter, everything: bool, **how: Any) -> None:
    """Erase the entries that were stored longer ago than this. Their events stay."""
    age_ms = round(age_s * 1000)
    if not age_ms and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a longer age, a filter such as --intent, or --all"
        )
    _delete_entries(store, replace(where, until_ms=max(0, now_ms() - age_ms)), **how)


@click.command()
@options.reads_store
@options.as_json
async def scopes(store: Store, as_json: bool) -> None:
    """List the scopes that have entries: one for each API key, team or shared name."""
    found = await store.entries.scopes()
    if as_json:
        print_json(
            {"scopes": [{"scope": s.scope, "entries": s.entries, "newestAt": s.newest_ms} for s in found]}
        )
    elif found:
        rows = [(info.scope, format_moment(info.newest_ms), info.entries) for info in found]
        print_table(("Scope", "Newest entry", "Entries"), rows, text_columns=2)
    else:
        print("Nothing is stored yet.")
