"""The calls that are made: the smallest that each billable route takes."""

import base64
import io
import wave
from decimal import Decimal
from typing import Any, NamedTuple

MAX_TOKENS = 16
DROPPED_MAX_TOKENS = 400
MAX_USD_PER_MILLION = 6

_TEXT_MODEL, _CLAUDE = "openai/gpt-4o-mini", "anthropic/claude-haiku-4.5"
_PROMPT = "Name one colour."
_MESSAGES = [{"role": "user", "content": _PROMPT}]
_LONG_MESSAGES = [{"role": "user", "content": "Count from 1 to 500 in words."}]


class Check(NamedTuple):
    name: str
    path: str
    body: dict[str, Any]
    most_usd: Decimal
    """Set aside before the call. The upstream is held to it on the text routes; elsewhere it is assumed."""
    reports: bool = True
    """Whether the reply itself has to show the cost."""
    dropped: bool = False


def _text(name: str, route: str, model: str, *, dropped: bool = False, **fields: object) -> Check:
    tokens = DROPPED_MAX_TOKENS if dropped else MAX_TOKENS
    prices = dict.fromkeys(("prompt", "completion"), MAX_USD_PER_MILLION)
    body = {"model": model, "max_output_tokens" if route == "responses" else "max_tokens": tokens} | fields
    most_usd = Decimal((tokens + 100) * MAX_USD_PER_MILLION) / 10**6  # No prompt here has 100 tokens.
    return Check(
        name, f"/v1/{route}", body | {"provider": {"max_price": prices}}, most_usd, not dropped, dropped
    )


def _second_of_silence() -> str:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    return base64.b64encode(file.getvalue()).decode()


_EMBEDDING = {"model": "openai/text-embedding-3-small", "input": _PROMPT}
_RANKING = {"model": "cohere/rerank-v3.5", "query": _PROMPT, "documents": ["Red", "Seven"]}
_SPEECH = {"model": "hexgrad/kokoro-82m", "input": "Red.", "voice": "af_heart", "response_format": "mp3"}
_SILENCE = {"model": "openai/whisper-1", "input_audio": {"data": _second_of_silence(), "format": "wav"}}
_IMAGE = {"model": "black-forest-labs/flux.2-klein-4b", "prompt": "A red square"}
_VIDEO = {"model": "google/veo-3.1-lite", "prompt": "A red square", "duration": 4}
_STATE = {"model": "typesafe/jev-1.14", "state": "The square was painted red on 1 May 2020."}
_DECISION = _STATE | {"questions": {"red": {"type": "noul", "instructions": "Is it red?"}}}
_EXTRACTION = _STATE | {"fields": {"painted": {"type": "date"}}}
_BATCH = {
    "endpoint": "/v1/chat/completions",
    "model": _TEXT_MODEL,
    "requests": [{"custom_id": "1", "body": {"messages": _MESSAGES, "max_tokens": MAX_TOKENS}}],
}
_LITTLE_USD, _IMAGE_USD, _VIDEO_USD = Decimal("0.002"), Decimal("0.02"), Decimal("0.50")

CHECKS = (
    _text("chat", "chat/completions", _TEXT_MODEL, messages=_MESSAGES),
    _text("chat-stream", "chat/completions", _TEXT_MODEL, messages=_MESSAGES, stream=True),
    _text("dropped", "chat/completions", _TEXT_MODEL, messages=_LONG_MESSAGES, stream=True, dropped=True),
    _text("completions", "completions", _TEXT_MODEL, prompt=_PROMPT),
    _text("responses", "responses", _TEXT_MODEL, input=_PROMPT),
    _text("responses-stream", "responses", _TEXT_MODEL, input=_PROMPT, stream=True),
    _text("messages", "messages", _CLAUDE, messages=_MESSAGES),
    _text("messages-stream", "messages", _CLAUDE, messages=_MESSAGES, stream=True),
    Check("embeddings", "/v1/embeddings", _EMBEDDING, _LITTLE_USD),
    Check("rerank", "/v1/rerank", _RANKING, _LITTLE_USD),
    Check("transcription", "/v1/audio/transcriptions", _SILENCE, _LITTLE_USD),
    Check("systemone", "/v1/systemone", _DECISION, _LITTLE_USD),
    Check("decisions", "/api/alpha/decisions", _DECISION, _LITTLE_USD),
    Check("extractions", "/api/alpha/extractions", _EXTRACTION, _LITTLE_USD),
    Check("speech", "/v1/audio/speech", _SPEECH, _LITTLE_USD, reports=False),
    Check("speech-job", "/v1/audio/speech/jobs", _SPEECH, _LITTLE_USD, reports=False),
    Check("batch", "/v1/batches", _BATCH, _LITTLE_USD, reports=False),
    Check("image", "/v1/images", _IMAGE, _IMAGE_USD),
    Check("image-job", "/v1/images/jobs", _IMAGE, _IMAGE_USD, reports=False),
    Check("video", "/v1/videos", _VIDEO, _VIDEO_USD, reports=False),
)
"""The dearest come last, so that a cap leaves out those alone."""
