import base64
import struct

import pytest

from storage.records import Outcome, Usage
from tests.dialects.answers import (
    CHAT,
    GOOD,
    HEAD,
    PLAIN,
    STREAM,
    USAGE,
    call,
    chat,
    chat_stream,
    chunk,
    completions,
    embeddings,
    forms,
    judge,
    message_events,
    messages,
    pieces,
    plain,
    read,
    rerank,
    response,
    responses,
    said,
    sse,
    text,
)

ERROR = {"error": {"code": 502, "message": "Provider went away"}}
THOUGHT = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]}
CASES = {
    Outcome.ERROR: [
        chat({"content": "Hi"}, None, **ERROR),
        chat({"content": "Hi"}, "error"),
        completions("Hi", "error"),
        *(chat({"content": "Half a"}, reason) for reason in ("abort", "ERROR", "cancelled", 0, ["stop"])),
        completions("Half a", "timeout"),
        messages(text("Half a"), stop="abort"),
        responses(said("Hi"), status="failed"),
        messages(text("Hi"), stop="error"),
    ],
    Outcome.INCOMPLETE: [
        responses(said("Hi"), status="cancelled"),
        responses(status="queued"),
        responses({"type": "image_generation_call", "status": "in_progress"}),
        responses(said("Hi"), {"type": "function_call", "status": "in_progress", "arguments": "{}"}),
        responses(said("Hi") | {"status": "incomplete"}),
        *(
            embeddings([1.0], bad)
            for bad in (
                [],
                "",
                None,
                [float("nan")],
                [1, float("-inf")],
                [None],
                ["1"],
                [True],
                [[1]],
                [0],
                [1, 2],
            )
        ),
        *(
            embeddings("AACAPw==", bad)
            for bad in ("AAAAAA==", "AADAfw==", "AACAfw==", "AACA", "no base64", "é")
        ),
        responses(said("Hi"), status="incomplete"),
        *(rerank(0.9, bad) for bad in (float("nan"), float("inf"), None)),
    ],
    Outcome.FILTERED: [
        chat({"content": None, "refusal": "No"}, "content_filter"),
        completions("", "content_filter"),
        chat({"content": "Hi"}, "CONTENT_FILTER"),
        responses(said("Hi"), status="incomplete", reason="content_filter"),
        messages(text("Hi"), stop="refusal"),
    ],
    Outcome.EMPTY: [
        chat({"content": " \n\u00a0", "reasoning": "Hm", "tool_calls": [], "refusal": ""}, "length"),
        chat({"content": [{"type": "thinking", "thinking": "Hm"}]}),
        chat({"content": ""}, ""),
        completions(" \n"),
        responses(THOUGHT, said(" ")),
        responses({"type": "web_search_call", "status": "failed"}, {"type": "novel"}),
        responses(THOUGHT, status="incomplete", reason="max_output_tokens"),
        messages({"type": "thinking", "thinking": "Hm"}, text(" ")),
        messages({"type": "compaction", "content": None}, stop="compaction"),
        responses({"type": "image_generation_call", "status": "completed", "result": None}),
        embeddings(),
        rerank(),
    ],
    Outcome.BROKEN_JSON: [
        chat({"tool_calls": [call("{}"), call('{"a":', 1)]}, "tool_calls", native_finish_reason="length"),
        chat({"tool_calls": [call('{"a": NaN}')]}),
        chat({"function_call": {"name": "look", "arguments": "look it up"}}),
        responses({"type": "function_call", "arguments": '{"a'}),
        messages({"type": "tool_use", "input": '{"a": [1'}, stop="max_tokens"),
    ],
    Outcome.TRUNCATED: [
        chat({"content": "Hi"}, "length"),
        chat({"tool_calls": [call("{}")]}, "tool_calls", native_finish_reason="MAX_TOKENS"),
        completions("Hi", "length"),
        chat({"content": "Hi"}, "MAX_TOKENS"),
        responses(said("Hi"), status="incomplete", reason="max_output_tokens"),
        messages(text("Hi"), stop="max_tokens"),
    ],
    Outcome.STORED: [
        chat({"content": [text("Hi")]}),
        chat({"content": "half \ud83d"}),
        chat({"refusal": "No"}),
        *(chat({"content": "Hi"}, reason) for reason in ("STOP", "eos", "End_Turn", "tool_use")),
        responses({"type": "web_search_call", "status": "completed"}),
        responses({"type": "openrouter:web_search"}),
        responses({"type": "compaction", "encrypted_content": "AAAA"}),
        responses({"type": "image_generation_call", "status": "generating", "result": "AAAA"}),
        responses(THOUGHT | {"status": "in_progress"}, said("Hi")),
        messages({"type": "server_tool_use", "input": {"query": "x"}}, stop="pause_turn"),
        messages({"type": "web_search_tool_result", "content": []}),
        messages({"type": "compaction", "content": "So far"}, stop="compaction"),
        embeddings([1e308, 1e308], [0, 1]),
        chat({"images": [{"image_url": {"url": "data:image/png;base64,AA=="}}]}),
        chat({"audio": {"data": "AAAA"}}),
        chat({"tool_calls": [call(""), call(None, 1), call({"a": 1}, 2), call(f"[{'9' * 5000}]", 3)]}),
        chat({"tool_calls": [{"index": 0, "type": "custom", "custom": {"name": "sh", "input": "ls {"}}]}),
        chat({"function_call": {"name": "look", "arguments": "{}"}}, "function_call"),
        responses({"type": "custom_tool_call", "input": "ls {"}),
        responses({"type": "novel", "call_id": "c"}),
        responses({"type": "image_generation_call", "result": "AAAA"}),
        responses({"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}),
        responses(said("Hi"), status=None),
        messages({"type": "tool_use", "input": {}}, {"type": "tool_use", "input": ""}, stop="tool_use"),
        embeddings("AACAPw=="),
    ],
}


@pytest.mark.parametrize(
    ("outcome", "form"),
    [(outcome, form) for outcome, answers in CASES.items() for answer in answers for form in forms(answer)]
    + [(Outcome.STORED, form) for form in GOOD],
)
def test_every_outcome_comes_with_its_usage_and_id(outcome, form):
    assert judge(*form) == (outcome, Usage(12, 250_000, True, True), "gen-1")


@pytest.mark.parametrize("form", [form for answer in CASES[Outcome.TRUNCATED] for form in forms(answer)])
def test_a_cut_at_a_limit_in_the_signature_is_stored(form):
    assert judge(*form, limit_in_signature=True).outcome is Outcome.STORED


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ('\n {"a": "\ud83d"} ', Outcome.STORED),
        ("null", Outcome.STORED),
        ('{"a": 1', Outcome.BROKEN_JSON),
        ("\u00a0{}", Outcome.BROKEN_JSON),
        ("```json\n{}\n```", Outcome.BROKEN_JSON),
        ("not JSON", Outcome.BROKEN_JSON),
        (" ", Outcome.EMPTY),
    ],
)
def test_json_that_was_asked_for_must_parse(words, outcome):
    for answer in chat({"content": words}), completions(words), responses(said(words)), messages(text(words)):
        assert [judge(*form, wants_json=True).outcome for form in forms(answer)] == [outcome] * 2


def test_text_beside_other_output_need_not_be_json():
    for answer in (
        chat({"content": "Looking", "tool_calls": [call("{}")]}),
        responses(said("Looking"), {"type": "function_call", "arguments": "{}"}),
        messages(text("Looking"), {"type": "tool_use", "input": {}}),
    ):
        assert {judge(*form, wants_json=True).outcome for form in forms(answer)} == {Outcome.STORED}


@pytest.mark.parametrize(("route", "kind", "body"), GOOD)
def test_errors_rubbish_and_breaks(route, kind, body):
    if kind == PLAIN:
        failures = [b"\n         \n" + plain(ERROR), plain({"type": "error"}), body[:-1] + b', "error": "x"}']
        broken = [body[:-1], body + b"x", b"{}", b"[]"]
    else:
        failures = [sse(ERROR), sse(ERROR) + body, body + sse(ERROR), b"event: error\ndata: oops\n\n" + body]
        broken = [body[: len(body) // 2], sse("{") + body, sse("[DONE]"), sse("[DONE]") + body]
    assert {judge(route, kind, failure).outcome for failure in failures} == {Outcome.ERROR}
    assert {judge(route, kind, b).outcome for b in [*broken, b"", b"\xff<html>"]} == {Outcome.INCOMPLETE}


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (CHAT, sse(chunk({"content": "Hi"}, finish_reason="stop"))),
        (CHAT, sse(chunk({"content": "Hi"}) | {"usage": USAGE})),
        (CHAT, sse(chunk({"content": "Hi"}) | {"usage": USAGE}, chunk(finish_reason="stop"))),
        (CHAT, chat_stream({"content": "Hi"}).removesuffix(b"NE]\n\n")),
        ("messages", sse(*message_events(text("Hi"), stop=None), named=True)),
        (CHAT, chat_stream({"content": "Hi"}, finish=None)),
        (CHAT, chat_stream({"content": "Hi"}, finish="")),
        (CHAT, sse(chunk({"content": "B"}, index=1)) + chat_stream({"content": "A"})),
        ("messages", sse(*message_events(text("Hi"))[:-1], "[DONE]", named=True)),
        ("responses", sse({"type": "response.output_text.delta", "delta": "Hi"}, "[DONE]")),
        ("embeddings", sse({"data": [{"embedding": [1]}]}, "[DONE]")),
    ],
)
def test_a_stream_needs_its_proper_end(route, body):
    assert judge(route, STREAM, body).outcome is Outcome.INCOMPLETE


@pytest.mark.parametrize(("route", "kind", "body"), GOOD[:8])
def test_an_answer_must_come_in_the_form_that_was_asked_for(route, kind, body):
    for request in {}, {"stream": False}, {"stream": None}, {"stream": True}:
        fits = bool(request.get("stream")) == (kind == STREAM)
        verdict = judge(route, kind, body, request=request)
        assert verdict.outcome is (Outcome.STORED if fits else Outcome.INCOMPLETE)
        assert verdict.usage.tokens == 12


@pytest.mark.parametrize(("route", "kind", "body"), GOOD)
@pytest.mark.parametrize("label", [PLAIN, STREAM, "text/plain", ""])
def test_a_wrong_content_type_spoils_nothing(route, kind, body, label):
    assert read(route, label, [body]) == read(route, label, pieces(body, 1)) == judge(route, kind, body)


@pytest.mark.parametrize(
    "answer", [chat({"content": "Hi"}), completions("Hi"), responses(said("Hi"))], ids=lambda a: a[0]
)
def test_a_stream_that_closes_after_its_usage_is_whole(answer):
    route, _, stream = answer
    assert judge(route, STREAM, stream.removesuffix(sse("[DONE]"))) == judge(route, STREAM, stream)


@pytest.mark.parametrize(
    ("route", "body", "ending"),
    [
        (CHAT, {"choices": [{"message": {"content": "Half a"}}]}, {"usage": USAGE}),
        ("completions", {"choices": [{"text": "Half a", "finish_reason": ""}]}, {"usage": USAGE}),
        ("responses", {"output": [said("Half a")]}, {"usage": USAGE}),
        ("responses", {"output": [said("Half a")]}, {"status": "completed"}),
        ("messages", {"content": [text("Half a")]}, {"usage": USAGE}),
        ("messages", {"content": [text("Half a")]}, {"stop_reason": "end_turn"}),
    ],
)
def test_a_plain_answer_needs_a_finish_reason_or_usage(route, body, ending):
    assert judge(route, PLAIN, plain(body)).outcome is Outcome.INCOMPLETE
    assert judge(route, PLAIN, plain(body | ending)).outcome is Outcome.STORED


@pytest.mark.parametrize(
    ("given", "indexes", "outcome"),
    [
        (["a", "b"], [1, 0], Outcome.STORED),
        ([5, 6, 7], [0], Outcome.STORED),
        ([[5], [6]], [0], Outcome.INCOMPLETE),
        (["a", "b"], [0], Outcome.INCOMPLETE),
        (["a", "b"], [0, 0], Outcome.INCOMPLETE),
        ("a", [0, 1], Outcome.INCOMPLETE),
    ],
)
def test_every_input_needs_its_vector(given, indexes, outcome):
    body = plain({"data": [{"index": index, "embedding": [0.5]} for index in indexes]})
    assert judge("embeddings", PLAIN, body, request={"input": given}).outcome is outcome


def test_choices_are_judged_apart():
    def outcome(second):
        first, other = chunk({"content": '{"a":'}), chunk({"content": second}, index=1, finish_reason="stop")
        return judge(
            CHAT, STREAM, sse(first, other) + chat_stream({"content": "1}"}), wants_json=True
        ).outcome

    assert (outcome("[]"), outcome("[")) == (Outcome.STORED, Outcome.BROKEN_JSON)


@pytest.mark.parametrize("indexed", [True, False])
def test_tool_arguments_are_joined_call_by_call(indexed):
    calls = [call('{"a":"\ud83d'), {"index": 0, "function": {"arguments": '\ude00"}'}}, call("{}", 1)]
    if not indexed:
        calls = [{key: value for key, value in piece.items() if key != "index"} for piece in calls]
    body = chat_stream(*({"tool_calls": [piece]} for piece in calls))
    assert judge(CHAT, STREAM, body).outcome is Outcome.STORED


@pytest.mark.parametrize(
    "earlier",
    [
        {"type": "response.output_text.delta", "delta": "Hi"},
        {"type": "response.output_item.done", "item": said("Hi")},
    ],
)
def test_output_that_the_last_response_event_leaves_out_still_counts(earlier):
    body = sse(earlier, {"type": "response.done", "response": response()})
    assert judge("responses", STREAM, body).outcome is Outcome.STORED


@pytest.mark.parametrize("given", ["", "a b", "a\r\nb", "é", "x" * 257, 7, None])
def test_an_id_unfit_for_a_header_is_dropped(given):
    assert judge(CHAT, PLAIN, plain(HEAD | {"id": given})).generation_id is None


@pytest.mark.parametrize(
    "asked",
    [
        {"encoding_format": "base64_int8"},
        {"encoding_format": "base64", "output_dtype": "int8"},
        {"encoding_format": "base64", "embed_dtype": "float16"},
        {"model": "pplx-embed-v1-4b"},
    ],
)
def test_a_vector_that_is_not_float32_is_not_read_as_that(asked):
    for vector, outcome in ("/////w==", "stored"), ("AQID", "stored"), ("AAAA", "incomplete"):
        assert judge(*forms(embeddings(vector))[0], request=asked | {"input": "a"}).outcome == outcome


def test_integers_that_were_not_announced_are_told_from_floats_with_nan():
    def outcome(data):
        body = embeddings(base64.b64encode(data).decode())
        return judge(*forms(body)[0], request={"input": "a", "encoding_format": "base64"}).outcome

    assert outcome(struct.pack("8b", 3, 9, -1, -1, 7, 0, 12, -5)) == "stored"
    assert outcome(struct.pack("2f", float("nan"), 0.5)) == "incomplete"


def test_documents_get_a_vector_for_each_chunk():
    def outcome(data):
        return judge(
            "embeddings", PLAIN, plain({"data": data}), request={"input": [["a", "b"], ["c"]]}
        ).outcome

    def flat(*places):
        return [{"document_index": document, "index": n, "embedding": [1]} for document, n in places]

    def nested(*sizes):
        return [{"index": n, "data": [{"embedding": [1]}] * size} for n, size in enumerate(sizes)]

    for good in flat((0, 0), (0, 1), (1, 0)), flat((0, 0), (0, 1), (1, 2)), nested(2, 1):
        assert outcome(good) is Outcome.STORED
    for bad in flat((0, 0), (1, 0)), flat((0, 0), (0, 0), (1, 0)), nested(3), nested(1, 1):
        assert outcome(bad) is Outcome.INCOMPLETE
