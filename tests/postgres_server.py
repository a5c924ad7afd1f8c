"""Fixtures for a real PostgreSQL. A conftest.py imports both."""

import contextlib

import pytest

from benchmarks.postgres_server import Cluster, NoPostgresError, postgres_cluster

_CLUSTER = pytest.StashKey[Cluster]()


@pytest.fixture
def cluster(pytestconfig):
    """One for the whole run. A session fixture would start another for each conftest.py that imports it."""
    if _CLUSTER not in pytestconfig.stash:
        stack = contextlib.ExitStack()
        pytestconfig.add_cleanup(stack.close)
        try:
            # Tests crash the server but not the machine, so what reached the kernel is safe.
            pytestconfig.stash[_CLUSTER] = stack.enter_context(postgres_cluster(fsync="off"))
        except NoPostgresError as error:
            pytest.skip(str(error))
    cluster = pytestconfig.stash[_CLUSTER]
    cluster.start()  # The last test may have left it stopped.
    return cluster


@pytest.fixture
def postgres_url(cluster):
    """Of an empty database."""
    return cluster.new_database()
