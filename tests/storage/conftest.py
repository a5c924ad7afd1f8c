import pytest

from storage.location import Location, opened


@pytest.fixture(params=["memory", "sqlite"])
async def store(request, tmp_path):
    address = {"memory": "memory", "sqlite": str(tmp_path / "runic.db")}[request.param]
    async with opened(Location.parse(address)) as store:
        yield store
        assert await store.audit() == []
