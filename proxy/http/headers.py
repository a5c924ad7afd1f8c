"""Names the headers that Runic adds, and filters those that it passes on in either direction."""

import re

from aiohttp import web
from multidict import CIMultiDict, MultiMapping

from proxy.decision.scope import KEY_HEADERS

CACHE = "X-Runic-Cache"
SIGNATURE = "X-Runic-Signature"
REASON = "X-Runic-Reason"
STALE = "X-Runic-Stale"
TOKENS_SAVED = "X-Runic-Tokens-Saved"
COST_SAVED = "X-Runic-Cost-Saved"
COALESCED = "X-Runic-Coalesced"
RENAMED = "X-Runic-Renamed"
MASKED = "X-Runic-Masked"
INPUTS_REUSED = "X-Runic-Inputs-Reused"
GENERATION_ID = "X-Generation-Id"
RESULT_HEADERS = (
    CACHE,
    SIGNATURE,
    REASON,
    STALE,
    TOKENS_SAVED,
    COST_SAVED,
    COALESCED,
    RENAMED,
    MASKED,
    INPUTS_REUSED,
)

CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": ", ".join((*RESULT_HEADERS, "Age", GENERATION_ID, "*")),
}

PATH_AS_SENT = web.RequestKey("path_as_sent", str)
"""Set on a request before its path is rewritten."""
_UPLOAD_URL = "X-Goog-Upload-URL"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_NOT_TO_UPSTREAM = frozenset({*_HOP_BY_HOP, "host", "expect", "accept-encoding"})
_NOT_TO_CALLER = frozenset(
    {*_HOP_BY_HOP, "set-cookie", "set-cookie2", "alt-svc", "content-length", "content-encoding"}
)


def _filter_headers(
    headers: MultiMapping[str], dropped: frozenset[str], prefixes: tuple[str, ...]
) -> CIMultiDict[str]:
    if named := headers.getall("Connection", None):
        dropped = dropped.union(name.strip().lower() for line in named for name in line.split(","))

    return CIMultiDict(
        [
            (name, clean_value(value))
            for name, value in headers.items()
            if (lower := name.lower()) not in dropped and not lower.startswith(prefixes)
        ]
    )


def clean_value(value: str) -> str:
    """Make a header's value fit to write. aiohttp writes only UTF-8; other bytes are read as Latin-1."""
    if value.isascii() and value.isprintable():
        return value
    value = _CONTROL.sub(" ", value)
    try:
        value.encode()
    except UnicodeEncodeError:
        return value.encode(errors="surrogateescape").decode("latin-1")
    return value


def upstream_headers(headers: MultiMapping[str], team_key: tuple[str, str] | None = None) -> CIMultiDict[str]:
    """Filter a request's headers. `team_key` takes the place of an access token, which is never sent."""
    passing = _filter_headers(headers, _NOT_TO_UPSTREAM, ("x-runic-",))
    passing.add("Accept-Encoding", "gzip")
    if team_key is not None:
        for name in ("Authorization", *KEY_HEADERS):
            passing.popall(name, None)
        passing.add(*team_key)
    return passing


def caller_headers(headers: MultiMapping[str]) -> CIMultiDict[str]:
    passing = _filter_headers(headers, _NOT_TO_CALLER, ("x-runic-", "access-control-"))
    passing.extend(CORS)
    return passing


def reroute_upload(passed: CIMultiDict[str], request: web.BaseRequest, base_url: str, below: str) -> None:
    """Make the URL at which a Gemini upload goes on lead through Runic, as its first request did.

    Google's SDKs put their base URL's host in it, but not their base URL's path.
    """
    if _UPLOAD_URL in passed:
        prefix = request.get(PATH_AS_SENT, request.raw_path).partition("?")[0].removesuffix(below)
        if prefix != "/":
            rest = passed[_UPLOAD_URL].removeprefix(base_url)
            rest = re.sub(r"^(https?://[^/]*)?/", "", rest)
            passed[_UPLOAD_URL] = clean_value(f"{request.scheme}://{request.host}{prefix}{rest}")


def preflight(request: web.BaseRequest) -> web.Response:
    allowed = {
        "Access-Control-Allow-Methods": request.headers["Access-Control-Request-Method"],
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", "*"),
        "Access-Control-Max-Age": "86400",
    }
    return web.Response(
        status=204, headers=CORS | {name: clean_value(value) for name, value in allowed.items()}
    )
