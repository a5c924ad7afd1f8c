from tests.storage.conftest import address, cluster, postgres_url, store  # noqa: F401
