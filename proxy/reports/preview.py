"""The start of the question that a request asks, to tell it from others in a list."""

import re
from collections.abc import Iterator

from proxy.dialects.jsontext import Json, as_object, as_text, load_object
from storage.records import Entry

PREVIEW_CHARACTERS = 200

_TURN_FIELDS = ("messages", "input")
_TEXT_FIELDS = ("query", "prompt", "input")
_OPENING_TAG = re.compile(r"\s*<([\w-]{1,80})>")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _user_turns(params: Json) -> Iterator[list[str]]:
    """The texts of each turn, newest first. A tool's result is none."""
    for field in _TURN_FIELDS:
        for turn in map(as_object, reversed(_listed(params.get(field)))):
            if turn.get("role") == "user":
                parts = _listed(turn.get("content"))
                yield [as_text(part) or as_text(as_object(part).get("text")) for part in parts]


def _is_aside(text: str) -> bool:
    """Agents add notes of their own to the user's turn, each wrapped in a tag."""
    tag = _OPENING_TAG.match(text)
    return tag is not None and text.rstrip().endswith(f"</{tag[1]}>")


def _candidates(params: Json) -> Iterator[str]:
    turns = list(_user_turns(params))
    yield from (" ".join(text for text in texts if not _is_aside(text)) for texts in turns)
    yield from (" ".join(texts) for texts in turns)
    yield from (as_text(item) for field in _TEXT_FIELDS for item in _listed(params.get(field)))


def preview(entry: Entry) -> str | None:
    """One line of the latest question, or else of the params. None if they were not kept."""
    if entry.params_text is None:
        return None
    question = next(filter(str.strip, _candidates(load_object(entry.params_text) or {})), None)
    text = question or entry.params_text[: 8 * PREVIEW_CHARACTERS].decode(errors="ignore")
    line = " ".join(text.split(maxsplit=PREVIEW_CHARACTERS)[:PREVIEW_CHARACTERS])
    if len(line) > PREVIEW_CHARACTERS:
        line = line[: PREVIEW_CHARACTERS - 1] + "…"
    return line.encode(errors="replace").decode()
