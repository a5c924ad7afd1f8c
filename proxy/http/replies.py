"""Makes Runic's own JSON replies and error replies, and breaks a reply off."""

import socket
import struct
from collections.abc import Mapping

import orjson
from aiohttp import HttpVersion11, web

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
    """Make a JSON reply. Pass stored JSON as an `orjson.Fragment`, to keep long integers and half emoji."""
    return web.Response(
        body=orjson.dumps(value), status=status, headers=headers, content_type="application/json"
    )


def error_body(refusal: RefusalError, upstream_path: str = "") -> bytes:
    """Write a refusal in OpenRouter's shape, or Anthropic's on its routes."""
    status, message = refusal.status, refusal.message
    if upstream_path.removeprefix("v1/").partition("/")[0] != "messages":
        return orjson.dumps({"error": {"code": status, "message": message, "metadata": refusal.metadata}})
    kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return orjson.dumps({"type": "error", "error": {"type": kind, "message": message}})


def error_reply(refusal: RefusalError, upstream_path: str = "") -> web.Response:
    final = {"x-should-retry": "false"} if refusal.status < 500 and refusal.status != 429 else {}
    return web.Response(
        body=error_body(refusal, upstream_path),
        status=refusal.status,
        headers=refusal.headers | final,
        content_type="application/json",
    )


def break_off(request: web.BaseRequest) -> None:
    """End the reply so that no client can take it for complete."""
    if (transport := request.transport) is None:
        return
    if request.version >= HttpVersion11:
        transport.close()  # What was written is still delivered; the last chunk never is.
    else:
        linger = struct.pack("ii", 1, 0)  # A close is how HTTP/1.0 ends cleanly, so reset instead.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()
