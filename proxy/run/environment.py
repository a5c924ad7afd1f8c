"""Lists the variables in which SDKs look for their base URL and their key."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
SECRET_VARIABLE = "RUNIC_RUN_SECRET"
"""Only the command is told the run's secret, which keeps other local users off the run's port."""
SECRET_HEADER = "Runic-Run-Secret"
OWN_URL_VARIABLE = "RUNIC_BASE_URL"
CODEX_URL_VARIABLE = "RUNIC_CODEX_BASE_URL"
AZURE_URL_VARIABLE = "AZURE_OPENAI_ENDPOINT"


class Sdk(NamedTuple):
    """The variables that one vendor's SDK, and the frameworks built on it, read. Its own come first."""

    urls: tuple[str, ...]
    path: str
    """What its base URL ends in, to reach the default upstream. Empty if it never goes there."""
    keys: tuple[str, ...] = ()
    upstream: str = ""
    """The name of its own vendor's upstream."""


SDKS = (
    Sdk(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/api/v1", ("OPENAI_API_KEY",), "openai"),
    Sdk(("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"), "/api/v1", ("OPENROUTER_API_KEY",)),
    Sdk(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        "/api",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "anthropic",
    ),
    Sdk(("GOOGLE_GEMINI_BASE_URL",), "", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini"),
    Sdk((AZURE_URL_VARIABLE,), "", ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), "azure"),
    Sdk((CODEX_URL_VARIABLE,), "/api/v1", ("CODEX_API_KEY",), "openai"),
    Sdk((OWN_URL_VARIABLE,), "/api/v1"),
)
SDK_OF = {variable: sdk for sdk in SDKS for variable in sdk.urls}
KEY_VARIABLES = tuple(variable for sdk in SDKS for variable in sdk.keys)
_ALWAYS_DUMMIES = ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
"""Without these their SDKs refuse to start."""
_UNSEEN_CLIENTS = {
    "AWS_BEARER_TOKEN_BEDROCK": "Bedrock",
    "CLAUDE_CODE_USE_BEDROCK": "Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Vertex AI",
    "GOOGLE_GENAI_USE_VERTEXAI": "Vertex AI",
    "OLLAMA_HOST": "Ollama's own API",
}


def is_key_variable(name: str) -> bool:
    return name.endswith(("_KEY", "_TOKEN"))


def key_in(environment: Mapping[str, str], variable: str) -> bytes:
    return os.fsencode(environment.get(variable, "").strip())


def dummy_keys(environment: Mapping[str, str], routes: Iterable[str]) -> dict[str, str]:
    """Make an offline command's keys. Each names its variable, so that the proxy knows what it stands for."""
    recorded = (route.partition(" ")[2] for route in routes)
    names = (*_ALWAYS_DUMMIES, *filter(environment.get, KEY_VARIABLES), *filter(is_key_variable, recorded))
    return {name: "offline-" + name.lower().replace("_", "-") for name in names}


def without_proxy_on_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep the command's calls to the run from going through the user's proxy."""
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    if exempt == "*" or not {"http_proxy", "https_proxy", "all_proxy"} & set(map(str.lower, environment)):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, *LOOPBACK_NAMES))))


def warn_of_bypasses(environment: Mapping[str, str]) -> list[str]:
    """Warn of the services that the environment is set up for, and whose calls go around Runic."""
    return [
        f"{name} is set. Calls to {service} go around Runic, also offline, and are not in the bill."
        for name, service in _UNSEEN_CLIENTS.items()
        if environment.get(name, "").strip().lower() not in ("", "0", "false")
    ]
