import asyncio
import contextlib
import gc
import os
import sys

import pytest

from proxy import limits
from proxy.server.sockets import allow_many_connections
from tests.client import until
from tests.faults.rig import Rig, server_process, session_for, sized
from tests.faults.wire import RawUpstream

# The rig reads /proc, and sets limits on another process.
collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
async def upstream():
    allow_many_connections()
    async with RawUpstream().serving() as upstream:
        yield upstream


@pytest.fixture
async def start_server(upstream, store_path):
    """Starts `runic serve` under a cap on memory. Keywords replace its limits."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda **limits: stack.enter_async_context(server_process(store_path, upstream.url, **limits))


class InProcess(Rig):
    """Here its tasks and its count of buffered bytes can be seen too."""

    def __init__(self, client, session):
        super().__init__(client.origin, session, os.getpid())
        self._load = client.service.admission
        self._idle_tasks = asyncio.all_tasks()

    async def settled(self):
        await super().settled()
        await until(lambda: asyncio.all_tasks() - {asyncio.current_task()} <= self._idle_tasks)
        assert (self._load.requests, self._load.calls, self._load.buffered_bytes) == (0, 0, 0)


@pytest.fixture(params=sized(["in-process"], ["in-process", "process"]))
async def start_rig(request, start_proxy, start_server, monkeypatch, caplog):
    """Starts a proxy with the given limits: in this process, and in the soak in one of its own too."""
    async with contextlib.AsyncExitStack() as stack:

        async def in_process(**changed):
            for name, value in changed.items():
                monkeypatch.setattr(limits, name, value)
            client = await start_proxy()
            return InProcess(client, await stack.enter_async_context(session_for(client.origin)))

        yield in_process if request.param == "in-process" else start_server
    gc.collect(1)  # A task's unseen exception is logged when the task is freed.
    errors = [record.exc_info[1] for record in caplog.get_records("call") + caplog.records if record.exc_info]
    assert not [error for error in errors if type(error).__module__ != "aiohttp.http_exceptions"]


@pytest.fixture
async def rig(start_rig):
    return await start_rig()
