"""Parses the places that a mask or a rename can be held to, and classifies a request's texts by kind."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from proxy.decision.rules.pointers import ANY, check_pointer, split_pointer
from proxy.dialects.jsontext import Json, as_text

SYSTEM, TOOLS, ASSISTANT, TOOL_RESULT, USER = "system", "tools", "assistant", "tool-result", "user"
FOLLOW_UP = "follow-up"
"""A user's turn after the model has spoken, where an agent without tool calls puts its results."""
KINDS = (SYSTEM, TOOLS, USER, FOLLOW_UP, ASSISTANT, TOOL_RESULT)

FIELD_KINDS = {
    **dict.fromkeys(("system", "instructions", "systemInstruction", "system_instruction"), SYSTEM),
    **dict.fromkeys(("tools", "functions"), TOOLS),
    **dict.fromkeys(("messages", "input", "contents", "prompt"), USER),
}
"""The kind of each top-level field. In the lists marked USER, each turn's role has the last word."""
_ROLE_KINDS = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("assistant", "model"), ASSISTANT),
    **dict.fromkeys(("tool", "function"), TOOL_RESULT),
}
_SYSTEM_TAGS = ("system-reminder", "environment_context")
"""Claude Code and Codex wrap their own notes in these, and send them in a user's turn."""
_SYSTEM_OPENINGS = tuple(f"<{tag}>" for tag in _SYSTEM_TAGS)
_TRANSCRIPT_OPENINGS = ("\nUSER: ", "# USER\n")
"""aider sends the conversation so far as one text, to get a commit message or a summary."""


class PlaceFilter(NamedTuple):
    """Where a rule applies: in any of these kinds of text, and at or below any of these pointers."""

    kinds: frozenset[str]
    pointers: tuple[tuple[str, ...], ...]

    def covers(self, steps: Sequence[str | int]) -> bool:
        """Tell whether one of the pointers leads to this value, or to one that holds it."""
        return any(
            len(pointer) <= len(steps)
            and all(wanted in (ANY, str(step)) for wanted, step in zip(pointer, steps, strict=False))
            for pointer in self.pointers
        )


@lru_cache(maxsize=256)
def parse_place(at: str) -> PlaceFilter:
    """Read kinds and pointers with commas between. Raises ValueError."""
    kinds, pointers = set(), []
    for item in map(str.strip, at.split(",")):
        if item.startswith("/"):
            pointers.append(split_pointer(check_pointer(item)))
        elif item.lower() in KINDS:
            kinds.add(item.lower())
        else:
            raise ValueError(f"{item!r} is no place; give a JSON Pointer, or one of {', '.join(KINDS)}")
    return PlaceFilter(frozenset(kinds | {FOLLOW_UP} if USER in kinds else kinds), tuple(pointers))


def turn_kind(turn: Json, answered: bool) -> str:
    """Classify one message or item. `answered` says whether the model has had a turn before it."""
    if type(role := turn.get("role")) is str and role in _ROLE_KINDS:
        return _ROLE_KINDS[role]
    item_type = as_text(turn.get("type"))
    if item_type.endswith("_output"):
        return TOOL_RESULT
    if item_type.endswith("_call"):
        return ASSISTANT
    return FOLLOW_UP if answered else USER


def is_tool_result(block: Json) -> bool:
    """Tell whether a block of a user's turn is a tool's result, as in Anthropic's and Google's APIs."""
    return block.get("type") == "tool_result" or "functionResponse" in block or "function_response" in block


def user_text_kind(text: str, kind: str) -> str:
    """Classify a text of a user's turn: it may be the agent's own note, or an earlier conversation."""
    if text.startswith(_SYSTEM_OPENINGS) and text.rstrip().endswith(f"</{text[1 : text.index('>')]}>"):
        return SYSTEM
    return FOLLOW_UP if text.startswith(_TRANSCRIPT_OPENINGS) else kind


def kind_of(params: Json, steps: Sequence[str | int]) -> str:
    """Name the kind of text at these steps, or return "" if it is none of the kinds."""
    kind = FIELD_KINDS.get(str(steps[0]), "")
    values: list[Any] = [params]
    for step in steps:
        values.append(values[-1][step])
    if kind == USER and len(steps) > 1 and isinstance(steps[1], int) and isinstance(values[2], dict):
        earlier = (turn for turn in values[1][: steps[1]] if isinstance(turn, dict))
        answered = any(turn_kind(turn, answered=False) == ASSISTANT for turn in earlier)
        kind = turn_kind(values[2], answered=answered)
    if kind not in (USER, FOLLOW_UP):
        return kind
    if any(isinstance(value, dict) and is_tool_result(value) for value in values[3:]):
        return TOOL_RESULT
    return user_text_kind(as_text(values[-1]), kind)
