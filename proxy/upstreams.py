"""Defines the upstream APIs that Runic stands in front of, and what it knows of their vendors."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlsplit

from proxy.errors import RefusalError
from storage.records import DEFAULT_UPSTREAM

DEFAULT = DEFAULT_UPSTREAM
VIA = "/via/"
"""A named upstream is served below this path and its name."""


class Vendor(NamedTuple):
    """A company that issues keys, and the habits of its API."""

    title: str
    key_prefix: bytes
    """A pattern for how its keys begin. Empty if nothing tells them apart."""
    key_variable: str
    domains: tuple[str, ...] = ()
    name: str = ""
    """An upstream of this name is the vendor's, wherever it is."""
    url: str = ""
    """The base URL of its own SDK."""
    openai_path: str = ""
    """Where, below that URL, it serves the routes that OpenAI's SDK calls."""
    key_header: str = "Authorization"
    price_list: str | None = None
    """Its id in genai-prices."""
    stream_usage_on_request: bool = False


OPENROUTER = Vendor(
    "OpenRouter", rb"sk-or-", "OPENROUTER_API_KEY", ("openrouter.ai",), url="https://openrouter.ai/api/v1"
)
AZURE = Vendor(
    "Azure",
    b"",
    "AZURE_OPENAI_API_KEY",
    ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
    "azure",
    key_header="api-key",
    price_list="azure",
)
BUILT_IN = (
    Vendor(
        "OpenAI",
        rb"sk-(?:(?:proj|svcacct|admin|service|None)-|\w{20}T3BlbkFJ)",
        "OPENAI_API_KEY",
        ("api.openai.com",),
        "openai",
        "https://api.openai.com/v1",
        price_list="openai",
        stream_usage_on_request=True,
    ),
    Vendor(
        "Anthropic",
        rb"sk-ant-",
        "ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN",
        ("api.anthropic.com",),
        "anthropic",
        "https://api.anthropic.com",
        openai_path="v1/",
        key_header="x-api-key",
        price_list="anthropic",
    ),
    Vendor(
        "Google",
        rb"AIza|AQ\.|ya29\.",
        "GEMINI_API_KEY",
        ("generativelanguage.googleapis.com",),
        "gemini",
        "https://generativelanguage.googleapis.com",
        openai_path="v1beta/openai/",
        key_header="x-goog-api-key",
        price_list="google",
    ),
)
_OTHER_VENDOR = Vendor("another vendor", rb"sk-[0-9A-Za-z]{32}", "OPENAI_API_KEY")
"""Such as DeepSeek. OpenAI's oldest keys look the same, so only OpenRouter is sure not to have issued one."""
_VENDORS = (
    OPENROUTER,
    AZURE,
    *BUILT_IN,
    Vendor("Groq", rb"gsk_", "GROQ_API_KEY", ("api.groq.com",)),
    Vendor("xAI", rb"xai-", "XAI_API_KEY", ("api.x.ai",)),
    Vendor("Perplexity", rb"pplx-", "PERPLEXITY_API_KEY", ("api.perplexity.ai",)),
    Vendor("Cerebras", rb"csk-", "CEREBRAS_API_KEY", ("api.cerebras.ai",)),
    Vendor("Fireworks", rb"fw_", "FIREWORKS_API_KEY", ("api.fireworks.ai",)),
    Vendor("Together", rb"tgp_", "TOGETHER_API_KEY", ("api.together.xyz", "api.together.ai")),
    Vendor("NVIDIA", rb"nvapi-", "NVIDIA_API_KEY", ("api.nvidia.com",)),
    Vendor("Hugging Face", rb"hf_", "HF_TOKEN"),
    Vendor("GitHub", rb"gh[opsu]_|github_pat_", "GITHUB_TOKEN"),
    Vendor("Amazon", rb"ABSK|bedrock-api-key-", "AWS_BEARER_TOKEN_BEDROCK"),
    _OTHER_VENDOR,
)


def vendor_of(key: bytes) -> Vendor | None:
    """Recognise a key, also with the quotes or the scheme that it was pasted with."""
    shaped = (vendor for vendor in _VENDORS if vendor.key_prefix)
    return next((each for each in shaped if re.search(rb"(?:^|[\s\"'])(?:%b)" % each.key_prefix, key)), None)


class Price(NamedTuple):
    """Dollars for a million tokens."""

    input: Decimal
    output: Decimal


@dataclass(frozen=True)
class Upstream:
    """One API's base URL."""

    name: str
    url: str
    team_key: str | None = field(default=None, repr=False)
    """The key that takes the place of an access token."""
    prices: Mapping[str, Price] = field(default_factory=dict, compare=False)
    """The list prices that the user gave, by model."""

    @cached_property
    def vendor(self) -> Vendor | None:
        """Find the vendor whose host it is on, or else whose name it has."""
        host = "." + (urlsplit(self.url).hostname or "").removesuffix(".")
        by_host = (vendor for vendor in _VENDORS if any(host.endswith(f".{d}") for d in vendor.domains))
        return next(by_host, None) or next((vendor for vendor in _VENDORS if vendor.name == self.name), None)

    @cached_property
    def is_openrouter(self) -> bool:
        return self.vendor is OPENROUTER

    def key_header(self, path: str, key: str) -> tuple[str, str]:
        """Return the header that carries a key to this path."""
        vendor = self.vendor
        name = vendor.key_header if vendor and "/openai/" not in path else "Authorization"
        return name, f"Bearer {key}" if name == "Authorization" else key

    def refuse_foreign_keys(self, keys: Iterable[bytes], query: str = "") -> None:
        """Raise a 401 for a key that is plainly another vendor's than this upstream's."""
        if self.vendor is None:
            return
        for key in keys:
            owner = vendor_of(key) or (AZURE if "api-version=" in query else self.vendor)
            if owner is not self.vendor and (owner is not _OTHER_VENDOR or self.is_openrouter):
                own = f"{VIA}{owner.name}" if owner in BUILT_IN else "an --upstream of its own"
                raise RefusalError(
                    401,
                    f"This key is {owner.title}'s, and Runic will not send it to {self.vendor.title}. "
                    f"Point the client at {own}, or put {self.vendor.title}'s key in {owner.key_variable}, "
                    "or wherever the client reads it.",
                )


def parse_url(text: str) -> str:
    """Give a base URL one spelling, since it is part of every entry's key. Raises ValueError."""
    url = urlsplit(text.strip())
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("it must be a base URL, with no credentials, query or fragment")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or " " in url.geturl():
        raise ValueError(f"{text!r} is not a URL such as {OPENROUTER.url}")
    default_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.lower().removesuffix(default_port)}{url.path.rstrip('/')}"


def parse_server_url(text: str) -> str:
    """Take a Runic server's address, also as the base URL that clients are given. Raises ValueError."""
    return parse_url(text).removesuffix("/api/v1").removesuffix("/v1")


def split_name(text: str) -> tuple[str, str]:
    """Split `NAME=VALUE`. A bare value is the default upstream's, also a key that ends in `=`."""
    named = re.fullmatch(r"\s*([A-Za-z0-9][\w.-]{0,63})\s*=\s*([^=\s].*)", text, re.ASCII | re.DOTALL)
    return (named[1].lower(), named[2]) if named else (DEFAULT, text)


def parse_price(text: str) -> tuple[str, Price]:
    """Parse `MODEL=IN,OUT`. Raises ValueError."""
    amount = r"\s*\$?(\d{1,6}(?:\.\d*)?|\.\d+)\s*"
    if given := re.fullmatch(rf"\s*(\S.*?)\s*={amount},{amount}", text, re.ASCII):
        return given[1], Price(Decimal(given[2]), Decimal(given[3]))
    raise ValueError(f"{text!r} is not MODEL=IN,OUT in dollars a million tokens, such as my-model=0.15,0.60")
