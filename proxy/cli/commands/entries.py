"""The `runic entries` commands."""

import json
import re
from typing import Any

import click
import orjson

from proxy import limits
from proxy.cli import options
from proxy.cli.deletion import delete_entries, deletion_flags
from proxy.cli.terminal import print_json, print_table
from proxy.errors import UsageError
from proxy.explain.wording import SHORT_SIGNATURE_DIGITS
from proxy.reports.entries import decision_json, entries_json
from proxy.reports.phrase import Phrase
from proxy.reports.search import FIRST_PAGE, Cursor, Search, select_holding
from proxy.reports.signatures import narrowed, parse_prefix
from proxy.util.units import counted, format_duration, format_moment, printable, show_usd
from storage.interfaces import EntryStore, Store
from storage.location import Location
from storage.records import NANO_PER_USD, Filter

_search = click.option(
    "--search",
    "phrase",
    type=options.Parser("PHRASE", Phrase),
    help="Only those with this in the prompt or answer, however it is typed.",
)


@click.group()
def entries() -> None:
    """List, show and erase stored answers. A signature's first digits will do for it."""


async def with_signature(cache: EntryStore, where: Filter, text: str) -> Filter:
    """Narrows the filter to the one stored signature that begins with the text."""
    prefix = options.parsed("SIGNATURE", parse_prefix, text)
    try:
        where = await narrowed(cache, where, prefix)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not await cache.count(where):
        raise no_entry(prefix)
    return where


def no_entry(signature: str) -> UsageError:
    return UsageError(
        f"no stored entry matches {signature.strip()}; `runic entries list` shows those there are"
    )


def _age(entry: dict[str, Any]) -> str:
    return format_duration(entry["age"]) + (" (stale)" if entry["stale"] else "")


def _cost(entry: dict[str, Any]) -> str:
    if entry["costKnown"]:
        return show_usd(round(entry["costUsd"] * NANO_PER_USD))
    list_price = show_usd(round(entry["listPriceUsd"] * NANO_PER_USD))
    return f"{list_price} at list price" if entry["listPriceKnown"] else "cost unknown"


def _text(entry: dict[str, Any]) -> str:
    """Show the passage that a search found, or else the question."""
    if match := entry.get("match"):
        return " ".join("{in}: {before}{text}{after}".format_map(match).split())
    return entry["preview"] or "-"


def _row(entry: dict[str, Any]) -> tuple[object, ...]:
    names = (
        entry["signature"][:SHORT_SIGNATURE_DIGITS],
        entry["intent"],
        entry["model"] or "-",
        entry["session"],
    )
    form = entry["form"].partition("{")[0] + (f" #{entry['sample']}" if entry["sample"] else "")
    figures = entry["tokensSpent"], _cost(entry), entry["hits"]
    return *names, form, _age(entry), _text(entry), *figures


@entries.command("list")
@options.store
@options.or_cassette
@options.filters(*options.LABELS, "since", "before")
@_search
@click.option(
    "--limit",
    type=click.IntRange(1, limits.MAX_PAGE_SIZE),
    default=limits.PAGE_SIZE,
    help="The size of a page.",
)
@click.option("--after", type=options.Parser("CURSOR", Cursor.parse), help="Go on from the page before.")
@options.stale_after
@options.as_json
def list_(
    store: Location,
    where: Filter,
    phrase: Phrase | None,
    limit: int,
    after: Cursor | None,
    stale_after_s: float,
    as_json: bool,
) -> None:
    """List entries, newest first. A search lists those whose answer holds the phrase before the rest."""
    page = options.with_store(
        store,
        lambda store: entries_json(
            Search(store, phrase, patience_s=None),
            where,
            stale_after_s,
            limit=limit,
            after=after or FIRST_PAGE,
        ),
    )
    if as_json:
        print_json(page)
    elif page["entries"]:
        texts = (
            "Signature",
            "Intent",
            "Model",
            "Session",
            "Form",
            "Age",
            "Found in" if phrase else "Question",
        )
        print_table((*texts, "Tokens", "Cost", "Hits"), map(_row, page["entries"]), text_columns=len(texts))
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
    print(f"Stored     {format_moment(decision['createdAt'])}\nAge        {_age(decision)}")
    print(f"Hits       {decision['hits']:,}\n\nParams")
    params = json.loads(orjson.dumps(decision["params"]))
    _print_block("(not kept)" if params is None else json.dumps(params, ensure_ascii=False, indent=2))
    for answer in decision["answers"]:
        names = ("model", "session", "sample", "form", "caller", "scope")
        labels = ", ".join(f"{name} {answer[name]}" for name in names if answer[name])
        figures = (
            counted(answer["tokensSpent"], "token", "tokens"),
            _cost(answer),
            counted(answer["hits"], "hit", "hits"),
        )
        print(f"\nAnswer: {printable(labels)}\nAge {_age(answer)}, {', '.join(figures)}")
        binary = f"({answer['contentType']}; --json gives it in base64)"
        _print_block(binary if "bodyBase64" in answer else answer["body"])
    if left_out := decision["answersLeftOut"]:
        print(f"\nLeft out: {left_out:,}. To see older answers, add --before or --session.")


@entries.command()
@click.argument("prefix", metavar="SIGNATURE")
@options.store
@options.or_cassette
@options.filters("session", "scope", "before")
@options.stale_after
@options.as_json
def show(prefix: str, store: Location, where: Filter, stale_after_s: float, as_json: bool) -> None:
    """Show a decision's params and answers."""

    async def read(store: Store) -> dict[str, Any] | None:
        return await decision_json(store, await with_signature(store.entries, where, prefix), stale_after_s)

    decision = options.with_store(store, read)
    if decision is None:
        raise no_entry(prefix)
    (print_json if as_json else _print_decision)(decision)


@entries.command()
@click.argument("prefix", metavar="[SIGNATURE]", required=False)
@options.store
@options.filters(*options.LABELS, "since", "before")
@_search
@click.option("--all", "everything", is_flag=True, help="Delete with no filter.")
@deletion_flags
def delete(
    prefix: str | None, store: Location, where: Filter, phrase: Phrase | None, everything: bool, **how: bool
) -> None:
    """Erase the prompts and answers of the entries that match. Their events stay."""
    if prefix is None and phrase is None and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a signature, a filter such as --intent, or --all"
        )

    async def narrow(store: Store, where: Filter) -> Filter:
        if prefix is not None:
            where = await with_signature(store.entries, where, prefix)
        return await select_holding(store, where, phrase) if phrase else where

    delete_entries(store, where, narrow, **how)
