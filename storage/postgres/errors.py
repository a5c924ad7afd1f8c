"""Turns asyncpg's errors into StoreErrors, in one line that shows no password and no record."""

import os
import ssl

import asyncpg

from storage.interfaces import RecordRefusedError, StoreError, StoreFullError

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, UnicodeError)

_BAD_RECORD = (
    asyncpg.DataError,
    asyncpg.CheckViolationError,
    asyncpg.NotNullViolationError,
    asyncpg.ProgramLimitExceededError,
    UnicodeError,
)


def describe_error(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "PostgreSQL does not answer"
    if isinstance(error, OSError):
        # asyncio words every failure to connect alike, whatever its cause.
        has_code = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
        cause = os.strerror(error.errno or 0) if has_code else error.strerror or error
        return f"cannot reach PostgreSQL: {cause}"
    if isinstance(error, asyncpg.LockNotAvailableError):
        return "another connection to PostgreSQL holds a lock for too long"
    if isinstance(error, asyncpg.DataError) and error.__cause__:  # The driver's own, which quotes the value.
        return f"a value does not fit its column ({type(error.__cause__).__name__})"
    return str(error).partition("\n")[0] or type(error).__name__  # Further lines quote the row.


def to_store_error(error: BaseException) -> StoreError:
    if isinstance(error, asyncpg.DiskFullError):
        return StoreFullError(describe_error(error))
    return (RecordRefusedError if isinstance(error, _BAD_RECORD) else StoreError)(describe_error(error))
