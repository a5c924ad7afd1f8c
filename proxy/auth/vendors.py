"""Other vendors' API keys, which must never reach OpenRouter."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from proxy.errors import RefusalError


class Vendor(NamedTuple):
    name: str
    variable: str
    """Where its SDKs read their key."""
    key: re.Pattern[bytes]
    """How its keys begin."""


_VENDORS = (
    Vendor("OpenAI", "OPENAI_API_KEY", re.compile(rb"sk-(?:(?:proj|svcacct|admin|None)-|\w{20}T3BlbkFJ)")),
    Vendor("Anthropic", "ANTHROPIC_API_KEY", re.compile(rb"sk-ant-")),
    Vendor("Google", "GEMINI_API_KEY", re.compile(rb"AIza")),
    Vendor("Groq", "GROQ_API_KEY", re.compile(rb"gsk_")),
    Vendor("xAI", "XAI_API_KEY", re.compile(rb"xai-")),
    Vendor("Perplexity", "PERPLEXITY_API_KEY", re.compile(rb"pplx-")),
    Vendor("Hugging Face", "HF_TOKEN", re.compile(rb"hf_")),
)


def vendor_of(key: bytes) -> Vendor | None:
    return next((vendor for vendor in _VENDORS if vendor.key.match(key)), None)


def refuse_foreign_keys(secrets: Iterable[bytes]) -> None:
    for secret in secrets:
        if vendor := vendor_of(secret):
            raise RefusalError(
                401,
                f"This key is {vendor.name}'s, and Runic will not send it to OpenRouter. "
                f"Put an OpenRouter key in {vendor.variable}, or wherever your client reads its key.",
            )
