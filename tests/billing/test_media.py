"""Images, speech and transcriptions, through the real SDKs."""

import asyncio
import base64
import json

import openai
import pytest
from openrouter import OpenRouter

from tests import answers
from tests.billing.calls import ADMIN, access_token, books
from tests.billing.invoice import AUDIO, MEDIA, nano, path_of
from tests.client import KEY, question, until
from tests.run.rig import running

MODEL = "acme/media"

# Each returns what the SDK made of the answer.


async def openai_speech(options):
    async with openai.AsyncOpenAI(**options) as client:
        return (await client.audio.speech.create(model=MODEL, input="Hi", voice="alloy")).content


async def openai_transcription(options, audio=AUDIO):
    async with openai.AsyncOpenAI(**options) as client:
        return (await client.audio.transcriptions.create(model=MODEL, file=("talk.mp3", audio))).text


def openrouter(call):
    async def run(options):
        async with OpenRouter(server_url=options["base_url"], api_key=options["api_key"]) as client:
            return await call(client, model=MODEL, http_headers=options["default_headers"])

    run.__name__ = call.__name__
    return run


@openrouter
async def openrouter_image(client, **common):
    return (await client.images.generate_async(prompt="A fox", **common)).data[0].b64_json


@openrouter
async def openrouter_image_stream(client, **common):
    async with await client.images.generate_async(prompt="A fox", stream=True, **common) as events:
        return [event.model_dump() async for event in events]


@openrouter
async def openrouter_speech(client, **common):
    return await (await client.tts.create_speech_async(input="Hi", **common)).aread()


@openrouter
async def openrouter_transcription(client, **common):
    audio = {"data": base64.b64encode(AUDIO).decode(), "format_": "mp3"}
    return (await client.stt.create_transcription_async(input_audio=audio, **common)).text


@openrouter
async def openrouter_transcription_form(client, **common):
    file = {"file_name": "talk.mp3", "content": AUDIO}
    return (await client.stt.create_transcription_multipart_async(file=file, **common)).text


SDK_CALLS = [
    openai_speech,
    openai_transcription,
    openrouter_image,
    openrouter_image_stream,
    openrouter_speech,
    openrouter_transcription,
    openrouter_transcription_form,
]


def options(proxy, key=KEY, **headers):
    return {
        "base_url": f"{proxy.origin}/api/v1",
        "api_key": key,
        "default_headers": headers,
        "max_retries": 0,
    }


@pytest.mark.parametrize("sdk_call", SDK_CALLS)
async def test_media_is_bypassed_by_default_and_cached_on_request(start_proxy, upstream, hurried, sdk_call):
    plain, caching = await start_proxy(settle=True), await start_proxy(settle=True, media=True)
    assert await sdk_call(options(plain)) != await sdk_call(options(plain))
    stored = await sdk_call(options(plain, **{"X-Runic-Cache": "On"}))

    async def all_settled():
        return await books(plain) == (3, upstream.total(), 0)

    await until(all_settled)
    assert await sdk_call(options(plain, **{"X-Runic-Cache": "on"})) == stored
    assert await sdk_call(options(caching)) == stored
    assert nano((await plain.summary())["costSavedUsd"]) == 2 * upstream.charges["gen-3"].nano_usd
    events = [event for event in await plain.events() if event["outcome"] != "settled"]
    assert [event["outcome"] for event in events] == ["bypassed", "bypassed", "stored", None, None]
    assert len({(event["signature"], event["model"]) for event in events}) == 1
    assert await sdk_call(options(plain)) != stored
    assert await sdk_call(options(caching, **{"X-Runic-Cache": "off"})) != stored


async def test_the_openai_sdks_own_path_for_images_is_booked(proxy, upstream):
    upstream.reply(
        json.dumps({"created": 1, "data": [{"b64_json": "QQ=="}], "usage": answers.usage()}).encode()
    )
    async with openai.AsyncOpenAI(**options(proxy)) as client:
        assert (await client.images.generate(model=MODEL, prompt="A fox")).data[0].b64_json == "QQ=="
    assert await books(proxy) == (1, nano(answers.COST), 0)


async def test_the_sdks_job_is_settled_by_its_polls(proxy, upstream):
    async with OpenRouter(server_url=f"{proxy.origin}/api/v1", api_key=KEY) as client:
        job = await client.video_generation.generate_async(model=MODEL, prompt="A fox")
        polls = [await client.video_generation.get_generation_async(job_id=job.id) for _ in range(3)]
    assert [poll.status for poll in polls] == ["in_progress", "completed", "completed"]
    assert await books(proxy) == (1, upstream.total(), 0)


async def test_another_file_is_another_decision(start_proxy):
    proxy = await start_proxy(media=True)
    texts = [await openai_transcription(options(proxy), audio) for audio in (b"one", b"two", b"one")]
    assert texts == ["Answer 1", "Answer 2", "Answer 1"]


async def test_only_runics_own_header_asks_for_media_to_be_cached(proxy):
    path = path_of("images")
    assert (await proxy.ask(path=path, headers={"X-OpenRouter-Cache-Clear": "true"})).cache == "bypass"
    replies = [await proxy.ask(path=path, cache=mode) for mode in ("on", "refresh", "only")]
    assert [reply.cache for reply in replies] == ["miss", "miss", "hit"]
    assert replies[0].body != replies[1].body == replies[2].body


async def test_an_expiring_url_is_not_stored(proxy, upstream):
    upstream.reply(b'{"data":[{"url":"https://upstream.invalid/a.png"}],"expires_at":1}')
    assert [(await proxy.ask(path=path_of("images"), cache="on")).cache for _ in range(2)] == ["miss"] * 2


async def test_a_success_other_than_200_is_booked_and_not_stored(proxy, upstream):
    upstream.reply(b'{"data":[{"b64_json":"AA=="}],"usage":{"total_tokens":3,"cost":0.5}}', status=201)
    assert [(await proxy.ask(path=path_of("images"), cache="on")).cache for _ in range(2)] == ["miss"] * 2
    first = (await proxy.events())[0]
    assert (first["outcome"], first["costUsd"]) == ("incomplete", 0.5)


async def test_overlapping_requests_share_a_call(start_proxy, upstream):
    proxy = await start_proxy(media=True)
    upstream.reply(AUDIO * 2, rest := asyncio.Event(), AUDIO, headers={"Content-Type": "audio/mpeg"})
    responses = [await proxy.open("POST", path_of("audio/speech"), question()) for _ in range(3)]
    rest.set()
    assert [await response.read() for response in responses] == [AUDIO * 3] * 3
    assert (len(upstream.calls), (await proxy.summary())["hits"]) == (1, 2)


async def test_access_tokens_reach_media_only_under_the_flag(start_proxy, upstream, store_path):
    token = await access_token(store_path)
    team = {"admin_token": ADMIN, "upstream_key": "sk-team"}
    closed, opened = await start_proxy(**team), await start_proxy(**team, media=True)
    for route in MEDIA:
        assert (await closed.ask(path=path_of(route), key=token, cache="on")).status == 403
        assert [(await opened.ask(path=path_of(route), key=token)).cache for _ in range(2)] == ["miss", "hit"]
    assert [charge.key for charge in upstream.charges.values()] == ["sk-team"] * 3
    assert {event["caller"] for event in await opened.events(token)} == {"ana"}


@pytest.mark.parametrize("flags", [(), ("--media",)])
async def test_a_cassette_replays_media(upstream, tmp_path, flags):
    async def results(*more):
        async with running("--cassette", tmp_path / "media.jsonl", *flags, *more) as run:
            return [await sdk_call(options(run)) for sdk_call in SDK_CALLS]

    recorded = await results("--upstream", upstream.url)
    calls = len(upstream.calls)
    assert await results("--upstream", upstream.url, "--offline") == recorded
    assert len(upstream.calls) == calls
