"""Reads and writes both layouts of a cassette: JSON Lines, and a folder with a JSON file for each session."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from proxy.cassette.calls import (
    SCOPE,
    ConflictDetector,
    MatchOptions,
    RecordedCall,
    make_portable,
    request_id,
)
from proxy.cassette.fields import read_call, read_options, write_call, write_options
from proxy.cassette.trees import Tree, Trees, encode, parts_of, text_of
from proxy.decision.parsing import refusing_bad_json
from proxy.dialects import DIALECTS
from proxy.dialects.request_body import parse_object
from proxy.errors import RefusalError, UsageError
from proxy.reports.texts import answer_texts

_CONFLICT_MARKER = re.compile(rb"^(<<<<<<<|=======|>>>>>>>)", re.MULTILINE)
_SAME_MARK = re.compile(rb'\{\n +"\$same": [^}]*\}')
_NAME_CHARS = 80
_BASES_TRIED = 3
_CHANGING_FIELDS = ("signature", "generationId", "createdAt", "miss")
"""These change whenever a call is recorded again, so they share a line."""


@dataclass
class CassetteFile:
    """What one file holds. The calls of one request are in the order in which they replay."""

    options: set[MatchOptions] = field(default_factory=set)
    calls: list[RecordedCall] = field(default_factory=list)
    conflicts: ConflictDetector = field(default_factory=ConflictDetector)

    def add(self, number: int, call: RecordedCall) -> None:
        call.entry = make_portable(call.entry)  # An export names its upstream, and replays all the same.
        self.conflicts.note(number, call)
        self.calls.append(call)


@contextmanager
def _locate_errors(place: str, text: bytes = b"") -> Iterator[None]:
    """Turn a fault in a file into a message that says where it is."""
    try:
        yield
    except (ValueError, RefusalError, RecursionError) as error:
        cause = str(error).removesuffix(".")
        if _CONFLICT_MARKER.search(text):
            cause = "a merge conflict; take one side and record again, or in JSON Lines keep both"
        elif isinstance(error, json.JSONDecodeError):
            cause = f"it is not JSON: {cause}"
        raise UsageError(f"{place}: {cause.replace('at line 1, column', 'at column')}") from None


def _dumps(value: object, indent: int | None = None) -> bytes:
    separators = (",", ": " if indent else ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    return text.encode(errors="backslashreplace")


def _write_headers(every: Iterable[MatchOptions]) -> list[bytes]:
    """Write a header for each recording's options, so that a merge of two files keeps those of both."""
    return sorted(_dumps(write_options(options)) for options in every) or _write_headers([MatchOptions()])


def read_lines(
    lines: Iterable[bytes], name: str, scope: str
) -> Iterator[tuple[int, MatchOptions | RecordedCall]]:
    """Read JSON Lines, with each line's number. Files may be joined end to end."""
    headed = False
    for number, line in enumerate(lines, 1):
        if line.decode("utf-8-sig", "replace").strip():
            with _locate_errors(f"{name}, line {number}", line):
                with refusing_bad_json("it"):
                    fields = parse_object(line.rstrip())
                item = read_call(fields, scope) if headed and "format" not in fields else read_options(fields)
            headed = True
            yield number, item


def write_lines(every: Iterable[MatchOptions], lines: Iterable[bytes]) -> Iterator[bytes]:
    yield from (header + b"\n" for header in _write_headers(every))
    yield from lines


def dump_line(call: RecordedCall) -> bytes:
    return _dumps(write_call(call)) + b"\n"


def read_lines_file(path: Path, trees: Trees) -> CassetteFile:
    file = CassetteFile()
    with path.open("rb") as lines:
        for number, item in read_lines(lines, str(path), SCOPE):
            if isinstance(item, RecordedCall):
                file.add(number, item.with_tree(trees))
            else:
                file.options.add(item)
    file.calls = _with_turns_in_order(_drop_duplicates(file.calls))
    return file


def _drop_duplicates(calls: list[RecordedCall]) -> list[RecordedCall]:
    """Drop the copies of a call that a merge leaves. One that is marked as a turn is no copy."""
    last = {call.identity: call for call in calls}
    return [call for call in calls if call.asked_by or call.turn is not None or last[call.identity] is call]


def _with_turns_in_order(calls: list[RecordedCall]) -> list[RecordedCall]:
    """List the numbered replies of versions 1 and 2 in order. The good answer served the turns between."""
    answers = {call.entry.key: call for call in calls if call.good}
    numbered = {(call.turn, call.entry.key, call.entry.form): call for call in calls if call.turn is not None}
    ordered, turns = [], Counter[object]()
    for (turn, key, _), call in sorted(numbered.items()):
        if key in answers:
            ordered += [answers[key]] * (turn - turns[call.slot])
        ordered.append(call)
        turns[call.slot] = turn + 1
    ordered = [replace(call, asked_by=request_id(call.entry)) for call in ordered]
    return ordered + [call for call in calls if call.turn is None]


def file_name(session: str) -> str:
    """Name a session's file. The hash tells apart what the letters, or a case-blind file system, do not."""
    letters = unicodedata.normalize("NFKD", session).encode("ascii", "ignore").decode().lower()
    readable = "-".join(re.findall(r"[a-z0-9_]+", letters))[-_NAME_CHARS:].strip("-") or "session"
    return f"{readable}-{hashlib.sha256(session.encode()).hexdigest()[:12]}.json"


def read_session_file(path: Path, trees: Trees) -> CassetteFile:
    text = path.read_bytes()
    with _locate_errors(str(path), text):
        match json.loads(text):
            case {"session": str(session), "recordedWith": [*headers], "calls": [*calls]} if all(
                isinstance(each, dict) for each in (*headers, *calls)
            ):
                file = CassetteFile({read_options(header) for header in headers})
            case _:
                raise ValueError("this is not a Runic cassette; give the cassette a folder of its own")
    for number, fields in enumerate(calls, 1):
        with _locate_errors(f"{path}, call {number}"):
            back, params = fields.pop("after", None), fields.pop("params", None)
            if back is not None and not (isinstance(back, int) and 0 < back < number):
                raise ValueError("after must count back to an earlier call")
            if not isinstance(params, dict | None):
                raise ValueError("params must be an object")
            tree = None if params is None else trees.decode(params, file.calls[-back].tree if back else None)
            call = read_call(fields | {"session": session}, SCOPE, tree and text_of(tree))
            file.add(number, replace(call, entry=replace(call.entry, params_text=None), tree=tree))
    return file


def write_session_file(file: CassetteFile) -> Iterator[bytes]:
    session, headers = _dumps(file.calls[0].session), b",\n".join(_write_headers(file.options))
    yield b'{"session": %b,\n"recordedWith": [\n%b\n],\n"calls": [' % (session, headers)
    introduced_by: dict[int, int] = {}
    for index, call in enumerate(file.calls):
        # The previous turn of its conversation is among the last calls that brought in one of its parts.
        sources = {introduced_by.setdefault(part, index) for part in parts_of(call.tree)} - {index}
        bases = {index - n: file.calls[n].tree for n in sorted(sources)[-_BASES_TRIED:]}
        yield b"%b\n{\n%b\n}" % (b"," * bool(index), b",\n".join(_lay_out_call(call, bases)))
    yield b"\n]}\n"


def _lay_out_call(call: RecordedCall, bases: dict[int, Tree | None]) -> Iterator[bytes]:
    """Lay out one call: what was asked, its params, the answer as text, its bytes, and what was paid."""
    fields, entry = write_call(call), call.entry
    fields = {name: value for name, value in fields.items() if name not in ("session", "params")}
    body = {name: fields.pop(name) for name in ("body", "bodyBase64") if name in fields}
    paid = {name: fields.pop(name) for name in _CHANGING_FIELDS if name in fields}
    yield b" " + _dumps(fields)[1:-1]
    if call.tree is not None:
        ways = [{"after": back, "params": encode(call.tree, base)} for back, base in bases.items()]
        sharing = (way for way in ways if b'"$same"' in _dumps(way))
        shortest = min(sharing, key=lambda way: len(_dumps(way)), default=None)
        text = _dumps(shortest or {"params": encode(call.tree, None)}, 1)[2:-2]
        yield _SAME_MARK.sub(lambda mark: re.sub(rb"\n *", b"", mark[0]), text)
    if "body" in body and entry.labels.route in DIALECTS and entry.labels.route != "embeddings":
        preview = [line for text in dict.fromkeys(answer_texts(entry)) for line in text.split("\n")]
        yield _dumps({"preview": preview}, 1)[2:-2]
    yield from (b" " + _dumps(group)[1:-1] for group in (body, paid) if group)
