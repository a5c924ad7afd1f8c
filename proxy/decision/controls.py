"""Reads and checks the headers that control a request or change its answer, such as `X-Runic-Cache`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeVar
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from proxy.decision.params import Recipe
from proxy.decision.parsing import refusing_bad_json
from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.pointers import parse_pointers
from proxy.decision.scope import credentials_of
from proxy.decision.signature import canonical
from proxy.dialects.jsontext import Json
from proxy.dialects.request_body import parse_object
from proxy.errors import RefusalError
from proxy.limits import MAX_NAME_BYTES, MAX_PATTERN_BYTES, MAX_SAMPLE
from proxy.util.rules import Rules

DEFAULT_SESSION = "default"
MAX_FOLDERS = 2
PROVIDER_KEYS = "x-provider-api-keys"
CONTROL_HEADERS = tuple(
    f"X-Runic-{name}"
    for name in (
        *("Intent", "Session", "Cache", "Max-Age", "Params", "Sample", "Usage", "Embeddings"),
        *("Ignore", "Mask", "Rename", "Preset", "Folder"),
        *("Run", "Run-Id", "Run-Budget"),
    )
)
ACCOUNT_HEADERS = (
    "openai-organization",
    "openai-project",
    "anthropic-workspace-id",
    "anthropic-user-profile-id",
    "x-goog-user-project",
)
"""The headers that pick a part of the key's account."""
_ANSWER_HEADERS = (
    *ACCOUNT_HEADERS,
    "openai-beta",
    "anthropic-beta",
    "x-anthropic-beta",
    "anthropic-version",
    "x-openrouter-metadata",
    "x-openrouter-experimental-metadata",
)
_RULE_HEADERS = ("x-runic-ignore", "x-runic-mask", "x-runic-rename", "x-runic-preset")
_OTHER_HEADERS = ("cache-control", "x-openrouter-cache", "x-openrouter-cache-clear", PROVIDER_KEYS)
_KNOWN = frozenset(name.lower() for name in (*CONTROL_HEADERS, *_ANSWER_HEADERS, *_OTHER_HEADERS))
_MAX_AGE = re.compile(r'max-age *= *"?([0-9]{1,15})"?')

_NO_RULES = Recipe()

T = TypeVar("T")


class Mode(Enum):
    """How a request uses the cache."""

    USE = auto()
    ON = auto()
    """As USE, and also on the routes that are not cached unless asked."""
    OFF = auto()
    REFRESH = auto()
    ONLY = auto()


class RunLabel(NamedTuple):
    """The run that a request says it belongs to."""

    name: str
    id: str
    """The caller's own, which tells apart runs of one name."""
    budget: str | None
    """In dollars, as written."""


@dataclass(frozen=True, slots=True)
class Controls:
    """The control headers of one request, with the server's settings for those that it leaves out."""

    intent: str | None = None
    session: str = DEFAULT_SESSION
    mode: Mode = Mode.USE
    cache_only: bool = False
    """Whether any header forbids a call, whatever the mode."""
    max_age_ms: int | None = None
    recipe: Recipe = field(default_factory=Recipe)
    has_patterns: bool = False
    """Whether the request brings a mask or a rename of its own."""
    sample: int = 0
    zero_usage: bool = False
    per_input: bool = False
    answer_headers: dict[str, str] = field(default_factory=dict)
    """The headers that change an answer, and so tell entries apart."""
    run: RunLabel | None = None
    credentials: tuple[bytes, ...] = field(default=(), repr=False)

    @property
    def has_rules(self) -> bool:
        """Whether an answer that was made for other text may serve the request."""
        return bool(self.recipe.rules) or self.recipe.explicit is not None


def is_control(name: str) -> bool:
    """Tell whether `read_controls` looks at a header of this lower-case name."""
    return name in _KNOWN or name.startswith("x-runic-")


def check_name(name: str) -> str:
    """Check the length of an intent, a session or a run's name. Raises ValueError."""
    size = len(name.encode())
    if not 0 < size <= MAX_NAME_BYTES:
        raise ValueError(f"it must be 1 to {MAX_NAME_BYTES} bytes long, and is {size}")
    return name


def _name(value: bytes) -> str:
    return check_name(unquote_to_bytes(value).decode())


def _parse_whole_number(most: int) -> Callable[[bytes], int]:
    def read(value: bytes) -> int:
        if not (value.isdigit() and len(value) < 20 and int(value) <= most):
            raise ValueError(f"it must be a whole number from 0 to {most}")
        return int(value)

    return read


def _keyword(**meanings: T) -> Callable[[bytes], T]:
    def read(value: bytes) -> T:
        word = value.decode("latin-1").lower()
        if word not in meanings:
            raise ValueError(f"it must be {' or '.join(meanings)}")
        return meanings[word]

    return read


def _parse_params(value: bytes) -> Json:
    with refusing_bad_json("X-Runic-Params"):
        params = parse_object(value)
        canonical(params)
    return params


class _Headers:
    def __init__(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.values: dict[str, list[bytes]] = defaultdict(list)
        for raw_name, value in headers:
            name = raw_name.decode("latin-1")
            if is_control(name.lower()):
                if name.lower() not in _KNOWN:
                    raise RefusalError(400, f"Unknown header {name}. Known: {', '.join(CONTROL_HEADERS)}.")
                self.values[name.lower()].append(value.strip())

    def text(self, name: str) -> str:
        return b", ".join(self.values.get(name, ())).decode("latin-1")

    def one(self, name: str, read: Callable[[bytes], T], default: T) -> T:
        values = set(self.values.get(name.lower(), ()))
        try:
            if len(values) > 1:
                raise ValueError("it was sent more than once, with different values")
            return read(values.pop()) if values else default
        except ValueError as error:
            cause = "it must be UTF-8, plain or percent-encoded" if isinstance(error, UnicodeError) else error
            raise RefusalError(400, f"Bad {name}: {cause}.") from None

    def every(self, name: str, read: Callable[[list[str]], T]) -> T:
        """Read a header whose lines add up."""
        try:
            return read([value.decode() for value in self.values.get(name.lower(), ())])
        except ValueError as error:
            cause = "it must be UTF-8" if isinstance(error, UnicodeError) else error
            raise RefusalError(400, f"Bad {name}: {cause}.") from None


def _read_folders(lines: list[str]) -> tuple[str, ...]:
    """Read the spellings of the caller's working folder, which the preset `cwd` then stands for."""
    folders = tuple(unquote_to_bytes(line).decode() for line in lines)
    if len(folders) > MAX_FOLDERS or not all(0 < len(folder) <= MAX_PATTERN_BYTES for folder in folders):
        raise ValueError(f"it takes at most {MAX_FOLDERS} paths, of 1 to {MAX_PATTERN_BYTES:,} characters")
    return folders


def _refuse_presets(names: str) -> Rules:
    raise ValueError("it does not apply here; leave it out")


def _read_rules(headers: _Headers, presets: Callable[[str], Rules]) -> Rules:
    masks = headers.every("X-Runic-Mask", check_patterns)
    return headers.every("X-Runic-Preset", lambda lines: sum(map(presets, lines), Rules())) + Rules(
        ignore=headers.every("X-Runic-Ignore", parse_pointers),
        mask=masks,
        rename=headers.every("X-Runic-Rename", lambda lines: check_patterns(lines, beside=masks)),
    )


def _read_run_label(headers: _Headers) -> RunLabel | None:
    name, run_id = headers.one("X-Runic-Run", _name, None), headers.one("X-Runic-Run-Id", _name, None)
    budget = headers.one("X-Runic-Run-Budget", bytes.decode, None)
    if name is None and (run_id, budget) != (None, None):
        raise RefusalError(
            400, "X-Runic-Run-Id and X-Runic-Run-Budget need an X-Runic-Run that names the run."
        )
    return RunLabel(name, run_id or name, budget) if name else None


def _read_standard_mode(headers: _Headers, directives: list[str]) -> Mode:
    """Read the mode from the standard headers, but not from `no-cache`, which some clients always send."""
    if headers.text("x-openrouter-cache").lower() == "false":
        return Mode.OFF
    if headers.text("x-openrouter-cache-clear").lower() == "true":
        return Mode.REFRESH
    if "only-if-cached" in directives:
        return Mode.ONLY
    return Mode.OFF if "no-store" in directives else Mode.USE


def read_controls(
    raw_headers: Sequence[tuple[bytes, bytes]],
    query: str = "",
    *,
    recipe: Recipe = _NO_RULES,
    presets: Callable[[str], Rules] = _refuse_presets,
    zero_usage: bool = False,
    per_input: bool = False,
) -> Controls:
    """Parse the control headers. The keywords are the server's settings, which headers add to or override."""
    headers = _Headers(raw_headers)
    directives = [directive.strip() for directive in headers.text("cache-control").lower().split(",")]
    ages = [int(match[1]) for match in map(_MAX_AGE.fullmatch, directives) if match]
    max_age_s = headers.one("X-Runic-Max-Age", _parse_whole_number(10**15), min(ages, default=None))

    if not headers.values.keys().isdisjoint(_RULE_HEADERS):
        recipe = replace(recipe, rules=recipe.rules + _read_rules(headers, presets))
    if "x-runic-folder" in headers.values:
        recipe = replace(recipe, folders=headers.every("X-Runic-Folder", _read_folders))
    answer_headers = {name: headers.text(name) for name in _ANSWER_HEADERS if name in headers.values}
    if PROVIDER_KEYS in headers.values:
        answer_headers[PROVIDER_KEYS] = hashlib.sha256(headers.text(PROVIDER_KEYS).encode()).hexdigest()

    modes = _keyword(on=Mode.ON, off=Mode.OFF, refresh=Mode.REFRESH, only=Mode.ONLY)
    mode = headers.one("X-Runic-Cache", modes, _read_standard_mode(headers, directives))
    controls = Controls(
        intent=headers.one("X-Runic-Intent", _name, None),
        session=headers.one("X-Runic-Session", _name, DEFAULT_SESSION),
        mode=mode,
        cache_only=mode is Mode.ONLY or "only-if-cached" in directives,
        max_age_ms=None if max_age_s is None else max_age_s * 1000,
        recipe=replace(recipe, explicit=headers.one("X-Runic-Params", _parse_params, None)),
        has_patterns="x-runic-mask" in headers.values or "x-runic-rename" in headers.values,
        sample=headers.one("X-Runic-Sample", _parse_whole_number(MAX_SAMPLE), 0),
        zero_usage=headers.one("X-Runic-Usage", _keyword(zero=True, original=False), zero_usage),
        per_input=headers.one("X-Runic-Embeddings", _keyword(batch=False, **{"per-input": True}), per_input),
        answer_headers=answer_headers,
        run=_read_run_label(headers),
        credentials=credentials_of(raw_headers, query),
    )
    if controls.recipe.explicit is not None and controls.intent is None:
        raise RefusalError(400, "X-Runic-Params needs an X-Runic-Intent that names the decision.")
    return controls
