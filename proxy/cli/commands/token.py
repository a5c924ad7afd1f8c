"""`runic token`: makes, lists, edits and revokes a team's access tokens."""

import secrets
import sys
from pathlib import Path
from typing import Any

import click

from proxy.auth.budgets import budget_filter, parse_budget, show_budget, window_of
from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, token_digest
from proxy.errors import UsageError
from proxy.util.units import format_moment, now_ms, printable, show_usd, usd
from storage.interfaces import Store
from storage.location import Location, StoreKind
from storage.records import AccessToken, Budget, Spent

_BUDGET = options.Parser("USD/WINDOW", parse_budget)
_BUDGET_HELP = "Such as 50/30d, or 50/month, /week or /day (UTC), or none."


@click.group("token")
def token() -> None:
    """Manage a team's access tokens. The ledger shows a token's NAME as the caller."""


def _no_token_error(name: str) -> UsageError:
    return UsageError(f"{name!r} has no token in force; `runic token list` shows the names")


@token.command()
@click.argument("name", type=options.NAME)
@click.option("--team", type=options.NAME, required=True, help="Its members share one cache.")
@click.option("--budget", type=_BUDGET, default="none", help=_BUDGET_HELP)
@options.store
@options.as_json
def create(name: str, team: str, budget: Budget | None, store: Location, as_json: bool) -> None:
    """Make a token and print it, this once."""
    secret = ACCESS_TOKEN_PREFIX + secrets.token_hex(24).encode()
    token = AccessToken(token_digest(secret), name, team, now_ms(), budget)

    async def add(store: Store) -> Spent:
        for other in await store.tokens.all():
            if other.team != token.team and other.team.casefold() == token.team.casefold():
                raise UsageError(f"there is a team {other.team!r}; spell it so, or choose a distinct name")
        if not await store.tokens.add(token):
            raise UsageError(f"{token.name!r} has a token already; revoke it first, or choose another name")
        return await store.ledger.spent(budget_filter(token))

    is_new = store.kind is StoreKind.SQLITE and not Path(store.address).exists()
    spent = options.with_store(store, add, create=True)
    if is_new:
        print(
            printable(f"Created a new store, {store}. Only a server on that store accepts this token."),
            file=sys.stderr,
        )
    if as_json:
        print_json({"token": secret.decode()} | _token_json(token, spent))
    else:
        print(secret.decode())
        print("Send it like an API key. Only its hash is stored, so copy it now.", file=sys.stderr)


def _is_over_budget(token: AccessToken, spent: Spent) -> bool:
    return token.budget is not None and spent.nano_usd >= token.budget.nano_usd


def _token_json(token: AccessToken, spent: Spent) -> dict[str, Any]:
    budget = token.budget
    return {
        "name": token.name,
        "team": token.team,
        "budget": budget
        and {"usd": usd(budget.nano_usd), "windowSeconds": budget.window_s, "window": window_of(budget)},
        "spentUsd": usd(spent.nano_usd),
        "createdAt": token.created_ms,
        "revokedAt": token.revoked_ms,
        "overBudget": _is_over_budget(token, spent),
        "unknownCost": spent.unknown_cost,
    }


def _token_row(token: AccessToken, spent: Spent) -> tuple[object, ...]:
    state = (
        "revoked"
        if token.revoked_ms is not None
        else "over budget"
        if _is_over_budget(token, spent)
        else "active"
    )
    figures = show_budget(token.budget), show_usd(spent.nano_usd), spent.unknown_cost
    return token.name, token.team, format_moment(token.created_ms), state, *figures


@token.command("list")
@options.reads_store
@options.as_json
async def list_(store: Store, as_json: bool) -> None:
    """List the tokens, with what each has spent in its budget's window."""
    found = [(token, await store.ledger.spent(budget_filter(token))) for token in await store.tokens.all()]
    if as_json:
        print_json({"tokens": [_token_json(*item) for item in found]})
    elif found:
        headings = ("Name", "Team", "Created", "State", "Budget", "Spent", "Calls of unknown cost")
        print_table(headings, [_token_row(*item) for item in found], text_columns=4)
    else:
        print("There are no tokens. `runic token create NAME --team TEAM` makes one.")


@token.command()
@click.argument("name", type=options.NAME)
@click.option("--budget", type=_BUDGET, required=True, help=_BUDGET_HELP)
@options.writes_store
async def edit(store: Store, name: str, budget: Budget | None) -> None:
    """Change a token's budget, in every running server within a second. The token stays the same."""
    if not await store.tokens.set_budget(name, budget):
        raise _no_token_error(name)
    print(printable(f"The budget of {name} is {show_budget(budget)}."))


@token.command()
@click.argument("name", type=options.NAME)
@options.writes_store
async def revoke(store: Store, name: str) -> None:
    """Stop a token, in every running server within a second."""
    if not await store.tokens.revoke(name, now_ms()):
        raise _no_token_error(name)
    print(printable(f"Revoked {name}."))
