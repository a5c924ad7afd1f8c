"""Serves the dashboard's page and its files, under a policy that lets no text become markup."""

from functools import cache
from pathlib import Path

from aiohttp import web

from proxy.admin.access import Shows
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.errors import RefusalError

FOLDER = Path(__file__).parent.parent / "dashboard"

# Not `mimetypes`: on Windows it asks the registry, which may call a script plain text.
_CONTENT_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "media-src data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Referrer-Policy": "no-referrer"}


@cache
def _files() -> dict[str, bytes]:
    """Read all the files at once, so that an upgrade under a running server cannot mix two versions."""
    paths = (path for path in FOLDER.iterdir() if path.suffix in (".html", *_CONTENT_TYPES))
    return {path.name: path.read_bytes() for path in paths}


def _reply(name: str, content_type: str) -> web.Response:
    return web.Response(body=_files()[name], content_type=content_type, charset="utf-8", headers=_HEADERS)


@route("GET /", files={"text/html": ""}, shows=Shows.NOTHING)
async def get_dashboard(request: AdminRequest) -> object:
    """Show the dashboard."""
    return _reply("index.html", "text/html")


@route("GET /dashboard/{file}", files=dict.fromkeys(_CONTENT_TYPES.values(), ""), shows=Shows.NOTHING)
async def get_dashboard_file(request: AdminRequest) -> object:
    """Send a file that the dashboard loads. Their names may change."""
    name = request.values["file"]
    content_type = _CONTENT_TYPES.get(Path(name).suffix)
    if content_type is None or name not in _files():
        raise RefusalError(404, f"The dashboard has no file {name!r}. Its page is at /.")
    return _reply(name, content_type)
