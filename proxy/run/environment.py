"""The variables that send a command's calls to the run's proxy, and what the user is told about them."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from yarl import URL

from proxy.auth.vendors import vendor_of
from proxy.run.agents import CODEX_URL_VARIABLE
from proxy.run.keys import dummy_keys
from proxy.settings import Settings
from proxy.upstreams import is_openrouter_host

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


class Family(NamedTuple):
    """The variables that one vendor's SDK, and the frameworks built on it, read."""

    urls: tuple[str, ...]
    path: str
    keys: tuple[str, ...] = ()


FAMILIES = (
    Family(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/api/v1", ("OPENAI_API_KEY",)),
    Family(("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"), "/api/v1", ("OPENROUTER_API_KEY",)),
    Family(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        "/api",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    Family(("RUNIC_BASE_URL",), "/api/v1"),
    Family((CODEX_URL_VARIABLE,), "/api/v1", ("CODEX_API_KEY",)),
)


class ForeignKey(NamedTuple):
    """A key in the environment that is not for OpenRouter."""

    key: bytes
    variable: str
    owner: str


def redirected(environment: Mapping[str, str], origin: str, *, offline: bool) -> dict[str, str]:
    changed = {name: origin + family.path for family in FAMILIES for name in family.urls}
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    if exempt != "*" and any(
        name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment
    ):
        changed |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, *LOOPBACK_NAMES))))
    return {**environment, **changed, **(dummy_keys(environment) if offline else {})}


def _host_of(url: str) -> str | None:
    """With its port, if that is unusual, and never with a password."""
    url = url.strip().strip("\"'")
    try:
        return URL(url if "://" in url else f"https://{url}").host_port_subcomponent if url else None
    except ValueError:
        return None


def _other_hosts(environment: Mapping[str, str], family: Family, upstream: str) -> dict[str, str]:
    hosts = {name: _host_of(environment.get(name, "")) for name in family.urls}
    return {name: host for name, host in hosts.items() if host and host != _host_of(upstream)}


def foreign_keys(environment: Mapping[str, str], settings: Settings) -> Iterator[ForeignKey]:
    """Those that the upstream must not get: a key is known by its shape, or by the base URL set beside it."""
    for family in FAMILIES if settings.is_openrouter and not settings.offline else ():
        hosts = _other_hosts(environment, family, settings.upstream).values()
        other = next((host for host in hosts if not is_openrouter_host(host)), None)
        for name in family.keys:
            key = os.fsencode(environment.get(name, "").strip())
            if vendor := vendor_of(key):
                yield ForeignKey(key, name, vendor.name)
            elif other and key and not key.startswith((b"sk-or-", b"runic_")):
                yield ForeignKey(key, name, other)


def notices(environment: Mapping[str, str], settings: Settings) -> Iterator[str]:
    """Where the command's calls will not go as its environment meant them to."""
    upstream = _host_of(settings.upstream)
    goal = (
        "are answered offline"
        if settings.offline
        else f"go to {upstream}, unless you give another --upstream"
    )
    for family in FAMILIES:
        for name, host in _other_hosts(environment, family, settings.upstream).items():
            yield f"{name} named {host}. In this run its calls {goal}."
    for _, name, owner in foreign_keys(environment, settings):
        yield (
            f"{name} holds {owner}'s key, which is never sent to OpenRouter. "
            "If the command uses it, put an OpenRouter key there."
        )
