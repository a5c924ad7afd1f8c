import pytest

from storage.location import Location, opened
from tests.postgres_server import cluster, postgres_url  # noqa: F401


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def address(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return {"memory": "memory", "sqlite": str(tmp_path / "runic.db")}[request.param]


@pytest.fixture
async def store(address):
    async with opened(Location.parse(address)) as store:
        yield store
        assert await store.audit() == []


@pytest.fixture(params=["sqlite", "postgres"])
def sql_address(request, tmp_path):
    return (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "runic.db")
    )
