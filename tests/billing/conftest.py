import pytest

from proxy.billing import settler
from tests.billing.invoice import BillingUpstream
from tests.postgres_server import cluster, postgres_url  # noqa: F401


@pytest.fixture
async def upstream():
    async with BillingUpstream().serving() as upstream:
        yield upstream


@pytest.fixture
def hurried(monkeypatch):
    """A proxy in this process asks for costs without its usual pauses."""
    monkeypatch.setattr(settler, "FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(settler, "LONGEST_PAUSE_S", 0.04)
