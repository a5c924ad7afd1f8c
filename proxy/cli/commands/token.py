"""runic token create | list | edit | revoke"""

import secrets
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from proxy.auth.budgets import parse_budget, show_budget, spent_by, window_of
from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.decision.controls import check_name
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, token_digest
from proxy.errors import UsageError
from proxy.util.units import format_moment, now_ms, printable, show_usd, usd
from storage.interfaces import Store
from storage.location import Kind
from storage.records import AccessToken, Spent

tokens = typer.Typer(help="Access tokens for a team.")
app = typer.Typer()
app.add_typer(tokens, name="token")

Name = Annotated[str, typer.Argument(help="Who uses it. The ledger shows this as the caller.")]
BudgetOption = Annotated[
    str, typer.Option(metavar="USD/WINDOW", help="Such as 50/30d, or 50/month, /week or /day (UTC), or none.")
]


def _name(text: str) -> str:
    return options.parsed("NAME", check_name, text.strip())


def _not_in_force(name: str) -> UsageError:
    return UsageError(f"{name!r} has no token in force; `runic token list` shows the names")


@tokens.command()
def create(
    name: Name,
    team: Annotated[str, typer.Option(help="Its members share one cache.")],
    budget: BudgetOption = "none",
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Make a token and print it, this once."""
    secret = ACCESS_TOKEN_PREFIX + secrets.token_hex(24).encode()
    token = AccessToken(
        token_digest(secret),
        _name(name),
        options.parsed("--team", check_name, team.strip()),
        now_ms(),
        options.parsed("--budget", parse_budget, budget),
    )

    async def add(store: Store) -> Spent:
        for other in await store.tokens.all():
            if other.team != token.team and other.team.casefold() == token.team.casefold():
                raise UsageError(f"there is a team {other.team!r}; spell it so, or choose a distinct name")
        if not await store.tokens.add(token):
            raise UsageError(f"{token.name!r} has a token already; revoke it first, or choose another name")
        return await spent_by(store.ledger, token)

    location = options.location_of(store)
    is_new = location.kind is Kind.SQLITE and not Path(location.address).exists()
    spent = options.with_store(store, add, create=True)
    if is_new:
        print(
            printable(f"Created a new store, {location}. Only a server on that store accepts this token."),
            file=sys.stderr,
        )
    if as_json:
        print_json({"token": secret.decode()} | _json(token, spent))
    else:
        print(secret.decode())
        print("Send it like an API key. Only its hash is stored, so copy it now.", file=sys.stderr)


def _is_over(token: AccessToken, spent: Spent) -> bool:
    return token.budget is not None and spent.nano_usd >= token.budget.nano_usd


def _json(token: AccessToken, spent: Spent) -> dict[str, Any]:
    budget = token.budget
    return {
        "name": token.name,
        "team": token.team,
        "budget": budget
        and {"usd": usd(budget.nano_usd), "windowSeconds": budget.window_s, "window": window_of(budget)},
        "spentUsd": usd(spent.nano_usd),
        "createdAt": token.created_ms,
        "revokedAt": token.revoked_ms,
        "overBudget": _is_over(token, spent),
        "unknownCost": spent.unknown_cost,
    }


def _row(token: AccessToken, spent: Spent) -> tuple[object, ...]:
    state = (
        "revoked" if token.revoked_ms is not None else "over budget" if _is_over(token, spent) else "active"
    )
    figures = show_budget(token.budget), show_usd(spent.nano_usd), spent.unknown_cost
    return token.name, token.team, format_moment(token.created_ms), state, *figures


@tokens.command("list")
def list_(store: options.StoreOption = None, as_json: options.JsonOption = False) -> None:
    """List the tokens, with what each has spent in its budget's window."""

    async def read(store: Store) -> list[tuple[AccessToken, Spent]]:
        return [(token, await spent_by(store.ledger, token)) for token in await store.tokens.all()]

    found = options.with_store(store, read)
    if as_json:
        print_json({"tokens": [_json(*item) for item in found]})
    elif found:
        headings = ("Name", "Team", "Created", "State", "Budget", "Spent", "Calls of unknown cost")
        print_table(headings, [_row(*item) for item in found], text_columns=4)
    else:
        print("There are no tokens. `runic token create NAME --team TEAM` makes one.")


@tokens.command()
def edit(name: Name, budget: BudgetOption, store: options.StoreOption = None) -> None:
    """Change a token's budget, in every running server within a second. The token stays the same."""
    name, chosen = _name(name), options.parsed("--budget", parse_budget, budget)
    if not options.with_store(store, lambda store: store.tokens.set_budget(name, chosen)):
        raise _not_in_force(name)
    print(printable(f"The budget of {name} is {show_budget(chosen)}."))


@tokens.command()
def revoke(name: Name, store: options.StoreOption = None) -> None:
    """Stop a token, in every running server within a second."""
    name = _name(name)
    if not options.with_store(store, lambda store: store.tokens.revoke(name, now_ms())):
        raise _not_in_force(name)
    print(printable(f"Revoked {name}."))
