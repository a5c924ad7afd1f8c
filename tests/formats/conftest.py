import pytest

from tests.postgres_server import cluster, postgres_url  # noqa: F401
from tests.storage.conftest import sql_address, store  # noqa: F401


@pytest.fixture
def address(sql_address):  # noqa: F811
    return sql_address
