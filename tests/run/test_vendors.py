"""A program that uses three vendors' own SDKs, beside OpenRouter and a local server. All are one mock."""

import sys

import pytest

from tests.client import runic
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
print(anthropic.Anthropic().messages.create(model="claude-haiku-4-5", max_tokens=9, messages=hi).content[0].text)
google = genai.Client()
print(google.models.generate_content(model="gemini-2.5-flash", contents="Hi?").text)
print(*(chunk.text for chunk in google.models.generate_content_stream(model="gemini-2.5-flash", contents="Hi?")))
print(google.models.embed_content(model="gemini-embedding-001", contents="Hi?").embeddings[0].values)
"""
OUTPUT = [*(f"Answer {n}" for n in range(1, 8)), "[0.5]"]


@pytest.fixture
async def upstream():
    async with FakeVendors().serving() as upstream:
        yield upstream


@pytest.mark.parametrize("kept_in", ["cassette", "store"])
async def test_one_paid_run_replays_offline_with_no_key(kept_in, upstream, tmp_path):
    env = {f"{name.upper()}_API_KEY": key for name, key in KEYS.items()} | {
        "OPENROUTER_API_KEY": "sk-or-v1-test",
        "AZURE_OPENAI_API_KEY": "azure-test",
        "AZURE_OPENAI_ENDPOINT": upstream.url.replace("api/v1", "azure"),
    }
    where = ("--cassette", f"{tmp_path}/llm/") if kept_in == "cassette" else ("--scope", "me")
    command = ("--", sys.executable, "-c", PROGRAM)
    paid = await runic("run", *where, *upstream.flags, *command, env=env)
    assert (paid.status, paid.out.splitlines()) == (0, OUTPUT), paid.err

    keys = {"openai": KEYS["openai"], "api": "sk-or-v1-test", "azure": "azure-test"} | KEYS
    for call in upstream.calls:
        sent = [name for name, key in keys.items() if any(key in value for value in call.headers.values())]
        assert sent == [call.target.split("/")[1]]

    elsewhere = {"XDG_DATA_HOME": str(tmp_path / "ci")} if kept_in == "cassette" else {}
    replay = await runic("run", *where, "--offline", "--upstream", upstream.url, *command, env=elsewhere)
    assert (replay.status, replay.out, len(upstream.calls)) == (0, paid.out, len(OUTPUT)), replay.err
