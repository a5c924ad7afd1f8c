"""runic entries list | show | delete"""

import json
import re
from dataclasses import replace
from typing import Annotated, Any

import orjson
import typer

from proxy import limits
from proxy.cli import options
from proxy.cli.deletion import Deletion, DryRunOption, YesOption
from proxy.cli.terminal import print_json, print_table
from proxy.errors import UsageError
from proxy.explain.wording import SHORT_SIGNATURE_DIGITS
from proxy.reports.entries import decision_json, entries_json
from proxy.reports.phrase import Phrase
from proxy.reports.search import positions_holding
from proxy.reports.signatures import narrowed, parse_prefix
from proxy.util.units import counted, format_duration, format_moment, parse_duration_s, printable, show_usd
from storage.interfaces import Cache, Store
from storage.records import NANO_PER_USD, Filter

entries = typer.Typer(help="The stored answers.")
app = typer.Typer()
app.add_typer(entries, name="entries")

SIGNATURE_HELP = "A signature, or its first digits as the log shows them."

BeforeOption = Annotated[
    str | None, typer.Option("--before", "--until", metavar="TIME", help="Stored before this time or age.")
]
SearchOption = Annotated[
    str | None,
    typer.Option(metavar="PHRASE", help="Only those with this in the prompt or answer, in any letter case."),
]


def _phrase(text: str | None) -> Phrase | None:
    return None if text is None else options.parsed("--search", Phrase, text)


async def with_signature(cache: Cache, where: Filter, text: str) -> Filter:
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
    return show_usd(round(entry["costUsd"] * NANO_PER_USD))


def _row(entry: dict[str, Any]) -> tuple[object, ...]:
    names = (
        entry["signature"][:SHORT_SIGNATURE_DIGITS],
        entry["intent"],
        entry["model"] or "-",
        entry["session"],
    )
    form = entry["form"].partition("{")[0] + (f" #{entry['sample']}" if entry["sample"] else "")
    figures = entry["tokensSpent"], _cost(entry), entry["hits"]
    return *names, form, _age(entry), entry["preview"] or "-", *figures


@entries.command("list")
def list_(
    store: options.StoreOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    since: options.SinceOption = None,
    before: BeforeOption = None,
    search: SearchOption = None,
    limit: Annotated[
        int, typer.Option(min=1, max=limits.MAX_PAGE_SIZE, help="The size of a page.")
    ] = limits.PAGE_SIZE,
    after: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, metavar="CURSOR", help="Go on from the page before.")
    ] = None,
    stale_after: options.StaleAfterOption = "24h",
    as_json: options.JsonOption = False,
) -> None:
    """List entries, newest first."""
    where = options.filter_of(
        since=since, intent=intent, model=model, session=session, caller=caller, scope=scope
    )
    where = replace(where, until_ms=options.moment_ms("--before", before))
    window_s = options.parsed("--stale-after", parse_duration_s, stale_after)
    phrase = _phrase(search)
    page = options.with_store(
        store,
        lambda store: entries_json(
            store, where, window_s, limit=limit, after=after, phrase=phrase, patience_s=None
        ),
    )
    if as_json:
        print_json(page)
    elif page["entries"]:
        texts = ("Signature", "Intent", "Model", "Session", "Form", "Age", "Question")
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
def show(
    signature: Annotated[str, typer.Argument(help=SIGNATURE_HELP)],
    store: options.StoreOption = None,
    session: options.SessionOption = None,
    scope: options.ScopeOption = None,
    before: BeforeOption = None,
    stale_after: options.StaleAfterOption = "24h",
    as_json: options.JsonOption = False,
) -> None:
    """Show a decision's params and answers."""
    where = replace(
        options.filter_of(session=session, scope=scope), until_ms=options.moment_ms("--before", before)
    )
    window_s = options.parsed("--stale-after", parse_duration_s, stale_after)

    async def read(store: Store) -> dict[str, Any] | None:
        return await decision_json(store, await with_signature(store.cache, where, signature), window_s)

    decision = options.with_store(store, read)
    if decision is None:
        raise no_entry(signature)
    (print_json if as_json else _print_decision)(decision)


@entries.command()
def delete(
    signature: Annotated[str | None, typer.Argument(help=SIGNATURE_HELP)] = None,
    store: options.StoreOption = None,
    intent: options.IntentOption = None,
    model: options.ModelOption = None,
    session: options.SessionOption = None,
    caller: options.CallerOption = None,
    scope: options.ScopeOption = None,
    since: options.SinceOption = None,
    before: BeforeOption = None,
    search: SearchOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Delete with no filter.")] = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Erase the prompts and answers of the entries that match. Their events stay."""
    where = options.filter_of(
        since=since, intent=intent, model=model, session=session, caller=caller, scope=scope
    )
    where = replace(where, until_ms=options.moment_ms("--before", before))
    phrase = _phrase(search)
    if signature is None and phrase is None and where == Filter() and not everything:
        raise UsageError(
            "that would delete every entry; give a signature, a filter such as --intent, or --all"
        )

    async def narrow(cache: Cache, where: Filter) -> Filter:
        if signature is not None:
            where = await with_signature(cache, where, signature)
        return replace(where, positions=await positions_holding(cache, where, phrase)) if phrase else where

    Deletion(store, where, narrow).run(dry_run=dry_run, yes=yes, as_json=as_json)
