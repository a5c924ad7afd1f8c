"""Which server the benchmark calls, and with which key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from benchmarks.openrouter_savings.errors import RunError
from proxy.upstreams import OPENROUTER, parse_url

OPENROUTER_KEY_VARIABLE = "OPENROUTER_API_KEY"

THREE_WAYS = f"""\
Choose what the benchmark calls. There are three ways:

  {OPENROUTER_KEY_VARIABLE}=sk-or-... openrouter-savings
      OpenRouter itself, on a cheap model and under a spending cap (--max-usd).

  openrouter-savings --upstream http://127.0.0.1:8080/v1
      Any server with an OpenAI-style chat/completions route, such as llama.cpp.

  openrouter-savings --simulate
      A built-in stand-in. It needs no key or network; its tokens are simulated."""


@dataclass(frozen=True)
class Target:
    mode: Literal["openrouter", "upstream", "simulated"]
    url: str = ""
    """Empty for the simulator until it has started."""
    key: str | None = field(default=None, repr=False)

    @property
    def is_openrouter(self) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith(".openrouter.ai")


def choose_target(
    *, simulate: bool, upstream: str | None, key_env: str | None, env: Mapping[str, str]
) -> Target | None:
    """None if the user has chosen nothing."""
    if simulate and upstream is not None:
        raise RunError("--simulate and --upstream each name a server: give only one.")
    if simulate:
        return Target("simulated")
    if key_env is not None and upstream is None:
        # Or a key for some other server would go to OpenRouter.
        raise RunError("--key-env is the key for --upstream: give that too.")
    key = None
    if key_env is not None and not (key := _key(env, key_env)):
        raise RunError("--key-env names a variable that is empty or not set: give its name, not the key.")
    if upstream is not None:
        # An OpenRouter key that happens to be in the environment was not meant for this server.
        return Target("upstream", _base_url(upstream), key)
    key = _key(env, OPENROUTER_KEY_VARIABLE)
    return Target("openrouter", OPENROUTER.url, key) if key else None


def _key(env: Mapping[str, str], name: str) -> str:
    key = env.get(name, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RunError(f"{name} holds characters that no API key has: copy the key again.")
    return key


def _base_url(text: str) -> str:
    try:
        return parse_url(text)
    except ValueError as error:
        raise RunError(f"--upstream: {error}.") from None
