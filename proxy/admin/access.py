"""Who may see what on the proxy's own routes."""

from aiohttp import web

from proxy.admin.request import Viewer
from proxy.auth.auth import Auth
from proxy.decision.scope import credentials_of
from proxy.errors import RefusalError
from proxy.settings import Settings, is_loopback

_FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def check_browser(request: web.BaseRequest, settings: Settings) -> None:
    """A web page can reach loopback through its visitor's browser, also under a name that it controls."""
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


async def viewer_of(request: web.BaseRequest, auth: Auth, settings: Settings) -> Viewer:
    secrets = credentials_of(request.raw_headers)
    caller, is_admin, token_digest = auth.recognise(secrets)
    if is_admin:
        return Viewer(None, caller, trusted=True)
    if token_digest is not None:
        caller, token = await auth.member(token_digest)
        return Viewer(caller.scope, caller, trusted=True, token=token)
    if secrets:
        return Viewer(caller.scope, caller, trusted=False)
    forwarded = any(name in request.headers for name in _FORWARDED)
    if settings.on_loopback and settings.admin_token is None and not forwarded:
        return Viewer(None, caller, trusted=False)
    everything = "the admin token" if settings.admin_token else "start Runic with --admin-token and send that"
    raise RefusalError(
        401,
        "Send `Authorization: Bearer` with your API key or access token to see your own data, "
        f"or {everything} to see everything.",
        headers={"WWW-Authenticate": "Bearer"},
    )
