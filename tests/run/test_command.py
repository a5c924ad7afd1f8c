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

from tests import answers
from tests.client import KEY, question, runic, start_runic, until
from tests.run.rig import lines, running, text

PYTHON = (sys.executable, "-ISc")
OFFLINE = ("run", "--offline", "--store", "memory", "--")


async def test_it_reports_its_own_spending_and_passes_on_the_status(proxy, upstream, store_path):
    await proxy.ask()
    env = {"OPENAI_API_KEY": KEY, "http_proxy": "http://127.0.0.1:1", "no_proxy": "localhost,127.0.0.1"}
    async with running("--store", store_path, "--upstream", upstream.url, status=7, env=env) as run:
        assert [(await run.ask(question(q))).cache for q in ("Hi?", "Hi?", "New")] == ["hit", "hit", "miss"]
        await proxy.ask(question("Somebody else's"))
    assert run.status == 7
    assert run.err.splitlines() == [
        "runic: 1 miss spent 30 tokens ($0.000123); 2 hits saved 60 tokens ($0.000246).",
        "runic: 1 answer was a repeat within this run. "
        "For a different answer each time, add --repeats fresh.",
    ]
    names = ("OPENAI_BASE_URL", "OPENROUTER_API_BASE", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY")
    base = f"{run.origin}/api"
    assert [run.environment[name] for name in names] == [f"{base}/v1", f"{base}/v1", base, KEY]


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
    assert (plain.status, plain.out, taped.status, cassette.exists()) == (0, "through\n", 1, False)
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


async def test_ctrl_c_reaches_the_command_once():
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, both := {signal.SIGINT, signal.SIGTERM})
print("ready", flush=True)
for _ in range(2): print(signal.sigwait(both).name, flush=True)
"""
    keyboard, terminal = pty.openpty()
    process = await start_runic(*OFFLINE, *PYTHON, script, preexec_fn=lambda: take_terminal(terminal))
    await process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert await process.stdout.readline() == b"SIGINT\n"
    process.terminate()
    assert (await process.communicate())[0] == b"SIGTERM\n"
    os.close(keyboard)
    os.close(terminal)


def take_terminal(terminal):
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)


async def test_an_answer_that_outlasts_the_command_is_recorded(record, upstream, cassette):
    upstream.reply(answers.chat("Late"), after=(release := asyncio.Event()))
    async with record(status=2) as run:
        asking = asyncio.create_task(run.ask())
        await upstream.called()
        asking.cancel()
        waiting = asyncio.create_task(release_when_closed(run.origin, release))
    await waiting
    assert run.status == 2 and "Late" in lines(cassette)[0]["body"]


async def release_when_closed(origin, release):
    async def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(origin.rpartition(":")[2]))) != 0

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
