"""The APIs that Runic stands in front of."""

from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit


def is_openrouter_host(host: str) -> bool:
    return f".{host.lower().removesuffix('.')}".endswith(".openrouter.ai")


@dataclass(frozen=True)
class Upstream:
    """One API's base URL."""

    name: str
    url: str
    team_key: str | None = field(default=None, repr=False)
    """The key that takes the place of an access token."""

    @cached_property
    def is_openrouter(self) -> bool:
        return is_openrouter_host(urlsplit(self.url).hostname or "")
