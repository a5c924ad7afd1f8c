"""Which images, speech and transcripts are stored."""

import pytest

from storage.records import Outcome, Usage
from tests.dialects.answers import PLAIN, STREAM, judge, pieces, plain, read, sse

IMAGES, SPEECH, TRANSCRIPTIONS = "images", "audio/speech", "audio/transcriptions"
IMAGE = {"b64_json": "AAAA"}
PARTIAL, COMPLETED = (
    IMAGE | {"type": f"image_generation.{stage}"} for stage in ("partial_image", "completed")
)
AUDIO, TEXT = (
    {"type": "speech.audio.delta", "audio": "AAAA"},
    {"type": "transcript.text.delta", "delta": "Hi"},
)
EVENTS, SSE = {"stream": True}, {"stream_format": "sse"}


@pytest.mark.parametrize(
    ("route", "request_body", "kind", "body", "outcome"),
    [
        (IMAGES, {}, PLAIN, plain({"data": [IMAGE, {"url": "data:image/png;base64,AA=="}]}), Outcome.STORED),
        (IMAGES, {}, PLAIN, plain({"data": [IMAGE, {"url": "https://cdn.test/1?e=5"}]}), Outcome.INCOMPLETE),
        (IMAGES, {}, PLAIN, plain({"data": [IMAGE, {"error": "refused"}]}), Outcome.ERROR),
        (IMAGES, {}, PLAIN, plain({"data": []}), Outcome.EMPTY),
        (IMAGES, EVENTS, STREAM, sse(PARTIAL, COMPLETED, "[DONE]"), Outcome.STORED),
        (IMAGES, EVENTS, STREAM, sse(COMPLETED, PARTIAL, "[DONE]"), Outcome.INCOMPLETE),
        (SPEECH, {}, "audio/mpeg", b"ID3\x04\x00\xff\xfb", Outcome.STORED),
        (SPEECH, {}, "audio/mpeg", b"", Outcome.EMPTY),
        (SPEECH, {}, "audio/mpeg", plain({"error": {"code": 502}}), Outcome.ERROR),
        (SPEECH, {}, "text/plain", b"Service unavailable", Outcome.INCOMPLETE),
        (SPEECH, {}, "audio/mpeg", b"<!DOCTYPE html><p>Sign in", Outcome.INCOMPLETE),
        (SPEECH, SSE, STREAM, sse(AUDIO, {"type": "speech.audio.done"}), Outcome.STORED),
        (SPEECH, SSE, STREAM, sse(AUDIO), Outcome.INCOMPLETE),
        (TRANSCRIPTIONS, {}, PLAIN, plain({"text": "Hi"}), Outcome.STORED),
        (TRANSCRIPTIONS, {}, PLAIN, plain({"text": " "}), Outcome.EMPTY),
        (TRANSCRIPTIONS, {}, "text/plain", b"Hello there", Outcome.INCOMPLETE),
        (TRANSCRIPTIONS, {"response_format": "text"}, "text/plain", b"Hello there", Outcome.STORED),
        (TRANSCRIPTIONS, {"response_format": "vtt"}, "text/vtt", b"WEBVTT\n\n", Outcome.EMPTY),
        (TRANSCRIPTIONS, EVENTS, STREAM, sse(TEXT, {"type": "transcript.text.done"}), Outcome.STORED),
        (TRANSCRIPTIONS, EVENTS, STREAM, sse(TEXT, "[DONE]"), Outcome.INCOMPLETE),
    ],
)
def test_only_whole_media_is_stored(route, request_body, kind, body, outcome):
    for chunks in [body], pieces(body, 1):
        assert read(route, kind, chunks, request=request_body).outcome is outcome


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"total_tokens": 9, "input_tokens": 1, "cost": 0.04}, Usage(9, 40_000_000, True, True)),
        ({"input_tokens": 1, "output_tokens": 2}, Usage(3, 0, True, False)),
        ({"seconds": 4, "cost": 0.04}, Usage(0, 40_000_000, False, True)),
    ],
)
def test_media_usage_is_a_total_or_else_its_parts(reported, usage):
    assert judge(TRANSCRIPTIONS, PLAIN, plain({"text": "Hi", "usage": reported})).usage == usage
