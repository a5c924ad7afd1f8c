"""runic entries list | delete --search"""

import asyncio

import pytest

from storage.records import Filter, Step
from tests import answers
from tests.client import question, runic
from tests.records import entry, miss

SHARED = "Answer as the shop's assistant, kindly and briefly. " * 400


def chat(text):
    return question(messages=[{"role": "system", "content": SHARED}, {"role": "user", "content": text}])


@pytest.fixture
async def run(proxy, upstream, store_path):
    """Runs a command on a server's store. One person is in two prompts, and in a third one's answer."""
    await proxy.ask(chat("Where is the parcel of Zoë Quill?"))
    await proxy.ask(chat("Refund ZOË\nQUILL"), key="sk-or-another")
    upstream.reply(answers.chat("It was Zoë Quill."))
    await proxy.ask(chat("Who called?"))
    await proxy.ask(chat("When do you open?"))
    return lambda *arguments: runic("entries", *arguments, "--store", store_path)


async def test_the_list_finds_a_phrase_and_shows_each_question(run):
    table, page, none, blank = await asyncio.gather(
        run("list"),
        run("list", "--search", " zoë  quill ", "--limit", "2", "--json"),
        run("list", "--search", "nobody"),
        run("list", "--search", " "),
    )
    assert "When do you open?" in table.out.splitlines()[2]
    assert [found["preview"] for found in page.json["entries"]] == ["Who called?", "Refund ZOË QUILL"]
    rest = await run("list", "--search", "zoë quill", "--after", page.json["next"], "--json")
    assert (len(rest.json["entries"]), rest.json["next"]) == (1, None)
    assert none.out == "No entry matches.\n"
    assert (blank.status, "--search" in blank.err) == (2, True)


async def test_deleting_by_search_erases_one_person_and_nobody_else(run, proxy, store_path):
    nobody, blank, rehearsed = await asyncio.gather(
        run("delete", "--search", "nobody", "--json"),
        run("delete", "--search", ""),
        run("delete", "--search", "Zoë Quill", "--dry-run", "--json"),
    )
    assert (nobody.json, blank.status, rehearsed.json["wouldDelete"]) == ({"deleted": 0}, 2, 3)
    assert (await run("delete", "--search", "Zoë Quill", "--json")).json == {"deleted": 3}

    store = proxy.service.store
    (kept,) = await store.entries.scan(Filter(), limit=9, params_text=True)
    assert SHARED.encode() in kept.params_text and b"When do you open?" in kept.params_text
    assert await store.audit() == []
    assert not any(b"quill" in file.read_bytes().lower() for file in store_path.parent.iterdir())


async def test_a_search_finds_the_same_with_the_index_and_reads_less(run, proxy, store_path):
    async def search(route):
        page = (await proxy.get(f"/{route}?q=zoe+quill")).json
        return [found["signature"] for found in page.get("entries", page.get("events"))], page["searched"]

    for n in range(9):
        await proxy.ask(question(f"Another question, number {n}"))
    assert (await runic("compact", "--store", store_path)).status == 0
    for route in ("entries", "ledger"):
        signatures, searched = await search(route)
        assert (len(signatures), searched < 9) == (2, True)


async def test_a_delete_erases_the_phrase_from_what_only_runs_keep(run, proxy):
    store, paid = proxy.service.store, miss(run="r", run_id="r")
    answer, bad = entry(paid), entry(paid, sample=1, body=b'{"error":"Zoe Quill"}', miss_id=None)

    def step(n, **fields):
        return Step(bytes([n]) * 16, paid.timestamp_ms, paid.labels, paid.signature, 200, **fields)

    hits = [
        step(n, sources=(answer.ref,), differences=f'["{name}"]')
        for n, name in enumerate(["Zo\\u00eb Quill", "Al"])
    ]
    await store.append([paid], [answer], [*hits, step(9, entries=(bad,))])
    assert (await run("delete", "--search", "zoë quill")).out.startswith("Deleted 3 entries.")
    steps = await store.runs.steps("r", limit=9)
    assert [(s.erased, s.differences) for s in steps] == [(True, ""), (False, '["Al"]'), (True, "")]
