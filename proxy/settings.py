"""Holds and checks a server's settings."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from proxy.errors import UsageError
from proxy.upstreams import BUILT_IN, DEFAULT, OPENROUTER, Price, Upstream
from proxy.util.rules import Rules
from storage.location import Location, StoreKind

DEFAULT_PORT = 8790


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"


def parse_port(text: str) -> int:
    """Parse a port, or raise ValueError. A URL, which Kubernetes puts in RUNIC_PORT, counts as unset."""
    text = text.strip()
    if text.lower().startswith("tcp://"):
        return DEFAULT_PORT
    if not (text.isdecimal() and int(text) <= 65535):
        raise ValueError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def parse_secret(text: str) -> str | None:
    """Parse a secret, less the spaces or line end that a file or a paste leaves around it."""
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
    upstream: str = OPENROUTER.url
    named_upstreams: Mapping[str, str] = field(default_factory=dict)
    """The base URLs of the upstreams that were added or moved."""
    prices: Mapping[str, Price] = field(default_factory=dict)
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
    named_keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What `upstream_key` is to the default upstream, for the named ones."""
    workers: int = 1
    log_format: str = "text"
    shares_calls: bool = False
    """Whether to expect peers on any store: the shards of one recording must get the same answers."""
    portable_entries: bool = False
    """Whether entries serve any upstream and depend on no credential."""

    def __post_init__(self) -> None:
        if self.scope is not None and not self.on_loopback:
            raise UsageError("--scope gives every caller the same entries, so it needs a loopback --host")
        if (self.upstream_key or self.named_keys) and self.admin_token is None:
            raise UsageError("--upstream-key needs an --admin-token, or anyone could read the team's entries")
        if self.named_keys.keys() - self.upstreams.keys():
            raise UsageError(f"--upstream-key names an upstream other than {', '.join(self.upstreams)}")
        if self.workers > 1 and self.store.kind is StoreKind.MEMORY:
            raise UsageError("--workers cannot share --store memory, which lives in one process; name a file")

    @property
    def figures_are_open(self) -> bool:
        """Whether a local viewer sees the totals with no credential."""
        return self.admin_token is None or self.admin_token_is_made

    @cached_property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @cached_property
    def upstreams(self) -> dict[str, Upstream]:
        """By name, with the default one first."""
        urls = {vendor.name: vendor.url for vendor in BUILT_IN} | dict(self.named_upstreams)
        named = {
            name: Upstream(name, url, self.named_keys.get(name), self.prices) for name, url in urls.items()
        }
        return {DEFAULT: self.default_upstream, **named}

    @cached_property
    def default_upstream(self) -> Upstream:
        return Upstream(DEFAULT, self.upstream, self.upstream_key, self.prices)

    @property
    def has_peers(self) -> bool:
        """Whether other processes may be making the same calls."""
        return self.shares_calls or self.workers > 1 or self.store.kind is StoreKind.POSTGRES
