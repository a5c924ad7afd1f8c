"""A request as the turns of a conversation, in any API's shape."""

from collections.abc import Hashable, Iterator
from enum import Enum, auto
from itertools import accumulate
from typing import Any

from proxy.dialects.jsontext import Json, as_object, as_text
from proxy.explain.requests.values import Steps

MOST_STEMS = 8
STEM_CHARS = 10_000

_ASKING_FIELDS = ("messages", "input", "prompt", "suffix", "query", "documents")
_OPENING_FIELDS = ("model", "system", "instructions")
_TEXT_KEYS = ("content", "text")


class Speaker(Enum):
    SYSTEM = auto()
    USER = auto()
    MODEL = auto()
    TOOL = auto()


_ROLES = {
    **dict.fromkeys(("system", "developer"), Speaker.SYSTEM),
    **dict.fromkeys(("tool", "function"), Speaker.TOOL),
    "user": Speaker.USER,
    "assistant": Speaker.MODEL,
}


def turns_of(params: Json) -> list[Json]:
    """Empty if the request is no conversation."""
    turns = params.get("messages", params.get("input"))
    if isinstance(turns, str):
        return [{"content": turns, "role": "user"}]
    return turns if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns) else []


def without_answers(params: Json) -> Json:
    """Of a conversation."""
    field = "messages" if "messages" in params else "input"
    return params | {field: [turn for turn in turns_of(params) if speaker_of(turn) is not Speaker.MODEL]}


def speaker_of(turn: Json) -> Speaker:
    if role := as_text(turn.get("role")):
        return _ROLES.get(role, Speaker.USER)
    if kind := as_text(turn.get("type")):
        return Speaker.TOOL if kind.endswith("_output") else Speaker.MODEL
    return Speaker.USER


def _is_result(block: object) -> bool:
    return as_text(as_object(block).get("type")).endswith("tool_result")


def speaker_at(params: Json, steps: Steps) -> Speaker:
    """Whose words the string at these steps is."""
    if steps[0] not in _ASKING_FIELDS:
        return Speaker.SYSTEM
    speaker, value = Speaker.USER, params[str(steps[0])]
    for depth, step in enumerate(steps[1:]):
        value = value[step]
        if _is_result(value):
            return Speaker.TOOL
        if depth == 0 and isinstance(value, dict):
            speaker = speaker_of(value)
    return speaker


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict) and not _is_result(value):
        for key in _TEXT_KEYS:
            yield from _texts(value.get(key))


def question_of(params: Json) -> list[str]:
    """What the user said, in order. Of a request that is no conversation, all its text as one."""
    if turns := turns_of(params):
        return list(_texts([turn for turn in turns if speaker_of(turn) is Speaker.USER]))
    asked = [params[name] for name in _ASKING_FIELDS if name in params] or list(params.values())
    return ["\n".join(_texts(asked))]


def _essence(value: Any) -> Hashable:
    """Less what clients change when they send a turn again: its cache mark, and the block that held it."""
    if isinstance(value, list):
        if len(value) == 1 and as_object(value[0]).get("type") == "text":
            return _essence(value[0].get("text"))
        return tuple(map(_essence, value))
    if isinstance(value, dict):
        return tuple([(key, _essence(item)) for key, item in value.items() if key != "cache_control"])
    essence: Hashable = value
    return essence


def _extended(past: int, turn: Json) -> int:
    return hash((past, _essence(turn)))


def _hashes(params: Json) -> list[int]:
    opening = hash(_essence([params.get(name) for name in _OPENING_FIELDS]))
    return list(accumulate(turns_of(params), _extended, initial=opening))


def thread_of(params: Json) -> list[int]:
    """For each turn, a hash of the conversation up to there."""
    return _hashes(params)[1:]


def stems_of(params: Json) -> list[int]:
    """Its last hash, had its last message ended at an earlier paragraph: some agents add a reminder to it."""
    last = next(reversed(turns_of(params)), {})
    paragraphs = as_text(last.get("content"))[:STEM_CHARS].split("\n\n", MOST_STEMS)[:-1]
    stems = ["\n\n".join(paragraphs[:count]) for count in range(1, len(paragraphs) + 1)]
    past = _hashes(params)[-2] if paragraphs else 0
    return [_extended(past, last | {"content": stem}) for stem in stems]
