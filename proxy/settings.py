"""What a server is told at its start."""

import ipaddress
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from proxy.errors import UsageError
from proxy.upstreams import Upstream
from proxy.util.rules import Rules
from storage.location import Kind, Location

DEFAULT_PORT = 8790
DEFAULT_UPSTREAM = "https://openrouter.ai/api/v1"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"


def parse_upstream(text: str) -> str:
    """One spelling for one upstream, since it is part of every entry's key. Raises ValueError."""
    url = urlsplit(text.strip())
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("it must be a base URL, with no credentials, query or fragment")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or " " in url.geturl():
        raise ValueError(f"{text!r} is not a URL such as {DEFAULT_UPSTREAM}")
    default_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.lower().removesuffix(default_port)}{url.path.rstrip('/')}"


def parse_port(text: str) -> int:
    """Raises ValueError. For a service named runic, Kubernetes sets RUNIC_PORT to a URL: that is unset."""
    text = text.strip()
    if text.lower().startswith("tcp://"):
        return DEFAULT_PORT
    if not (text.isdecimal() and int(text) <= 65535):
        raise ValueError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def parse_secret(text: str) -> str | None:
    """No header can carry the spaces or line end that a file or a paste leaves around it."""
    secret = text.strip()
    if not secret.isprintable():
        raise ValueError("it holds a character that no header can carry")
    return secret or None


@dataclass(frozen=True)
class Settings:
    """The flags and variables of one server, checked and parsed."""

    store: Location
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    upstream: str = DEFAULT_UPSTREAM
    stale_after_s: float = 86_400
    require_intent: bool = False
    offline: bool = False
    rules: Rules = field(default_factory=Rules)
    folders: tuple[str, ...] = ()
    """The spellings of the folder that Runic started in, for the `cwd` preset."""
    zero_hit_usage: bool = False
    keep_params: bool = True
    media: bool = False
    per_input: bool = False
    settle: bool | None = None
    """Whether to ask the upstream for a cost that it left out. None: if it is OpenRouter."""
    retain_s: float | None = None
    scope: str | None = None
    admin_token: str | None = field(default=None, repr=False)
    admin_token_is_made: bool = False
    """Whether Runic made the admin token, since it was given none."""
    upstream_key: str | None = field(default=None, repr=False)
    workers: int = 1
    log_format: str = "text"
    portable_entries: bool = False
    """Whether entries serve any upstream and depend on no credential."""

    def __post_init__(self) -> None:
        if self.scope is not None and not self.on_loopback:
            raise UsageError("--scope gives every caller the same entries, so it needs a loopback --host")
        if self.upstream_key is not None and self.admin_token is None:
            raise UsageError("--upstream-key needs an --admin-token, or anyone could read the team's entries")
        if self.workers > 1 and self.store.kind is Kind.MEMORY:
            raise UsageError("--workers cannot share --store memory, which lives in one process; name a file")

    @property
    def figures_are_open(self) -> bool:
        """Whether a local viewer sees the totals with no credential."""
        return self.admin_token is None or self.admin_token_is_made

    @cached_property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @cached_property
    def is_openrouter(self) -> bool:
        return self.default_upstream.is_openrouter

    @cached_property
    def default_upstream(self) -> Upstream:
        return Upstream("default", self.upstream, self.upstream_key)

    @cached_property
    def entry_upstream(self) -> str | None:
        """The upstream that is part of each entry's key."""
        return None if self.portable_entries else self.upstream

    @property
    def has_peers(self) -> bool:
        """Whether other processes may be making the same calls."""
        return self.workers > 1 or self.store.kind is Kind.POSTGRES
