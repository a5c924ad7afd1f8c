"""Reads JSON as clients and upstreams really send it: with a byte-order mark, half an emoji, at any size."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec
import orjson

from proxy.limits import KIB, MAX_JSON_VALUES, MIB

Json = dict[str, Any]
Location = tuple[str | int, ...]
"""The keys and indexes that lead to a value, from the top."""

BOM = b"\xef\xbb\xbf"
PADDING = BOM + b" \t\r\n"
"""The bytes that may come before a body's content."""
_IN_STRING = rb'(?:[^"\\]++|\\.)*+'
STRING = rb'"%b"?' % _IN_STRING
"""Also matches a string that never closes, so that no search goes over the same bytes twice."""
_STRING_OR_BRACKET = re.compile(rb"(%b)(\s*+:)?|[{}\[\]]" % STRING)
_ORJSON_MAX_BYTES = 4 * MIB
"""orjson reserves over ten times a text's size, which a cap on memory may not allow."""
PIECE_BYTES = 256 * KIB
MAX_MEMBER_BYTES = 16 * KIB
MAX_STEPS = 200_000
"""Far more than real bodies take. Past it a `Skimmer` stops, so that no body holds up other callers."""


def refuse(text: str) -> NoReturn:
    raise ValueError(text)


def load_exact(text: bytes, **options: Any) -> Any:
    """Parse, keeping long integers and half emoji. Raises ValueError."""
    if not options:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, ValueError):  # The standard library takes more, and explains better.
            pass
    return json.loads(text.decode("utf-8-sig", "surrogatepass"), **options)


def dumps(value: object) -> bytes:
    """Write compact JSON with the standard library, which keeps long integers and half emoji."""
    return json.dumps(value, separators=(",", ":")).encode()


def load(text: bytes | bytearray, **options: Any) -> Any:
    """Parse all that a client would, as quickly as can be. Raises ValueError, also if too large to build."""
    if len(text) <= _ORJSON_MAX_BYTES:
        # orjson refuses a byte-order mark, half an emoji and numbers out of range.
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            pass
    if has_too_many_containers(text):
        raise ValueError("too many objects and arrays")
    try:
        return json.loads(text.decode("utf-8-sig"), parse_int=float, **options)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def load_object(text: bytes | bytearray) -> Json | None:
    """Return the object that the text holds, or None if it holds anything else."""
    try:
        value = load(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def parses(text: bytes | bytearray) -> bool:
    """Tell whether the text is strictly JSON, with no NaN or Infinity."""
    try:
        load(text, parse_constant=refuse)
    except ValueError:
        return False
    return True


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def index_of(item: Json, default: int, field: str = "index") -> float:
    index = item.get(field)
    return index if isinstance(index, int | float) else default


def join_surrogates(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def spans(text: bytes) -> Iterator[tuple[Location, int, int]]:
    """Yield the location, start and end of each object, array and string (less its quotes) in a JSON text."""
    starts: list[int] = []
    steps: list[str | int] = []
    end = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if steps and isinstance(steps[-1], int):
            steps[-1] += text.count(b",", end, token.start())
        start, end = token.span()
        if token[0] in (b"{", b"["):
            starts.append(start)
            steps.append("" if token[0] == b"{" else 0)
        elif not steps:
            continue
        elif token[2]:
            steps[-1] = _read_key(token[1])
        elif token[1]:
            yield tuple(steps), start + 1, end - 1
        else:
            steps.pop()
            yield tuple(steps), starts.pop(), end


def _read_key(quoted: bytes) -> str:
    escaped = b"\\" in quoted and parses(quoted)
    return str(load(quoted)) if escaped else quoted[1:-1].decode(errors="replace")


def has_more_values(text: bytes, most: int) -> bool:
    """Tell, without building them, whether the text holds more than `most` values. Keys do not count."""
    # Each value but the outermost follows a comma or an opening bracket, so takes two bytes or more.
    if len(text) <= 2 * most or text.count(b",") + _count_openings(text) < most:
        return False
    values, last = 1, b""
    for piece in _strip_strings(text):
        solid = last + piece
        last = solid[-1:]  # It is counted with the next piece, which may close it at once.
        values += (
            solid[:-1].count(b",") + _count_openings(solid[:-1]) - solid.count(b"[]") - solid.count(b"{}")
        )
        if values > most:
            return True
    return False


def has_too_many_containers(text: bytes | bytearray) -> bool:
    """Tell whether an answer has too many objects and arrays to build. A batch of vectors has few."""
    most = MAX_JSON_VALUES
    if len(text) <= 2 * most or _count_openings(text) <= most:
        return False
    return sum(map(_count_openings, _strip_strings(text))) > most


def _count_openings(text: bytes | bytearray) -> int:
    return text.count(b"[") + text.count(b"{")


def _strip_strings(text: bytes | bytearray) -> Iterator[bytes]:
    """Yield the text in pieces, less its whitespace and the contents of its strings."""
    in_string, escape = False, b""
    for start in range(0, len(text), PIECE_BYTES):
        piece = (escape + text[start : start + PIECE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        yield b'"' * in_string + b'"'.join(parts[in_string::2]).translate(None, b" \t\r\n")
        in_string ^= len(parts) % 2 == 0


def _nested_values_pattern(depth: int) -> bytes:
    """Build a pattern for a run of values that nest no deeper, so that many small ones take one step."""
    nested = rb"|[{\[]%b[}\]]" % _nested_values_pattern(depth - 1) if depth else b""
    return rb'(?:[^"{}\[\]]++|"%b"%b)*+' % (_IN_STRING, nested)


_STRING_REST = re.compile(_IN_STRING, re.DOTALL)
_TO_TOP_MARK = re.compile(rb'[^"{}\[\],]*+')
_TO_NESTED_MARK = re.compile(_nested_values_pattern(6), re.DOTALL)


class Skimmer:
    """Picks the named, small top-level members out of an object of any size as it arrives."""

    def __init__(self, *names: str) -> None:
        self.members: Json = {}
        self.ended = False
        """The object has closed."""
        self._starts = tuple(f'"{name}"'.encode() for name in names)
        self._stopped = False
        self._steps = 0
        self._depth = 0
        self._in_string = False
        self._escape = b""
        self._member = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._stopped:
            return
        text, at = self._escape + chunk, 0
        if self._depth == 0:
            text = text.lstrip(PADDING)
            if not text.startswith(b"{"):
                self._stopped = bool(text)
                return
            self._depth = at = 1
        kept_to = at
        while (at := self._next_mark(text, at)) < len(text) and text[at] != ord("\\"):
            self._steps += 1
            if self._steps > MAX_STEPS:
                self._stopped = True
                return
            mark = text[at : at + 1]
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark in b"{[":
                self._depth += 1
            elif self._depth > 1:
                self._depth -= 1
            else:
                self._keep_member_bytes(text, kept_to, at)
                self._end_member()
                kept_to = at + 1
                if mark != b",":
                    self.ended = self._stopped = True
                    return
            at += 1
        self._keep_member_bytes(text, kept_to, at)
        self._escape = text[at:]

    def _next_mark(self, text: bytes, at: int) -> int:
        """Find where the structure next changes, or a backslash waits for the rest of its escape."""
        if self._in_string and text.find(b'"', at) < 0 and text.find(b"\\", at) < 0:
            return len(text)  # Far quicker than the pattern over an image's base64.
        pattern = _STRING_REST if self._in_string else _TO_TOP_MARK if self._depth == 1 else _TO_NESTED_MARK
        match = pattern.match(text, at)
        return match.end() if match else at

    def _keep_member_bytes(self, text: bytes, start: int, end: int) -> None:
        room = MAX_MEMBER_BYTES + 1 - len(self._member)
        self._member += text[start : min(end, start + room)]

    def _end_member(self) -> None:
        member, self._member = self._member, bytearray()
        if len(member) <= MAX_MEMBER_BYTES and member.lstrip().startswith(self._starts):
            self.members |= load_object(b"{" + member + b"}") or {}
