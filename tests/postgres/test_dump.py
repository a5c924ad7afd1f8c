"""What a backup of a shared database holds."""

import os
import signal
import subprocess

import asyncpg
import psutil
import pytest

from storage.backup import back_up
from storage.interfaces import StoreError
from storage.location import Location
from storage.postgres import schema
from tests.client import start_runic, until
from tests.records import entry, miss

OTHERS = """
    CREATE SCHEMA "Shop.*"; CREATE TABLE "Shop.*".events AS SELECT 'theirs' AS secret;
    CREATE TABLE "their ""notes"" *" (id serial, secret text DEFAULT 'theirs');
    CREATE VIEW theirs AS SELECT 1; CREATE SEQUENCE theirs_too; CREATE PUBLICATION theirs;
    CREATE FUNCTION "Shop.*".theirs() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
    CREATE EVENT TRIGGER theirs ON sql_drop EXECUTE FUNCTION "Shop.*".theirs();
    SELECT lo_from_bytea(0, 'theirs')"""


@pytest.fixture
def archive(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("PATH", str(cluster.programs), prepend=os.pathsep)
    return tmp_path / "runic.dump"


@pytest.mark.parametrize("home", ["public", "runic"])
async def test_it_holds_nothing_of_other_programs(open_store, url, admin, cluster, archive, home):
    await admin.execute(f"CREATE SCHEMA IF NOT EXISTS {home}; SET search_path = {home}")
    in_home = f"?options=-csearch_path%3D{home}"
    store, paid = await open_store(url + in_home), miss()
    await store.append([paid], [entry(paid)])
    await admin.execute(OTHERS)
    await back_up(Location.parse(url + in_home), archive)

    script = subprocess.run(["pg_restore", "-f-", archive], check=True, capture_output=True, text=True).stdout
    assert not any(word in script for word in ("their", "Shop", "lo_"))
    restored_url = cluster.new_database()
    subprocess.run(["pg_restore", "--single-transaction", "--dbname", restored_url, archive], check=True)
    restored = await open_store(restored_url + in_home)
    assert await restored.get([entry(paid).key]) == await store.get([entry(paid).key])
    assert await restored.audit() == []


async def test_it_upgrades_nothing(store, url, admin, archive, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE later ()"])
    await back_up(Location.parse(url), archive)
    assert await admin.fetchval("SELECT version FROM runic_format") == len(schema.MIGRATIONS) - 1


async def test_an_empty_database_is_refused_and_stays_empty(url, admin, archive):
    with pytest.raises(StoreError, match="no Runic store"):
        await back_up(Location.parse(url), archive)
    with pytest.raises(asyncpg.UndefinedTableError):
        await admin.fetch("SELECT FROM runic_format")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_backup_leaves_no_file_and_no_child(
    store, url, admin, cluster, tmp_path, number
):
    await admin.execute("BEGIN; LOCK TABLE entries")  # pg_dump waits for it.
    path = f"{cluster.programs}{os.pathsep}{os.environ['PATH']}"
    process = await start_runic("backup", tmp_path / "runic.dump", "--store", url, env={"PATH": path})
    await until(lambda: any(child.name() == "pg_dump" for child in psutil.Process(process.pid).children()))
    (child,) = psutil.Process(process.pid).children()
    process.send_signal(number)
    assert b"Traceback" not in (await process.communicate())[1]
    assert process.returncode != 0 and not child.is_running() and list(tmp_path.iterdir()) == []
