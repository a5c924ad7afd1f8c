"""A `runic run` whose command only waits, so that the test itself can make the run's requests."""

import asyncio
import contextlib
import contextvars
import json
import os
import sys
from unittest import mock

from proxy.cli.main import runic
from proxy.run import runner
from proxy.run.launcher import CommandResult
from proxy.server import loop
from proxy.server.serving import serving
from proxy.server.sockets import listen, origin_of
from proxy.upstreams import BUILT_IN
from tests.client import Ran, connected, start_runic

WAITING = (
    sys.executable,
    "-ISc",
    "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.exit(int(input()))",
)


@contextlib.asynccontextmanager
async def running(*flags, status=0, **options):
    """A `Client` with the command's `environment`, and afterwards the `status` and `err` of the run."""
    if "--upstream" in flags:  # No key may lead a test to a real vendor.
        mock = flags[flags.index("--upstream") + 1].rpartition("=")[2]
        moved = " ".join(f"{vendor.name}={mock}/{vendor.name}" for vendor in BUILT_IN)
        options["env"] = {"RUNIC_UPSTREAM": moved} | (options.get("env") or {})
    process = await start_runic("run", *flags, "--", *WAITING, **options)
    try:
        line = await process.stdout.readline()
        assert line, await process.stderr.read()
        environment = json.loads(line)
        async with connected(environment["RUNIC_BASE_URL"].removesuffix("/api/v1")) as client:
            client.environment = environment
            yield client
    finally:
        out, err = await process.communicate(b"%d\n" % status)
    ran = Ran(process.returncode, out.decode(), err.decode())
    assert ran.out == "" and "Traceback" not in ran.err, ran
    client.status, client.err = ran.status, ran.err


class InProcess:
    """Like `running`, but the run is in this process and has no command, which saves starting two Pythons."""

    def __init__(self, monkeypatch, capsys):
        self._capsys = capsys
        self._launched = contextvars.ContextVar("launched")
        monkeypatch.setattr(runner, "launch", self._launch)

    async def _launch(self, program, router, service, handler, intercept):
        started, ended = self._launched.get()
        (listener,) = listen("127.0.0.1", 0)
        async with serving(service, listener) as hurry:
            started.set_result(origin_of(listener))
            status = await ended
            hurry.set()
        return CommandResult(status, 1, [])

    @contextlib.asynccontextmanager
    async def running(self, *flags, status=0, env=None, cwd=None):
        started, ended = asyncio.Future(), asyncio.Future()
        self._launched.set((started, ended))
        with mock.patch.dict(os.environ, env or {}), contextlib.chdir(cwd or "."):
            with mock.patch.object(loop, "run", asyncio.create_task):
                task = runic(["run", *map(str, flags), "--", "true"], standalone_mode=False)
            await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        assert started.done(), await task
        try:
            async with connected(started.result()) as client:
                yield client
        finally:
            ended.set_result(status)
            result = await task
        client.status, client.err = result, self._capsys.readouterr().err


def lines(path):
    """Those after the headers."""
    return [line for line in map(json.loads, path.read_bytes().splitlines()) if "format" not in line]


def headers(path):
    return [line for line in map(json.loads, path.read_bytes().splitlines()) if "format" in line]


def batch(*inputs):
    return {"model": "acme/vectors", "input": list(inputs)}


def vectors(*numbers):
    """A reply to a batch, at 10 tokens and a cent for each input."""
    data = [{"index": n, "embedding": [number]} for n, number in enumerate(numbers)]
    usage = {"prompt_tokens": 10 * len(data), "total_tokens": 10 * len(data), "cost": len(data) / 100}
    return json.dumps({"object": "list", "data": data, "usage": usage}).encode()


def numbers(reply):
    return [item["embedding"][0] for item in reply.json["data"]]


def text(reply):
    return reply.json["choices"][0]["message"]["content"]
