"""One replica's hits a second on PostgreSQL, beside SQLite's."""

from importlib.util import find_spec
from pathlib import Path

from benchmarks.postgres_server import NoPostgresError, PostgresError, postgres_cluster
from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import AbsentError, BenchError
from benchmarks.throughput.rounds import race_servers, rate_rows
from benchmarks.throughput.rows import Row, Target
from benchmarks.throughput.servers import runic
from benchmarks.throughput.traffic import Shape
from storage.sql.database import Database
from storage.sqlite.database import SqliteDatabase

POSTGRES, SQLITE = "PostgreSQL", "SQLite"
TARGETS = {SQLITE: Target("at least", 0.6)}
_SYNCHRONOUS = ("OFF", "NORMAL", "FULL", "EXTRA")


async def _writer_says(database: Database, *queries: str) -> list[str]:
    """Asked on the store's own writing connection, since these settings can differ by connection."""
    try:
        return [str((await database.write((query, ())))[0][0][0]) for query in queries]
    finally:
        await database.close()


async def _durability(bench: Bench, url: str, file: Path) -> str:
    from storage.postgres.database import PostgresDatabase  # It needs asyncpg, which may be absent.

    shown = (f"SHOW {name}" for name in ("server_version", "fsync", "synchronous_commit"))
    version, fsync, commit = await _writer_says(await PostgresDatabase.open(url), *shown)
    mode, level = await _writer_says(
        await SqliteDatabase.open(file), "PRAGMA journal_mode", "PRAGMA synchronous"
    )
    bench.versions[POSTGRES] = version.split()[0]
    return (
        f"{POSTGRES} has fsync={fsync}, synchronous_commit={commit}; "
        f"{SQLITE} has journal_mode={mode}, synchronous={_SYNCHRONOUS[int(level)]}"
    )


async def measure(bench: Bench) -> list[Row]:
    if find_spec("asyncpg") is None:
        raise AbsentError("asyncpg is not installed")
    try:
        # Its processes inherit this one's core.
        with postgres_cluster() as cluster, scratch() as folder:
            async with (
                runic(bench, folder / "runic.db", name=SQLITE) as on_sqlite,
                runic(bench, cluster.url, name=POSTGRES) as on_postgres,
            ):
                load = await checked.warm(bench, Shape(), on_sqlite, on_postgres)
                rates = await race_servers(
                    bench, [on_sqlite, on_postgres], lambda server: checked.hits(bench, server, load)
                )
            durability = await _durability(bench, cluster.url, folder / "runic.db")
    except PostgresError as error:
        raise (AbsentError if isinstance(error, NoPostgresError) else BenchError)(str(error)) from error
    where = "on the load's core" if bench.cores else "on the same machine"
    bench.notes.append(f"{POSTGRES}'s processes ran {where}. {durability}.")
    return rate_rows(f"Hits on {POSTGRES}", rates, TARGETS, POSTGRES)
