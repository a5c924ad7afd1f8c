import sqlite3
from contextlib import closing
from pathlib import Path

import asyncpg
import pytest

from tests.postgres_server import cluster, postgres_url  # noqa: F401
from tests.storage.conftest import sql_address, store  # noqa: F401


@pytest.fixture
def restore(request, store_path):
    async def restored(name):
        script = (Path(__file__).parent / f"{name}.sql").read_text("utf-8")
        if name.startswith("store"):
            with closing(sqlite3.connect(store_path)) as connection:
                connection.executescript(script)
            return store_path
        connection = await asyncpg.connect(url := request.getfixturevalue("postgres_url"))
        await connection.execute(script)
        await connection.close()
        return url

    return restored


@pytest.fixture
def address(sql_address):  # noqa: F811
    return sql_address
