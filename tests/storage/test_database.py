"""What the SQL stores ask of a database besides statements."""

import os

import pytest

from storage.records import Filter
from tests.records import entry, miss


@pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)
async def test_a_vacuum_gives_back_the_size_of_what_was_deleted(store):
    await store.append([paid := miss()], [entry(paid, body=os.urandom(3_000_000))])
    assert await store._database.size() > 3_000_000
    await store.entries.delete(Filter())
    await store._database.vacuum()
    assert 0 < await store._database.size() < 1_000_000


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
async def test_text_that_is_not_utf8_spoils_no_other_row(store):
    rows = await store._database.lookup("VALUES ('é'), (CAST(x'61ff' AS TEXT)), ('b')")
    assert rows == [("é",), ("a\ufffd",), ("b",)]
