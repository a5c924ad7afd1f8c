"""No credential is kept anywhere, and no secret in a cassette or an export."""

import json

import pytest

from tests import answers
from tests.client import CHAT, KEY, question, runic
from tests.run.rig import running, text
from tests.upstream import STREAM

CLOUD_KEY = "AKIA" + "IOSFODNN7EXAMPLE"
MCP = {"mcp_servers": [{"url": "https://example.test", "authorization_token": "mcp-0123456789"}]}


async def test_a_key_in_the_query_is_a_scope_and_is_never_shown(proxy, upstream, store_path):
    mine, other = f"{CHAT}?key={KEY}", f"{CHAT}?key=sk-other-0123456789"
    assert [(await proxy.ask(key=None, path=mine)).cache for _ in range(2)] == ["miss", "hit"]
    assert upstream.calls[0].target.endswith(KEY) and (await proxy.ask()).cache == "hit"
    refused = await proxy.ask(key=None, path=other, cache="only")
    assert refused.status == 412 and b"0123456789" not in refused.body
    assert KEY not in (await runic("export", "--store", store_path)).out


@pytest.mark.parametrize("stream", [False, True])
async def test_an_own_key_is_served_and_not_stored(proxy, upstream, store_path, stream):
    said = f"{KEY} is yours."
    upstream.reply(*answers.chat_stream(said), headers=STREAM) if stream else upstream.reply(
        answers.chat(said)
    )
    await proxy.ask(question(f"Whose is {KEY}?", stream=stream))
    again = await proxy.ask(question(f"Whose is {KEY}?"))
    assert (again.cache, text(again)) == ("hit", said)
    shown = await runic("entries", "show", again.signature, "--json", "--store", store_path)
    assert "is yours" in shown.out and KEY[2:] not in shown.out


@pytest.mark.parametrize("name", ["llm.jsonl", "llm/"])
async def test_a_cassette_replays_with_other_secrets_or_dummies(in_process, upstream, tmp_path, name):
    async def ask(run, password, cloud_key, key):
        url = f"postgres://app:{password}@db/shop"
        reply = await run.ask(question(f"DB_PASSWORD={password} {url} {cloud_key} {key}"), key=key)
        first, run.signature = text(reply), reply.signature
        assert first == f"Log in with {password}"
        assert (await run.ask(question(f"You said: {first}"), key=key)).status == 200
        assert (await run.ask(question(**MCP), key=key)).status == 200
        assert (await run.get(f"/api/v1/models?key={key}", key=None)).status == 200

    flags = ("--cassette", f"{tmp_path}/{name}", "--upstream", upstream.url)
    upstream.reply(answers.chat("Log in with hunter2-hunter2"))
    async with in_process(*flags, env={"DB_PASSWORD": "hunter2-hunter2"}) as run:
        await ask(run, "hunter2-hunter2", CLOUD_KEY, KEY)
    assert all(what in run.err for what in ("withheld", "$DB_PASSWORD", "aws-access-key-id"))
    written = "".join(path.read_text() for path in tmp_path.rglob("*.json*")) + run.err
    assert not [secret for secret in ("hunter2", CLOUD_KEY, KEY, "mcp-0123") if secret in written]
    assert run.signature not in written

    for password, key in (("another-password", "sk-ci-9876543210"), ("test", "dummy")):
        async with in_process(*flags, "--offline", env={"DB_PASSWORD": password}) as run:
            await ask(run, password, "AKIA" + "A" * 16, key)
        assert run.status == 0


async def test_a_prompt_that_held_a_key_replays_with_the_runs_dummy(upstream, cassette):
    for flags, env in (((), {"ANTHROPIC_API_KEY": "recorded-0123456789"}), (["--offline"], {})):
        async with running("--cassette", cassette, "--upstream", upstream.url, *flags, env=env) as run:
            assert (
                text(await run.ask(question(f"It is {run.environment['ANTHROPIC_API_KEY']}"))) == "Answer 1"
            )


async def test_a_412_shows_no_secret(record, replay):
    async with record() as run:
        await run.ask(question(f"Use {CLOUD_KEY} now"))
    async with replay() as run:
        refused = await run.ask(question(f"Use {CLOUD_KEY} later"))
    assert b"later" in refused.body and CLOUD_KEY not in refused.body.decode() + run.err


async def test_an_export_holds_no_secret(proxy, store_path):
    paid = await proxy.ask(question(f"{CLOUD_KEY} and hunter2-hunter2"))
    exported = await runic("export", "--store", store_path, env={"DB_PASSWORD": "hunter2-hunter2"})
    assert "[redacted] and [redacted]" in exported.out and "$DB_PASSWORD" in exported.err
    again = await runic("import", "-", "--scope", "ci", "--store", store_path, stdin=exported.out.encode())
    assert paid.signature not in exported.out and "0 misses to the ledger" in again.out

    header, line = exported.out.splitlines()
    old = json.loads(line)
    old["context"]["query"] = f"key={KEY}&a=1"
    store = ("--store", store_path.with_name("other.db"))
    await runic("import", "-", "--scope", "ci", *store, stdin=f"{header}\n{json.dumps(old)}".encode())
    assert '"query":"a=1"' in (await runic("export", *store)).out
