"""What format 1 wrote must open in every later release. The two files beside this one never change."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.client import question, runic

HERE = Path(__file__).parent
UPSTREAM = "https://upstream.example/api/v1"
API_KEY, TOKEN = "sk-format-1", "runic_format_1"
CONTROLS = {"intent": "résumé", "session": "s", "sample": 2, "ignore": "/user"}


@pytest.fixture
def old_store(store_path):
    with closing(sqlite3.connect(store_path)) as connection:
        connection.executescript((HERE / "store-1.sql").read_text("utf-8"))
    return store_path


async def assert_answers(proxy):
    plain = await proxy.ask(key=API_KEY)
    streamed = await proxy.ask(question(stream=True, user="anyone"), key=API_KEY, **CONTROLS)
    assert [(hit.cache, hit.headers["X-Runic-Cost-Saved"]) for hit in (plain, streamed)] == [
        ("hit", "0.000123")
    ] * 2
    assert plain.json["choices"][0]["message"]["content"] == "Answer 1"
    assert b"swer 2" in streamed.body
    asked = {"intent": "own", "params": {"n": 1}}
    assert (await proxy.send("POST", "/decisions/lookup", asked, key=API_KEY)).json["artifact"] == [1, "two"]
    assert (await proxy.get(f"/entries/{plain.signature}", key=API_KEY)).json["params"] == question()


async def test_a_store(start_proxy, old_store):
    proxy = await start_proxy(upstream=UPSTREAM, offline=True)
    assert await proxy.service.store.audit() == []
    days = (await proxy.summary(API_KEY, by="day"))["groups"]
    assert [(day["key"], day["totalSpent"], day["totalSaved"]) for day in days] == [("2026-12-25", 67, 30)]
    assert (await proxy.get("/whoami", key=TOKEN)).json == {
        "scope": "team:core",
        "caller": "ci",
        "signedIn": True,
        "budget": {"limitUsd": 50, "spentUsd": 0, "remainingUsd": 50, "window": "1d"},
    }
    await assert_answers(proxy)
    assert await proxy.service.store.audit() == []


async def test_an_export(start_proxy, store_path):
    ran = await runic(
        "import", HERE / "export-1.jsonl", "--store", store_path, "--key-env", "K", env={"K": API_KEY}
    )
    assert ran.status == 0
    await assert_answers(await start_proxy(upstream=UPSTREAM, offline=True))
