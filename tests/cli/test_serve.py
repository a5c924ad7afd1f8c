"""runic serve"""

import contextlib
import json
import socket
from urllib.parse import quote

import pytest
from yarl import URL

from benchmarks.launch import launched
from tests.client import KEY, connected, question, runic

HOSTILE = "[red]a\x1b[2J\nb\x9b\u2028"


async def log_of_a_miss_and_a_hit(upstream, *flags):
    async with launched("--upstream", upstream.url, *flags) as running, connected(running.origin) as proxy:
        for _ in range(2):
            reply = await proxy.ask(question(model=HOSTILE), intent=quote(HOSTILE))
    assert running.process.returncode == 0
    assert KEY not in "".join(running.log)
    assert "".join(running.log).isprintable()
    return running.origin, reply.signature, list(running.log)


async def test_it_prints_the_url_to_paste_and_a_line_for_each_request(upstream):
    origin, signature, (*banner, miss, hit) = await log_of_a_miss_and_a_hit(upstream)
    assert banner[0].endswith(f"{origin}/api/v1")
    assert upstream.url in "".join(banner)
    for line, result, verb in ((miss, "miss", "spent"), (hit, "hit", "saved")):
        assert line.split()[1:5] == [result, signature[:12], *[r"[red]a\x1b[2J\nb\x9b\u2028"] * 2]
        assert f"{verb} 30 tokens, $0.000123" in line
    assert (await runic("summary", "--json")).json["hits"] == 1  # Both use the default store.


async def test_json_logs_are_json_on_every_line(upstream):
    origin, signature, lines = await log_of_a_miss_and_a_hit(
        upstream, "--log-format", "JSON", "--store", "memory"
    )
    banner, *requests = map(json.loads, lines)
    assert banner["baseUrl"] == f"{origin}/api/v1"
    logged = [(line["result"], line["signature"], line["intent"], line["tokens"]) for line in requests]
    assert logged == [(result, signature, HOSTILE, 30) for result in ("miss", "hit")]


async def test_each_flag_is_a_variable_and_the_flag_wins(upstream, store_path):
    settings = {
        "STORE": str(store_path),
        "UPSTREAM": "http://127.0.0.1:1",
        "STALE_AFTER": "0",
        "REQUIRE_INTENT": "True",
        "IGNORE": "/user, /seed",
        "HIT_USAGE": "Zero",
        "SCOPE": "mine",
        "ADMIN_TOKEN": "admin\r\n",
    }
    env = {f"RUNIC_{name}": value for name, value in settings.items()}
    async with (
        launched("--upstream", f"{upstream.url}/", env=env) as running,
        connected(running.origin) as proxy,
    ):
        await proxy.ask(question(user="a", seed=1), intent="i")
        assert (await proxy.ask()).reason == "no-intent"
        hit = await proxy.ask(question(user="b", seed=2), intent="i", key="rotated")
        assert (hit.cache, hit.headers["X-Runic-Stale"], hit.json["usage"]["total_tokens"]) == (
            "hit",
            "true",
            0,
        )
        assert [(await proxy.get("/metrics", key=key)).status for key in (None, "admin")] == [401, 200]
    assert store_path.exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--port", "{taken}"], "is taken"),
        (["--port", "eighty"], "--port"),
        (["--prot", "1"], "--prot"),
        (["--stale-after", "soon"], "--stale-after"),
        (["--retain", "0"], "--retain"),
        (["--retain", "6M"], "30d"),
        (["--ignore", "user"], "--ignore"),
        (["--upstream", "127.0.0.1:1"], "--upstream"),
        (["--upstream-key", "sk-team"], "--admin-token"),
        (["--scope", "mine", "--host", "0.0.0.0"], "loopback"),
        (["--store", "{file}"], "notes.txt"),
        (["--store", "{file}/runic.db"], "notes.txt"),
        (["--store", "{file}", "--workers", "2"], "notes.txt"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
async def test_a_mistake_gets_one_clear_line(upstream, tmp_path, flags, named):
    file = tmp_path / "notes.txt"
    file.write_text("Not a store.")
    flags = [flag.format(taken=URL(upstream.url).port, file=file) for flag in flags]
    ran = await runic("serve", "--port", 0, "--upstream", upstream.url, *flags)
    (line,) = ran.err.splitlines()
    assert (ran.status > 0, ran.out, named in line) == (True, "", True), line
    assert file.read_text() == "Not a store."


async def test_the_port_variable_that_kubernetes_sets_for_a_service_is_passed_over(upstream):
    with socket.socket() as holder:
        with contextlib.suppress(OSError):  # Whoever has the default port, it is taken.
            holder.bind(("127.0.0.1", 8790))
            holder.listen()
        ran = await runic("serve", "--upstream", upstream.url, env={"RUNIC_PORT": "tcp://10.0.0.7:80"})
    assert ("8790" in ran.err, "is taken" in ran.err) == (True, True), ran.err
