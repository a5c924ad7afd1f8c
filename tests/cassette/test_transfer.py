"""runic export, import and scopes."""

import asyncio
import json
import os

from proxy.cassette import transfer
from proxy.cassette.files import read_lines
from proxy.decision.scope import key_scope
from storage.ids import new_id
from storage.memory import MemoryStore
from storage.records import Filter, Usage
from tests import answers
from tests.client import KEY, question, runic
from tests.run.rig import batch, numbers, running, text, vectors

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


async def test_names_vectors_and_sounds_arrive_whole(start_proxy, upstream, store_path, tmp_path):
    async def ask(proxy, folder, *inputs):
        return (
            text(await proxy.ask(question(f"Fix {folder}"), rename="/work/\\w+")),
            await proxy.ask(batch(*inputs), path="/v1/embeddings", embeddings="per-input"),
            (
                await proxy.ask({"model": "acme/voice", "input": "Hi"}, path="/v1/audio/speech", cache="on")
            ).body,
        )

    upstream.reply(answers.chat("Edit /work/here/a.py"))
    upstream.reply(vectors(1, 2))
    upstream.reply(b"\xff\xfb", headers={"Content-Type": "audio/mpeg"})
    await ask(await start_proxy(), "/work/here", "a", "b")
    exported, other = (await runic("export", "--store", store_path)).out, ("--store", tmp_path / "other.db")
    ran = await runic("import", "-", "--key-env", "K", *other, stdin=exported.encode(), env={"K": KEY})
    assert "4 entries" in ran.out and "3 misses" in ran.out
    assert (await runic("export", *other)).out == exported

    copy = await start_proxy(other[1], offline=True)
    answer, part, sound = await ask(copy, "/work/there", "b")
    assert (answer, numbers(part), sound) == ("Edit /work/there/a.py", [2], b"\xff\xfb")
    assert (await copy.summary())["apportionedTokensSaved"] == 10
    _, whole, _ = await ask(copy, "/work/here", "b", "a")
    assert whole.headers["X-Runic-Tokens-Saved"] == "20"


async def test_a_settled_cost_travels_and_is_counted_once(start_proxy, upstream, store_path, tmp_path):
    upstream.reply(json.dumps(json.loads(answers.chat("Hi")) | {"usage": {"total_tokens": 30}}).encode())
    proxy = await start_proxy()
    await proxy.ask()
    unsettled = (await runic("export", "--store", store_path)).out
    ledger = proxy.service.store.ledger
    ((_, miss),) = await ledger.page(Filter(), limit=2)
    await proxy.service.store.append(
        [miss.settlement(new_id(miss.timestamp_ms), Usage(30, 10**8, True, True))]
    )
    settled = (await runic("export", "--store", store_path)).out

    for name, files in {
        "a.db": [settled, unsettled],
        "b.db": [unsettled, settled],
        "c.db": [unsettled + settled],
    }.items():
        store = ("--store", tmp_path / name)
        for file in files:
            assert (await runic("import", "-", "--scope", "ci", *store, stdin=file.encode())).status == 0
        totals = (await runic("summary", "--json", *store)).json
        assert (totals["misses"], totals["costSpentUsd"], totals["unknownCost"]) == (1, 0.1, 0)


async def test_an_import_is_committed_in_parts_oldest_first(proxy, store_path, monkeypatch):
    await proxy.ask()
    header, line = (await runic("export", "--store", store_path)).out.splitlines()
    file = [header, *(json.dumps(json.loads(line) | {"sample": n, "createdAt": 9 - n}) for n in range(5))]
    monkeypatch.setattr(transfer, "PART_ENTRIES", 2)
    store, parts = MemoryStore(), []
    one = transfer.Import("f, line", "name:a", {})
    one.read(read_lines(map(str.encode, file), "f", "name:a"))
    assert (await one.count_new_misses(store), await one.commit(store, parts.append)) == (1, 5)
    assert parts == [2, 2, 1]
    assert [entry.sample for entry in await store.entries.scan(Filter(), limit=9)] == [0, 1, 2, 3, 4]


async def test_nothing_is_half_imported(proxy, store_path):
    await proxy.ask()
    header, good = (await runic("export", "--store", store_path)).out.splitlines()
    rival = json.loads(good)
    rival["miss"]["tokensSpent"] += 1
    new = json.loads(good) | {"session": "other", "miss": rival["miss"] | {"id": "1" * 32}}
    twin = json.loads(good) | {"miss": new["miss"] | {"tokensSpent": 1}}
    for bad, cause in (
        (good[:-9], "JSON"),
        (json.dumps(rival), "the ledger has another miss"),
        (json.dumps(twin), "an earlier one has another miss"),
    ):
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
