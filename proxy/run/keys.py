"""The API keys in the environment, and the dummies that an offline command gets in their place."""

import os
from collections.abc import Mapping

KEY_VARIABLES = ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
SHORTEST_UNSENT_KEY = 20
"""In characters. A variable that no request uses may hold a mere word, such as "placeholder"."""


def _real_keys(environment: Mapping[str, str]) -> dict[str, bytes]:
    return {name: os.fsencode(environment.get(name, "").strip()) for name in KEY_VARIABLES}


def likely_secrets(environment: Mapping[str, str]) -> set[bytes]:
    """An agent that prints its environment puts these in a prompt."""
    return {key for key in _real_keys(environment).values() if len(key) >= SHORTEST_UNSENT_KEY}


def dummy_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """One for each variable, so that the proxy can tell which key a dummy stands for."""
    return {
        name: "offline-" + name.lower().replace("_", "-")
        for name in KEY_VARIABLES
        if name.endswith("_KEY") or environment.get(name)
    }


def dummy_aliases(environment: Mapping[str, str]) -> dict[bytes, bytes]:
    """The key that each dummy replaced. Entries are private to a key, so the dummy must count as that."""
    real = _real_keys(environment)
    return {dummy.encode(): real[name] for name, dummy in dummy_keys(environment).items()}
