"""Counts the work under way in one process, and refuses more with a 429 when that is too much."""

import asyncio
import contextlib
from collections.abc import Iterator

from proxy import limits
from proxy.errors import RefusalError


class Admission:
    """The requests, calls and bytes that one process holds."""

    def __init__(self) -> None:
        self.requests = 0
        self.calls = 0
        """Upstream calls. One may serve many requests, or outlive them all."""
        self.buffered_bytes = 0
        self.draining = False
        self.unpacking = asyncio.Lock()
        """One body at a time, so that each is counted before the next is unpacked."""

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Count so many bytes for as long as the block lasts."""
        self.buffered_bytes += size
        try:
            yield
        finally:
            self.buffered_bytes -= size

    def is_crowded(self) -> bool:
        """Say whether so much is held that nothing more should be, if it can be helped."""
        return self.buffered_bytes > limits.MAX_BUFFERED_BYTES // 8

    def check_bytes(self) -> None:
        if self.buffered_bytes > limits.MAX_BUFFERED_BYTES:
            raise _busy_error(f"{limits.MAX_BUFFERED_BYTES // limits.MIB} MiB of requests and answers")

    def check_room_for_call(self) -> None:
        self.check_bytes()
        if self.calls >= limits.MAX_CALLS:
            raise _busy_error(f"{limits.MAX_CALLS} upstream calls")


def _busy_error(what: str) -> RefusalError:
    return RefusalError(
        429, f"Runic has {what} under way, which is its limit. Retry shortly.", headers={"Retry-After": "1"}
    )
