"""A user's own pytest suite, recorded and replayed."""

import sys

from tests.client import KEY, runic
from tests.upstream import FakeUpstream

SUITE = """
import openai

client = openai.OpenAI()
ASK = {"model": "acme/small", "tools": [{"type": "function", "function": {"name": "weather"}}]}
QUESTION = {"role": "user", "content": "What is the weather in Lisbon today?"}


def test_a_tool_call_and_its_result():
    message = client.chat.completions.create(**ASK, messages=[QUESTION]).choices[0].message
    (call,) = message.tool_calls
    assert call.function.arguments == '{"city": "Answer 1"}'
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}
    stream = client.chat.completions.create(
        model="acme/small", messages=[QUESTION, message, result], stream=True
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Answer 2"


def test_a_streamed_tool_call():
    stream = client.chat.completions.create(
        **ASK, messages=[{"role": "user", "content": "Will it rain in Oslo?"}], stream=True
    )
    calls = [call for chunk in stream for call in chunk.choices[0].delta.tool_calls or ()]
    assert "".join(call.function.arguments for call in calls) == '{"city": "Answer 3"}'
"""


async def test_it_records_replays_and_shows_an_edit(tmp_path, cassette):
    suite = tmp_path / "test_weather.py"
    suite.write_text(SUITE)

    def pytest(*flags, **env):
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = (sys.executable, "-m", "pytest", "-q", "--tb=line")
        return runic("run", "--cassette", cassette, *flags, "--", *command, env=env, cwd=tmp_path)

    async with FakeUpstream().serving() as upstream:
        recorded = await pytest("--upstream", upstream.url, OPENAI_API_KEY=KEY)
    assert (recorded.status, len(upstream.calls)) == (0, 3), recorded
    assert "3 misses spent 90 tokens ($0.000369); 0 hits" in recorded.err

    replayed = await pytest("--offline", "--upstream", upstream.url)
    assert replayed.status == 0 and "2 passed" in replayed.out, replayed
    assert "3 hits saved 90 tokens ($0.000369)" in replayed.err

    suite.write_text(SUITE.replace("rain in Oslo", "snow in Oslo"))
    edited = await pytest("--offline", "--upstream", upstream.url)
    assert edited.status == 1 and "1 failed, 1 passed" in edited.out, edited
    for shown in (edited.out, edited.err):
        assert all(part in shown for part in ("/messages/0/content", "rain in Oslo", "snow in Oslo")), shown
