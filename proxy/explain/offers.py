"""Turns one changed value into a narrow rule, and knows which parts of a request no rule may hide."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from proxy import presets
from proxy.decision.credentials import WITHHELD
from proxy.decision.rules.places import kind_of
from proxy.decision.rules.pointers import ANY, find_values, pointer_to
from proxy.dialects.jsontext import Json
from proxy.explain.conversations import ASKING_FIELDS, SYSTEM_FIELDS
from proxy.explain.differences import Change, PlacedChange, Steps
from proxy.explain.volatile_text import Kind, Volatile, allow_escapes, escape_pattern, tokeniser
from proxy.util.rules import Rules, join_rule

TEXT_FIELDS = frozenset({*ASKING_FIELDS, *SYSTEM_FIELDS, "tools"})
"""The question. A rule may hide a value in its text, but never one of these fields."""
FIXED_FIELDS = frozenset(
    {
        *("previous_response_id", "conversation", "model", "models", "preset", "cachedContent"),
        *("tool_choice", "functions", "function_call", "plugins", "web_search_options", "toolConfig"),
        *("response_format", "text", "output_config", "output_format", "modalities", "audio", "image_config"),
        *("n", "top_n", "logprobs", "top_logprobs", "echo", "encoding_format", "dimensions", "input_type"),
        *("generationConfig", "generation_config", "taskType", "outputDimensionality"),
    }
)
"""An answer made for another value of these would be of no use to the caller."""
CLIENT_MADE = (
    *(
        "/messages/*/id",
        "/messages/*/tool_call_id",
        "/messages/*/tool_calls/*/id",
        "/messages/*/content/*/id",
    ),
    *("/messages/*/content/*/tool_use_id", "/input/*/id", "/input/*/call_id", "/messages/*/cache_control"),
    *("/messages/*/content/*/cache_control", "/system/*/cache_control", "/tools/*/cache_control"),
)
"""What clients make up inside the question."""

MOST_STEPS = 3
MOST_KEY_CHARS = 128
REACH_CHARS = 100

NEAR_LETTERS, FAR_LETTERS = 5, 18
"""How much of the text before a value a pattern repeats. No word counts for more than three letters."""

_ANY_VALUE = ".+?"
_ESCAPE = re.compile(r'\\(?!")')
"""A rename reads JSON's escapes and a mask does not, so no pattern spells them out."""
_CLAUSE_BREAK = re.compile(r"[.!?] |[,;{|。、]")
_AFTER = re.compile(r"[^\w\n‹\\]{0,4}(?:[^\W\d]{1,24}+(?!\d))?")


@dataclass(frozen=True, slots=True)
class Offer:
    """One option that would hide a difference, with the two values that it covers."""

    option: str
    """A flag's name: mask, rename, ignore, preset or embeddings."""
    value: str
    what: str = field(compare=False)
    stored: str = field(default="", compare=False)
    sent: str = field(default="", compare=False)
    forgotten: bool = field(default=False, compare=False)
    """Whether the stored request was made under it."""

    @property
    def rules(self) -> Rules:
        if self.option == "preset":
            return presets.load(self.value)
        return Rules() if self is PER_INPUT else Rules(**{self.option: (self.value,)})

    def json(self) -> dict[str, Any]:
        return {"what": self.what, "stored": self.stored, "sent": self.sent}


PER_INPUT = Offer("embeddings", "per-input", "which inputs each batch held")


def with_offers(rules: Rules, offers: Iterable[Offer]) -> Rules:
    return sum((offer.rules for offer in offers), rules)


def flags_of(offers: Sequence[Offer]) -> str:
    """Write offers as flags for a shell. The presets share one."""
    named = ",".join(sorted(offer.value for offer in offers if offer.option == "preset"))
    others = [word for o in offers if o.option != "preset" for word in (f"--{o.option}", o.value)]
    return shlex.join(["--preset", named] * bool(named) + others)


def _to_wildcards(steps: Steps) -> str:
    return pointer_to(ANY if isinstance(step, int) else step for step in steps)


def _can_be_named(key: str | int) -> bool:
    """Tell whether a pointer can hold this key: `--ignore` splits at commas, trims, and reads `*` as any."""
    usable = isinstance(key, str) and key.isprintable() and "," not in key and key == key.rstrip()
    return usable and key != ANY and len(str(key)) <= MOST_KEY_CHARS


def ignorable_pointer(params: Json, steps: Steps) -> str | None:
    """Return the pointer that would ignore a difference, if it lies outside the question."""
    if steps[0] not in TEXT_FIELDS:
        named = next((n for n, step in enumerate(steps) if not _can_be_named(step)), len(steps))
        return None if steps[0] in FIXED_FIELDS else pointer_to(steps[: min(named, MOST_STEPS)]) or None
    pointer = next((each for each in CLIENT_MADE if f"{_to_wildcards(steps)}/".startswith(f"{each}/")), None)
    if pointer and pointer.endswith("*/id"):
        item: Any = params
        for step in steps[:-1]:
            item = item[step]
        if not any(value for name, value in item.items() if name not in ("id", "type")):
            return None  # An item that is only an id stands for content that the upstream holds.
    return pointer


def _text_before(text: str, start: int, letters: int) -> tuple[str, bool]:
    """Return a pattern for the words before a value, and whether it pins the value down.

    Other values among those words may change too, so the pattern takes any text in their place.
    """
    reach = max(0, start - REACH_CHARS)
    *earlier, line = re.split(r"(\n|\\n)", text[reach:start])
    is_whole = bool(earlier) or not reach
    tokens, pieces, found = list(tokeniser(paths=True).finditer(line))[not is_whole :], [""], 0
    while tokens and (found < letters or "_" in (tokens[-1][0], pieces[-1])):
        token = tokens[-1]
        is_value = token.lastgroup or re.search(r"[\d‹]", token[0]) or _ESCAPE.match(line, token.start())
        if letters == NEAR_LETTERS and (not found if is_value else _CLAUSE_BREAK.match(line, token.start())):
            break
        piece = _ANY_VALUE if is_value else escape_pattern(token[0])
        pieces += [piece] * (not is_value or pieces[-1] != piece)
        found += min(len(token[0]), 3) * (not is_value and token[0][0].isalpha())
        tokens.pop()
    anchor = "".join(reversed(pieces)).replace(r'\\"', r'\\?"')
    if not tokens and is_whole:
        return (r"(?m)(?:^|\\n)" if earlier[-1:] == ["\\n"] else "(?m)^") + anchor, True
    anchor = re.sub(rf"^(?: |{re.escape(_ANY_VALUE)})+(?=.)", "", anchor)
    return r"\b" * bool(re.match(r"(?a)\w", anchor)) + anchor, bool(found)


def _text_after(text: str, end: int) -> str:
    found = _AFTER.match(text, end)
    fixed = found[0] if found else ""
    ends_line = text[end + len(fixed) : end + len(fixed) + 1] in ("", "\n")
    return escape_pattern(fixed) + "(?m:$)" * (ends_line and not fixed[-1:].isalnum())


def _patterns(text: str, change: Change, volatile: Volatile) -> Iterator[str]:
    """Yield patterns for the value, from the most general to the narrowest."""
    (start, end), (kind, form) = change.sent, volatile
    text = text.replace(WITHHELD, f"‹{WITHHELD[1:-1]}›")  # A real request has the secret in its place.
    # RE2's \b knows only ASCII, in which the name of another month or day may not end.
    may_end_otherwise = "[\\w-]" in form or (kind in (Kind.DATE, Kind.TIME) and not text[end - 1].isdigit())
    edge = r"\b" if re.fullmatch(r"(?a)\w\W?", text[end - 1 : end + 1]) and not may_end_otherwise else ""
    is_escaped = "\\u" in text[start:end]
    if is_escaped or (kind in (Kind.DATE, Kind.TIME) and text.isascii() and text.startswith(("{", "["))):
        form, edge = allow_escapes(form), edge * (not is_escaped)
    if kind is Kind.TEMPORARY_PATH or form.startswith("0x") or (kind is Kind.PORT and ":" in form):
        yield form + edge
    for letters in (NEAR_LETTERS, FAR_LETTERS):
        before, pinned = _text_before(text, start, letters)
        needs_end = not pinned or text[end : end + 1] in ("_", "-")
        if not text[:start] and not text[end:]:
            yield f"^{form}$"
        else:
            yield f"{before}({form}){(needs_end and _text_after(text, end)) or edge}"


def offers_for(params: Json, placed: PlacedChange, volatile: Volatile) -> Iterator[Offer]:
    """Yield rules for one changed value, the most general first, each held to its kind of place."""
    steps, kind, values = placed.steps, volatile.kind, placed.values
    nameable = all(isinstance(step, int) or (_can_be_named(step) and ")" not in step) for step in steps)
    if not isinstance(find_values(params, pointer_to(steps))[0], str):
        yield from [Offer("ignore", _to_wildcards(steps), kind, *values)] * nameable
        return
    patterns = list(dict.fromkeys(_patterns(placed.new, placed.change, volatile)))
    # In a result that is an object, only the field's name tells a bare value from others of its shape.
    is_field = nameable and values[1] == placed.new and "response" in steps
    place = (not is_field and kind_of(params, steps)) or _to_wildcards(steps) * nameable
    rules = [join_rule(pattern, place) for pattern in patterns if place]
    if nameable and kind in (Kind.DATE, Kind.TIME, Kind.ID):  # Only its position may tell it from a fact.
        rules.append(join_rule(patterns[-1], pointer_to(steps)))
    yield from (Offer("rename" if kind.is_name else "mask", rule, kind, *values) for rule in rules)
