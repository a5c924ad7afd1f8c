"""Parses a PostgreSQL URL as hosts hand it out. asyncpg knows only some of libpq's parameters.

The others are honoured here, dropped if they only tune a client, or refused if they ask for a safeguard
that Runic lacks. Any other name goes to the server as a setting. `sslMode` and `ssl_mode` are `sslmode`.
"""

import os
import re
import socket
import ssl
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from storage.interfaces import StoreError

BAD_URL = (
    "it is not a URL such as postgresql://USER:PASSWORD@HOST:5432/DATABASE; "
    "in a password, write @ / ? # as %40 %2F %3F %23"
)

_VARIABLES = {
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "gssencmode": "PGGSSENCMODE",
    "require_auth": "PGREQUIREAUTH",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
}
_DROPPED = (
    *("client_encoding", "fallback_application_name", "gssdelegation", "load_balance_hosts"),
    *("max_protocol_version", "sslcompression", "sslkeylogfile"),
    # For other clients:
    *("connection_limit", "pgbouncer", "pool_mode", "pool_timeout", "prepare_threshold", "socket_timeout"),
    *("prepared_statement_cache_size", "statement_cache_size", "supa", "uselibpqcompat", "workaround"),
)
_UNSUPPORTED = {
    "gssencmode": (("disable", "prefer"), "use sslmode=verify-full"),
    "hostaddr": ((), "give the address as the host"),
    "min_protocol_version": (("3.0",), "leave it out"),
    "replication": (("0", "false", "no", "off"), "leave it out"),
    "require_auth": ((), "use channel_binding=require"),
    "requirepeer": ((), "keep the socket in a folder that only the server's user can write to"),
    "sslcertmode": (("allow",), "choose the certificate with sslcert"),
    "sslcrldir": ((), "name a file with sslcrl"),
    "sslsni": (("1",), "give the host as an IP address, which is sent with no name"),
}
"""By parameter: the values that ask for no more than Runic does anyway, and the cure for any other."""
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
_OTHERS = (
    *("application_name", "dbname", "host", "keepalives", "options", "password", "port", "requiressl"),
    *("schema", "ssl", "sslcert", "sslkey", "sslnegotiation", "target_session_attrs", "user"),
)


def _normalize_name(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


_NAMES = {
    _normalize_name(name): name for name in (*_VARIABLES, *_DROPPED, *_UNSUPPORTED, *_TCP_OPTIONS, *_OTHERS)
}
_NAMES |= {"currentschema": "schema", "tcpkeepalive": "keepalives"}
_SSL_MODES = {_normalize_name(mode): mode for mode in ("verify-ca", "verify-full")} | {"noverify": "require"}
_SWITCH = {"true": "1", "on": "1", "false": "0", "off": "0"}


def _take_int(params: dict[str, str], name: str, default: int = 0) -> int:
    text = params.pop(name, str(default))
    try:
        return max(0, int(_SWITCH.get(text.lower(), text)))
    except ValueError:
        raise StoreError(f"its {name} must be a whole number") from None


def _take_socket_options(params: dict[str, str]) -> list[tuple[int, int, int]]:
    """Remove the TCP settings. As in libpq, 0 keeps the system's default, and one it lacks is ignored."""
    options: list[tuple[int, int, int]] = [
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, min(1, _take_int(params, "keepalives", 1)))
    ]
    for name, option in _TCP_OPTIONS.items():
        if (value := _take_int(params, name)) and hasattr(socket, option):
            options.append((socket.IPPROTO_TCP, getattr(socket, option), value))
    return options


def _take_tls(params: dict[str, str]) -> bool:
    """Leave `sslmode` and `sslrootcert` as asyncpg takes them, and return whether to bind the channel."""
    for name in ("ssl", "requiressl"):
        if mode := params.pop(name, "").lower():
            params.setdefault("sslmode", {"1": "require", "0": "prefer"}.get(_SWITCH.get(mode, mode), mode))
    if mode := _normalize_name(params.get("sslmode", "")):
        params["sslmode"] = _SSL_MODES.get(mode, mode)
    if params.get("sslrootcert") == "system":
        if params.setdefault("sslmode", "verify-full") != "verify-full":
            raise StoreError("sslrootcert=system is of use only with sslmode=verify-full")
        if not (roots := ssl.get_default_verify_paths().cafile):
            raise StoreError("sslrootcert=system finds no certificates; name their file in SSL_CERT_FILE")
        params["sslrootcert"] = roots
    binding = params.pop("channel_binding", "prefer").lower()
    if binding not in ("disable", "prefer", "require"):
        raise StoreError("its channel_binding must be disable, prefer or require")
    if binding != "require":
        return False
    if params.get("sslmode") == "disable":
        raise StoreError("channel_binding=require needs TLS, which sslmode=disable turns off")
    if params.get("sslmode", "prefer") in ("allow", "prefer"):
        params["sslmode"] = "require"
    return True


def _take_search_path(params: dict[str, str]) -> str:
    """Remove the schema from what is sent at login, which a pooler would refuse or silently drop."""
    schema, path = params.pop("schema", "public"), params.pop("search_path", "")
    if found := re.search(r"(?:-c *|--)search_path=((?:\\.|\S)+)", params.get("options", "")):
        path = path or re.sub(r"\\(.)", r"\1", found[1])
        if others := params.pop("options").replace(found[0], "").strip():
            params["options"] = others
    return path if schema == "public" else schema


def with_query(base: str, params: dict[str, str]) -> str:
    return f"{base}?{urlencode(params, quote_via=quote)}" if params else base


@dataclass(frozen=True, repr=False)
class Url:
    base: str
    """All before the query. It may hold a password."""
    params: dict[str, str]
    """Those that are left for asyncpg."""
    search_path: str
    """Empty if the URL does not say."""
    binds_channel: bool
    connect_s: int
    """0 if the URL does not say."""
    socket_options: list[tuple[int, int, int]]

    @property
    def password(self) -> str:
        """The one in the URL or else in PGPASSWORD. Empty leaves the search to the driver."""
        written = unquote(urlsplit(self.base).password or "") or self.params.get("password")
        return written or os.environ.get("PGPASSWORD", "")

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(text)
            pairs = parse_qsl(parts.query.strip("&"), strict_parsing=True)
        except ValueError:
            raise StoreError(BAD_URL) from None
        given = {_NAMES.get(_normalize_name(name), name): value for name, value in pairs}
        # Otherwise part of the password would be taken for a host or a database, and be shown as one.
        if parts.netloc.count("@") > 1 or "@" in parts.path + "".join(given) or parts.fragment:
            raise StoreError(BAD_URL)
        inherited = {name: value for name, key in _VARIABLES.items() if (value := os.environ.get(key))}
        params = {name: value for name, value in (inherited | given).items() if name not in _DROPPED}
        for name, (met, cure) in _UNSUPPORTED.items():
            if name in params and params.pop(name).lower() not in met:
                raise StoreError(f"Runic cannot do what its {name} asks for, and will not ignore it; {cure}")
        options = _take_tls(params), _take_int(params, "connect_timeout"), _take_socket_options(params)
        return cls(text.partition("?")[0], params, _take_search_path(params), *options)
