"""The API keys in the environment, and the dummies that an offline command gets in their place."""

import os
from collections.abc import Mapping

from proxy.gate import Credential, Gate
from proxy.service import Service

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


class DummyGate(Gate):
    """Entries are private to a key, so on every route a dummy counts as the key that it replaced."""

    def __init__(self, service: Service, environment: Mapping[str, str]) -> None:
        super().__init__(service.settings, service.store, service.health)
        real = _real_keys(environment)
        self._real = {dummy.encode(): real[name] for name, dummy in dummy_keys(environment).items()}

    def recognise(self, secrets: tuple[bytes, ...]) -> Credential:
        real = dict.fromkeys(self._real.get(secret, secret) for secret in secrets)
        return super().recognise(tuple(filter(None, real)))
