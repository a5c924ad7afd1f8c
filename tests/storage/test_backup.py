"""A backup copies a store as it is."""

import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from storage.backup import back_up
from storage.interfaces import StoreError
from storage.location import Location
from storage.sqlite import schema
from tests.client import start_runic, until

FORMAT_1 = Path(__file__).parent.parent / "formats" / "store-1.sql"


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        marks = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        return marks, sorted(connection.iterdump())


@pytest.fixture
def old_store(store_path):
    with closing(sqlite3.connect(store_path)) as connection:
        connection.executescript(FORMAT_1.read_text("utf-8"))
    return store_path


async def test_an_older_store_and_its_copy_keep_their_format(old_store, tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ("CREATE TABLE later (a)",)])
    before, copy = old_store.read_bytes(), tmp_path / "copy.db"
    await back_up(Location.parse(str(old_store)), copy)
    assert old_store.read_bytes() == before
    assert contents(copy) == contents(old_store)
    assert contents(copy)[0] == (schema.APPLICATION_ID, 1)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [("PRAGMA user_version = 99", "format 99"), ("PRAGMA application_id = 7", "not a Runic store")],
)
async def test_a_newer_or_foreign_file_is_refused(old_store, tmp_path, change, complaint):
    with closing(sqlite3.connect(old_store)) as connection:
        connection.execute(change)
    with pytest.raises(StoreError, match=complaint):
        await back_up(Location.parse(str(old_store)), tmp_path / "copy.db")


async def test_a_missing_store_is_not_made(store_path, tmp_path):
    with pytest.raises(StoreError, match="no such file"):
        await back_up(Location.parse(str(store_path)), tmp_path / "copy.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
async def test_an_interrupted_backup_leaves_no_partial_copy(old_store, tmp_path, number):
    with closing(sqlite3.connect(old_store)) as connection:
        connection.executescript(
            """CREATE TABLE ballast (a UNIQUE); PRAGMA synchronous = OFF;
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1e6)
            INSERT INTO ballast SELECT i FROM n"""
        )
    (folder := tmp_path / "copies").mkdir()
    process = await start_runic("backup", folder / "copy.db", "--store", old_store)
    await until(lambda: any(folder.glob("*/partial-journal")) or process.returncode is not None)
    process.send_signal(number)
    assert b"Traceback" not in (await process.communicate())[1]
    assert process.returncode != 0 and list(folder.iterdir()) == []
