"""runic serve --workers"""

import asyncio
import contextlib
import subprocess
import sys

import psutil
import pytest

from benchmarks.launch import launched
from tests import answers
from tests.admin.test_metrics import scrape, total
from tests.client import connected, runic, until


def workers_of(running):
    children = psutil.Process(running.process.pid).children()
    return [child for child in children if alive(child) and "--multiprocessing-fork" in child.cmdline()]


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def callers_of(worker, running):
    port = int(running.origin.rpartition(":")[2])
    return sum(bool(c.raddr) and c.laddr.port == port for c in worker.net_connections())


async def counted(proxy, requests):
    """Each worker adds its figures a moment after its answers."""
    return total(await scrape(proxy), "requests_total") == requests


@pytest.fixture
async def running(upstream, store_path, tmp_path):
    flags = ("--workers", "2", "--store", str(store_path), "--upstream", upstream.url)
    async with launched(*flags, env={"TMPDIR": str(tmp_path)}) as running:
        yield running
    assert "Traceback" not in "".join(running.log)


async def test_overlapping_requests_make_one_call_and_metrics_cover_every_worker(running, upstream):
    upstream.reply(answers.chat(), after=(go_on := asyncio.Event()))
    workers = workers_of(running)
    async with connected(running.origin) as proxy:
        burst = asyncio.gather(*(proxy.ask() for _ in range(50)))
        await upstream.called()
        await until(lambda: sum(callers_of(worker, running) for worker in workers) == 50)
        assert [callers_of(worker, running) > 0 for worker in workers] == [True, True]
        go_on.set()
        assert {reply.body for reply in await burst} == {answers.chat()}
        summary = await proxy.summary()
        assert (len(upstream.calls), summary["misses"], summary["hits"]) == (1, 1, 49)
        await until(lambda: counted(proxy, 50))
    running.process.terminate()
    assert (await running.process.wait(), any(map(alive, workers))) == (0, False)


async def test_a_dead_worker_is_replaced_and_its_figures_stay(running):
    async with connected(running.origin) as proxy:
        await asyncio.gather(*(proxy.ask() for _ in range(20)))
        await until(lambda: counted(proxy, 20))
    dead, survivor = workers_of(running)
    dead.kill()
    await until(lambda: not alive(dead))
    async with connected(running.origin) as proxy:
        assert {reply.cache for reply in await asyncio.gather(*(proxy.ask() for _ in range(20)))} == {"hit"}
        await until(lambda: counted(proxy, 40))
    assert len({dead, survivor, *workers_of(running)}) == 3
    assert f"replacing worker {dead.pid}" in "".join(running.log)


async def test_workers_stop_when_the_parent_is_killed(running):
    workers = workers_of(running)
    assert len(workers) == 2
    running.process.kill()
    try:
        await until(lambda: not any(map(alive, workers)))
    finally:
        for worker in filter(alive, workers):
            worker.kill()


async def test_workers_cannot_share_memory(upstream):
    ran = await runic("serve", "--port", 0, "--upstream", upstream.url, "--workers", 2, "--store", "memory")
    (line,) = ran.err.splitlines()
    assert (ran.status > 0, "one process" in line) == (True, True)


STOPPED_TWICE = """
from signal import SIGTERM, raise_signal
from proxy.server import loop, serving, sockets
from proxy.settings import Settings
from storage.location import Location

(listener,) = sockets.listen("127.0.0.1", 0)
loop.run(serving.serve(Settings(store=Location.parse("memory")), listener, lambda: raise_signal(SIGTERM)))
raise_signal(SIGTERM)
"""


def test_a_signal_that_comes_again_after_the_loop_has_closed_is_harmless():
    ran = subprocess.run([sys.executable, "-P", "-c", STOPPED_TWICE], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
