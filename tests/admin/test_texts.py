"""What a search finds in a stored request or answer, and how a list describes them."""

import json

import pytest

from proxy.reports.phrase import Phrase, Side
from proxy.reports.preview import answer_preview, preview, turn_number
from proxy.reports.texts import searchable_text
from tests import answers
from tests.client import question
from tests.records import entry, miss

GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {"id": "Oslo"}}}]}
GEMINI_RESULT = {
    "role": "user",
    "parts": [{"functionResponse": {"name": "weather", "response": {"status": "Sunny"}}}],
}
SSE = "text/event-stream"


def stored(params=None, body=b"{}", content_type="application/json", route="chat/completions"):
    text = json.dumps(question() if params is None else params, ensure_ascii=False).encode()
    return entry(miss(route=route), params=None, params_text=text, body=body, content_type=content_type)


def holds(phrase, kept):
    wanted = Phrase(phrase)
    found = any(wanted.find(kept, side) for side in Side)
    assert not found or wanted.folded in searchable_text(kept)
    return found


def deltas(*pieces):
    chunks = ({"choices": [{"index": index, "delta": delta}]} for index, delta in pieces)
    return b"".join(answers.events(*chunks))


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("QUARTERLY report", "the Quarterly Report."),
        ("  quarterly report\r\n", "quarterly\n   report"),
        ("ΟΔΟΣ", "η οδος"),
        ("STRASSE", "Straße"),
        ("istanbul ISPARTA", "İstanbul ısparta"),
        ("CAFÉ", "cafe\u0301"),
        ("cafe in Malmo, Tromso", "Café in Malmö, Tromsø"),
        ('don\'t say "no"', "Don’t say “no”"),
        ("don’t", "don't"),
        ("abc 123", "ＡＢＣ　１２３"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ('"refund policy"', "the refund policy says"),
        ("“refund policy”", "the refund policy says"),
        ("the total is 5", "The **total** is `5`."),
        ("**total** is", "The **total** is 5."),
        ("well-known cooperation", "well\u2011known co\u00adoperation"),
        ("14時03分", "今は14時03分です"),
        ('say "hi" in C:\\temp/x', 'Say "Hi" in c:\\TEMP/x'),
        ("100% [a-z]_.*", "is 100% [A-Z]_.* so"),
        ("Müller 😀", '{"name": "M\\u00fcller \\ud83d\\ude00"}'),
    ],
)
def test_a_phrase_is_found_however_it_is_written(phrase, text):
    assert holds(phrase, stored(question(text)))
    for route in ("chat/completions", "completions", "responses", "messages"):
        for tool in (False, True):
            assert holds(phrase, stored(body=answers.good(route, text, tool=tool), route=route))
            frames = answers.good(route, text, stream=True, tool=tool)
            assert holds(phrase, stored(body=b"".join(frames), content_type=SSE, route=route))
    assert not holds(phrase + "!", stored(question(text)))


@pytest.mark.parametrize(
    "text", ["Ada Lovelace-Byron", "cafe\u0301 İzmir", "今は14時", '{"a": "M\\u00fcller"}']
)
def test_a_phrase_is_found_wherever_a_stream_splits_it(text):
    phrase = "Müller" if "{" in text else text
    for size in range(1, len(text)):
        pieces = (text[at : at + size] for at in range(0, len(text), size))
        chunks = ({"choices": [{"delta": {"content": piece}}]} for piece in pieces)
        body = "".join(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n" for chunk in chunks)
        assert holds(phrase, stored(body=body.encode(), content_type=SSE)), size


def test_a_stream_is_joined_choice_by_choice():
    pieces = [(0, "Ada Lo"), (1, "Grace \ud83d"), (0, "velace"), (1, "\ude00 Hopper")]
    kept = stored(body=deltas(*((n, {"content": text}) for n, text in pieces)), content_type=SSE)
    assert holds("ada lovelace", kept) and holds("grace 😀 hopper", kept)
    assert not holds("lograce", kept)
    thought = deltas((0, {"reasoning": "It is Ad"}), (0, {"reasoning": "a."}), (0, {"content": "Yes"}))
    assert holds("is ada", stored(body=thought, content_type=SSE))


@pytest.mark.parametrize(
    "phrase",
    ["content", "role", "assistant", "user", '":"', "{", "chat.completion", "stop", "city", "data", "BOB"],
)
def test_the_json_around_the_text_is_not_searched(phrase):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAbob" + "A" * 99}}
    for stream, content_type in ((False, "application/json"), (True, SSE)):
        body = answers.good("chat/completions", "Oslo", stream=stream, tool=True)
        assert not holds(phrase, stored(question([image]), b"".join(body) if stream else body, content_type))


def test_every_value_of_a_callers_own_json_is_searched():
    kept = stored({"customer": {"id": "ada", "number": 482}}, b'[{"type":"Invoice"}]', route="decisions")
    assert all(holds(phrase, kept) for phrase in ("ada", "482", "invoice"))
    assert not holds("customer", kept)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (question(" Why\n is  it? "), "Why is it?"),
        (question("x" * 500), "x" * 199 + "…"),
        (question([{"text": "<note>Be brief.</note>"}, {"type": "text", "text": "Fix it."}]), "Fix it."),
        (
            {
                "messages": [
                    {"role": "user", "content": "First?"},
                    {"role": "user", "content": "Second?"},
                    {"role": "user", "content": [{"type": "tool_result", "content": "42"}]},
                ]
            },
            "Second?",
        ),
        ({"input": [{"role": "user", "content": [{"type": "input_text", "text": "Hm?"}]}]}, "Hm?"),
        ({"input": ["One", "Two"]}, "One"),
        ({"query": "Which?", "documents": ["This"]}, "Which?"),
        ({"contents": [{"role": "user", "parts": [{"text": "Why?"}]}, GEMINI_CALL, GEMINI_RESULT]}, "Why?"),
        ({"requests": [{"content": {"parts": [{"text": "Tides"}]}}]}, "Tides"),
        ({"contents": [GEMINI_RESULT]}, "Tool result: Sunny"),
        ({"contents": [{"parts": [{"inlineData": {"mimeType": "audio/wav", "data": "AA"}}]}]}, "(audio)"),
        ({"input": [{"type": "function_call_output", "call_id": "c", "output": "42"}]}, "Tool result: 42"),
        (
            {"input": [{"type": "computer_call_output", "output": {"type": "computer_screenshot"}}]},
            "Tool result: (screenshot)",
        ),
        ({"messages": [{"role": "tool", "content": "42"}]}, "Tool result: 42"),
        (question([{"type": "image_url", "image_url": {"url": "data:,"}}]), "(image)"),
        ({"input": [[1, 2], [3]]}, "(3 token ids)"),
        ({"pr": 482}, '{"pr": 482}'),
    ],
)
def test_a_preview_is_the_latest_question(params, expected):
    assert preview(stored(params)) == expected


@pytest.mark.parametrize(
    ("phrase", "text"), [("__init__", "initial"), ("か", "が"), ("하", "한"), ("***", "a")]
)
def test_folding_keeps_what_tells_words_apart(phrase, text):
    assert not holds(phrase, stored(question(text)))


def test_a_passage_is_spelt_as_the_text_has_it():
    text = "ß" * 9000 + " See the **Café**\n menu. " + "z" * 100
    passage = Phrase("cafe menu").passage(text)
    assert passage == ("…" + "ß" * 49 + " See the **", "Café**\n menu", ". " + "z" * 58 + "…")
    assert Phrase("HI").passage("hi") == ("", "hi", "")


def test_what_a_response_echoes_of_its_request_is_not_its_answer():
    body = json.loads(answers.good("responses", "Oslo")) | {"instructions": "Be brief."}
    kept = stored({"model": "m", "instructions": "Be brief."}, json.dumps(body).encode(), route="responses")
    assert [side for side in Side if Phrase("be brief").find(kept, side)] == [Side.PROMPT]


def test_gemini_is_searched_and_described_in_each_of_its_forms():
    parts = [{"text": "Hm.", "thought": True}, {"text": "Ada Lo"}, {"text": "velace"}]
    chunks = [{"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]} for part in parts]
    params = {"contents": [{"role": "user", "parts": [{"text": "Who?"}]}, GEMINI_CALL, GEMINI_RESULT]}
    for body, content_type in (
        (json.dumps(chunks).encode(), "application/json"),
        (b"".join(answers.events(*chunks, done=False)), SSE),
    ):
        kept = stored(params, body, content_type, "generateContent")
        assert all(holds(phrase, kept) for phrase in ("ada lovelace", "who?", "oslo", "sunny"))
        assert not any(holds(phrase, kept) for phrase in ("stop", "model", "hm.ada"))
        assert (answer_preview(kept), turn_number(kept)) == ("Ada Lovelace", 2)
    called = json.dumps({"candidates": [{"content": GEMINI_CALL}]}).encode()
    assert answer_preview(stored(params, called, route="generateContent")) == "weather(Oslo)"


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages"])
@pytest.mark.parametrize(("tool", "expected"), [(False, "Oslo, then"), (True, "weather(Oslo, then)")])
def test_an_answer_is_described_by_the_tool_that_it_called_or_else_its_words(route, tool, expected):
    assert answer_preview(stored(body=answers.good(route, "Oslo, then", tool=tool), route=route)) == expected
    frames = b"".join(answers.good(route, "Oslo, then", stream=True, tool=tool))
    assert answer_preview(stored(body=frames, content_type=SSE, route=route)) == expected


def test_a_turn_is_numbered_by_the_models_turns_before_it():
    step = [{"type": "reasoning"}, {"type": "function_call"}, {"type": "function_call_output"}]
    for params, expected in (
        ({"input": "Hi"}, 1),
        ({"input": [{"role": "user"}, *step, *step]}, 3),
        ({"input": step[2:], "previous_response_id": "resp_1"}, None),
    ):
        assert turn_number(stored(params, route="responses")) == expected
    assert turn_number(stored({"input": "Hi"}, route="embeddings")) is None
