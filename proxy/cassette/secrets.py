"""Takes secrets out of what a cassette, an export or a run's command line keeps.

In a request each secret becomes `[redacted]`, both when it is recorded and when it is matched, so its value
does not count. An answer that repeats the request's third secret has `[redacted:3]`, and replay puts the new
request's third secret there.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from proxy.decision.credentials import SHORTEST_SECRET, WITHHELD, Replacement, replace_across_events
from proxy.decision.rules.patterns import compile_pattern
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import parses
from proxy.dialects.renaming.documents import Edit, apply_edits
from proxy.dialects.sse import is_event_stream

_SECRET_NAME = re.compile(
    r"(?i)(key(_id|_base)?|token|[_-](pass|pwd|pat|auth)|credentials?|cookie)(_?\d+)?$"
    r"|secret|passw(or)?d|passphrase|authorization$|(api_?key|_token)_"
)
_NAMED_VALUES = (
    r"""(?<![\w-])([\w-]+)(=)("[^"]*"|'[^']*'|[^\s&=]+=*(?![^\s&]))""",
    r"""(?<!\S)(--[\w-]+)( +)("[^"]*"|'[^']*'|[^\s-]\S*)""",
    r"""(?:^|(?<=["']))([\w-]+)(: *)(?![:/])[^"']+""",
    r"""(?<=")([\w-]+)(": *")[^"]+""",
)
"""In a command line: a variable, a flag, a header, and a field of JSON."""
_SETTING = re.compile(r"(?i)true|false|yes|no|on|off|\d{0,7}|https?://[^@?]*")
_ORDINARY_WORDS = ("postgres", "password", "changeme", "placeholder", "localhost")
_BASE64 = re.compile(r"(data:[\w/+.;=-]*,)?[A-Za-z0-9+/=]{1000,}")
"""Images, sounds and vectors, in which a token's shape turns up by chance."""
_TOKEN_END = re.compile(rb"[\w-]*")

Mark = Callable[[str], str]
"""Gives the text that takes a secret's place."""


@cache
def _load_shapes() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("token_shapes.toml").read_text("utf-8"))


@cache
def _compile_shape(shape: str) -> Any:
    # In JSON that a tool printed, a token may follow an escaped line end.
    return compile_pattern(
        re.sub(r"^(\(\?i\))?\\b\(", r"\1(?:\\b|\\\\[nrt])(", _load_shapes()[shape]["pattern"])
    )


def _find_shapes(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and name of each well-known shape in a text."""
    if _BASE64.fullmatch(text):
        return
    lower, data = text.lower(), text.encode("ascii", "replace")  # A byte for each character.
    for name, shape in _load_shapes().items():
        if any(keyword in lower for keyword in shape["keywords"]):
            for found in _compile_shape(name).finditer(data):
                start, end = found.span(1 if found.groups() else 0)
                rest = _TOKEN_END.match(data, end) if name not in ("private-key", "own-key") else None
                yield start, rest.end() if rest else end, name


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _is_distinctive(value: str) -> bool:
    """Tell whether a value can be taken for the secret wherever it stands."""
    return len(value) >= SHORTEST_SECRET and value.lower() not in _ORDINARY_WORDS


class Secrets:
    """Finds the values of secret-looking variables, the credentials it is told of, and well-known shapes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.withheld: set[str] = set()
        """The variable or shape of each secret that was found."""
        self._values: dict[str, str] = {}
        self._dummies: set[str] = set()
        self._clean: set[int] = set()
        for name, value in environment.items():
            if _SECRET_NAME.search(name) and not _SETTING.fullmatch(value) and not os.path.exists(value):
                self.add(f"${name}", value)
            elif "://" in value:
                for start, end, _ in _find_shapes(value):
                    self.add(f"${name}", value[start:end])

    def add(self, name: str, value: str) -> None:
        if not _is_distinctive(value := value.strip()):
            self._dummies.update([value] if value else [])
        elif value not in self._values:
            self._values |= dict.fromkeys(
                (value, json.dumps(value)[1:-1], quote(os.fsencode(value), "")), name
            )
            self._clean.clear()

    def _find(self, text: str, others: Iterable[str], mark: Mark) -> list[Replacement]:
        """Find the secrets and the `others` in a text, and mark each. Of two that overlap, all is taken."""
        spans = []
        if hash(text) not in self._clean:  # A conversation sends its texts again with every turn.
            named = [*_find_shapes(text)]
            for value, name in self._values.items():
                if value in text:
                    named += [(*found.span(), name) for found in re.finditer(re.escape(value), text)]
            spans = [(start, end) for start, end, _ in named]
            self.withheld.update(name for *_, name in named)
            self._clean.update([] if named else [hash(text)])
        for value in others:
            if value in text:
                pattern = re.escape(value) if _is_distinctive(value) else rf"\b{re.escape(value)}\b"
                spans += [found.span() for found in re.finditer(pattern, text)]
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        return [(start, end, mark(text[start:end])) for start, end in merged]

    def clean_text(self, text: str, others: Iterable[str] = (), mark: Mark = lambda _: WITHHELD) -> str:
        return apply_edits(text, [Edit(*found) for found in self._find(text, others, mark)])

    def clean_params(self, params: bytes, *, dummies: bool = False) -> tuple[bytes, list[str]]:
        """Return canonical params without their secrets, and the secrets in order.

        With `dummies`, short values such as "test" count too: they may stand where a secret was recorded.
        """
        parsed, found, others = json.loads(params), list[str](), set(self._dummies if dummies else ())

        def mark(secret: str) -> str:
            found.append(secret)
            return WITHHELD

        clean = partial(self.clean_text, others=others, mark=mark)
        _map_strings(parsed, clean)
        if not found:
            return params, found
        others.update(filter(_is_distinctive, found))  # A password from a URL may also stand by itself.
        found.clear()
        return canonical(_map_strings(parsed, clean)), found

    def clean_answer(self, body: bytes, content_type: str, asked: Sequence[str]) -> bytes:
        """Return an answer without its secrets. `asked` are those of its request."""
        others = set(filter(_is_distinctive, asked))

        def mark(secret: str) -> str:
            return f"[redacted:{asked.index(secret) + 1}]" if secret in asked else WITHHELD

        if is_event_stream(content_type):
            return replace_across_events(body, partial(self._find, others=others, mark=mark))
        clean = partial(self.clean_text, others=others, mark=mark)
        try:
            parsed = json.loads(body)
        except (ValueError, RecursionError):
            return clean(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        cleaned = _map_strings(parsed, clean)
        return body if json.dumps(cleaned) == json.dumps(parsed) else json.dumps(cleaned).encode()


def restore_secrets(body: bytes, content_type: str, asked: Sequence[str]) -> bytes:
    """Put a request's secrets back in a recorded answer."""

    def secret(found: re.Match[bytes]) -> bytes:
        value = dict(enumerate(asked, 1)).get(int(found[1]), WITHHELD)
        in_json = is_event_stream(content_type) or parses(body)
        return (json.dumps(value)[1:-1] if in_json else value).encode(errors="replace")

    return re.sub(rb"\[redacted:(\d{1,9})\]", secret, body)


def clean_command(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, ...]:
    """Take the secrets out of a command line, with the values of secret-looking flags and headers."""
    secrets = Secrets(environment)

    def clean_value(found: re.Match[str]) -> str:
        return found[1] + found[2] + WITHHELD if _SECRET_NAME.search(found[1]) else found[0]

    def clean(before: str, word: str) -> str:
        if re.fullmatch(r"--?[\w-]+", before) and _SECRET_NAME.search(before) and not word.startswith("-"):
            return WITHHELD
        if before in ("-u", "--user"):
            word = re.sub(r"^([\w.@-]+:)(?!:).+", rf"\1{WITHHELD}", word)
        for pattern in _NAMED_VALUES:
            word = re.sub(pattern, clean_value, word)
        return secrets.clean_text(word)

    return tuple(map(clean, ("", *command), command))
