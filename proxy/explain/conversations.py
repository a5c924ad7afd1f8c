"""Reads a request as the turns of a conversation, in any API, and finds which call continues which."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, takewhile
from typing import Any, NamedTuple, Self

from proxy.decision.rules import places
from proxy.dialects.jsontext import Json, as_object, as_text

MOST_PARAGRAPHS = 8
PARAGRAPHS_CHARS = 10_000

TURN_FIELDS = ("messages", "contents", "input")
SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
ASKING_FIELDS = (*TURN_FIELDS, "prompt", "suffix", "query", "documents", "content", "requests")
_TEXT_KEYS = ("content", "parts", "text")


def turns_of(params: Json) -> list[Json]:
    """Return the request's messages or items. Empty if it is no conversation."""
    turns = next((params[name] for name in TURN_FIELDS if name in params), None)
    if isinstance(turns, str):
        return [{"content": turns, "role": "user"}]
    return turns if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns) else []


def _turn_kind(turn: Json) -> str:
    return places.turn_kind(turn, answered=False)


def is_answer(turn: Json) -> bool:
    """Tell whether a turn is the model's. Items with a type and no role, such as reasoning, are."""
    untyped_user = _turn_kind(turn) == places.USER and "type" in turn and "role" not in turn
    return untyped_user or _turn_kind(turn) == places.ASSISTANT


def system_of(params: Json) -> list[Any]:
    """Return the system prompt's fields, and its turns at the start of the conversation."""
    opening = takewhile(lambda turn: _turn_kind(turn) == places.SYSTEM, turns_of(params)[:-1])
    return [*map(params.get, SYSTEM_FIELDS), *opening]


def without_answers(params: Json) -> Json:
    """Put an empty turn in place of each of the model's answers."""
    stretches = groupby(turns_of(params), is_answer)
    turns = [turn for answer, own in stretches for turn in ([{"role": "assistant"}] if answer else own)]
    return params | {name: turns for name in TURN_FIELDS if turns and isinstance(params.get(name), list)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict) and not places.is_tool_result(value):
        for key in _TEXT_KEYS:
            yield from _texts(value.get(key))


def question_of(params: Json) -> list[str]:
    """Return what the user said, in order. For a request that is no conversation, all its text as one."""
    if turns := turns_of(params):
        return list(
            _texts([turn for turn in turns if _turn_kind(turn) == places.USER and not is_answer(turn)])
        )
    asked = [params[name] for name in ASKING_FIELDS if name in params] or list(params.values())
    return ["\n".join(_texts(asked))]


def _normalise(value: Any) -> Hashable:
    """Drop what clients change when they send a turn again: its cache mark, and the block that held it."""
    if isinstance(value, list):
        if len(value) == 1 and as_object(value[0]).get("type") == "text":
            return _normalise(value[0].get("text"))
        return tuple(map(_normalise, value))
    if isinstance(value, dict):
        return frozenset([(key, _normalise(item)) for key, item in value.items() if key != "cache_control"])
    scalar: Hashable = value
    return scalar


def _extend_hash(past: int, turn: Any) -> int:
    return hash((past, _normalise(turn)))


class History(NamedTuple):
    """Hashes of a request's conversation: all that is needed to link it to others."""

    system: int
    """Of the model and the system prompt."""
    prefixes: Sequence[int]
    """For each of the other turns, a hash of the conversation up to there."""
    shortened: Sequence[int]
    """The last hash, had the last message ended at an earlier paragraph: some agents append a reminder."""
    previous_response_id: str


def history_of(params: Json) -> History:
    turns = turns_of(params)
    prompt = system_of(params)
    opening, system = len(prompt) - len(SYSTEM_FIELDS), _extend_hash(0, [params.get("model"), *prompt])
    previous_id = as_text(params.get("previous_response_id"))
    hashes = list(accumulate(turns[opening:], _extend_hash, initial=hash(previous_id)))
    last = turns[-1] if turns else {}
    paragraphs = as_text(last.get("content"))[:PARAGRAPHS_CHARS].split("\n\n", MOST_PARAGRAPHS)
    shortened = [
        _extend_hash(hashes[-2], last | {"content": "\n\n".join(paragraphs[:count])})
        for count in range(1, len(paragraphs))
    ]
    return History(system, hashes[1:], shortened, previous_id)


@dataclass(slots=True, eq=False, kw_only=True)
class Turn:
    """A call's place in the tree of conversations, which a `Linker` fills in."""

    previous: Self | None = None
    conversation: int = 0
    """From 1. A second call that continues the same turn starts a conversation of its own."""
    turn_number: int = 1
    branches: list[Self] = field(default_factory=list, repr=False)
    """The calls that continue it, oldest first."""

    @property
    def is_first_branch(self) -> bool:
        return self.previous is not None and self.previous.branches[0] is self

    def later_turns(self) -> Iterator[Self]:
        turn = self
        while turn.branches:
            yield (turn := turn.branches[0])


class Linker:
    """Groups calls into conversations in one pass, without keeping their text.

    A call continues the call whose answer it names by `previous_response_id`, or else the one whose turns
    are the longest start of its own. A system prompt may change on the way, as when it holds the time.
    """

    def __init__(self) -> None:
        self._conversations = 0
        self._by_response: dict[Hashable, Turn] = {}
        self._latest: dict[Hashable, Turn] = {}
        self._open: dict[Hashable, list[Turn]] = defaultdict(list)

    def add(self, turn: Turn, history: History, response_id: str | None, group: Hashable) -> None:
        """Place the next call. Calls of different groups, such as sessions, are never linked."""
        named = self._by_response.get((group, history.previous_response_id))
        if previous := named or self._find_previous(history, group):
            turn.previous, turn.turn_number = previous, previous.turn_number + 1
            previous.branches.append(turn)
        if previous and turn.is_first_branch:
            turn.conversation = previous.conversation
        else:
            turn.conversation = self._conversations = self._conversations + 1
        if response_id:
            self._by_response[group, response_id] = turn
        for end in history.prefixes[-1:]:
            self._latest[group, history.system, end] = turn
            self._open[group, history.system, end].append(turn)
        for end in (*history.prefixes[-1:], *history.shortened):
            self._open[group, end].append(turn)

    def _find_previous(self, history: History, group: Hashable) -> Turn | None:
        for end in reversed(history.prefixes[:-1]):
            exact = group, history.system, end
            found = (
                self._find_newest_leaf(exact)
                or self._latest.get(exact)
                or self._find_newest_leaf((group, end))
            )
            if found:
                return found
        return None

    def _find_newest_leaf(self, key: Hashable) -> Turn | None:
        """Return the newest call under this key that no other continues yet."""
        waiting = self._open.get(key, [])
        while waiting and waiting[-1].branches:
            waiting.pop()
        return waiting[-1] if waiting else None
