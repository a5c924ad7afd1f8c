"""What a run does to its cassette."""

import asyncio
import hashlib
import json

from proxy.decision.scope import key_scope
from tests import answers
from tests.client import KEY, question
from tests.run.rig import headers, lines, text
from tests.upstream import STREAM


def prompts(cassette):
    return sorted(line["params"]["messages"][0]["content"] for line in lines(cassette))


async def test_runs_at_once_are_merged_and_hits_change_nothing(record, cassette):
    async def recording(letters, everyone):
        async with record() as run:
            for letter in letters:
                await run.ask(question(letter))
            await everyone.wait()
        assert run.status == 0

    everyone = asyncio.Barrier(2)
    await asyncio.gather(recording("abcx", everyone), recording("fedx", everyone))
    assert prompts(cassette) == list("abcdefx")
    assert headers(cassette) == [{"format": "runic-cassette", "version": 3, "repeats": "auto"}]
    assert list(cassette.parent.iterdir()) == [cassette]

    before = cassette.read_bytes(), cassette.stat().st_mtime_ns
    async with record() as run:
        assert [(await run.ask(question(letter), key=letter)).cache for letter in "xa"] == ["hit", "hit"]
    assert (cassette.read_bytes(), cassette.stat().st_mtime_ns) == before


async def test_prune_waits_for_a_success(record, cassette):
    async with record() as run:
        for letter in "ab":
            await run.ask(question(letter))
        await run.ask(question("off"), cache="off")
    async with record("--prune", status=1) as run:
        await run.ask(question("c"))
    assert prompts(cassette) == ["a", "b", "c", "off"] and "nothing was pruned" in run.err
    async with record("--prune") as run:
        for letter in "ad":
            await run.ask(question(letter))
    assert prompts(cassette) == ["a", "d"] and "1 call written, 3 removed" in run.err
    assert "--prune dropped 3 calls." in run.err


async def test_a_merge_that_kept_two_answers_is_named_and_loses_neither(record, replay, cassette):
    sides = []
    for _ in range(2):
        async with record("--store", "memory") as run:
            await run.ask()
        sides.append(cassette.read_bytes())
        cassette.unlink()
    cassette.write_bytes(sides[0] + sides[0] + b"\n" + sides[1])
    async with replay() as run:
        reply = await run.ask()
    assert text(reply) == "Answer 2"
    request = f"chat/completions {reply.signature[:12]}"
    assert run.status == 0 and f"lines 2, 4 and 7: different answers to one request ({request})" in run.err

    async with record() as run:
        await run.ask(question("New"))
    assert prompts(cassette) == ["Hi?", "Hi?", "New"]
    for dropped in ("1 call.", "0 calls."):
        async with replay("--prune") as run:
            assert [text(await run.ask(question(q))) for q in ("Hi?", "New")] == ["Answer 2", "Answer 3"]
        assert f"--prune dropped {dropped}" in run.err
    assert "warning" not in run.err


async def test_an_answer_that_the_run_replaced_still_replays_first(record, replay, upstream):
    for body in ("Old", "Old", "New"):
        upstream.reply(answers.chat(body))
    for _ in range(2):
        async with record("--prune", "--repeats", "same") as run:
            assert text(await run.ask()) == "Old"
            await run.ask(cache="refresh")
    async with replay() as run:
        assert [text(await run.ask(cache=mode)) for mode in ("on", "refresh")] == ["Old", "New"]


async def test_no_prompt_is_written_if_none_is_to_be_kept(record, replay, upstream, cassette):
    upstream.reply(b"{}", status=400)
    async with record("--no-keep-params") as run:
        assert [(await run.ask()).status for _ in range(2)] == [400, 200]
    assert len(lines(cassette)) == 2 and "Hi?" not in cassette.read_text()
    async with replay() as run:
        assert [(await run.ask()).status for _ in range(2)] == [400, 200]


async def test_no_credential_and_no_hash_of_one(record, replay, upstream, cassette):
    provider_key, unsent = "provider-secret-123", "sk-ant-never-sent-456"
    provider = {"X-Provider-API-Keys": json.dumps({"acme": provider_key})}
    upstream.reply(answers.chat(f"Yours are {KEY} and {provider_key}."))
    upstream.reply(*answers.chat_stream(f"{KEY}, in pieces"), headers=STREAM)
    upstream.reply(json.dumps({"error": {"message": f"Bad {KEY}"}}).encode(), status=400)
    async with record(env={"ANTHROPIC_API_KEY": unsent}) as run:
        await run.ask(headers=provider)
        await run.ask(question("Streamed", stream=True))
        await run.ask(question(f"Is {KEY} good?"))
        await run.ask(question(f"$ env\nANTHROPIC_API_KEY={unsent}"))
        await run.get(f"/api/v1/models?key={KEY}")
        await run.get("/api/v1/keys")
    assert "withheld from the cassette: $ANTHROPIC_API_KEY" in run.err and "deals in credentials" in run.err

    written, secrets = cassette.read_text(), (KEY, provider_key, unsent, *provider.values())
    hashes = [hashlib.sha256(secret.encode()).hexdigest()[:16] for secret in secrets]
    for secret in (*secrets, KEY[2:], *hashes, key_scope((KEY.encode(),))[4:], "provider-api", "127.0.0.1"):
        assert secret not in written + run.err

    async with replay() as run:
        assert text(await run.ask(key=None)) == "Yours are [redacted] and [redacted]."
        assert text(await run.ask(question("Streamed"))) == "[redacted], in pieces"
        assert (await run.ask(question(f"Is {KEY} good?"))).status == 400
    assert run.status == 0
