"""`runic serve`, and `runic open`, which shows its dashboard."""

import html
import os
import socket
import sys
import webbrowser
from dataclasses import replace

import click
import orjson

from proxy.auth.admin_token import read_or_make_token, read_token, signed_in_link, token_file
from proxy.cli import config, options
from proxy.cli.options import Parser, one_of, setting
from proxy.cli.proxy_flags import proxy_flags, upstream_key_flag
from proxy.errors import RefusalError, UsageError
from proxy.server import loop
from proxy.server.serving import serve as serve_alone
from proxy.server.sockets import listen, origin_of
from proxy.settings import DEFAULT_PORT, Settings, parse_port, parse_secret
from proxy.util.files import replace_file
from proxy.util.units import parse_duration_s, printable
from storage.location import Location

HOST = "127.0.0.1"
ADDRESS = Parser("ADDRESS", lambda text: text.strip().strip("[]"))
PORT = Parser("NUMBER", parse_port)
TOKEN = Parser("TOKEN", parse_secret)


def _parse_retention_s(text: str) -> float:
    if not (seconds := parse_duration_s(text)):
        raise ValueError("it would erase every answer at once; leave it out to keep them all")
    return seconds


def _print_addresses(settings: Settings, origin: str) -> None:
    upstream = "none (offline)" if settings.offline else settings.upstream
    if settings.log_format == "json":
        facts = {"baseUrl": f"{origin}/api/v1", "upstream": upstream, "store": printable(str(settings.store))}
        print(orjson.dumps({"message": "serving"} | facts).decode(), flush=True)
        return
    dashboard = f"{origin}/"
    if settings.admin_token_is_made:  # A log or a pipe must not get the token.
        signed_in = signed_in_link(origin, settings.admin_token or "")
        dashboard = signed_in if sys.stdout.isatty() else f"{dashboard} (`runic open` signs you in)"
    print(
        f"Runic is serving. Set base_url to {origin}/api/v1\n"
        f"  Anthropic SDKs  {origin}/api\n"
        f"  Other vendors   {origin}/via/NAME, for {', '.join(list(settings.upstreams)[1:])}\n"
        f"  Dashboard       {dashboard}\n"
        f"  Upstream        {upstream}\n"
        f"  Store           {printable(str(settings.store))}",
        flush=True,
    )


@click.command()
@config.named_file
@setting("--host", type=ADDRESS, default=HOST, help="The address to listen on.")
@setting("--port", type=PORT, default=DEFAULT_PORT, help="0 takes a free one.")
@setting(
    "--retain",
    "retain_s",
    type=Parser("DURATION", _parse_retention_s),
    help="Erase entries older than this: 30d.",
)
@setting("--admin-token", type=TOKEN, help="Opens every scope on Runic's own routes.")
@upstream_key_flag
@setting("--workers", type=click.IntRange(1, 256), default=1, help="Processes to run.")
@setting("--log-format", type=one_of(("text", "json")), default="text", help="How the log is written.")
@proxy_flags
def serve(settings: Settings) -> None:
    """Run the proxy."""
    for upstream in settings.upstreams.values():
        try:
            upstream.refuse_foreign_keys([os.fsencode(upstream.team_key or "")])
        except RefusalError as refusal:
            cause = refusal.message.partition(". ")[0]
            raise UsageError(
                f"--upstream-key: {cause}. Check each NAME=KEY, also in RUNIC_UPSTREAM_KEY"
            ) from None
    if settings.admin_token is None:
        settings = replace(settings, admin_token=read_or_make_token(settings.store), admin_token_is_made=True)
    listeners = listen(settings.host, settings.port, settings.workers)
    origin = origin_of(listeners[0])
    if settings.workers == 1:
        loop.run(serve_alone(settings, listeners[0], lambda: _print_addresses(settings, origin)))
    else:
        from proxy.server.workers import supervise

        supervise(settings, listeners, lambda: _print_addresses(settings, origin))


def _open_browser(store: Location, link: str) -> None:
    """Go through a private page that redirects, since other users can read a browser's command line."""
    page = token_file(store).with_name(f"{token_file(store).name}.html")
    with replace_file(page) as draft:
        draft.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">\n')
    opened = webbrowser.open(page.as_uri())
    said = "Opened the dashboard. If it does not show" if opened else "Found no browser. So"
    print(f"{said}, open the link from `runic open --print`.", flush=True)


def _is_serving(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@click.command("open")
@config.nearest_file
@options.store
@setting("--port", type=PORT, default=DEFAULT_PORT, help="The server's port.")
@setting("--admin-token", type=TOKEN, help="The server's, if it was given one.")
@click.option("--print", "only_print", is_flag=True, help="Print the link, which holds the admin token.")
def open_(store: Location, port: int, admin_token: str | None, only_print: bool) -> None:
    """Open the dashboard, signed in. If no server is running, serve it until Ctrl-C."""
    is_serving = _is_serving(port)
    token = admin_token or (read_token if is_serving else read_or_make_token)(store)
    if token is None:
        raise UsageError(
            f"the server on port {port} made no admin token for {store}; "
            "give its --store, or set RUNIC_ADMIN_TOKEN to the token that it was given"
        )
    if only_print:
        print(signed_in_link(f"http://{HOST}:{port}", token))
    elif is_serving:
        _open_browser(store, signed_in_link(f"http://{HOST}:{port}", token))
    else:
        (listener,) = listen(HOST, port)

        def on_ready() -> None:
            print(f"Serving the dashboard at {origin_of(listener)}/ until Ctrl-C. No model is called.")
            _open_browser(store, signed_in_link(origin_of(listener), token))

        settings = Settings(store, port=port, offline=True, admin_token=token)
        loop.run(serve_alone(settings, listener, on_ready))
