"""Points Claude Code and Codex at the run. Their own settings files override the base URL variables."""

import contextlib
import json
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from proxy.dialects.jsontext import as_object
from proxy.run.environment import CODEX_URL_VARIABLE, SECRET_HEADER, SECRET_VARIABLE

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
"""Where Codex sends its calls when it is signed in and has no API key."""


def _parse_table(parse: Callable[[str], Any], source: Path | str) -> dict[str, Any]:
    """Read a file or a text. One that is missing or broken is for its own program to complain of."""
    with contextlib.suppress(OSError, ValueError):
        table = parse(source.read_text("utf-8-sig") if isinstance(source, Path) else source)
        return as_object(table)
    return {}


def _flag_values(arguments: Sequence[str], *flags: str) -> list[str]:
    pairs = (
        word.partition("=")[::2] if word.startswith("-") and "=" in word else (word, following)
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False)
    )
    return [value for flag, value in pairs if flag in flags]


class Program:
    """A command that reads its base URL from the environment, as most do."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.command = command
        self.environment = {**environment, **self._read_settings(environment)}
        """The variables, with the base URL and keys that the program's own settings would put over them."""

    def _read_settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        return {}

    def command_line(self, redirected: Mapping[str, str], folder: Path) -> Sequence[str]:
        """Give the command that obeys the redirected variables. It may need files in the private folder."""
        return self.command


class ClaudeCode(Program):
    """Gets a `--settings` file, which outranks the user's and the project's."""

    def _read_settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        given = "".join(_flag_values(self.command, "--settings")[-1:])
        self._given = _parse_table(json.loads, given if given.lstrip().startswith("{") else Path(given))
        home = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        files = (home / "settings.json", Path(".claude/settings.json"), Path(".claude/settings.local.json"))
        layers = [*(_parse_table(json.loads, file) for file in files), self._given]
        variables = {
            name: str(value) for each in layers for name, value in as_object(each.get("env")).items()
        }
        self._overridden = {"ANTHROPIC_BASE_URL"} | {name for name in variables if _affects_routing(name)}
        return {name: value for name, value in variables.items() if name in self._overridden}

    def command_line(self, redirected: Mapping[str, str], folder: Path) -> Sequence[str]:
        ours = {name: redirected.get(name, "") for name in self._overridden}
        file = folder / "claude-settings.json"
        file.write_text(json.dumps(self._given | {"env": as_object(self._given.get("env")) | ours}))
        program, *arguments = self.command
        before = ["", *arguments]
        rest = [
            word
            for word, last in zip(arguments, before, strict=False)
            if "--settings" not in (word.partition("=")[0], last)
        ]
        return [program, "--settings", str(file), *rest]


def _affects_routing(variable: str) -> bool:
    """Say whether a variable of Claude Code's decides where its calls go, or with which key."""
    return variable.upper().endswith("_PROXY") or variable in (
        *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "NODE_EXTRA_CA_CERTS"),
    )


class Codex(Program):
    """Gets `--config` overrides. Other users can read those, so the run's secret goes in a header."""

    def _read_settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
        profiles = [f"{name}.config.toml" for name in _flag_values(self.command, "-p", "--profile")]
        layers = [_parse_table(tomllib.loads, home / name) for name in ("config.toml", *profiles)]
        for key, _, value in (text.partition("=") for text in _flag_values(self.command, "-c", "--config")):
            quoted = f"{key} = {json.dumps(value)}"
            layers.append(
                _parse_table(tomllib.loads, f"{key} = {value}") or _parse_table(tomllib.loads, quoted)
            )

        def setting(*path: str) -> str:
            values: list[Any] = layers
            for key in path:
                values = [as_object(value).get(key) for value in values]
            return next((value for value in reversed(values) if isinstance(value, str)), "")

        self._provider = setting("model_provider") or "openai"
        if self._provider != "openai":
            url = setting("model_providers", self._provider, "base_url")
        else:
            signed_in = _parse_table(json.loads, home / "auth.json").get("tokens")
            url = setting("openai_base_url") or environment.get("OPENAI_BASE_URL", "")
            url = url or (_CHATGPT_URL if signed_in and not environment.get("CODEX_API_KEY") else "")
        return {CODEX_URL_VARIABLE: url} if url else {}

    def command_line(self, redirected: Mapping[str, str], folder: Path) -> Sequence[str]:
        url = redirected[CODEX_URL_VARIABLE].replace(f"/{redirected[SECRET_VARIABLE]}", "")
        provider: dict[str, object] = {
            "base_url": url,
            f"env_http_headers.{SECRET_HEADER}": SECRET_VARIABLE,
            "supports_websockets": False,
        }
        name = self._provider
        if name == "openai":  # A built-in provider cannot be changed, so a copy is made.
            name, provider = "runic", provider | {"name": "OpenAI", "requires_openai_auth": True}
            key = next(filter(redirected.get, ("CODEX_API_KEY", "OPENAI_API_KEY")), None)
            if key and _CHATGPT_URL not in self.environment.values():
                provider |= {"env_key": key, "requires_openai_auth": False}
        overrides = {"model_provider": name} | {f"model_providers.{name}.{k}": v for k, v in provider.items()}
        flags = [f"--config={key}={json.dumps(value)}" for key, value in overrides.items()]
        end = self.command.index("--") if "--" in self.command else len(self.command)
        return [*self.command[:end], *flags, *self.command[end:]]


def program_for(command: Sequence[str]) -> Program:
    kind = {"claude": ClaudeCode, "codex": Codex}.get(Path(command[0]).stem.lower(), Program)
    return kind(command, os.environ)
