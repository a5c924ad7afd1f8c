"""JSON and error replies."""

from collections.abc import Mapping

import orjson
from aiohttp import web

from proxy.errors import RefusalError

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


def json_reply(value: object, *, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    """Stored JSON goes in as an `orjson.Fragment`, which keeps long integers and half emoji as they are."""
    return web.Response(
        body=orjson.dumps(value), status=status, headers=headers, content_type="application/json"
    )


def error_reply(refusal: RefusalError, *, anthropic: bool = False) -> web.Response:
    status = refusal.status
    message = refusal.message.encode(errors="backslashreplace").decode()
    body: dict[str, object] = {"error": {"code": status, "message": message, "metadata": refusal.metadata}}
    if anthropic:
        kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        body = {"type": "error", "error": {"type": kind, "message": message}}
    final = {"x-should-retry": "false"} if status < 500 and status != 429 else {}
    return json_reply(body, status=status, headers=refusal.headers | final)
