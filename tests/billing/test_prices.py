"""List prices, against sums done by hand from the vendors' published prices in dollars a million tokens."""

from decimal import Decimal

import pytest

from proxy.billing.prices import with_list_price
from proxy.dialects import DIALECTS, RequestTraits
from proxy.upstreams import OPENROUTER, Price, Upstream, parse_price
from tests.dialects.answers import PLAIN, STREAM, plain, sse

CHAT = {
    "model": "gpt-4o-mini-2024-07-18",
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 200,
        "total_tokens": 1200,
        "prompt_tokens_details": {"cached_tokens": 400},
    },
}
RESPONSE = {
    "model": "gpt-5",
    "usage": {
        "input_tokens": 1000,
        "output_tokens": 200,
        "total_tokens": 1200,
        "input_tokens_details": {"cached_tokens": 400},
        "output_tokens_details": {"reasoning_tokens": 150},
    },
}
CACHING = {
    "input_tokens": 100,
    "output_tokens": 200,
    "cache_read_input_tokens": 1000,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
}
CLAUDE = {"model": "claude-haiku-4-5-20251001", "usage": CACHING}
CLAUDE_STREAM = sse(
    {"type": "message_start", "message": CLAUDE | {"usage": CACHING | {"output_tokens": 1}}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 200}},
)
PASSES = [{"input_tokens": 1000, "output_tokens": 100}, {"input_tokens": 10, "output_tokens": 20}]
GEMINI = {
    "modelVersion": "gemini-2.5-flash",
    "usageMetadata": {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "candidatesTokenCount": 50,
        "thoughtsTokenCount": 150,
        "totalTokenCount": 1200,
    },
}
VECTORS = {"model": "text-embedding-3-small", "usage": {"prompt_tokens": 1000, "total_tokens": 1000}}
GEMINI_VECTORS = {"modelVersion": "gemini-embedding-001", "usageMetadata": {"promptTokenCount": 1000}}
UNLISTED_REASONING = {
    "model": "gemini-2.5-flash",
    "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1200},
}
MEDIA = {"input_tokens": 400, "output_tokens": 200, "total_tokens": 600}
IMAGE = {
    "model": "gpt-image-1",
    "usage": MEDIA | {"input_tokens_details": {"text_tokens": 100, "image_tokens": 300}},
}
TRANSCRIPT = {
    "model": "gpt-4o-transcribe",
    "usage": MEDIA | {"input_token_details": {"text_tokens": 100, "audio_tokens": 300}},
}


async def priced(name, route, body, *, url="http://127.0.0.1:1", asked="alias", prices=None):
    """The list price in millionths of a dollar, or None if there is none."""
    reader = DIALECTS[route].reader(STREAM if isinstance(body, bytes) else PLAIN)
    reader.feed(body if isinstance(body, bytes) else plain(body))
    usage = reader.finish(RequestTraits(), limit_in_signature=True).usage
    upstream = Upstream(name, url, prices=prices or {})
    found = await with_list_price(usage, reader.parser.usage_report(), upstream, asked)
    assert found[:4] == usage[:4]
    return found.list_price_nano_usd / 1000 if found.list_price_known else None


@pytest.mark.parametrize(
    ("name", "route", "body", "by_hand"),
    [
        ("openai", "chat/completions", CHAT, 600 * 0.15 + 400 * 0.075 + 200 * 0.60),
        ("openai", "responses", RESPONSE, 600 * 1.25 + 400 * 0.125 + 200 * 10),
        (
            "openai",
            "responses",
            RESPONSE | {"service_tier": "flex"},
            (600 * 1.25 + 400 * 0.125 + 200 * 10) / 2,
        ),
        ("openai", "embeddings", VECTORS, 1000 * 0.02),
        ("anthropic", "messages", CLAUDE, 100 * 1 + 1000 * 0.10 + 200 * 1.25 + 100 * 2 + 200 * 5),
        ("anthropic", "messages", CLAUDE_STREAM, 100 * 1 + 1000 * 0.10 + 200 * 1.25 + 100 * 2 + 200 * 5),
        ("anthropic", "messages", CLAUDE | {"usage": PASSES[1] | {"iterations": PASSES}}, 1010 * 1 + 120 * 5),
        ("gemini", "generateContent", GEMINI, 600 * 0.30 + 400 * 0.03 + 200 * 2.50),
        ("gemini", "chat/completions", UNLISTED_REASONING, 1000 * 0.30 + 200 * 2.50),
        ("gemini", "batchEmbedContents", GEMINI_VECTORS, 1000 * 0.15),
        ("openai", "embeddings", VECTORS | {"usage": {"total_tokens": 1000}}, 1000 * 0.02),
        ("openai", "images", IMAGE, 100 * 5 + 300 * 10 + 200 * 40),
        ("openai", "audio/transcriptions", TRANSCRIPT, 100 * 2.50 + 300 * 6 + 200 * 10),
    ],
    ids=range(13),
)
async def test_the_list_price_equals_a_sum_by_hand(name, route, body, by_hand):
    assert await priced(name, route, body) == pytest.approx(by_hand)


async def test_a_vendor_is_also_known_by_its_host():
    assert await priced("default", "embeddings", VECTORS, url="https://eu.api.openai.com/v1") == 20


async def test_a_given_price_comes_first_and_holds_for_any_upstream():
    prices = dict([parse_price("alias = $2, 10.0")])
    for name in "openai", "local":
        assert await priced(name, "chat/completions", CHAT, prices=prices) == 1000 * 2 + 200 * 10
    assert await priced("local", "embeddings", VECTORS, prices=prices) == 1000 * 2
    assert (
        await priced("local", "messages", CLAUDE, prices={CLAUDE["model"]: Price(Decimal(0), Decimal(0))})
        == 0
    )


async def test_only_a_price_of_nothing_needs_no_token_count():
    for price, found in ("0,0", 0), ("1,0", None):
        prices = dict([parse_price(f"alias={price}")])
        assert await priced("gemini", "batchEmbedContents", {"embeddings": []}, prices=prices) == found


async def test_no_price_is_invented():
    with_cost = CHAT | {"usage": CHAT["usage"] | {"cost": 0.1}}
    for name, body, options in [
        ("local", CHAT, {}),
        ("local", CHAT, {"url": "https://llm.example.test"}),
        ("default", CHAT, {"url": OPENROUTER.url}),
        ("openai", CHAT | {"model": "unheard-of"}, {}),
        ("openai", CHAT | {"usage": {"total_tokens": 5}}, {}),
        ("openai", CHAT | {"usage": None}, {}),
        ("openai", with_cost, {}),
    ]:
        assert await priced(name, "chat/completions", body, **options) is None


@pytest.mark.parametrize("text", ["m", "m=1", "=1,2", "m=-1,2", "m=nan,1", "m=1,2,3"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(ValueError, match="MODEL=IN,OUT"):
        parse_price(text)
