"""Holds a conversation's requests without repeating their history, in memory and in a folder's files.

A request's params become a tree in which equal parts are one object. A file has each request as its
difference from an earlier one, with three marks:

    {"$lines": ["a", "b"]}   the text "a\\nb", so that a diff shows the line that changed
    {"$same": [0, 4]}        in a list: items 0 up to 4 of the earlier request's list at this place
    {"$same": true}          the earlier request's value at this place

A key of the request's own that looks like a mark gets one more `$`.
"""

import json
import re
from array import array
from hashlib import blake2b
from typing import Any, NamedTuple

from proxy.decision.signature import canonical, members_of

OBJECT, LIST, LINES, SAME = "object", "list", "$lines", "$same"
SHORT_BYTES = 60
"""A shorter value is written again, since that reads better than a mark."""
_MARK = re.compile(r"\$+(lines|same)")


class Branch(NamedTuple):
    """An object, a list, or a text of several lines."""

    kind: str
    keys: tuple[str, ...]
    items: tuple[Any, ...]


Tree = Branch | bytes
"""A leaf is canonical JSON."""


def text_of(tree: Tree) -> bytes:
    """Write a tree as canonical JSON."""
    if isinstance(tree, bytes):
        return tree
    kind, keys, items = tree
    if kind == LINES:
        return b'"%b"' % b"\\n".join([line[1:-1] for line in items])
    if kind == LIST:
        return b"[%b]" % b",".join(map(text_of, items))
    values = dict(zip(keys, items, strict=True))
    return b"%b}" % (b"".join([opening + text_of(values[key]) for key, opening in members_of(keys)]) or b"{")


class Trees:
    """Makes trees, and gives the same object for equal ones."""

    def __init__(self) -> None:
        self._known: dict[object, Tree] = {}

    def _branch(self, kind: str, items: list[Tree], keys: tuple[str, ...] = ()) -> Tree:
        identity = kind, keys, blake2b(array("Q", map(id, items)), digest_size=16).digest()
        return self._known.setdefault(identity, Branch(kind, keys, tuple(items)))

    def of(self, value: Any) -> Tree:
        if isinstance(value, dict):
            return self._branch(OBJECT, [*map(self.of, value.values())], tuple(value))
        if isinstance(value, list):
            return self._branch(LIST, [*map(self.of, value)])
        if isinstance(value, str) and "\n" in value:
            return self._branch(LINES, [*map(self.of, value.split("\n"))])
        leaf = canonical(value)
        return self._known.setdefault(leaf, leaf)

    def decode(self, value: Any, base: Tree | None) -> Tree:
        """Undo `encode`. Raises ValueError for a mark that leads nowhere."""
        if isinstance(value, dict) and LINES not in value:
            if SAME in value:
                if base is None:
                    raise ValueError(f"{SAME} has no earlier value to stand for")
                return base
            keys, earlier = tuple(key[1:] if _MARK.fullmatch(key) else key for key in value), _fields(base)
            items = [*map(self.decode, value.values(), map(earlier.get, keys))]
            return self._branch(OBJECT, items, keys)
        if not isinstance(value, dict | list):
            return self.of(value)
        kind, written = (LINES, value[LINES]) if isinstance(value, dict) else (LIST, value)
        old, items = _items(base), []
        for item in written if isinstance(written, list) else [None]:
            match item:
                case {"$same": [int(start), int(end)]} if 0 <= start < end <= len(old):
                    items += old[start:end]
                case {"$same": _}:
                    raise ValueError(f"{SAME} names items that the earlier request lacks")
                case _:
                    items.append(self.decode(item, old[len(items)] if len(items) < len(old) else None))
        if kind == LINES and not all(isinstance(line, bytes) and line.startswith(b'"') for line in items):
            raise ValueError(f"{LINES} must be a list of single lines")
        return self._branch(kind, items)


def _fields(tree: Tree | None) -> dict[str, Tree]:
    return dict(zip(tree.keys, tree.items, strict=False)) if isinstance(tree, Branch) else {}


def _items(tree: Tree | None) -> tuple[Tree, ...]:
    return tree.items if isinstance(tree, Branch) else ()


def encode(tree: Tree, base: Tree | None) -> Any:
    """Write a tree as a JSON value, with a mark for each part that `base` has."""
    if isinstance(tree, bytes):
        return json.loads(tree)
    if tree.kind == OBJECT:
        earlier = _fields(base)
        return {
            f"${key}" if _MARK.fullmatch(key) else key: {SAME: True}
            if item is earlier.get(key) and len(text_of(item)) > SHORT_BYTES
            else encode(item, earlier.get(key))
            for key, item in _fields(tree).items()
        }
    old, new, written, at = _items(base), tree.items, [], 0
    places = {id(item): n for n, item in reversed([*enumerate(old)])}
    while at < len(new):
        start = at if at < len(old) and old[at] is new[at] else places.get(id(new[at]), len(old))
        count = 0
        while at + count < len(new) and start + count < len(old) and old[start + count] is new[at + count]:
            count += 1
        if count > 2 or (count and (start == at or len(text_of(new[at])) > SHORT_BYTES)):
            written.append({SAME: [start, start + count]})
        else:
            count = 1
            written.append(encode(new[at], old[at] if at < len(old) else None))
        at += count
    return written if tree.kind == LIST else {LINES: written}


def parts_of(tree: Tree | None) -> list[int]:
    """Identify a request's fields and their items, such as its messages."""
    return [id(part) for field in _items(tree) for part in (field, *_items(field))]
