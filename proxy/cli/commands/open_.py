"""The `runic open` command."""

import html
import socket
import webbrowser

import click

from proxy.auth.admin_token import kept_token, read_token, signed_in_link, token_file
from proxy.cli import config, options
from proxy.cli.options import Parser, setting
from proxy.errors import UsageError
from proxy.server import loop
from proxy.server.serving import serve
from proxy.server.sockets import listen, origin_of
from proxy.settings import DEFAULT_PORT, Settings, parse_port, parse_secret
from proxy.util.files import replacing
from storage.location import Location

HOST = "127.0.0.1"


def _open_browser(store: Location, link: str) -> None:
    """Go through a private page that redirects, since other users can read a browser's command line."""
    page = token_file(store).with_name(f"{token_file(store).name}.html")
    with replacing(page) as draft:
        draft.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">\n')
    said = (
        "Opened the dashboard. If it does not show"
        if webbrowser.open(page.as_uri())
        else "Found no browser. So"
    )
    print(f"{said}, open the link from `runic open --print`.", flush=True)


def _is_serving(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@click.command("open")
@config.nearest_file
@options.store
@setting("--port", type=Parser("NUMBER", parse_port), default=DEFAULT_PORT, help="The server's port.")
@setting("--admin-token", type=Parser("TOKEN", parse_secret), help="The server's, if it was given one.")
@click.option("--print", "only_print", is_flag=True, help="Print the link, which holds the admin token.")
def open_(store: Location, port: int, admin_token: str | None, only_print: bool) -> None:
    """Open the dashboard, signed in. If no server is running, serve it until Ctrl-C."""
    is_serving = _is_serving(port)
    token = admin_token or (read_token if is_serving else kept_token)(store)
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

        loop.run(serve(Settings(store, port=port, offline=True, admin_token=token), listener, on_ready))
