"""Decides who may see what on the proxy's own routes."""

from enum import Enum, auto

from aiohttp import web

from proxy.admin.request import AdminContext, Viewer
from proxy.auth.key_check import is_local
from proxy.decision.scope import Caller, credentials_of
from proxy.errors import RefusalError
from proxy.settings import Settings, is_loopback


class Shows(Enum):
    """What a route reveals, which decides the credential that it needs."""

    NOTHING = auto()
    FIGURES = auto()
    """No prompt or answer. On a private machine it needs no credential."""
    TEXT = auto()


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def check_browser(request: web.BaseRequest, settings: Settings) -> None:
    """Refuse web pages, which can reach loopback through a browser, also under a name that they control."""
    if not settings.on_loopback:
        return
    host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
    if not is_loopback(_host_name(host)):
        raise RefusalError(403, "The Host header is not a loopback name. Use localhost or 127.0.0.1.")
    if origin is None or origin.partition("://")[2].lower() == host.lower():
        return
    # Behind a reverse proxy, Host is rewritten. No page can set this header.
    if request.headers.get("Sec-Fetch-Site") == "same-origin":
        return
    if request.method not in ("GET", "HEAD") or settings.scope is not None:
        raise RefusalError(403, "Pages from another Origin cannot use Runic's own routes.")


async def identify_viewer(request: web.BaseRequest, shows: Shows, context: AdminContext) -> Viewer:
    """Identify the sender of a request by its credential, or refuse it."""
    if shows is Shows.NOTHING:
        return Viewer("", Caller(""), trusted=False)
    auth, settings, secrets = context.auth, context.settings, credentials_of(request.raw_headers)
    credential = auth.classify_secrets(secrets)
    caller = credential.caller
    if credential.is_admin:
        return Viewer(None, caller, trusted=True)
    if credential.token_digest is not None:
        caller, token = await auth.member(credential.token_digest)
        return Viewer(caller.scope, caller, trusted=True, token=token)
    if secrets:
        if shows is Shows.TEXT:
            await context.key_check.require_accepted(request, caller.scope, secrets[0])
        return Viewer(caller.scope, caller, trusted=False)
    if settings.figures_are_open and shows is Shows.FIGURES and is_local(request, settings):
        return Viewer(None, caller, trusted=False)
    raise RefusalError(
        401,
        "Send `Authorization: Bearer` with your API key or access token to see your own data, or with the "
        "admin token to see everything. `runic open` opens the dashboard signed in, and `runic open --print` "
        "shows the token.",
        headers={"WWW-Authenticate": "Bearer"},
    )
