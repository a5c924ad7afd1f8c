"""A store behind PgBouncer."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import asyncpg
import pytest

from benchmarks.ports import free_port
from storage.backup import back_up
from storage.interfaces import StoreError
from storage.location import Location
from storage.postgres.pool import Pool
from storage.postgres.url import Url
from storage.records import Filter
from tests.client import until
from tests.records import entry, hit, miss

LEFT_BEHIND = """
    SELECT name, setting FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    AND name NOT IN ('client_encoding', 'application_name')
    UNION ALL SELECT name, statement FROM pg_prepared_statements"""


@pytest.fixture
def pooler(cluster, url):
    """Starts one in a mode, with some connections to the server, and gives the URL through it."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("PgBouncer is not installed (on Debian: apt-get install pgbouncer)")

    async def start(mode, size):
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        (folder / "users").write_text(f'"runic" "{cluster.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            f"pool_mode = {mode}\ndefault_pool_size = {size}\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(folder, user)
        process = stack.enter_context(subprocess.Popen([program, "-q", "ini"], cwd=folder, user=user))
        stack.callback(process.kill)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await until(listens)
        return url.replace(f":{cluster.port}/", f":{port}/")

    with contextlib.ExitStack() as stack:
        yield start


async def use(store, name):
    for n in range(5):
        paid = miss((name, n), intent="a\0b")
        assert await store.claims.take([paid.id], name.encode(), 6000) == {}
        await store.append([paid], [entry(paid)])
        await store.append([hit(paid)])
        assert [found.labels for found in await store.get([entry(paid).key])] == [paid.labels]
        assert await store.ledger.page(Filter(intent="a\0b"), limit=3)
        await store.tidy()


@pytest.mark.parametrize(("mode", "size"), [("transaction", 1), ("transaction", 3), ("session", 20)])
async def test_replicas_work_and_leave_nothing_to_other_clients(open_store, pooler, mode, size):
    url = await pooler(mode, size)
    first, second = await asyncio.gather(open_store(url), open_store(url))
    await asyncio.gather(use(first, "a"), use(second, "b"), use(first, "c"))
    assert (await first.ledger.totals(Filter()))[None].hits == 15
    assert await first.entries.delete(Filter()) == 15
    await first._database.vacuum()
    assert await second.audit() == []
    assert await first._database.lookup("SHOW enable_seqscan") == [("off",)]

    with contextlib.ExitStack() as others:
        for _ in range(min(size, 3)):  # Each holds another of the server's connections.
            other = await asyncpg.connect(url, statement_cache_size=0)
            others.callback(other.terminate)
            await other.execute("BEGIN")
            assert await other.fetch(LEFT_BEHIND) == []


async def test_a_pooler_that_lends_by_the_statement_is_refused(store, open_store, pooler):
    with pytest.raises(StoreError, match="statement pooling"):
        await open_store(await pooler("statement", 2))


async def test_a_backup_needs_a_connection_of_its_own(store, pooler, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(cluster.programs), prepend=os.pathsep)
    with pytest.raises(StoreError, match="transaction pooler"):
        await back_up(Location.parse(await pooler("transaction", 3)), tmp_path / "runic.dump")
    await back_up(Location.parse(await pooler("session", 3)), tmp_path / "runic.dump")
    assert (tmp_path / "runic.dump").stat().st_size


@pytest.mark.parametrize("mode", ["transaction", "session"])
@pytest.mark.parametrize("query", ["schema=cache", "search_path=cache", "options=-c%20search_path%3Dcache"])
async def test_a_schema_is_used_behind_a_pooler(open_store, pooler, admin, mode, query):
    await admin.execute("CREATE TABLE events (note text)")
    url = f"{await pooler(mode, 1 if mode == 'transaction' else 20)}?{query}"
    with pytest.raises(StoreError, match="CREATE SCHEMA"):
        await open_store(url)
    await admin.execute("CREATE SCHEMA cache")
    await use(store := await open_store(url), "a")
    await store._database.vacuum()
    assert await store.audit() == [] and await store._database.size() > 0
    assert await admin.fetchval("SELECT COUNT(*) FROM cache.events") == 10
    assert await admin.fetchval("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'") == 1
    with contextlib.closing(Pool(Url.parse(url.partition("?")[0]), 1, {"application_name": "x"})) as others:
        assert await others.run(lambda other: other.fetchval("SELECT current_schema()"), 9) == "public"
