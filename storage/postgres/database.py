"""PostgreSQL behind the portable SQL: separate connections for writes, look-ups and reports."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count, groupby, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import asyncpg

from storage.interfaces import StoreError, StoreFullError
from storage.postgres import schema
from storage.postgres.connection import Connection, escape_nul
from storage.postgres.copying import copy_to_sqlite
from storage.postgres.pool import FAILURES, Pool, to_store_error
from storage.postgres.url import Url
from storage.sql.database import IN_ORDER, SIGN_S, Row, Statement, WriteProgress, placeholders
from storage.sql.event_rows import EVENT_COLUMNS

LOOKUP_CONNECTIONS = 2
REPORT_CONNECTIONS = 3

ANSWER_S = 5.0
"""How long a server may take over a statement that is no work."""
LOOKUP_S = 30.0
WRITE_S = 30.0
REPORT_S = 3600.0
LOCK_WAIT_S = 3.0
LOCK_HOLD_S = 10.0
"""How long a writer may keep the others waiting before it is taken for frozen."""
WATCH_S = 0.5
SMALL_WRITE_BYTES = 64 * 2**10
SLOWEST_BYTES_PER_S = 4 * 2**20

_APPEND = "SELECT append_events"
_CHANGES = ("INSERT", "UPDATE", "DELETE")
_NEVER_SHRINK = {"events", "labels", "runic_format"}
_GENERATION_ID = EVENT_COLUMNS.index("generation_id")
_BYTES = "SELECT SUM(pg_total_relation_size(name::regclass)) FROM unnest(?::text[]) name"
_LOCK_HOLDER = """
    FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.database = a.datid AND a.datname = current_database() AND relation = 'runic_format'::regclass
    AND mode = 'ExclusiveLock' AND granted AND application_name = 'runic writer'"""
# The server's own timer for idle transactions does not run for a client that froze within a batch.
_EVICT_FROZEN_WRITER = f"""
    SELECT pg_terminate_backend(pid) {_LOCK_HOLDER} AND usename = current_user
    AND wait_event_type = 'Client' AND clock_timestamp() - xact_start > make_interval(secs => $1)"""
_WRITER_AT_WORK = f"""
    SELECT 1 {_LOCK_HOLDER} AND (COALESCE(wait_event_type, '') NOT IN ('Client', 'Lock', 'IPC')
    OR clock_timestamp() - state_change < make_interval(secs => ?))"""


def _settings(job: str, timeout_s: float, **more: str) -> dict[str, str]:
    return {
        "application_name": f"runic {job}",
        "default_transaction_isolation": "read committed",
        "statement_timeout": f"{timeout_s}s",
        "lock_timeout": f"{LOCK_WAIT_S}s",
        "idle_in_transaction_session_timeout": f"{LOCK_HOLD_S}s",
        "tcp_keepalives_idle": "60",
        # Compiling a query, or starting workers for it, takes longer than ours run. Not `jit` itself:
        # asyncpg sets that for the session to what it finds, which would outlast a pooled transaction.
        "jit_above_cost": "-1",
        "max_parallel_workers_per_gather": "0",
        # A plan made while a table was small, or before it had statistics, must hold when it is large.
        "enable_seqscan": "off",
    } | more


@lru_cache(maxsize=512)
def number_placeholders(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


async def _run(connection: Connection, statements: Sequence[Statement]) -> list[Sequence[Row]]:
    """Run statements. Neighbours that differ only in their arguments, and return nothing, share a trip."""
    results: list[Sequence[Row]] = []
    for portable, run in groupby(statements, itemgetter(0)):
        sql, batch = number_placeholders(portable), [args for _, args in run]
        if len(batch) > 1 and sql.lstrip().startswith(_CHANGES) and "RETURNING" not in sql:
            await connection.executemany(sql, batch)
            results += [()] * len(batch)
        else:
            results += [[tuple(row) for row in await connection.fetch(sql, *args)] for args in batch]
    return results


async def _begin(connection: Connection, sql: str, timeout_s: float) -> None:
    """Start a transaction under a short timeout, to find a silent server before the job's own is up."""
    async with asyncio.timeout(timeout_s):
        await connection.execute(sql)


def _size(statements: Sequence[Statement]) -> int:
    return sum(len(arg) for _, args in statements for arg in args if isinstance(arg, bytes))


async def _transact(
    connection: Connection, statements: Sequence[Statement], progress: WriteProgress
) -> list[Sequence[Row]]:
    try:
        if len(statements) == 1 and statements[0][0].startswith(_APPEND):
            return await _run(connection, statements)  # It takes the lock itself, and is safe to repeat.
        await _begin(connection, connection.begin() + schema.WRITE_LOCK, LOCK_WAIT_S + ANSWER_S)
    except asyncpg.LockNotAvailableError:
        with contextlib.suppress(asyncpg.PostgresError):
            await connection.execute("ROLLBACK")
            await connection.fetch(_EVICT_FROZEN_WRITER, LOCK_HOLD_S)
        raise
    with progress.working(SIGN_S + _size(statements) / SLOWEST_BYTES_PER_S):
        results = await _run(connection, statements)
    try:
        await connection.execute("COMMIT")
    except FAILURES as error:  # It may have committed, so the pool must not run it again.
        raise to_store_error(error) from error
    return results


class PostgresDatabase:
    now_ms = "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)"
    rows_per_insert = 1

    def __init__(self, url: Url) -> None:
        generic = {"plan_cache_mode": "force_generic_plan"}
        custom = {"plan_cache_mode": "force_custom_plan"}
        by_key = generic | dict.fromkeys(("enable_hashjoin", "enable_mergejoin", "enable_material"), "off")
        self._writer = Pool(url, 1, _settings("writer", WRITE_S, **generic))
        self._lookups = Pool(url, LOOKUP_CONNECTIONS, _settings("lookups", LOOKUP_S, **by_key))
        self._reports = Pool(url, REPORT_CONNECTIONS, _settings("reports", REPORT_S, **custom))
        self._progress = WriteProgress()

    @classmethod
    async def open(cls, url: str, *, read_only: bool = False) -> "PostgresDatabase":
        """Connect. Unless the store is only to be read, create or upgrade it, and close it to other roles."""
        database = cls(Url.parse(url))
        if read_only:
            database._writer.close()
        else:
            await database._writer.run(schema.migrate, REPORT_S)
        return database

    async def read_format(self) -> int:
        return await self._reports.run(schema.format_of, LOOKUP_S)

    async def copy_to_sqlite(self, file: Path) -> None:
        await self._reports.run(lambda connection: copy_to_sqlite(connection, file), REPORT_S)

    async def lookup(self, sql: str, args: Sequence[Any] = ()) -> Sequence[Row]:
        (rows,) = await self._lookups.run(lambda connection: _run(connection, [(sql, args)]), LOOKUP_S)
        return rows

    async def read(self, *statements: Statement) -> list[Sequence[Row]]:
        in_order = any(IN_ORDER in sql for sql, _ in statements)
        more = "SET LOCAL enable_sort = off; SET LOCAL enable_material = off" if in_order else ""

        async def report(connection: Connection) -> list[Sequence[Row]]:
            await _begin(connection, connection.begin("REPEATABLE READ READ ONLY") + more, ANSWER_S)
            results = await _run(connection, statements)
            await connection.execute("COMMIT")
            return results

        return await self._reports.run(report, REPORT_S)

    async def write(self, *statements: Statement, flush: bool = True) -> list[Sequence[Row]]:
        """Commit. The server flushes every commit, so `flush` changes nothing."""
        watching = asyncio.create_task(self._note_progress())
        try:
            with self._progress.writing():
                return await self._writer.run(
                    lambda connection: _transact(connection, statements, self._progress), WRITE_S
                )
        except StoreFullError:
            if _size(statements) > SMALL_WRITE_BYTES:  # Its dead rows hold the room that was left.
                with contextlib.suppress(StoreError):
                    await self._vacuum("SKIP_LOCKED")
            raise
        finally:
            watching.cancel()

    erase = write

    async def _note_progress(self) -> None:
        """Ask the server about a write that is late: a replica may be ahead of it, or the disk slow."""
        while True:
            await asyncio.sleep(WATCH_S)
            with contextlib.suppress(StoreError):
                if await self.lookup(_WRITER_AT_WORK, (WATCH_S,)):
                    self._progress.note()

    def busy(self) -> bool:
        return self._progress.busy

    def insert_events(self, rows: Sequence[Row]) -> list[Statement]:
        if not rows:
            return []
        first_of_each: dict[bytes, Row] = {}
        for row in rows:
            first_of_each.setdefault(row[0], row)
        columns: list[Sequence[Any]] = list(zip_longest(*first_of_each.values()))
        if len(columns) > _GENERATION_ID:  # The codec for text does not reach into arrays.
            columns[_GENERATION_ID] = [id_ and escape_nul(id_) for id_ in columns[_GENERATION_ID]]
        return [(f"{_APPEND}({placeholders(len(columns))})", columns)]

    async def scrub(self) -> None:
        """Do nothing: no client can erase a row's bytes, which stay until others overwrite them."""

    async def vacuum(self) -> None:
        """Rewrite every table that can shrink, which leaves out the ledger's."""
        await self._vacuum("FULL, ANALYZE")

    async def _vacuum(self, options: str) -> None:
        async def clean(connection: Connection) -> None:
            for table in sorted(await schema.own_tables(connection) - _NEVER_SHRINK):
                # It runs outside of any transaction, so behind a pooler our search path does not apply.
                await connection.execute(f"VACUUM ({options}) {connection.quoted_schema}.{table}")

        await self._reports.run(clean, REPORT_S)

    async def size(self) -> int:
        tables = await self._reports.run(schema.own_tables, LOOKUP_S)
        (rows,) = await self.read((_BYTES, [list(tables)]))
        return int(rows[0][0])

    async def faults(self) -> list[str]:
        guards = await self._reports.run(schema.missing_guards, LOOKUP_S)
        return [f"the guard {name} was removed or altered" for name in guards]

    async def close(self) -> None:
        for pool in (self._reports, self._lookups, self._writer):
            pool.close()
