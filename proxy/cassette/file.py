"""A cassette on disk."""

import os
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from filelock import SoftFileLock, Timeout

from proxy.cassette.reading import read_lines
from proxy.cassette.records import EntryRecord, Place, Record, ReplyRecord, context_of, place_of, with_context
from proxy.cassette.rivals import Rivals
from proxy.cassette.terms import Terms
from proxy.cassette.writing import header_of, line_of, version_of
from proxy.decision.decision import portable
from proxy.decision.scope import named_scope
from proxy.errors import UsageError
from proxy.util.files import replacing
from storage.records import Entry

SCOPE_NAME = "cassette"
SCOPE = named_scope(SCOPE_NAME)
LOCK_WAIT_S = 60

Contents = dict[Place, Record]


@dataclass
class Cassette:
    """A file as it was read."""

    terms: set[Terms] = field(default_factory=set)
    contents: Contents = field(default_factory=dict)
    hidden: list[Record] = field(default_factory=list)
    """The lines that are not served, since a later one has their place."""
    rivals: Rivals = field(default_factory=Rivals)


@dataclass
class Changes:
    """What one run does to a cassette."""

    written: Contents = field(default_factory=dict)
    removed: set[Place] = field(default_factory=set)
    terms: set[Terms] = field(default_factory=set)
    """Those that the run used."""
    pruned: bool = False
    """If so, other terms and the hidden lines go too."""


def _portable(record: Record) -> Record:
    """An export names its upstream, and serves as a cassette all the same."""
    if isinstance(record, EntryRecord):
        return record._replace(entry=with_context(record.entry, portable(context_of(record.entry))))
    if isinstance(record.asked, Entry):
        return ReplyRecord(
            with_context(record.asked, portable(context_of(record.asked))), record.turn, record.response
        )
    return record


def load(path: Path) -> Cassette:
    cassette = Cassette()
    if not path.exists():
        return cassette
    if not path.is_file():
        raise UsageError(f"{path} is not a file, so it cannot be a cassette")
    with path.open("rb") as lines:
        for number, item in read_lines(lines, str(path), SCOPE):
            if isinstance(item, Terms):
                cassette.terms.add(item)
                continue
            record = _portable(item)
            cassette.rivals.note(number, record)
            if earlier := cassette.contents.get(place := place_of(record)):
                cassette.hidden.append(earlier)
            cassette.contents[place] = record
    return cassette


def check_writable(path: Path) -> None:
    """Better to learn it before the answers are paid for."""
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write to {folder}, so a recording would be lost; to replay, add --offline")


def _write(file: BinaryIO, cassette: Cassette, changes: Changes) -> None:
    """A hidden line stays until somebody chooses, or its request is recorded again."""
    old = [*([] if changes.pruned else cassette.hidden), *cassette.contents.values()]
    gone = changes.removed | changes.written.keys()
    records = [record for record in old if place_of(record) not in gone] + list(changes.written.values())
    terms = changes.terms if changes.pruned else changes.terms | cassette.terms
    file.write(header_of(terms, max(map(version_of, records), default=1)))
    file.writelines(line for line, _ in groupby(map(line_of, sorted(records, key=place_of))))


def update(path: Path, changes: Changes) -> None:
    """Apply them to the file as it is now, which another run may have changed."""
    path = path.resolve()
    lock = path.with_name(f".{path.name}.lock")
    try:
        # This kind of lock removes its file, which would otherwise end up in the user's repository.
        with SoftFileLock(lock, timeout=LOCK_WAIT_S):
            cassette = load(path)
            mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
            with replacing(path, mode) as partial, partial.open("wb") as file:
                _write(file, cassette, changes)
    except Timeout:
        raise UsageError(
            f"{path} has been locked for {LOCK_WAIT_S} s; if no run is writing, delete {lock}"
        ) from None
