"""What a run does to its cassette."""

import asyncio
import hashlib
import json

from proxy.decision.scope import key_scope
from tests import answers
from tests.client import KEY, question
from tests.run.rig import lines, text
from tests.upstream import STREAM


def prompts(cassette):
    return sorted(line["params"]["messages"][0]["content"] for line in lines(cassette))


async def test_runs_at_once_are_merged_in_a_stable_order_and_hits_change_nothing(record, cassette):
    async def recording(letters, everyone):
        async with record() as run:
            for letter in letters:
                await run.ask(question(letter))
            await everyone.wait()
        assert run.status == 0

    everyone = asyncio.Barrier(2)
    await asyncio.gather(recording("abcx", everyone), recording("fedx", everyone))
    assert prompts(cassette) == list("abcdefx")
    signatures = [line["signature"] for line in lines(cassette)]
    assert signatures == sorted(signatures)
    assert cassette.read_text().startswith('{"format":"runic-cassette","version":1}\n')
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
    assert prompts(cassette) == ["a", "d"] and "1 line written, 3 removed" in run.err
    assert "--prune dropped 3 lines." in run.err


async def test_a_merge_that_kept_two_answers_is_named_and_loses_neither(record, replay, cassette):
    sides = []
    for _ in range(2):
        async with record() as run:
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
    for dropped in ("1 line.", "0 lines."):
        async with replay("--prune") as run:
            assert [text(await run.ask(question(q))) for q in ("Hi?", "New")] == ["Answer 2", "Answer 3"]
        assert f"--prune dropped {dropped}" in run.err
    assert "warning" not in run.err


async def test_prune_keeps_a_turn_that_was_recorded_again_unchanged(record, upstream, cassette):
    for body in ("Old", "Old", "New"):
        upstream.reply(answers.chat(body))
    for _ in range(2):
        async with record("--prune") as run:
            assert text(await run.ask()) == "Old"
            await run.ask(cache="refresh")
        assert [line["type"] for line in lines(cassette)] == ["entry", "reply"]


async def test_no_prompt_is_written_if_none_is_to_be_kept(record, upstream, cassette):
    upstream.reply(b"{}", status=400)
    async with record("--no-keep-params") as run:
        assert [(await run.ask()).status for _ in range(2)] == [400, 200]
    assert [line["params"] for line in lines(cassette)] == [None, None]


async def test_no_credential_and_no_hash_of_one(record, replay, upstream, cassette):
    provider_key, unsent = "provider-secret-123", "sk-ant-never-sent-456"
    provider = {"X-Provider-API-Keys": json.dumps({"acme": provider_key})}
    upstream.reply(answers.chat(f"Yours are {KEY} and {provider_key}."))
    upstream.reply(*answers.chat_stream(f"{KEY}, in pieces"), headers=STREAM)
    upstream.reply(json.dumps({"error": {"message": f"Bad {KEY}"}}).encode(), status=400)
    async with record(env={"ANTHROPIC_API_KEY": unsent, "OPENAI_API_KEY": "Streamed"}) as run:
        await run.ask(headers=provider)
        await run.ask(question("Streamed", stream=True))
        await run.ask(question(f"Is {KEY} good?"))
        await run.ask(question(f"$ env\nANTHROPIC_API_KEY={unsent}"))
        await run.get(f"/api/v1/models?key={KEY}")
        await run.get("/api/v1/keys")
    assert "taken out of 4 lines" in run.err and "Streamed" in cassette.read_text()
    assert "GET /keys, which deals in credentials" in run.err and "credential in its URL" in run.err

    written, secrets = cassette.read_text(), (KEY, provider_key, unsent, *provider.values())
    hashes = [hashlib.sha256(secret.encode()).hexdigest()[:16] for secret in secrets]
    for secret in (*secrets, KEY[2:], *hashes, key_scope((KEY.encode(),))[4:], "provider-api", "127.0.0.1"):
        assert secret not in written + run.err

    async with replay() as run:
        assert text(await run.ask(key=None)) == "Yours are [redacted] and [redacted]."
        assert text(await run.ask(question("Streamed"))) == "[redacted], in pieces"
        assert (await run.ask(question(f"Is {KEY} good?"))).status == 400
    assert run.status == 0
