"""Sorts more than fits in memory."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO, Any


class Spool:
    """Items in a temporary file. Only their order is held in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._index: list[tuple[Any, int, int]] = []

    def __len__(self) -> int:
        return len(self._index)

    def add(self, order: Any, item: bytes) -> None:
        self._index.append((order, self._file.tell(), self._file.write(item)))

    def in_order(self) -> Iterator[bytes]:
        self._index.sort()
        for _, offset, length in self._index:
            self._file.seek(offset)
            yield self._file.read(length)


@contextlib.contextmanager
def spooling() -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:
        yield Spool(file)
