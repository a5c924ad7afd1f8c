"""Other vendors' API keys, which must never reach OpenRouter."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from proxy.errors import RefusalError


class Vendor(NamedTuple):
    name: str
    variable: str
    """Where its SDKs read their key."""
    key: bytes
    """A pattern for how its keys begin."""


_VENDORS = (
    Vendor("OpenAI", "OPENAI_API_KEY", rb"sk-(?:(?:proj|svcacct|admin|service|None)-|\w{20}T3BlbkFJ)"),
    Vendor("Anthropic", "ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN", rb"sk-ant-"),
    Vendor("Google", "GEMINI_API_KEY", rb"AIza|ya29\."),
    Vendor("Groq", "GROQ_API_KEY", rb"gsk_"),
    Vendor("xAI", "XAI_API_KEY", rb"xai-"),
    Vendor("Perplexity", "PERPLEXITY_API_KEY", rb"pplx-"),
    Vendor("Hugging Face", "HF_TOKEN", rb"hf_"),
    Vendor("Cerebras", "CEREBRAS_API_KEY", rb"csk-"),
    Vendor("Fireworks", "FIREWORKS_API_KEY", rb"fw_"),
    Vendor("Together", "TOGETHER_API_KEY", rb"tgp_"),
    Vendor("NVIDIA", "NVIDIA_API_KEY", rb"nvapi-"),
    Vendor("GitHub", "GITHUB_TOKEN", rb"gh[opsu]_|github_pat_"),
    Vendor("Amazon", "AWS_BEARER_TOKEN_BEDROCK", rb"ABSK|bedrock-api-key-"),
    # As those of DeepSeek and others that copy OpenAI's API. OpenRouter's own begin with sk-or-.
    Vendor("another vendor", "OPENAI_API_KEY", rb"sk-[0-9A-Za-z]{32}"),
)


def vendor_of(key: bytes) -> Vendor | None:
    """Also of a key that came with the quotes or the scheme that it was pasted with."""
    return next((vendor for vendor in _VENDORS if re.search(rb"(?:^|[\s\"'])(?:%b)" % vendor.key, key)), None)


def foreign_key(owner: str, variable: str) -> RefusalError:
    return RefusalError(
        401,
        f"This key is {owner}'s, and Runic will not send it to OpenRouter. "
        f"Put an OpenRouter key in {variable}, or wherever your client reads its key.",
    )


def refuse_foreign_keys(secrets: Iterable[bytes]) -> None:
    for secret in secrets:
        if vendor := vendor_of(secret):
            raise foreign_key(vendor.name, vendor.variable)
