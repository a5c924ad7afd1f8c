"""Finds the lines that give different answers to one request, as a merge that kept both sides leaves them."""

from collections.abc import Iterator

from proxy.cassette.records import EntryRecord, Record, asked_in, name_of, place_of
from proxy.dialects import vectors
from proxy.relay.inputs import VECTOR

LISTED = 10


def _answer(record: Record) -> object:
    """A vector is the same whichever batch it came in."""
    if not isinstance(record, EntryRecord):
        return record.response
    entry = record.entry
    return vectors.put_together({}, [entry.body]) if entry.form == VECTOR else entry.body


class Rivals:
    """Keeps hashes alone, so that a file of any size can pass through."""

    def __init__(self) -> None:
        self._lines: dict[int, list[tuple[int, int]]] = {}
        self._disputed: dict[int, str] = {}

    def note(self, number: int, record: Record) -> None:
        place, answer = hash(place_of(record)), hash(_answer(record))
        lines = self._lines.setdefault(place, [])
        lines.append((number, answer))
        if answer != lines[0][1]:
            self._disputed[place] = name_of(asked_in(record))

    def warnings(self, file: str, outcome: str) -> Iterator[str]:
        for place, request in list(self._disputed.items())[:LISTED]:
            *earlier, last = (str(number) for number, _ in self._lines[place])
            yield (
                f"warning: {file}, lines {', '.join(earlier)} and {last}: different answers to one request "
                f"({request}). {outcome}"
            )
        if len(self._disputed) > LISTED:
            yield f"warning: {file} has {len(self._disputed) - LISTED:,} more such requests."
