"""`runic reconcile`: settles unknown costs, and checks the ledger against the upstream's count."""

import asyncio
import os
from typing import NamedTuple

import click

from proxy.billing.cost_client import MAX_ASKING, CostClient, KeyRefusedError
from proxy.billing.reconcile import Reconciler
from proxy.billing.statement import Statement
from proxy.cli import options
from proxy.cli.proxy_flags import split_pairs, upstream_flag
from proxy.cli.terminal import print_json, print_table, progress_bar
from proxy.decision.scope import ACCESS_TOKEN_PREFIX, key_scope, team_scope
from proxy.errors import RefusalError, UsageError
from proxy.http.upstream import UpstreamClient
from proxy.settings import parse_secret
from proxy.upstreams import DEFAULT, OPENROUTER, Upstream, split_name
from proxy.util.prose import print_prose
from storage.interfaces import Store
from storage.location import Location

_TEAM_KEY_VARIABLE = "RUNIC_UPSTREAM_KEY"


class _Payer(NamedTuple):
    key: str
    for_teams: bool


def _choose_payer(key_env: str | None, upstream_key: str | None) -> _Payer:
    own = None
    if key_env is not None:
        options.scope_of(None, key_env)  # Refuses a variable that is not set.
        own = options.parse_flag("--key-env", parse_secret, os.environ[key_env])
    given = options.parse_flag("--upstream-key", parse_secret, upstream_key or "")
    if own and given and own != given:
        raise UsageError("--key-env and --upstream-key hold different keys; reconcile one at a time")
    team_keys = dict(map(split_name, split_pairs(_TEAM_KEY_VARIABLE)))
    of_teams = options.parse_flag(_TEAM_KEY_VARIABLE, parse_secret, team_keys.get(DEFAULT, ""))
    if not (key := own or given or of_teams):
        raise UsageError("name the key: --key-env OPENROUTER_API_KEY, or --upstream-key for the teams' calls")
    if key.startswith(ACCESS_TOKEN_PREFIX.decode()):
        raise UsageError("this is an access token; its calls are settled with the server's --upstream-key")
    return _Payer(key, upstream_key is not None or key == of_teams)


async def _scopes_paid_by(store: Store, payer: _Payer, shared_scope: str | None) -> list[str]:
    teams = [token.team for token in await store.tokens.all()] if payer.for_teams else []
    scopes = [key_scope((payer.key.encode(),)), shared_scope, *map(team_scope, teams)]
    return list(dict.fromkeys(filter(None, scopes)))


async def _reconcile(reconciler: Reconciler, since_ms: int | None) -> Statement:
    unknown = (await reconciler.totals(since_ms)).unknown_cost
    with progress_bar("Settling", unknown) as advance:
        await reconciler.settle(since_ms, advance)
    return Statement(reconciler.settling, await reconciler.compare(), await reconciler.totals(None))


@click.command()
@click.option("--key-env", metavar="NAME", help="The environment variable that holds the API key.")
@click.option(
    "--upstream-key",
    metavar="[KEY]",
    is_flag=False,
    flag_value="",
    help=f"Settle the teams' calls. Without a value, the key is --key-env's or {_TEAM_KEY_VARIABLE}.",
)
@upstream_flag
@options.store
@options.setting("--scope", type=options.SCOPE, help="The server's --scope, if it has one.")
@click.option(
    "--since", "since_ms", type=options.TIME, help="Settle only calls from this time, or an age: 7d."
)
@options.as_json
def reconcile(
    key_env: str | None,
    upstream_key: str | None,
    named_upstreams: dict[str, str],
    store: Location,
    scope: str | None,
    since_ms: int | None,
    as_json: bool,
) -> None:
    """Settle calls whose cost is unknown, and compare the ledger with the upstream's own count."""
    payer = _choose_payer(key_env, upstream_key)
    upstream = Upstream(DEFAULT, named_upstreams.get(DEFAULT, OPENROUTER.url))

    async def work(opened: Store) -> Statement:
        client = UpstreamClient()
        try:
            credentials = (("Authorization", f"Bearer {payer.key}"),)
            costs = CostClient(client, upstream, credentials, asyncio.Semaphore(MAX_ASKING))
            scopes = await _scopes_paid_by(opened, payer, scope)
            statement = await _reconcile(Reconciler(opened, costs, scopes), since_ms)
            while await opened.tidy():  # No server may be there to fold the settlements into the roll-ups.
                pass
            return statement
        finally:
            await client.close()

    try:
        upstream.refuse_foreign_keys([payer.key.encode()])
        statement = options.with_store(store, work, write=True)
    except RefusalError as refusal:
        raise UsageError(refusal.message) from None
    except KeyRefusedError as error:
        raise UsageError(f"{error} It does not take this key: check the key and --upstream.") from None

    if as_json:
        print_json(statement.as_json())
    else:
        print_prose(*statement.settling_lines(), "")
        print_table(statement.HEADINGS, statement.rows())
        print_prose("", *statement.explanation())
    if fault := statement.settling.fault:
        raise UsageError(f"{fault} Run it again later.")
