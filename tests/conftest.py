import contextlib
import signal

import pytest

from proxy.server.serving import serving
from proxy.server.sockets import listen, origin_of
from proxy.server.wiring import Service
from proxy.settings import Settings
from storage.location import Location, opened
from tests.client import connected
from tests.upstream import FakeUpstream


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test may reach the user's own store, or leave loopback through their proxy settings."""
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("COLUMNS", "400")  # Tables are compared unfolded, whatever the terminal.
    home = str(tmp_path_factory.mktemp("home"))
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, home)


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "runic.db"


@pytest.fixture
async def upstream():
    async with FakeUpstream().serving() as upstream:
        yield upstream


@pytest.fixture
async def start_proxy(upstream, store_path):
    """Starts proxies in this process, on `store_path` unless told. Keywords are `Settings` fields.

    Each is a `Client` with its `service`. `host` changes only the rules: they all listen on loopback.
    """

    @contextlib.asynccontextmanager
    async def running(settings):
        (listener,) = listen("127.0.0.1", 0)
        async with opened(settings.store) as store:
            service = Service(settings, store)
            async with serving(service, listener) as hurry, connected(origin_of(listener)) as client:
                client.service = service
                yield client
                hurry.set()
            left = service.admission
            assert (left.requests, left.calls, left.buffered_bytes) == (0, 0, 0)

    async with contextlib.AsyncExitStack() as stack:

        async def start(store=store_path, **settings):
            settings = {"store": Location.parse(str(store)), "upstream": upstream.url} | settings
            return await stack.enter_async_context(running(Settings(**settings)))

        yield start


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy()


def pytest_configure():
    """A suite that a script starts with `&` ignores SIGINT, and so would the programs that it interrupts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped, which --no-skips forbids: {report.longrepr[2]}"
    return report
