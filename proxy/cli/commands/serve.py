"""runic serve"""

import os
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import orjson
import typer

from proxy.auth.vendors import vendor_of
from proxy.cli.options import parsed
from proxy.cli.proxy_flags import ProxyFlags, with_proxy_flags
from proxy.errors import UsageError
from proxy.server import loop
from proxy.server.serving import serve as serve_alone
from proxy.server.sockets import listen, origin_of
from proxy.settings import DEFAULT_PORT, Settings, parse_port, parse_secret
from proxy.util.units import parse_duration_s, printable

app = typer.Typer()


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def _parse_retention_s(text: str) -> float:
    if not (seconds := parse_duration_s(text)):
        raise ValueError("it would erase every answer at once; leave it out to keep them all")
    return seconds


def _announce(settings: Settings, origin: str) -> None:
    upstream = "none (offline)" if settings.offline else settings.upstream
    if settings.log_format == LogFormat.JSON:
        facts = {"baseUrl": f"{origin}/api/v1", "upstream": upstream, "store": printable(str(settings.store))}
        print(orjson.dumps({"message": "serving"} | facts).decode(), flush=True)
        return
    print(
        f"Runic is serving. Set base_url to {origin}/api/v1\n"
        f"  Anthropic SDKs  {origin}/api\n"
        f"  Dashboard       {origin}/\n"
        f"  Upstream        {upstream}\n"
        f"  Store           {printable(str(settings.store))}",
        flush=True,
    )


@app.command()
@with_proxy_flags
def serve(
    flags: ProxyFlags,
    host: Annotated[str, typer.Option(envvar="RUNIC_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        str, typer.Option(envvar="RUNIC_PORT", metavar="NUMBER", help="0 takes a free one.")
    ] = str(DEFAULT_PORT),
    retain: Annotated[
        str | None,
        typer.Option(envvar="RUNIC_RETAIN", metavar="DURATION", help="Erase entries older than this: 30d."),
    ] = None,
    admin_token: Annotated[
        str | None, typer.Option(envvar="RUNIC_ADMIN_TOKEN", help="Opens every scope on Runic's own routes.")
    ] = None,
    upstream_key: Annotated[
        str | None, typer.Option(envvar="RUNIC_UPSTREAM_KEY", help="The API key that access tokens spend.")
    ] = None,
    workers: Annotated[
        int, typer.Option(envvar="RUNIC_WORKERS", min=1, max=256, help="Processes to run.")
    ] = 1,
    log_format: Annotated[
        LogFormat,
        typer.Option(envvar="RUNIC_LOG_FORMAT", case_sensitive=False, help="How the log is written."),
    ] = LogFormat.TEXT,
) -> None:
    """Run the proxy."""
    settings = replace(
        flags.settings(),
        host=host.strip().strip("[]"),
        port=parsed("--port", parse_port, port),
        retain_s=None if retain is None else parsed("--retain", _parse_retention_s, retain),
        admin_token=parsed("--admin-token", parse_secret, admin_token or ""),
        upstream_key=parsed("--upstream-key", parse_secret, upstream_key or ""),
        workers=workers,
        log_format=log_format.value,
    )
    if settings.is_openrouter and (vendor := vendor_of(os.fsencode(settings.upstream_key or ""))):
        raise UsageError(
            f"--upstream-key is {vendor.name}'s, and Runic will not send it to OpenRouter; "
            "put an OpenRouter key in RUNIC_UPSTREAM_KEY"
        )
    listeners = listen(settings.host, settings.port, workers)
    origin = origin_of(listeners[0])
    if workers == 1:
        loop.run(serve_alone(settings, listeners[0], lambda: _announce(settings, origin)))
    else:
        from proxy.server.workers import supervise

        supervise(settings, listeners, lambda: _announce(settings, origin))
