"""A cassette on disk."""

import os
from pathlib import Path

from filelock import SoftFileLock, Timeout

from proxy.cassette.reading import read_records
from proxy.cassette.records import (
    EntryRecord,
    Record,
    ReplyRecord,
    RequestId,
    context_of,
    place_of,
    with_context,
)
from proxy.cassette.writing import HEADER, line_of
from proxy.decision.decision import portable
from proxy.decision.scope import named_scope
from proxy.errors import UsageError
from proxy.util.files import replacing
from storage.records import Entry

SCOPE_NAME = "cassette"
SCOPE = named_scope(SCOPE_NAME)
LOCK_WAIT_S = 60

Place = tuple[RequestId, int]
Contents = dict[Place, Record]


def _portable(record: Record) -> Record:
    """An export names its upstream, and serves as a cassette all the same."""
    if isinstance(record, EntryRecord):
        return record._replace(entry=with_context(record.entry, portable(context_of(record.entry))))
    if isinstance(record.asked, Entry):
        return ReplyRecord(
            with_context(record.asked, portable(context_of(record.asked))), record.turn, record.response
        )
    return record


def load(path: Path) -> Contents:
    if not path.exists():
        return {}
    if not path.is_file():
        raise UsageError(f"{path} is not a file, so it cannot be a cassette")
    with path.open("rb") as lines:
        records = [_portable(record) for _, record in read_records(lines, str(path), SCOPE)]
    return {place_of(record): record for record in records}


def check_writable(path: Path) -> None:
    """Better to learn it before the answers are paid for."""
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write to {folder}, so a recording would be lost; to replay, add --offline")


def update(path: Path, written: Contents, removed: set[Place]) -> None:
    """Apply one run's changes to the file as it is now, which another run may have changed."""
    path = path.resolve()
    lock = path.with_name(f".{path.name}.lock")
    try:
        # This kind of lock removes its file, which would otherwise end up in the user's repository.
        with SoftFileLock(lock, timeout=LOCK_WAIT_S):
            contents = {
                place: record for place, record in load(path).items() if place not in removed
            } | written
            mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
            with replacing(path, mode) as partial, partial.open("wb") as file:
                file.write(HEADER)
                file.writelines(line_of(contents[place]) for place in sorted(contents))
    except Timeout:
        raise UsageError(
            f"{path} has been locked for {LOCK_WAIT_S} s; if no run is writing, delete {lock}"
        ) from None
