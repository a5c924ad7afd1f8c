"""runic summary, ledger, verify, backup and token, beside a running server."""

import contextlib
import csv
import re
import sqlite3

import pytest

from proxy.util.units import now_ms
from storage.records import Filter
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
    free = [
        miss(cost=0, intent="free"),
        miss(intent="mixed"),
        miss(tokens=0, cost=0, known=False, intent="mixed"),
    ]
    await proxy.service.store.append([paid, hit(paid), silent, hit(silent), *free])
    ran = await run("summary", "--by", "intent")
    table = cells(ran)
    assert table[r"[red]\x1b"] == ["1", "1", "1,500", "1,500", "50.0%", "$0.0000005", "$0.0000005"]
    assert (table["silent"][-2:], table["free"][-2:]) == (["unknown"] * 2, ["$0.00"] * 2)
    assert table["mixed"][-2:] == ["$0.0000005 + unknown", "$0.00"]
    assert table["Total"][:2] == ["2", "5"]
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
    assert cells(await run("token", "list"))["al"][2:] == ["revoked", "$0.0001/30d", "$0.000123", "0"]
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


async def test_a_budget_is_edited_and_the_list_marks_who_is_over(proxy, run):
    made = await run("token", "create", "al", "--team", "acme", "--budget", "5/Month", "--json")
    assert (made.json["token"][:6], made.json["budget"]["window"], made.err) == ("runic_", "month", "")
    own = {"scope": "team:acme", "caller": "al", "at": now_ms()}
    await proxy.service.store.append([miss(cost=10**9, **own), miss(cost=0, known=False, **own)])
    assert cells(await run("token", "list"))["al"][2:] == ["active", "$5.00/month", "$1.00", "1"]
    assert "$1.00/week" in (await run("token", "edit", "al", "--budget", "1/week")).out
    assert cells(await run("token", "list"))["al"][2:4] == ["over budget", "$1.00/week"]
    await run("token", "edit", "al", "--budget", "None")
    assert (await proxy.get("/whoami", key=made.json["token"])).json["budget"] is None
    assert "no token" in complaint(await run("token", "edit", "bo", "--budget", "none"))


async def test_a_store_that_a_token_had_to_create_is_announced(run, store_path):
    assert f"new store, {store_path}" in (await run("token", "create", "al", "--team", "acme")).err


@pytest.fixture
async def year(proxy):
    january, february = 1_767_225_600_000, 1_769_904_000_000
    await proxy.service.store.append(
        [
            miss(tokens=10**9, cost=9999 * 10**9, scope="team:search", at=february - 1),
            miss(tokens=123_456_789, cost=123_456_789, scope="team:=ads", at=february, intent="long " * 20),
            miss(tokens=5, cost=1, at=january),
        ]
    )
    return proxy


async def test_a_monthly_report_is_one_command(year, run):
    by_month = await run("summary", "--since", "2026-01-01", "--by", "month", "--format", "csv")
    rows = list(csv.DictReader(by_month.out.splitlines()))
    assert [(row["month"], row["costSpentUsd"]) for row in rows] == [
        ("2026-01", "9999.000000001"),
        ("2026-02", "0.123456789"),
    ]
    by_team = await run(
        "summary", "--by", "team", "--sort", "costspentusd", "--limit", "2", "--format", "csv"
    )
    assert [row[0] for row in csv.reader(by_team.out.splitlines())] == ["team", "search", "'=ads"]
    path = "/summary?by=team&sort=costSpentUsd&limit=2"
    assert (await year.get(f"{path}&format=csv", key=None)).body == by_team.out.encode()
    whole = (await year.get(path, key=None)).json
    assert (whole["misses"], len(whole["groups"])) == (3, 2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--scope", "search"), "Did you mean --scope team:search?"),
        (("--model", "sma"), "Did you mean --model acme/small?"),
        (("--model", "ACME/small"), "Did you mean --model acme/small?"),
        (("--scope", "team:search", "--since", "2026-03-01"), "team:search --since 2026-03-01T00:00:00Z."),
    ],
)
async def test_a_filter_that_matches_nothing_says_so(year, run, arguments, said):
    await run("token", "create", "al", "--team", "search")
    ran = await run("summary", *arguments, "--json")
    assert (ran.json["misses"], said in ran.err) == (0, True), ran.err


async def test_no_number_is_split_on_a_narrow_terminal(year, store_path):
    (paid,) = [event for _, event in await year.service.store.ledger.page(Filter(), limit=1)]
    await year.service.store.append([hit(paid) for _ in range(1234)])
    arguments = ("summary", "--by", "intent", "--store", store_path)
    figures = set(re.findall(r"\S*\d\S*", (await runic(*arguments)).out))
    narrow = await runic(*arguments, env={"COLUMNS": "80", "FORCE_COLOR": "1", "TERM": "xterm"})
    lines = re.sub(r"\x1b\[[\d;]*m", "", narrow.out).splitlines()
    assert max(map(len, lines)) <= 80
    assert "1,234,000,000,000" in figures <= {word for line in lines for word in line.split()}
