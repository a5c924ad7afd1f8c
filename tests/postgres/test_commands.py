"""The commands, with a PostgreSQL store."""

import asyncio
import os
import subprocess

import pytest

from benchmarks.launch import launched
from storage.records import Filter
from tests.client import KEY, connected, question, runic
from tests.records import entry, hit, miss
from tests.run.rig import running


@pytest.fixture
async def filled(store):
    paid = miss(intent="a\0b")
    await store.append([paid, hit(paid)], [entry(paid)])
    await store.tidy()
    return store


async def succeeding(url, *commands):
    runs = await asyncio.gather(*(runic(*command.split(), "--store", url) for command in commands))
    assert [ran.status for ran in runs] == [0] * len(commands), runs
    return runs


async def test_reports_and_tokens(filled, url):
    await succeeding(url, "token create ci --team core --budget 5/1d")
    summary, ledger, scopes, tokens, _ = await succeeding(
        url, "summary --json --by day", "ledger", "scopes --json", "token list --json", "token revoke ci"
    )
    assert (summary.json["totalSpent"], summary.json["totalSaved"]) == (10, 10)
    assert len(ledger.out.splitlines()) == 2
    assert [scope["entries"] for scope in scopes.json["scopes"]] == [1]
    assert [token["name"] for token in tokens.json["tokens"]] == ["ci"]


async def test_a_run_and_what_can_be_done_with_its_entries(url, upstream, tmp_path):
    async with running("--store", url, "--upstream", upstream.url, "--repeats", "same") as run:
        first, second, _ = [await run.ask(question(user=user)) for user in "aba"]
    assert "2 misses spent 60 tokens ($0.000246); 1 hit saved 30" in run.err

    file = tmp_path / "cache.jsonl"
    listed, shown, why, advice, _ = await succeeding(
        url,
        "entries list --json",
        f"entries show {first.signature[:12]} --json",
        f"explain {second.signature} --json",
        "explain --json",
        f"export {file}",
    )
    assert [found["signature"] for found in listed.json["entries"]] == [second.signature, first.signature]
    assert (shown.json["params"], shown.json["hits"]) == (question(user="a"), 1)
    assert [(d["path"], d["stored"], d["sent"]) for d in why.json["differences"]] == [("/user", "a", "b")]
    assert [found["paths"] for found in advice.json["suggestions"]] == [["/user"]]

    for command in (f"entries delete {first.signature} --json", "prune --older-than 0 --all --json"):
        assert (await succeeding(url, command))[0].json == {"deleted": 1}
    (imported,) = await succeeding(url, f"import {file} --scope ci")
    assert "Added 2 entries" in imported.out and "0 misses to the ledger" in imported.out
    async with running("--store", url, "--upstream", upstream.url, "--scope", "ci", "--offline") as run:
        assert (await run.ask(question(user="a"), key=KEY + "-new")).body == first.body
    assert "1 hit saved 30 tokens" in run.err


async def test_a_backup_restores_to_a_sound_store(filled, url, cluster, open_store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(cluster.programs), prepend=os.pathsep)
    archive, restored_url = tmp_path / "runic.dump", cluster.new_database()
    await succeeding(url, f"backup {archive}")
    options = ("--no-owner", "--single-transaction", "--dbname", restored_url)
    subprocess.run(["pg_restore", *options, archive], check=True)

    restored, later = await open_store(restored_url), miss("later", intent="other")
    await restored.append([later], [entry(later)])
    assert await restored.ledger.page(Filter(), limit=9) == [
        *await filled.ledger.page(Filter(), limit=9),
        (3, later),
    ]
    assert await restored.audit() == []


async def test_workers_share_one_call(url, upstream):
    flags = ("--store", url, "--upstream", upstream.url, "--workers", "2")
    async with launched(*flags) as server, connected(server.origin) as client:
        await asyncio.gather(*(client.ask() for _ in range(20)))
        assert (len(upstream.calls), (await client.summary())["hits"]) == (1, 19)


async def test_a_server_that_is_down_gets_one_line(url, cluster):
    await asyncio.to_thread(cluster.stop)
    for ran in await asyncio.gather(
        runic("summary", "--store", url), runic("serve", "--port", 0, "--store", url)
    ):
        assert (ran.status, ran.err.count("\n")) == (1, 1)
        assert "Connection refused" in ran.err and cluster.password not in ran.err
