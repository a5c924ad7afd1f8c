"""What reaches the disk before an answer ends, as the server's system calls show it."""

import asyncio
import itertools
import re
import shutil

import pytest

from benchmarks.launch import launched
from tests import answers
from tests.client import connected, question, until
from tests.faults.rig import locked
from tests.faults.wire import EVENTS, JSON, whole

CALL = re.compile(r"^\d+ +([\d.]+) (\w+)\(\d+<([^>]*)>?(.*)", re.MULTILINE)
LAST_CHUNK = r"}\r\n0\r\n\r\n"
FLUSHES = ("fsync", "fdatasync")


@pytest.fixture
async def traced(upstream, store_path, tmp_path):
    """A client of a server under strace. Its `calls()` gives (time, call, file, rest) in order of return."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    log, names = tmp_path / "trace", "trace=fsync,fdatasync,pwrite64,write,writev,sendto,sendmsg"
    # With -D the server stays our child. With -z a line is written whole, when its call has succeeded.
    strace = ("strace", "-Dfyz", "-ttt", "--seccomp-bpf", "-s", "9999", "-e", names, "-o", str(log))
    async with (
        launched("--store", str(store_path), "--upstream", upstream.url, prefix=strace) as running,
        connected(running.origin) as client,
    ):
        client.calls = lambda: [(float(at), *rest) for at, *rest in CALL.findall(log.read_text("latin-1"))]
        yield client


async def before_the_end(client, last_bytes, suffix):
    """Names the calls on a file, from the first that wrote the answer's id until its last bytes were sent."""

    def sends():
        return [
            n for n, (*_, file, rest) in enumerate(client.calls()) if "socket" in file and last_bytes in rest
        ]

    await until(sends)
    calls = [(name, rest) for _, name, file, rest in client.calls()[: sends()[0]] if file.endswith(suffix)]
    return [name for name, _ in itertools.dropwhile(lambda call: "gen-" not in call[1], calls)]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_miss_is_flushed_before_its_end_and_a_hit_within_a_second(traced, upstream, stream):
    body = b"".join(answers.chat_stream()) if stream else answers.chat()
    upstream.reply(whole(body, EVENTS if stream else JSON))
    miss = await traced.ask(question(stream=stream))
    write, *_, flush = await before_the_end(traced, "[DONE]" if stream else LAST_CHUNK, "-wal")
    assert (miss.cache, write) == ("miss", "pwrite64") and flush in FLUSHES

    await asyncio.sleep(2)  # Upkeep, which also commits, has then ended.
    before = len(traced.calls())
    assert (await traced.ask(question(stream=stream))).cache == "hit"

    def times(*names):
        return [at for at, name, file, _ in traced.calls()[before:] if name in names and "-wal" in file]

    await until(lambda: times(*FLUSHES))
    assert 0 < times(*FLUSHES)[0] - times("pwrite64")[0] < 1


async def test_in_an_outage_the_spill_file_is_flushed_before_the_end(traced, store_path):
    with locked(store_path):
        assert (await traced.ask()).cache == "miss"
        assert (await before_the_end(traced, LAST_CHUNK, ".spill"))[-2:] == ["write", "fsync"]
