"""runic summary, ledger, verify, backup and token, beside a running server."""

import contextlib
import re
import sqlite3

import pytest

from tests.client import question, runic
from tests.records import hit, miss


@pytest.fixture
async def run(store_path):
    return lambda *arguments: runic(*arguments, env={"RUNIC_STORE": str(store_path)})


@pytest.fixture
async def used(proxy):
    for intent in ("a", "a", "=b"):
        await proxy.ask(intent=intent)
    return proxy


def cells(ran):
    rows = [re.split(r"\s{2,}", line.strip()) for line in ran.out.splitlines()]
    return {row[0]: row[1:] for row in rows}


def complaint(ran):
    assert (ran.status > 0, ran.out) == (True, "")
    (line,) = ran.err.splitlines()
    return line


async def test_summary_and_ledger_print_what_the_routes_return(used, run):
    summary = await run("summary", "--json", "--by", "Intent", "--since", "1h")
    assert summary.json == await used.summary(by="intent")
    assert (await run("ledger", "--format", "CSV")).out.encode() == (
        await used.get("/ledger?format=csv")
    ).body
    assert [(await run("ledger", "--intent", "=b")).json] == await used.events(intent="=b")


async def test_the_table_keeps_text_as_text_and_shows_no_cost_that_was_not_reported(proxy, run):
    paid, silent = miss(tokens=1500, intent="[red]\x1b"), miss(tokens=0, cost=0, known=False, intent="silent")
    free = [miss(cost=0, intent="free"), miss(tokens=0, cost=0, known=False, intent="free")]
    await proxy.service.store.ledger.append([paid, hit(paid), silent, hit(silent), *free])
    ran = await run("summary", "--by", "intent")
    table = cells(ran)
    assert table[r"[red]\x1b"] == ["1", "1", "1,500", "1,500", "50.0%", "$0.0000005", "$0.0000005"]
    assert (table["silent"][-2:], table["free"][-2:]) == (["unknown"] * 2, ["$0.00"] * 2)
    assert table["Total"][:2] == ["2", "4"]
    assert "With no cost: 2" in ran.out


async def test_a_missing_store_is_named_and_not_made(run, store_path):
    assert str(store_path) in complaint(await run("summary"))
    assert not store_path.exists()


async def test_a_backup_of_a_live_store_is_whole_and_verify_sees_tampering(used, run, start_proxy, tmp_path):
    copy = tmp_path / "my copy.db"
    assert (await run("backup", copy)).status == 0
    assert copy.stat().st_mode & 0o077 == 0
    assert "exists" in complaint(await run("backup", copy))
    sound = await run("verify", "--store", copy)
    assert (sound.status, "spent 60 tokens" in sound.out) == (0, True)
    restored = await start_proxy(copy)
    assert (await restored.events(), (await restored.ask(intent="a")).cache) == (await used.events(), "hit")

    tampering = "UPDATE events SET tokens = 999 WHERE outcome IS NULL"
    with contextlib.closing(sqlite3.connect(copy)) as database:
        with pytest.raises(sqlite3.IntegrityError):
            database.execute(tampering)
        (guard,) = database.execute(
            "SELECT sql FROM sqlite_master WHERE name = 'events_no_update'"
        ).fetchone()
        database.executescript(f"DROP TRIGGER events_no_update; {tampering}; {guard}")
    tampered = await run("verify", "--store", copy)
    assert (tampered.status, "hit" in tampered.out) == (1, True)


async def test_a_token_is_shown_once_and_works_until_it_is_revoked(start_proxy, run, store_path):
    token = (await run("token", "create", "al", "--team", "acme", "--budget", "$0.0001 / 30D")).out.strip()
    proxy = await start_proxy(admin_token="admin", upstream_key="sk-team")
    assert token.startswith("runic_")
    assert [(await proxy.ask(question(text), key=token)).status for text in "ab"] == [200, 402]
    assert not any(token.encode() in file.read_bytes() for file in store_path.parent.iterdir())
    assert "already" in complaint(await run("token", "create", "al", "--team", "acme"))

    assert (await run("token", "revoke", "al")).status == 0
    assert cells(await run("token", "list"))["al"][2:] == ["revoked", "$0.0001/30d", "$0.000123"]
    assert (await (await start_proxy()).ask(question("a"), key=token)).status == 401
    assert "no token" in complaint(await run("token", "revoke", "al"))


@pytest.mark.parametrize(
    "arguments",
    [("summary", "--since", "soon"), ("token", "create", "al", "--team", "t", "--budget", "50")],
    ids=" ".join,
)
async def test_a_bad_value_is_named(run, arguments):
    assert arguments[-2] in complaint(await run(*arguments))


async def test_a_budget_is_listed_as_it_was_given(run):
    await run("token", "create", "al", "--team", "acme", "--budget", "5/36h")
    assert cells(await run("token", "list"))["al"][3] == "$5.00/36h"
