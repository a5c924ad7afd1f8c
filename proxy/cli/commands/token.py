"""runic token create | list | revoke"""

import re
import secrets
import sys
from decimal import Decimal
from typing import Annotated, Any

import typer

from proxy.auth.auth import spent_nano_usd
from proxy.cli import options
from proxy.cli.terminal import print_json, print_table
from proxy.decision.controls import check_name
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, token_digest
from proxy.errors import UsageError
from proxy.util.units import format_moment, format_window, now_ms, parse_duration_s, printable, show_usd, usd
from storage.interfaces import Store
from storage.records import NANO_PER_USD, AccessToken, Budget

tokens = typer.Typer(help="Access tokens for a team.")
app = typer.Typer()
app.add_typer(tokens, name="token")

_BUDGET = re.compile(r"\s*\$?\s*([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})\s*/(.+)")

Name = Annotated[str, typer.Argument(help="Who uses it. The ledger shows this as the caller.")]


def _budget(text: str) -> Budget:
    match = _BUDGET.fullmatch(text)
    if not match or (window_s := round(parse_duration_s(match[2]))) < 1:
        raise ValueError(f"{text!r} is not dollars per window, such as 50/30d")
    return Budget(int(Decimal(match[1]) * NANO_PER_USD), window_s)


@tokens.command()
def create(
    name: Name,
    team: Annotated[str, typer.Option(help="Its members share one cache.")],
    budget: Annotated[str | None, typer.Option(metavar="USD/WINDOW", help="Such as 50/30d.")] = None,
    store: options.StoreOption = None,
) -> None:
    """Make a token and print it, this once."""
    secret = ACCESS_TOKEN_PREFIX + secrets.token_hex(24).encode()
    token = AccessToken(
        token_digest(secret),
        options.parsed("NAME", check_name, name.strip()),
        options.parsed("--team", check_name, team.strip()),
        now_ms(),
        None if budget is None else options.parsed("--budget", _budget, budget),
    )

    async def add(store: Store) -> None:
        for other in await store.tokens.all():
            if other.team != token.team and other.team.casefold() == token.team.casefold():
                raise UsageError(f"there is a team {other.team!r}; spell it so, or choose a distinct name")
        if not await store.tokens.add(token):
            raise UsageError(f"{token.name!r} has a token already; revoke it first, or choose another name")

    options.with_store(store, add, create=True)
    print(secret.decode())
    print("Send it like an API key. Only its hash is stored, so copy it now.", file=sys.stderr)


def _json(token: AccessToken, spent: int) -> dict[str, Any]:
    budget = token.budget and {"usd": usd(token.budget.nano_usd), "windowSeconds": token.budget.window_s}
    times = {"createdAt": token.created_ms, "revokedAt": token.revoked_ms}
    return {"name": token.name, "team": token.team, "budget": budget, "spentUsd": usd(spent)} | times


def _row(token: AccessToken, spent: int) -> tuple[str, ...]:
    state = "active" if token.revoked_ms is None else "revoked"
    budget = token.budget and f"{show_usd(token.budget.nano_usd)}/{format_window(token.budget.window_s)}"
    return token.name, token.team, format_moment(token.created_ms), state, budget or "none", show_usd(spent)


@tokens.command("list")
def list_(store: options.StoreOption = None, as_json: options.JsonOption = False) -> None:
    """List the tokens, with what each has spent in its budget's window."""

    async def read(store: Store) -> list[tuple[AccessToken, int]]:
        return [(token, await spent_nano_usd(store.ledger, token)) for token in await store.tokens.all()]

    found = options.with_store(store, read)
    if as_json:
        print_json({"tokens": [_json(*item) for item in found]})
    elif found:
        headings = ("Name", "Team", "Created", "State", "Budget", "Spent")
        print_table(headings, [_row(*item) for item in found], text_columns=4)
    else:
        print("There are no tokens. `runic token create NAME --team TEAM` makes one.")


@tokens.command()
def revoke(name: Name, store: options.StoreOption = None) -> None:
    """Stop a token, in every running server within a second."""
    name = options.parsed("NAME", check_name, name.strip())
    if not options.with_store(store, lambda store: store.tokens.revoke(name, now_ms())):
        raise UsageError(f"{name!r} has no token in force; `runic token list` shows the names")
    print(printable(f"Revoked {name}."))
