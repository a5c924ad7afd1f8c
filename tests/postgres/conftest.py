import contextlib

import asyncpg
import pytest

from storage.location import Location, opened
from tests.postgres.relay import Relay
from tests.postgres_server import cluster, postgres_url  # noqa: F401


@pytest.fixture
def url(postgres_url):  # noqa: F811
    return postgres_url


@pytest.fixture
async def open_store():
    async with contextlib.AsyncExitStack() as stack:
        yield lambda address: stack.enter_async_context(opened(Location.parse(str(address))))


@pytest.fixture
async def store(open_store, url):
    return await open_store(url)


@pytest.fixture
async def admin(url):
    """A plain connection to the test's database."""
    connection = await asyncpg.connect(url)
    yield connection
    connection.terminate()


@pytest.fixture
async def relay(url):
    async with Relay(url).serving() as relay:
        yield relay
