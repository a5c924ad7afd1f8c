"""The command's environment, signals and status, and runs on a store."""

import asyncio
import fcntl
import os
import pty
import signal
import socket
import sys
import termios

import pytest
from yarl import URL

from tests import answers
from tests.client import KEY, connected, question, runic, start_runic, until
from tests.run.rig import lines, running, text

PYTHON = (sys.executable, "-ISc")
OFFLINE = ("run", "--offline", "--store", "memory", "--")


async def test_it_reports_its_own_spending_and_passes_on_the_status(proxy, upstream, store_path):
    await proxy.ask()
    env = {"OPENAI_API_KEY": KEY, "http_proxy": "http://127.0.0.1:1", "no_proxy": "localhost,127.0.0.1"}
    flags = ("--name", "mine", "--store", store_path, "--upstream", upstream.url)
    async with running(*flags, status=7, env=env) as run:
        assert [(await run.ask(question(q))).cache for q in ("Hi?", "Hi?", "New")] == ["hit", "miss", "miss"]
        await proxy.ask(question("Somebody else's"))
    assert run.status == 7
    assert run.err.splitlines() == [
        "runic: run mine: 2 misses spent 60 tokens ($0.000246); 1 hit saved 30 tokens ($0.000123)."
    ]
    names = ("OPENAI_BASE_URL", "OPENROUTER_API_BASE", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY")
    urls = [f"{run.origin}/sdk/{name}/api{end}" for name, end in zip(names, ("/v1", "/v1", ""), strict=False)]
    assert [run.environment[name] for name in names] == [*urls, KEY]


async def test_offline_a_dummy_key_finds_what_the_real_one_stored(proxy, upstream, store_path):
    decision = {"intent": "plan", "params": {"n": 1}}
    paid = await proxy.ask()
    await proxy.ask(decision | {"artifact": [1], "tokensSpent": 5}, path="/decisions/store")
    flags = ("--store", store_path, "--upstream", upstream.url, "--offline")
    async with running(*flags, env={"OPENROUTER_API_KEY": KEY, "OPENAI_API_KEY": "sk-another-key"}) as run:
        dummy, other = run.environment["OPENROUTER_API_KEY"], run.environment["OPENAI_API_KEY"]
        assert (await run.ask(key=dummy)).body == paid.body
        assert (await run.ask(decision, path="/decisions/lookup", key=dummy)).json["artifact"] == [1]
        assert (await run.ask(key=other)).status == 412
    assert KEY not in str(run.environment) and run.environment["ANTHROPIC_API_KEY"]
    assert (run.status, len(upstream.calls)) == (1, 1)


async def test_with_no_request_it_shows_the_line_to_change(upstream, cassette):
    plain, taped = await asyncio.gather(
        runic(*OFFLINE, *PYTHON, "print(input())", stdin=b"through\n"),
        runic("run", "--upstream", upstream.url, "--cassette", cassette, *PYTHON, "pass"),
    )
    assert (plain.status, plain.out, taped.status, cassette.exists()) == (1, "through\n", 1, False)
    assert "no request reached the proxy" in plain.err and "RUNIC_BASE_URL" in plain.err
    assert taped.err == plain.err


async def test_the_command_inherits_open_files():
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        await runic(*OFFLINE, *PYTHON, f"import os; os.write({writing}, b'open')", pass_fds=[writing])
        os.close(writing)
        assert pipe.read() == b"open"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 3), (signal.SIGTERM, 143)])
async def test_a_signal_is_passed_on(number, status):
    script = "import signal, time; signal.signal(2, lambda *_: __import__('os')._exit(3))"
    script += "; print(flush=True); time.sleep(60)"
    process = await start_runic(*OFFLINE, *PYTHON, script, start_new_session=True)
    await process.stdout.readline()
    process.send_signal(number)
    _, err = await process.communicate()
    assert process.returncode == status and b"Traceback" not in err


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN])
async def test_ctrl_c_reaches_the_command_once(inherited):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, both := {signal.SIGINT, signal.SIGTERM})
print("ready", flush=True)
for _ in range(2): print(signal.sigwait(both).name, flush=True)
"""
    keyboard, terminal = pty.openpty()

    def prepare():
        take_terminal(terminal)
        signal.signal(signal.SIGINT, inherited)

    process = await start_runic(*OFFLINE, *PYTHON, script, preexec_fn=prepare)
    await process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert await process.stdout.readline() == b"SIGINT\n"
    process.terminate()
    assert (await process.communicate())[0] == b"SIGTERM\n"
    os.close(keyboard)
    os.close(terminal)


COUNTING = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, all := {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1})
print("ready", flush=True)
while True:
    print(name := signal.sigwait(all).name, flush=True)
    if name == "SIGUSR1": break
"""


async def test_each_signal_reaches_the_command_once_whoever_it_was_sent_to():
    keyboard, terminal = pty.openpty()
    process = await start_runic(*OFFLINE, *PYTHON, COUNTING, preexec_fn=lambda: take_terminal(terminal))
    await process.stdout.readline()
    process.send_signal(signal.SIGINT)  # From a parent, while the run has the terminal.
    assert await process.stdout.readline() == b"SIGINT\n"
    process.terminate()  # As `timeout` does it.
    os.killpg(process.pid, signal.SIGTERM)
    assert await process.stdout.readline() == b"SIGTERM\n"
    process.send_signal(signal.SIGUSR1)
    assert (await process.communicate())[0] == b"SIGUSR1\n"
    os.close(keyboard)
    os.close(terminal)


async def test_ctrl_c_stops_a_shell_loop_of_runs():
    run = (sys.executable, "-P", "-m", "proxy", *OFFLINE, "sh", "-c", "echo began; exec sleep 60")
    shell = await asyncio.create_subprocess_exec(
        *("bash", "-c", 'for _ in 1 2; do "$@"; echo went on; done', "bash", *run),
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    await shell.stdout.readline()
    os.killpg(shell.pid, signal.SIGINT)
    assert (await shell.stdout.readline(), await shell.wait()) == (b"", -signal.SIGINT)


async def test_the_port_serves_only_who_has_the_secret(upstream):
    async with running("--store", "memory", "--upstream", upstream.url) as run:
        async with connected(str(URL(run.origin).origin())) as stranger:
            for path in ("/api/v1/chat/completions", "/summary", f"/{'0' * 32}/api/v1/chat/completions"):
                assert (await stranger.ask(path=path)).status == 401
            header = {"Runic-Run-Secret": run.environment["RUNIC_RUN_SECRET"]}
            assert (await stranger.ask(headers=header)).status == 200
        assert (await run.ask()).status == 200
    assert run.environment["RUNIC_RUN_SECRET"] not in str([vars(call) for call in upstream.calls])


async def test_vercels_anthropic_provider_needs_no_v1_in_its_base_url(upstream):
    async with running("--store", "memory", "--upstream", upstream.url) as run:
        path = run.environment["ANTHROPIC_BASE_URL"].removeprefix(run.origin) + "/messages"
        assert (await run.ask(path=path)).status == 200
    assert [call.target for call in upstream.calls] == ["/api/v1/messages"]


async def test_loopback_is_exempt_from_the_users_proxy():
    async with running(
        "--store", "memory", env={"HTTPS_PROXY": "http://127.0.0.1:1", "no_proxy": ".acme"}
    ) as run:
        assert run.environment["NO_PROXY"].split(",")[:3] == [".acme", "127.0.0.1", "localhost"]


def take_terminal(terminal):
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)


async def test_an_answer_that_outlasts_the_command_is_recorded(upstream, cassette):
    upstream.reply(answers.chat("Late"), after=(release := asyncio.Event()))
    async with running("--cassette", cassette, "--upstream", upstream.url, status=2) as run:
        asking = asyncio.create_task(run.ask())
        await upstream.called()
        asking.cancel()
        waiting = asyncio.create_task(release_when_closed(run.origin, release))
    await waiting
    assert run.status == 2 and "Late" in lines(cassette)[0]["body"]


async def release_when_closed(origin, release):
    async def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", URL(origin).port)) != 0

    await until(closed)
    release.set()


async def test_a_mistake_gets_one_line(tmp_path, upstream):
    (tmp_path / "notes").write_text('{"mine": true}\n')
    os.mkfifo(tmp_path / "pipe")
    mistakes = {
        "./absent": (127, "cannot run ./absent"),
        "./notes": (126, "Permission denied"),
        "--prune true": (1, "--cassette"),
        "--offline --cassette absent true": (1, "no cassette absent"),
        "--cassette notes true": (1, "notes, line 1: this is not a Runic cassette"),
        "--cassette pipe true": (1, "not a file"),
    }
    for flags, (status, cause) in mistakes.items():
        ran = await runic("run", "--upstream", upstream.url, *flags.split(), cwd=tmp_path)
        assert (ran.status, ran.err.count("\n"), cause in ran.err) == (status, 1, True), ran
    assert (tmp_path / "notes").read_text() == '{"mine": true}\n'


async def test_fresh_repeats_differ_and_come_back_in_order(upstream, store_path):
    for _ in range(2):
        async with running("--store", store_path, "--upstream", upstream.url, "--repeats", "Fresh") as run:
            assert [text(await run.ask()) for _ in range(3)] == ["Answer 1", "Answer 2", "Answer 3"]
        assert "repeat" not in run.err
    assert len(upstream.calls) == 3
