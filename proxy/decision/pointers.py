"""JSON Pointers, in which `*` stands for any one key or index."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from proxy.limits import MAX_IGNORED_POINTERS

ANY = "*"
_POINTER = re.compile(r"(/([^~/]|~[01])*)+")


def parse_pointers(lists: Iterable[str]) -> tuple[str, ...]:
    """Comma-separated lists as one sorted set. Raises ValueError."""
    pointers = {item.strip() for text in lists for item in text.split(",")} - {""}
    for pointer in pointers:
        if not _POINTER.fullmatch(pointer):
            raise ValueError(f"{pointer!r} is not a JSON Pointer such as /user or /input/*/id")
    if len(pointers) > MAX_IGNORED_POINTERS:
        raise ValueError(f"at most {MAX_IGNORED_POINTERS} pointers can be ignored")
    return tuple(sorted(pointers))


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def pointer_to(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def without(value: Any, pointers: Iterable[str]) -> Any:
    """A copy that lacks what the pointers reach. An array keeps its length: an element becomes null."""
    return _without(value, [steps_of(pointer) for pointer in pointers])


def _without(value: Any, paths: Sequence[list[str]]) -> Any:
    if not paths:
        return value

    def below(key: str) -> list[list[str]]:
        return [path[1:] for path in paths if path[0] in (ANY, key)]

    if isinstance(value, dict):
        return {key: _without(item, rest) for key, item in value.items() if [] not in (rest := below(key))}
    if isinstance(value, list):
        return [
            None if [] in (rest := below(str(n))) else _without(item, rest) for n, item in enumerate(value)
        ]
    return value
