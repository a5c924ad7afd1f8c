"""Defines the errors that become an HTTP error reply, or a command's one-line failure."""

from collections.abc import Mapping


class RefusalError(Exception):
    """Becomes an error reply. The message names the cause and the cure."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        metadata: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message.encode(errors="backslashreplace").decode()  # It may quote any bytes.
        self.metadata = dict(metadata or {})
        self.headers = dict(headers or {})

    def with_headers(self, headers: Mapping[str, str]) -> "RefusalError":
        """A copy with more headers. The callers who share a call share its refusal, but not their headers."""
        return RefusalError(
            self.status, self.message, metadata=self.metadata, headers={**headers, **self.headers}
        )


class UsageError(Exception):
    """Ends a command with one line, and no traceback."""

    exit_status = 1
