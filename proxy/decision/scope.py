"""Derives a caller's scope, which keeps their entries apart. Its spelling is part of the stored format."""

import hashlib
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus, unquote_to_bytes

from msgspec import Struct

ANONYMOUS = "anonymous"
ADMIN = "admin"
ACCESS_TOKEN_PREFIX = b"runic_"
KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
"""The headers that can carry a credential, besides Authorization."""
KEY_PARAMETERS = ("key", "api_key", "api-key", "apikey", "access_token")


class Caller(Struct, frozen=True):
    """The sender of a request: a scope, and the name of an access token if there is one."""

    scope: str
    name: str | None = None


def credentials_of(headers: Iterable[tuple[bytes, bytes]], query: str = "") -> tuple[bytes, ...]:
    """List the distinct secrets in a request: bearer tokens, then API keys, then keys in the query."""
    bearers, keys = [], []
    for name, value in headers:
        name, value = name.lower(), value.strip()
        if name == b"authorization":
            scheme, _, token = value.partition(b" ")
            bearers.append(token.lstrip() if scheme.lower() == b"bearer" else value)
        elif name.decode("latin-1") in KEY_HEADERS:
            keys.append(value)
    for pair in filter(_holds_key, query.split("&")):
        # A line feed stays escaped, since it separates the credentials in a scope's hash.
        value = unquote_to_bytes(pair.partition("=")[2].encode(errors="surrogateescape"))
        keys.append(value.strip().replace(b"\n", b"%0A"))
    return tuple(secret for secret in dict.fromkeys(bearers + keys) if secret)


def _holds_key(pair: str) -> bool:
    return unquote_plus(pair.partition("=")[0]).lower() in KEY_PARAMETERS


def public_query(query: str) -> str:
    """Drop the credentials from a query, and leave the rest as it was written."""
    return query and "&".join(pair for pair in query.split("&") if not _holds_key(pair))


def key_scope(credentials: tuple[bytes, ...]) -> str:
    """Return the scope of a caller with these API keys: a hash of them."""
    if not credentials:
        return ANONYMOUS
    # No header can hold a line feed, so no two lists of credentials are joined alike.
    return "key:" + hashlib.sha256(b"\n".join((b"runic scope", *credentials))).hexdigest()[:32]


def named_scope(name: str) -> str:
    return f"name:{name}"


def team_scope(team: str) -> str:
    return f"team:{team}"


def parse_scope(text: str) -> str:
    """Parse a scope as it is listed, or the bare name that a server was given. Raises ValueError."""
    text = text.strip()
    kind, _, rest = text.partition(":")
    if key := re.fullmatch("(?:key:)?([0-9a-f]{32})", text.lower()):
        return f"key:{key[1]}"
    if not text or kind.lower() == "key" or text.startswith("sk-"):
        raise ValueError("it must be a whole scope, as `runic scopes` lists it, or a name; never an API key")
    if text.lower() in (ANONYMOUS, ADMIN):
        return text.lower()
    return f"{kind.lower()}:{rest}" if rest and kind.lower() in ("name", "team") else named_scope(text)


def token_digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()
