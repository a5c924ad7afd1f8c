"""A replay gives what the last recording gave, however that recording went."""

import asyncio
import json

import pytest

from tests import answers
from tests.client import connected, question, runic, start_runic
from tests.run.rig import WAITING, lines, text


async def test_a_retry_that_was_removed(record, replay, upstream):
    upstream.reply(answers.chat(" "))
    async with record() as run:
        assert [text(await run.ask()) for _ in range(2)] == [" ", "Answer 2"]
    async with replay() as run:
        assert [text(await run.ask()) for _ in range(2)] == [" ", "Answer 2"]
    for start in (record, replay):
        async with start() as run:
            assert text(await run.ask()) == "Answer 2"


async def test_a_killed_recording_has_booked_and_kept_what_it_paid_for(record, replay, upstream, cassette):
    process = await start_runic("run", "--cassette", cassette, "--upstream", upstream.url, "--", *WAITING)
    url = json.loads(await process.stdout.readline())["RUNIC_BASE_URL"]
    async with connected(url.removesuffix("/api/v1")) as client:
        await client.ask()
    process.kill()
    await process.communicate(b"0\n")
    assert (await runic("summary", "--json")).json["totalSpent"] == 30
    for start in (record, replay):
        async with start() as run:
            assert text(await run.ask()) == "Answer 1"
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("own_stores", [False, True])
async def test_two_shards_that_begin_alike(record, replay, tmp_path, own_stores):
    async def shard(start, name, together=None):
        async with start(*("--store", tmp_path / f"{name}.db") * own_stores) as run:
            if together:
                await together.wait()
            plan = text(await run.ask(question("Plan.")))
            assert (await run.ask(question(f"{name}, do {plan}"))).status == 200
        return run.status

    together = asyncio.Barrier(2)
    statuses = await asyncio.gather(*(shard(record, name, together) for name in "ab"))
    assert sorted(statuses) == [0, int(own_stores)]
    if own_stores:  # The later one was told that its answers were not written.
        assert await shard(record, "ab"[statuses.index(1)]) == 0
    assert [await shard(replay, name) for name in "ab"] == [0, 0]


async def test_a_refresh_under_rules_replaces_the_answer_for_every_name(record, replay, cassette):
    for flags, job in (((), "a1"), (("--refresh",), "b2")):
        async with record("--rename", r"job-\w+", *flags) as run:
            await run.ask(question(f"Run job-{job}."))
    assert len(lines(cassette)) == 1
    async with replay() as run:
        assert text(await run.ask(question("Run job-a1."))) == "Answer 2"


async def test_an_earlier_refresh_replaces_nothing_again(record, upstream, cassette):
    for flags, orders in ((("--refresh",), [1001]), ((), [1002]), ((), [1001, 1003])):
        upstream.reply(answers.chat(f"Sent {orders[-1]}."))  # A plain number is not renamed.
        async with record("--rename", r"order (\d+)", "--repeats", "same", *flags) as run:
            for order in orders:
                assert text(await run.ask(question(f"Send order {order}."))) == f"Sent {order}."
    assert len(lines(cassette)) == 3


async def test_a_renamed_answer_from_the_cassette_is_not_another_answer(record, upstream):
    upstream.reply(answers.chat("Started job-a1."))
    for job in ("a1", "b2", "c3"):
        async with record("--rename", r"job-\w+") as run:
            assert text(await run.ask(question(f"Run job-{job}."))) == f"Started job-{job}."
        assert job == "a1" or (await runic("runs", "diff", "--json")).json["partings"] == []


async def test_a_hit_from_the_cassette_under_a_new_rule_is_not_another_request(record):
    for job, flags in (("a1", ()), ("b2", ("--rename", r"job-\w+"))):
        async with record(*flags) as run:
            reply = await run.ask(question(f"Run job-{job}."))
    assert (reply.cache, (await runic("runs", "diff", "--json")).json["partings"]) == ("hit", [])


async def test_each_session_gets_its_own_upload(record, replay, upstream):
    async def upload(run, session):
        return (await run.ask({"file": "same"}, path="/api/v1/files", session=session)).json["id"]

    for name in "ab":
        upstream.reply(b'{"id":"file-%b"}' % name.encode())
    async with record() as run:
        assert [await upload(run, name) for name in "ab"] == ["file-a", "file-b"]
    async with replay() as run:
        assert await upload(run, "b") == "file-b"


async def test_prune_asks_before_it_drops_most_sessions(record, cassette):
    async with record() as run:
        for session in ("one", "two", "three"):
            await run.ask(session=session)
    async with record("--prune") as run:
        await run.ask(session="one")
    assert run.status == 1 and len(lines(cassette)) == 3
    assert all(word in run.err for word in ("two", "three", "--yes"))
    async with record("--prune", "--yes") as run:
        await run.ask(session="one")
    assert run.status == 0 and [line["session"] for line in lines(cassette)] == ["one"]


async def test_a_named_sample_is_not_handed_out_again(record, replay):
    async with record() as run:
        named = text(await run.ask(sample="1"))
    for start in (record, replay):
        async with start() as run:
            assert text(await run.ask()) != named and text(await run.ask(sample="1")) == named


async def test_a_cassette_keeps_its_repeats(record, replay, upstream):
    for start, flags in ((record, ["--repeats", "same"]), (record, []), (replay, [])):
        async with start(*flags) as run:
            assert [text(await run.ask()) for _ in range(3)] == ["Answer 1"] * 3
