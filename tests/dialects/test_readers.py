"""Framing, what is held back, and answers of any size."""

import tracemalloc

import pytest

from proxy.dialects import DIALECTS, RequestTraits, jsontext
from proxy.limits import KIB, MIB
from storage.records import Outcome, Usage
from tests.dialects.answers import (
    CHAT,
    GOOD,
    PLAIN,
    STREAM,
    USAGE,
    chat,
    chat_plain,
    chat_stream,
    chunk,
    judge,
    message_events,
    pieces,
    plain,
    read,
    said,
    sse,
    text,
)

BOM = b"\xef\xbb\xbf"
KNOWN = Usage(12, 250_000, True, True)
STREAMS = [(route, body) for route, kind, body in GOOD if kind == STREAM]


def finish(reader):
    return reader.finish(RequestTraits(), limit_in_signature=True)


@pytest.mark.parametrize(("route", "body"), STREAMS)
def test_every_legal_framing_reads_the_same(route, body):
    for variant in (
        body.replace(b"\n", b"\r\n"),
        body.replace(b"\n", b"\r"),
        BOM + body,
        body.replace(b"data: ", b"data:"),
        body.replace(b', "', b',\n: note\ndata: "'),
        body.replace(b"\n\n", b"\nid: 7\nretry: 5\n\n: OPENROUTER PROCESSING\n\ndata:\n\n"),
        body[:-1],
        body[:-2],
        body + b"event: data\ndata: [DONE]\n\ndata: \xff",
    ):
        assert judge(route, "Text/Event-Stream ; charset=utf-8", variant) == (Outcome.STORED, KNOWN, "gen-1")


def test_a_plain_body_may_have_a_byte_order_mark():
    assert judge(CHAT, PLAIN, BOM + chat_plain({"content": "Hi"})).outcome is Outcome.STORED


@pytest.mark.parametrize(
    ("route", "kind", "released", "held"),
    [
        (CHAT, STREAM, b": working}", b""),
        (CHAT, STREAM, b'data: {"a": 1}\r\n\r\n: working\n', b""),
        (CHAT, STREAM, b'data: {"id": "ge', b""),
        (CHAT, STREAM, b'data: {"a": {}', b"} \r\n: note\n"),
        (CHAT, STREAM, b"data: {}\n\n", b"data: [DO"),
        (CHAT, STREAM, BOM, b"data:[DONE]\n"),
        (CHAT, STREAM, b": a\n", b"data: [DONE]\n\n: b\n\ndata: {}\n\n"),
        ("messages", STREAM, b"event: message_start\n", b""),
        ("messages", STREAM, b"", b"event: message_stop\ndata: {"),
        ("responses", STREAM, b"", b'data: {"type":"response.failed","response":{"id'),
        ("responses", STREAM, b'data: {"response":{},"type":"response.done"', b"}\n"),
        (CHAT, PLAIN, b"\n         \n", b""),
        (CHAT, PLAIN, b'{"a": {} ,', b""),
        (CHAT, PLAIN, b' {"a": {}', b"} \r\n"),
    ],
)
def test_only_a_possible_ending_is_held(route, kind, released, held):
    for size in (1, 1000):
        reader = DIALECTS[route].reader(kind)
        assert [reader.feed(piece) for piece in pieces(released + held, size)][-1] == len(released)


@pytest.mark.parametrize(("route", "kind", "body"), GOOD)
def test_only_a_terminal_event_ends(route, kind, body):
    reader = DIALECTS[route].reader(kind)
    reader.feed(body[:200])
    assert not reader.ended
    reader.feed(body[200:])
    assert reader.ended == (kind == STREAM)


@pytest.mark.parametrize(
    ("route", "earlier", "last"),
    [
        (CHAT, [chunk({"content": "Hi"})], chunk(finish_reason="stop")),
        (CHAT, [chunk(index=1), chunk(finish_reason="stop")], chunk(index=1, finish_reason="stop")),
        ("messages", message_events(text("Hi"))[:-2], message_events(text("Hi"))[-2]),
        (
            "responses",
            [{"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning"}}],
            {"type": "response.output_item.done", "output_index": 1, "item": said("Hi")},
        ),
    ],
)
def test_the_output_finishes_before_the_stream_ends(route, earlier, last):
    reader = DIALECTS[route].reader(STREAM)
    reader.feed(sse(*earlier))
    assert not reader.finished
    reader.feed(sse(last))
    assert (reader.finished, reader.ended) == (True, False)


@pytest.mark.parametrize("route", DIALECTS)
def test_very_deep_nesting_cannot_be_read(route):
    deep = b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    for kind, body in (PLAIN, deep), (STREAM, b"data: " + deep):
        assert read(route, kind, [body]).outcome is Outcome.INCOMPLETE
        assert DIALECTS[route].convert(body, kind, to_stream=kind == PLAIN) is None


def test_one_long_line_in_small_pieces():
    body = chat_stream({"audio": {"data": "A" * 16 * MIB}})
    assert read(CHAT, STREAM, pieces(body, 4 * KIB)).outcome is Outcome.STORED


def retained_bytes(reader, chunks):
    tracemalloc.start()
    try:
        for piece in chunks:
            reader.feed(piece)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_prose_is_not_kept():
    reader = DIALECTS[CHAT].reader(STREAM)
    reader.feed(sse(chunk({"content": "Once"})))
    assert retained_bytes(reader, [sse(chunk({"content": "word " * 2000}))] * 100) < 64 * KIB


def test_a_stream_past_the_limit_keeps_little_and_still_gives_usage(monkeypatch):
    monkeypatch.setattr("proxy.dialects.sse.MAX_ENTRY_BYTES", 32 * KIB)
    reader = DIALECTS[CHAT].reader(STREAM)
    reader.overflow()
    many = [sse(chunk({"content": "[" * 5000}, index=n)) for n in range(200)]
    assert retained_bytes(reader, [*many, b'data: {"a": "', *[b"x" * 5000] * 200]) < 128 * KIB
    reader.feed(b'"}\n\n' + chat_stream())
    assert reader.ended
    assert finish(reader)[:2] == (Outcome.INCOMPLETE, KNOWN)


def test_an_oversized_terminal_event_is_held_only_at_its_brace(monkeypatch):
    monkeypatch.setattr("proxy.dialects.sse.MAX_ENTRY_BYTES", KIB)
    body = sse({"type": "response.completed", "response": {"id": "x" * 5000}})
    reader = DIALECTS["responses"].reader(STREAM)
    reader.overflow()
    assert [reader.feed(piece) for piece in pieces(body, 1)][-1] == len(body) - len(b"}\n\n")
    assert reader.ended


def test_a_plain_body_past_the_limit_keeps_little():
    reader = DIALECTS["embeddings"].reader(PLAIN)
    reader.overflow()
    assert retained_bytes(reader, (b"0.5," * n for n in range(5000, 5100))) < 256 * KIB


@pytest.mark.parametrize(
    ("body", "usage"),
    [
        (plain({"data": ['\\"{', "}}\\"], "usage": USAGE}), KNOWN),
        (plain({"data": [], "usage": USAGE, "more": {"usage": {"total_tokens": 1}}}) + b"\n", KNOWN),
        (plain({"data": {"usage": USAGE}}), Usage()),
        (plain({"data": {"usage": USAGE}})[:-1], Usage()),
        (plain({"text": plain({"usage": USAGE}).decode()}), Usage()),
    ],
)
def test_past_the_limit_only_a_top_level_usage_counts(body, usage):
    for size in (1, 2, 1000):
        reader = DIALECTS["embeddings"].reader(PLAIN)
        reader.feed(body[:12])
        reader.overflow()
        for piece in pieces(body[12:], size):
            reader.feed(piece)
        assert finish(reader).usage == usage


@pytest.mark.parametrize(
    ("filler", "outcome"),
    [(b"[],", Outcome.INCOMPLETE), (b'"[{",', Outcome.STORED), (b"0.5,", Outcome.STORED)],
)
def test_an_answer_of_tiny_arrays_is_booked_and_not_built(monkeypatch, filler, outcome):
    monkeypatch.setattr(jsontext, "MAX_JSON_VALUES", 1000)
    monkeypatch.setattr(jsontext, "_ORJSON_MAX_BYTES", 1000)
    route, body, _ = chat({"content": "Hi"})
    verdict = read(route, PLAIN, [b'{"extra":[%b0],' % (filler * 1001) + body.lstrip()[1:]])
    assert (verdict.outcome, verdict.usage) == (outcome, read(route, PLAIN, [body]).usage)
