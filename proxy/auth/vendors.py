"""Other vendors' API keys, which must never reach OpenRouter."""

from collections.abc import Iterable
from typing import NamedTuple

from proxy.errors import RefusalError


class Vendor(NamedTuple):
    name: str
    variable: str
    """Where its SDKs read their key."""
    prefixes: tuple[bytes, ...]


_VENDORS = (
    Vendor("OpenAI", "OPENAI_API_KEY", (b"sk-proj-", b"sk-svcacct-", b"sk-admin-")),
    Vendor("Anthropic", "ANTHROPIC_API_KEY", (b"sk-ant-",)),
)


def vendor_of(key: bytes) -> Vendor | None:
    return next((vendor for vendor in _VENDORS if key.startswith(vendor.prefixes)), None)


def refuse_foreign_keys(secrets: Iterable[bytes]) -> None:
    for secret in secrets:
        if vendor := vendor_of(secret):
            raise RefusalError(
                401,
                f"This is an {vendor.name} key, and Runic will not send it to OpenRouter. "
                f"Set {vendor.variable} to an OpenRouter key.",
            )
