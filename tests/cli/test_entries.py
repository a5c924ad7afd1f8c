import asyncio
import os
import pty
import re
import secrets
from dataclasses import replace

import pytest

from proxy.util.units import now_ms, parse_moment_ms
from storage.location import Location, opened
from storage.packing import pack
from storage.records import DAY_MS, Filter
from tests.client import question, runic, start_runic
from tests.records import entry, hit, miss, signature

TWINS = ("abcdef" + "0" * 58, "abcdef" + "1" * 58)


@pytest.fixture
async def run(store_path):
    """Runs the command on a store with no server, whose entries are 0 to 3 days old."""
    labels = [{"intent": "[red]\x1b[2J"}, {"session": "ci"}, {}, {}]
    misses = [miss(days, at=now_ms() - days * DAY_MS - 1000, **labels[days]) for days in (3, 2, 1, 0)]
    misses[:2] = [replace(event, signature=twin) for event, twin in zip(misses, TWINS, strict=False)]
    odd = {
        "params": pack(b'{"n":1180591620717411303425,"q":"\\ud83d\\u001b"}'),
        "body": b"one\x1b\r\ntwo\xff",
    }
    async with opened(Location.parse(str(store_path))) as store:
        await store.append([*misses, hit(misses[-1])], [entry(event, **odd) for event in misses])
    return lambda command: runic(*command.split(), "--store", store_path)


async def left(store_path):
    async with opened(Location.parse(str(store_path))) as store:
        assert len(await store.ledger.page(Filter(), limit=9)) == 5
        return [found.signature for found in await store.entries.scan(Filter(), limit=9)]


async def test_list(run):
    table, first = await asyncio.gather(run("entries list --limit 2"), run("entries list --limit 3 --json"))
    rows = [line.split() for line in table.out.splitlines()]
    assert rows[2][:2] == [signature(0)[:12], "[red]\\x1b[2J"] and rows[2][-3:] == ["10", "$0.0000005", "1"]
    assert rows[3][5:7] == ["1d", "(stale)"] and rows[-1][-2] == "--after"
    rest = await run(f"entries list --after {first.json['next']} --stale-after 7d --json")
    assert [(found["signature"], found["stale"]) for found in rest.json["entries"]] == [(TWINS[0], False)]
    assert (await run("entries list --session ci --before 2d")).out == "No entry matches.\n"


async def test_show(run):
    text, as_json = await asyncio.gather(
        run(f"entries show {signature(0)[:12]}"), run(f"entries show {TWINS[1]} --json")
    )
    assert all(line.isprintable() for line in text.out.splitlines())
    assert all(part in text.out for part in (signature(0), f'"n": {2**70 + 1}', "  one\\x1b\n  two�\n"))
    assert as_json.json["params"] == {"n": 2**70 + 1, "q": "\ud83d\x1b"}


async def test_delete(run, store_path):
    assert (await run("entries delete ABCDEF1")).out == "Deleted 1 entry. The ledger is unchanged.\n"
    assert (await run("entries delete --session ci --json")).json == {"deleted": 1}
    assert await left(store_path) == [signature(0), TWINS[0]]
    assert (await run("entries delete --all --json")).json == {"deleted": 2}


async def test_prune(run, store_path):
    assert (await run("prune --older-than 1h --intent other --json")).json == {"deleted": 0}
    assert (await run("prune --older-than 36H --json")).json == {"deleted": 2}
    assert await left(store_path) == [signature(0), signature(1)]
    assert (await run("prune --older-than 0 --all --json")).json == {"deleted": 2}


@pytest.mark.parametrize("command", ["prune --older-than 36h", "entries delete --before 36h"])
async def test_a_dry_run_deletes_nothing_and_the_cutoff_is_a_date(run, store_path, command):
    def cutoff_in(text):
        return parse_moment_ms(re.search(r"before (\S+Z)", text)[1], 0)

    text, as_json = await asyncio.gather(run(f"{command} --dry-run"), run(f"{command} --dry-run --json"))
    assert text.out.startswith("Would delete 2 entries stored before ")
    assert (as_json.json["deleted"], as_json.json["wouldDelete"]) == (0, 2)
    assert len(await left(store_path)) == 4
    done = await run(command)
    assert done.out.startswith("Deleted 2 entries. The ledger is unchanged.\n")
    cutoffs = [cutoff_in(text.out), parse_moment_ms(as_json.json["cutoff"], 0), cutoff_in(done.out)]
    assert cutoffs == pytest.approx([now_ms() - 1.5 * DAY_MS] * 3, abs=120_000)


@pytest.mark.parametrize(
    ("command", "typed", "shown", "kept"),
    [
        ("prune --older-than 36h", b"\n", "Delete 2 entries stored before", 4),
        ("prune --older-than 36h", b" Y \n", "Delete 2 entries stored before", 2),
        ("entries delete --all", b"\x04", "Delete 4 entries?", 4),
        ("entries delete --all --yes", b"", "Deleted 4 entries.", 0),
    ],
)
async def test_a_terminal_is_asked_first(run, store_path, command, typed, shown, kept):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed)
        process = await start_runic(*command.split(), "--store", store_path, stdin=terminal, stdout=terminal)
        await process.communicate()
        assert shown in os.read(keyboard, 4096).decode()
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (process.returncode == 0, len(await left(store_path))) == (kept < 4, kept)


async def test_a_mistake_gets_one_line_and_deletes_nothing(run, store_path):
    mistakes = {
        "entries delete": "--all",
        "entries delete --intent=": "--intent",
        "entries delete --before soon": "--before",
        "entries delete abcdef": "more digits",
        "entries delete abc --all": "hex digits",
        f"entries delete {TWINS[0]} --session ci": "no stored entry",
        "entries show 123456": "no stored entry",
        "entries list --limit 0": "--limit",
        "prune": "--older-than",
        "prune --older-than 0": "--all",
        "prune --older-than soon": "duration",
    }
    for command, cause in mistakes.items():
        ran = await run(command)
        assert (ran.status > 0, ran.out, ran.err.count("\n"), cause in ran.err) == (True, "", 1, True), ran
    assert len(await left(store_path)) == 4


async def test_a_deleted_entry_is_gone_from_the_file_and_from_a_running_server(proxy, store_path):
    body = question(secrets.token_hex(40))
    await proxy.ask(body)
    served = await proxy.ask(body)
    (stored,) = await proxy.service.store.entries.scan(Filter(), limit=1, params_text=True)

    def on_disk():
        files = b"".join(file.read_bytes() for file in store_path.parent.iterdir())
        return pack(stored.params_text) in files, served.body in files

    assert (served.cache, on_disk()) == ("hit", (True, True))
    assert (await runic("entries", "delete", served.signature, "--store", store_path)).status == 0
    assert on_disk() == (False, False)
    await asyncio.sleep(1)  # The promise itself: a server has this long to notice.
    assert (await proxy.ask(body, cache="only")).status == 412
