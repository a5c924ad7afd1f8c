"""A `runic run` whose command only waits, so that the test itself can make the run's requests."""

import contextlib
import json
import sys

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
