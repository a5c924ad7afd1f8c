"""Tells a store that is busy from one that cannot be written."""

import contextlib
import time
from collections.abc import Iterator

SIGN_S = 0.15
"""How long a sign of work lasts, so that whoever looks ten times a second sees it."""


class Progress:
    """The writes of one process, and until when the last sign of work vouches for them."""

    def __init__(self) -> None:
        self._writes = 0
        self._until = 0.0

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1

    def note(self, work_s: float = SIGN_S) -> None:
        """A sign of work, which may take this long. Any thread may give one."""
        self._until = max(self._until, time.monotonic() + work_s)

    @contextlib.contextmanager
    def working(self, at_most_s: float) -> Iterator[None]:
        """Work that counts as a sign only if it succeeds or is still under way."""
        before = self._until
        self.note(at_most_s)
        try:
            yield
        except BaseException:
            self._until = before
            raise
        self._until = time.monotonic() + SIGN_S

    @property
    def busy(self) -> bool:
        return self._writes > 0 and time.monotonic() < self._until
