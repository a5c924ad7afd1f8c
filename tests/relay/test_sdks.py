"""The real SDKs, with only their base URL changed."""

import anthropic
import openai
import pytest
from openrouter import OpenRouter

from tests.client import KEY, question

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
CHAT_TOOL = {"type": "function", "function": WEATHER}


def asked(tool, **fields):
    return question(**fields) | ({"tools": [tool]} if tool else {})


def openai_client(origin):
    return openai.AsyncOpenAI(base_url=f"{origin}/api/v1", api_key=KEY, max_retries=0)


def said(message):
    return message.tool_calls[0].function.arguments if message.tool_calls else message.content


# Each returns what the model said, and all that the SDK made of the answer.


async def openai_chat(origin, stream, tool):
    async with openai_client(origin) as client:
        if stream:
            async with client.chat.completions.stream(**asked(tool and CHAT_TOOL)) as chunks:
                answer = await chunks.get_final_completion()
        else:
            answer = await client.chat.completions.create(**asked(tool and CHAT_TOOL))
    assert answer.usage.total_tokens == 30
    return said(answer.choices[0].message), answer.to_dict()


async def openai_responses(origin, stream, tool):
    body = {"model": "acme/small", "input": "Hi?", "tools": [{"type": "function"} | WEATHER] * tool}
    async with openai_client(origin) as client:
        if stream:
            async with client.responses.stream(**body) as events:
                answer = await events.get_final_response()
        else:
            answer = await client.responses.create(**body)
    assert answer.usage.total_tokens == 30
    return answer.output[0].arguments if tool else answer.output_text, answer.to_dict(warnings=False)


async def anthropic_messages(origin, stream, tool):
    body = asked(tool and {"name": "weather", "input_schema": WEATHER["parameters"]}, max_tokens=50)
    async with anthropic.AsyncAnthropic(base_url=f"{origin}/api", api_key=KEY, max_retries=0) as client:
        if stream:
            async with client.messages.stream(**body) as events:
                answer = await events.get_final_message()
        else:
            answer = await client.messages.create(**body)
    (block,) = answer.content
    return f'{{"city": "{block.input["city"]}"}}' if tool else block.text, answer.to_dict()


async def openrouter_chat(origin, stream, tool):
    async with OpenRouter(server_url=f"{origin}/api/v1", api_key=KEY, retry_config=None) as client:
        answer = await client.chat.send_async(**asked(tool and CHAT_TOOL), stream=stream)
        if not stream:
            return said(answer.choices[0].message), answer.model_dump()
        async with answer:
            chunks = [chunk async for chunk in answer]
    text = "".join(said(choice.delta) or "" for chunk in chunks for choice in chunk.choices)
    return text, [chunk.model_dump() for chunk in chunks]


def first_answer(tool):
    return '{"city": "Answer 1"}' if tool else "Answer 1"


@pytest.mark.parametrize("tool", [False, True], ids=["text", "tool"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "stream"])
@pytest.mark.parametrize("sdk", [openai_chat, openai_responses, anthropic_messages, openrouter_chat])
async def test_a_miss_and_then_an_equal_hit(proxy, upstream, sdk, stream, tool):
    miss = await sdk(proxy.origin, stream, tool)
    assert miss[0] == first_answer(tool)
    assert await sdk(proxy.origin, stream, tool) == miss
    assert len(upstream.calls) == 1
    assert [(e["kind"], e["tokensSpent"]) for e in await proxy.events()] == [("miss", 30), ("hit", 30)]


@pytest.mark.parametrize("tool", [False, True], ids=["text", "tool"])
@pytest.mark.parametrize(
    ("sdk", "paid_as_stream"),
    [
        (openai_chat, False),
        (openai_chat, True),
        (openrouter_chat, False),
        (openrouter_chat, True),
        (openai_responses, True),
    ],
)
async def test_an_answer_converted_from_the_other_form_is_accepted(
    proxy, upstream, sdk, paid_as_stream, tool
):
    await sdk(proxy.origin, paid_as_stream, tool)
    text, _ = await sdk(proxy.origin, not paid_as_stream, tool)
    assert (text, len(upstream.calls)) == (first_answer(tool), 1)


@pytest.mark.parametrize("sdk", [openai_chat, openai_responses, anthropic_messages, openrouter_chat])
async def test_an_offline_miss_shows_its_cause(start_proxy, sdk):
    proxy = await start_proxy(offline=True)
    with pytest.raises(Exception, match=r"No stored answer for [0-9a-f]{64}") as raised:
        await sdk(proxy.origin, False, False)
    assert raised.value.status_code == 412
