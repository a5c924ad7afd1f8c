"""What can be checked of the image and the compose file without a container engine."""

import asyncio
import json
import os
import re
import socket
import sys
import tomllib
from pathlib import Path

import yaml

from benchmarks.launch import launched
from proxy.cache.writer import FINAL_WAIT_S
from proxy.limits import SHUTDOWN_S

ROOT = Path(__file__).parent.parent
FINAL_STAGE = (ROOT / "docker/Dockerfile").read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]
INSTRUCTIONS = dict(re.findall(r"^([A-Z]+) (.*)$", FINAL_STAGE, re.MULTILINE))
ENV = dict(pair.split("=") for pair in INSTRUCTIONS["ENV"].split())
SERVICE = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]["runic"]


def test_the_image_does_not_run_as_root():
    assert int(INSTRUCTIONS["USER"].partition(":")[0]) > 0


def test_the_store_is_on_the_volume():
    folder = ENV["RUNIC_STORE"].rpartition("/")[0]
    assert INSTRUCTIONS["VOLUME"] == folder
    assert SERVICE["volumes"] == [f"data:{folder}"]


def test_compose_publishes_the_port_on_loopback_only():
    assert SERVICE["ports"] == [f"127.0.0.1:{ENV['RUNIC_PORT']}:{ENV['RUNIC_PORT']}"]


def test_every_way_to_run_the_image_waits_as_long_as_the_docs_advise():
    (advised,) = re.findall(r"Give the process (\d+) s", (ROOT / "docs/reference/guarantees.md").read_text())
    assert int(advised) > SHUTDOWN_S + FINAL_WAIT_S
    replica = yaml.safe_load((ROOT / "docker/compose.team.yaml").read_text())["x-replica"]
    assert SERVICE["stop_grace_period"] == replica["stop_grace_period"] == f"{advised}s"
    assert f"--stop-timeout {advised} " in (ROOT / "docs/service.md").read_text()
    assert f"TimeoutStopSec={advised}\n" in (ROOT / "docs/service.md").read_text()


def test_the_build_context_holds_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {
        project["project"]["readme"],
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"],
    }
    assert needed <= set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


async def health_check(port):
    _python, *args = json.loads(INSTRUCTIONS["HEALTHCHECK"].partition("CMD")[2])
    process = await asyncio.create_subprocess_exec(
        sys.executable, *args, env={**os.environ, "RUNIC_PORT": str(port)}, stderr=asyncio.subprocess.DEVNULL
    )
    return await process.wait()


async def test_the_health_check_tells_a_serving_proxy_from_none():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        assert await health_check(port) == 1
        flags = ("--store", "memory", "--upstream", f"http://127.0.0.1:{port}", "--admin-token", "t" * 32)
        async with launched(*flags) as running:
            assert await health_check(running.origin.rpartition(":")[2]) == 0
