"""`runic reconcile`: settles unknown costs, and checks the ledger against the upstream's count."""

import asyncio
from contextlib import aclosing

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


def _choose_payer(key_env: str | None, upstream_key: str | None) -> tuple[str, bool]:
    """Return the key, and whether it is the one that pays for the teams' calls."""
    own = None if key_env is None else options.read_key_env(key_env)
    given = options.parse_flag("--upstream-key", parse_secret, upstream_key or "")
    if own and given and own != given:
        raise UsageError("--key-env and --upstream-key hold different keys; reconcile one at a time")
    team_keys = dict(map(split_name, split_pairs(_TEAM_KEY_VARIABLE)))
    of_teams = options.parse_flag(_TEAM_KEY_VARIABLE, parse_secret, team_keys.get(DEFAULT, ""))
    if not (key := own or given or of_teams):
        raise UsageError("name the key: --key-env OPENROUTER_API_KEY, or --upstream-key for the teams' calls")
    if key.startswith(ACCESS_TOKEN_PREFIX.decode()):
        raise UsageError("this is an access token; its calls are settled with the server's --upstream-key")
    return key, upstream_key is not None or key == of_teams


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
    key, for_teams = _choose_payer(key_env, upstream_key)
    upstream = Upstream(DEFAULT, named_upstreams.get(DEFAULT, OPENROUTER.url))

    async def work(opened: Store) -> Statement:
        teams = [team_scope(token.team) for token in await opened.tokens.all()] if for_teams else []
        scopes = list(dict.fromkeys(filter(None, (key_scope((key.encode(),)), scope, *teams))))
        async with aclosing(UpstreamClient()) as client:
            credentials = (("Authorization", f"Bearer {key}"),)
            costs = CostClient(client, upstream, credentials, asyncio.Semaphore(MAX_ASKING))
            reconciler = Reconciler(opened, costs, scopes)
            with progress_bar("Settling", (await reconciler.totals(since_ms)).unknown_cost) as advance:
                await reconciler.settle(since_ms, advance)
            statement = await reconciler.compare()
        while await opened.tidy():  # No server may be there to fold the settlements into the roll-ups.
            pass
        return statement

    try:
        upstream.refuse_foreign_keys([key.encode()])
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
    if fault := statement.fault:
        raise UsageError(f"{fault} Run it again later.")
