"""Keeps other local users off a run's port: only the command is told the run's secret."""

import hmac

from aiohttp import web
from yarl import URL

from proxy.errors import RefusalError

SECRET_VARIABLE = "RUNIC_RUN_SECRET"
SECRET_HEADER = "Runic-Run-Secret"


def strip_secret(request: web.BaseRequest, secret: str) -> web.BaseRequest:
    """Return the request without its secret, which is the path's first step or else a header."""

    def is_secret(text: str) -> bool:
        return text.isascii() and hmac.compare_digest(text, secret)

    first, _, rest = request.raw_path.removeprefix("/").partition("/")
    if is_secret(first):
        return request.clone(rel_url=URL(f"/{rest}", encoded=True))
    headers = request.headers.copy()
    if is_secret(headers.pop(SECRET_HEADER, "")):
        return request.clone(headers=headers)
    raise RefusalError(
        401, "This port serves only the command of a `runic run`. Use the whole URL in RUNIC_BASE_URL."
    )
