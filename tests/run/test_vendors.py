"""A program that uses three vendors' own SDKs, beside OpenRouter and a local server. All are one mock."""

import json
import sys

import pytest

from proxy.run.environment import KEY_VARIABLES
from tests import answers
from tests.client import question, runic
from tests.run.rig import running, text
from tests.vendors import KEYS, FakeVendors

PROGRAM = """
import os, anthropic, openai
from google import genai

hi = [{"role": "user", "content": "Hi?"}]
for client in (
    openai.OpenAI(),
    openai.OpenAI(base_url=os.environ["OPENROUTER_BASE_URL"], api_key=os.environ["OPENROUTER_API_KEY"]),
    openai.AzureOpenAI(api_version="1"),
):
    print(client.chat.completions.create(model="gpt-4o-mini", messages=hi).choices[0].message.content)
for chunk in openai.OpenAI().chat.completions.create(model="gpt-4o", messages=hi, stream=True):
    print(chunk.choices[0].delta.content)
claude = anthropic.Anthropic()
print(claude.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=hi).content[0].text)
google = genai.Client()
print(google.models.generate_content(model="gemini-2.5-flash", contents="Hi?").text)
for chunk in google.models.generate_content_stream(model="gemini-2.5-flash", contents="Hi?"):
    print(chunk.text)
print(google.models.embed_content(model="gemini-embedding-001", contents="Hi?").embeddings[0].values)
"""
OUTPUT = [*(f"Answer {n}" for n in range(1, 8)), "[0.5]"]


@pytest.fixture
async def upstream():
    async with FakeVendors().serving() as upstream:
        yield upstream


@pytest.mark.timeout(300)  # The SDKs are slow to import.
async def test_one_paid_run_replays_offline_from_one_cassette_with_no_key(upstream, tmp_path):
    env = {f"{name.upper()}_API_KEY": key for name, key in KEYS.items()} | {
        "OPENROUTER_API_KEY": "sk-or-v1-test",
        "AZURE_OPENAI_API_KEY": "azure-test",
        "AZURE_OPENAI_ENDPOINT": upstream.url.replace("api/v1", "azure"),
    }
    where = ("--cassette", f"{tmp_path}/llm/")
    command = ("--", sys.executable, "-c", PROGRAM)
    paid = await runic("run", *where, *upstream.flags, *command, env=env)
    assert (paid.status, paid.out.splitlines()) == (0, OUTPUT), paid.err

    keys = {"openai": KEYS["openai"], "api": "sk-or-v1-test", "azure": "azure-test"} | KEYS
    for call in upstream.calls:
        sent = [name for name, key in keys.items() if any(key in value for value in call.headers.values())]
        assert sent == [call.target.split("/")[1]]

    elsewhere = {"XDG_DATA_HOME": str(tmp_path / "ci")}
    replay = await runic("run", *where, "--offline", "--upstream", upstream.url, *command, env=elsewhere)
    assert (replay.status, replay.out, len(upstream.calls)) == (0, paid.out, len(OUTPUT)), replay.err


async def test_the_store_remembers_where_each_sdk_went_and_with_whose_key(upstream):
    async def bodies(*flags, env):
        async with running(*flags, env=env) as run:
            return [
                (await run.ask(question(), path=path, key=run.environment[key])).body
                for path, key in (
                    ("/sdk/OPENAI_BASE_URL/api/v1/chat/completions", "OPENAI_API_KEY"),
                    ("/sdk/ANTHROPIC_BASE_URL/api/v1/messages", "ANTHROPIC_API_KEY"),
                )
            ]

    env = {
        "OPENAI_API_KEY": KEYS["openai"],
        "ANTHROPIC_API_KEY": "k",
        "ANTHROPIC_BASE_URL": upstream.url[:-6] + "own",
    }
    paid = await bodies(*upstream.flags, env=env)
    assert await bodies("--offline", env={}) == paid
    assert not set(await bodies("--offline", env=dict.fromkeys(KEY_VARIABLES, "another"))) & set(paid)
    assert [call.target for call in upstream.calls] == ["/openai/chat/completions", "/own/v1/messages"]


@pytest.mark.parametrize(("flags", "status"), [((), 402), (("--price", "m=0,0"), 200)])
async def test_a_budget_takes_a_model_that_reports_no_tokens_only_if_it_is_free(upstream, flags, status):
    path = "/via/gemini/v1/models/m:batchEmbedContents"
    async with running("--store", "memory", "--budget", "0.5", *flags, *upstream.flags) as run:
        first, second = [await run.ask({"requests": [{"title": text}]}, path=path) for text in "ab"]
    assert (first.status, second.status, b"0,0" in second.body) == (200, status, status == 402)


async def test_a_recording_replaces_an_answer_whose_id_the_upstream_has_forgotten(upstream, record, replay):
    def reply_with(id_):
        body = json.loads(answers.good("responses", "Hi")) | {"id": id_}
        upstream.reply(json.dumps(body).encode(), headers={"X-Generation-Id": ""})

    async def two_turns(running):
        async with running() as run:
            first = (await run.ask({"model": "m", "input": "a"}, path=path)).json["id"]
            second = await run.ask({"model": "m", "input": "b", "previous_response_id": first}, path=path)
        return first, second.status

    path = "/api/v1/responses"
    reply_with("resp_1")
    upstream.reply(b'{"error": {"code": "previous_response_not_found"}}', status=400)
    reply_with("resp_2")
    reply_with("resp_3")
    assert [await two_turns(each) for each in (record, replay, record, replay)] == [
        *[("resp_1", 400)] * 2,
        *[("resp_2", 200)] * 2,
    ]


async def test_an_offline_run_shows_a_server_the_real_key(start_proxy, upstream):
    server, env = await start_proxy(named_upstreams=upstream.urls), {"OPENAI_API_KEY": KEYS["openai"]}
    for flags, state in ((), "miss"), (("--offline",), "hit"):
        async with running("--server", server.origin, *flags, env=env) as run:
            assert (await run.ask(key=run.environment["OPENAI_API_KEY"])).cache == state
    assert run.environment["OPENAI_API_KEY"] != KEYS["openai"]


async def test_a_gemini_upload_goes_on_through_the_run(upstream):
    rest = "/upload/v1beta/files?upload_id=1"
    upstream.reply(b"{}", headers={"X-Goog-Upload-URL": upstream.urls["gemini"] + rest})
    async with running("--store", "memory", *upstream.flags) as run:
        begun = await run.ask(path="/sdk/GOOGLE_GEMINI_BASE_URL/upload/v1beta/files")
    assert begun.headers["X-Goog-Upload-URL"] == run.environment["GOOGLE_GEMINI_BASE_URL"] + rest


async def test_repeats_are_counted_apart_for_each_upstream(upstream, record, replay):
    paths = ("/api/v1/chat/completions", *["/via/openai/chat/completions"] * 2)
    for start in (record, replay):
        async with start(*upstream.flags[2:]) as run:
            said = [text(await run.ask(path=path, key="any")) for path in paths]
        assert said == ["Answer 1", "Answer 2", "Answer 3"]


@pytest.mark.parametrize("layout", ["llm/", "llm.jsonl"])
async def test_a_replay_goes_where_each_sessions_last_recording_went(upstream, tmp_path, layout):
    async def said(key, *sessions):
        flags, env = (upstream.flags, {"OPENAI_API_KEY": key}) if key else (("--offline",), {})
        async with running(*flags, "--cassette", f"{tmp_path}/{layout}", env=env) as run:
            sent = {
                "path": "/sdk/OPENAI_BASE_URL/api/v1/chat/completions",
                "key": run.environment["OPENAI_API_KEY"],
            }
            return [text(await run.ask(**sent, headers=each)) for each in sessions]

    own = {"X-Runic-Session": "%C3%A9"}
    for key, answer in (
        (KEYS["openai"], "Answer 1"),
        ("sk-or-v1-test", "Answer 2"),
        (KEYS["openai"], "Answer 1"),
    ):
        assert await said(key, {}) == await said(None, {}) == [answer]
    if layout.endswith("/"):
        await said("sk-or-v1-test", own)
        assert await said(None, {}, own) == ["Answer 1", "Answer 3"]


async def test_a_request_that_went_to_another_upstream_has_changed(upstream):
    for path in ("/api/v1", "/via/openai"):
        async with running(*upstream.flags) as run:
            await run.ask(question(model="gpt-4o-mini"), path=f"{path}/chat/completions", key="any")
    shown = " ".join((await runic("runs", "diff")).out.split())
    assert "the request changed. upstream" in shown
    assert "B made 1 call that cost 1,200 tokens ($0.00024 at list prices):" in shown


async def test_a_replays_preview_of_the_bill_has_list_prices(upstream, record, replay):
    for start, asked in ((record, "Red?"), (replay, "Blue?")):
        async with start(*upstream.flags[2:]) as run:
            await run.ask(
                question(asked, model="gpt-4o-mini"), path="/via/openai/chat/completions", key="any"
            )
    assert "1,200 tokens ($0.00024 at list prices): a preview" in " ".join(run.err.split())


async def test_turns_are_linked_by_a_response_id_that_is_in_no_header(upstream, record):
    body = json.loads(answers.good("responses", "Hi")) | {"id": "resp_1"}
    upstream.reply(json.dumps(body).encode(), headers={"X-Generation-Id": ""})
    for _ in ("paid", "from the cassette"):
        async with record() as run:
            for more in ({}, {"previous_response_id": "resp_1"}):
                await run.ask({"model": "m", "input": "a", **more}, path="/api/v1/responses")
        assert [call["turn"] for call in (await runic("runs", "show", "--json")).json["calls"]] == [1, 2]
