"""Reads and removes values by JSON Pointers, in which `*` stands for any one key or index."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from proxy.limits import MAX_IGNORED_POINTERS

ANY = "*"
_POINTER = re.compile(r"(/([^~/]|~[01])*)+")
_INDEX = re.compile("0|[1-9][0-9]{0,9}")


def check_pointer(pointer: str) -> str:
    if not _POINTER.fullmatch(pointer):
        raise ValueError(f"{pointer!r} is not a JSON Pointer such as /user or /input/*/id")
    return pointer


def parse_pointers(lists: Iterable[str]) -> tuple[str, ...]:
    """Read comma-separated lists as one sorted set. Raises ValueError."""
    pointers = {check_pointer(item.strip()) for text in lists for item in text.split(",") if item.strip()}
    if len(pointers) > MAX_IGNORED_POINTERS:
        raise ValueError(f"at most {MAX_IGNORED_POINTERS} pointers can be ignored")
    return tuple(sorted(pointers))


@lru_cache(maxsize=256)
def split_pointer(pointer: str) -> tuple[str, ...]:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def pointer_to(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def find_values(value: Any, pointer: str) -> list[Any]:
    values = [value]
    for step in split_pointer(pointer):
        values = [each[key] for each in values for key in _keys(each, step)]
    return values


def remove_values(value: Any, pointers: Iterable[str]) -> Any:
    """Copy the value less what the pointers reach, sharing the rest. An array's element becomes null."""
    for pointer in pointers:
        value = _remove_steps(value, split_pointer(pointer))
    return value


def _keys(value: Any, step: str) -> Sequence[Any]:
    if isinstance(value, dict):
        return list(value) if step == ANY else [step] if step in value else ()
    if isinstance(value, list):
        if step == ANY:
            return range(len(value))
        if _INDEX.fullmatch(step) and int(step) < len(value):
            return [int(step)]
    return ()


def _remove_steps(value: Any, steps: Sequence[str]) -> Any:
    if not (keys := _keys(value, steps[0])):
        return value
    copy, rest = value.copy(), steps[1:]
    for key in keys:
        if rest:
            copy[key] = _remove_steps(value[key], rest)
        elif isinstance(value, dict):
            del copy[key]
        else:
            copy[key] = None
    return copy
