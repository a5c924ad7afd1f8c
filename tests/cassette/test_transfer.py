"""runic export, import and scopes."""

import asyncio
import json
import os

from proxy.decision.scope import key_scope
from tests.client import KEY, question, runic
from tests.run.rig import running

NEW_KEY = "sk-test-rotated-987"
TO_NEW_KEY = {"env": {"NEW": NEW_KEY}}


async def test_a_cache_survives_a_key_rotation(proxy, upstream, store_path, tmp_path):
    decision = {"intent": "plan", "params": {}}
    paid = await proxy.ask(question("Olá \u2028 😀", seed=2**70))
    await proxy.ask(decision | {"artifact": None, "tokensSpent": 5}, path="/decisions/store")
    await proxy.ask(key="sk-somebody-else")
    store, file, old = ("--store", store_path), tmp_path / "cache.jsonl", key_scope((KEY.encode(),))

    listed, unnamed = await asyncio.gather(runic("scopes", *store), runic("export", file, *store))
    assert [row.split()[-1] for row in listed.out.splitlines() if old in row] == ["2"]
    assert unnamed.status == 1 and "2 scopes" in unnamed.err and not file.exists()
    assert (await runic("export", file, "--scope", old, *store)).err == f"Exported 2 entries of {old}.\n"
    assert old[4:] not in file.read_text() and file.stat().st_mode & 0o777 == 0o600

    for added in ("Added 2 entries", "Added 0 entries"):
        ran = await runic("import", file, "--key-env", "NEW", *store, **TO_NEW_KEY)
        assert ran.out.startswith(added) and "0 misses to the ledger" in ran.out
    again = await proxy.ask(question("Olá \u2028 😀", seed=2**70), key=NEW_KEY)
    assert (again.body, again.headers["X-Runic-Tokens-Saved"]) == (paid.body, "30")
    assert (await proxy.ask(decision, path="/decisions/lookup", key=NEW_KEY)).json["tokensSpent"] == 5
    totals = await proxy.summary(key=None)
    assert (totals["totalSpent"], totals["totalSaved"], len(upstream.calls)) == (65, 35, 2)

    other = ("--store", tmp_path / "other.db")
    ran = await runic("import", "-", "--scope", "ci", *other, stdin=file.read_bytes())
    assert "2 misses to the ledger" in ran.out
    assert (await runic("export", *other)).out.encode() == file.read_bytes()


async def test_a_cassette_fills_a_store(start_proxy, upstream, store_path, tmp_path):
    cassette, aimed = tmp_path / "llm.jsonl", ("--upstream", upstream.url)
    async with running("--cassette", cassette, *aimed) as run:
        paid = await run.ask()
        await run.get("/api/v1/models")
    ran = await runic("import", cassette, "--key-env", "NEW", "--store", store_path, *aimed, **TO_NEW_KEY)
    assert "Added 1 entry" in ran.out and "Passed over 1 reply" in ran.out
    proxy = await start_proxy()
    assert (await proxy.ask(key=NEW_KEY)).body == paid.body
    totals = await proxy.summary(key=NEW_KEY)
    assert (totals["costSpentUsd"], totals["costSavedUsd"]) == (0.000123, 0.000123)


async def test_an_export_goes_into_a_pipe_and_serves_as_a_cassette(proxy, upstream, store_path, tmp_path):
    paid, pipe, cassette = await proxy.ask(), tmp_path / "pipe", tmp_path / "llm.jsonl"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reading:
        await runic("export", pipe, "--store", store_path)
        cassette.write_bytes(reading.read())
    assert pipe.is_fifo()
    async with running("--cassette", cassette, "--offline", "--upstream", f"{upstream.url}/other") as run:
        assert (await run.ask(key=None)).body == paid.body


async def test_nothing_is_half_imported(proxy, store_path):
    await proxy.ask()
    header, good = (await runic("export", "--store", store_path)).out.splitlines()
    rival = json.loads(good)
    rival["miss"]["tokensSpent"] += 1
    new = json.loads(good) | {"session": "other", "miss": rival["miss"] | {"id": "1" * 32}}
    for bad, cause in ((good[:-9], "JSON"), (json.dumps(rival), "the ledger has another miss")):
        file = "\n".join((header, json.dumps(new), "", bad)).encode()
        ran = await runic("import", "-", "--scope", "ci", "--store", store_path, stdin=file)
        assert (ran.status, ran.err.count("\n")) == (1, 1) and "line 4: " in ran.err and cause in ran.err
    assert len((await runic("scopes", "--json", "--store", store_path)).json["scopes"]) == 1
    assert (await proxy.summary(key=None))["misses"] == 1


async def test_a_mistake_gets_one_line(proxy, store_path):
    await proxy.ask()
    mistakes = {
        ("import", "-"): "name the scope",
        ("import", "-", "--scope", KEY): "never an API key",
        ("import", "-", "--scope", "ci"): "holds no entries",
        ("export", store_path): "the store itself",
    }
    for arguments, cause in mistakes.items():
        ran = await runic(*arguments, "--store", store_path)
        assert (ran.status > 0, ran.err.count("\n"), cause in ran.err, KEY in ran.err) == (
            True,
            1,
            True,
            False,
        )
