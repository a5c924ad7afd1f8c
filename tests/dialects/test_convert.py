import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openrouter.components import ChatResult, ChatStreamChunk

from proxy.dialects import DIALECTS
from tests.dialects.answers import (
    CHAT,
    GOOD,
    HEAD,
    PLAIN,
    STREAM,
    USAGE,
    call,
    chat_plain,
    chat_stream,
    chunk,
    payloads,
    plain,
    read,
    response,
    said,
    sse,
    text,
)


def to_plain(body, route=CHAT):
    return DIALECTS[route].convert(body, STREAM, to_stream=False)


def to_stream(body):
    return DIALECTS[CHAT].convert(body, PLAIN, to_stream=True)


def details(*items):
    return {"reasoning_details": list(items)}


def thought(words=None, **more):
    return {"type": "reasoning.text", "index": 0} | ({"text": words} if words else {}) | more


def test_only_three_conversions_exist():
    made = {
        (route, kind, wanted)
        for route, kind, body in GOOD
        for wanted in (True, False)
        if DIALECTS[route].convert(body, kind, to_stream=wanted) is not None
    }
    assert made == {(CHAT, PLAIN, True), (CHAT, STREAM, False), ("responses", STREAM, False)}


def test_deltas_are_merged():
    summary = {"type": "reasoning.summary", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "zz"}
    body = b": OPENROUTER PROCESSING\n\n" + chat_stream(
        {"role": "assistant", "content": "", "reasoning": "a"} | details(thought("a", signature="")),
        {"role": "assistant", "content": None, "reasoning": "b"} | details(thought("b", format="f")),
        details(thought(signature="sig", format="f"), thought("c")),
        details(summary | {"summary": "d"}, summary | {"summary": "e"}, sealed, sealed),
        {"content": "x\r\n\ud83d", "annotations": [{"n": 10**30}], "audio": {"id": "a", "data": "AAAA"}},
        {"content": "\ude00", "annotations": [{"n": 0.1}], "audio": {"data": "BB==", "transcript": "Hi"}},
        {"tool_calls": [call("", 1), call('{"a"')]},
        {"tool_calls": [{"index": 0, "id": "", "type": "function", "function": {"arguments": ":1}"}}]},
        finish="tool_calls",
    )
    message = {
        "role": "assistant",
        "content": "x\r\n😀",
        "reasoning": "ab",
        "annotations": [{"n": 10**30}, {"n": 0.1}],
        "audio": {"id": "a", "data": "AAAABB==", "transcript": "Hi"},
        "tool_calls": [call('{"a":1}'), call("", 1)],
    } | details(
        thought("ab", signature="sig", format="f"), thought("c"), summary | {"summary": "de"}, sealed, sealed
    )
    expected = json.loads(chat_plain(message, "tool_calls", logprobs=None)) | {"system_fingerprint": None}
    assert json.loads(to_plain(body)) == expected


@pytest.mark.parametrize(
    "event",
    [
        chunk({"novel": "x"}),
        chunk({"content": [text("x")]}),
        chunk(token_ids=[1]),
        chunk() | {"novel": 1},
        chunk() | {"model": "another"},
        HEAD | {"choices": [], "debug": {"echo_upstream_body": {}}},
        chunk({"tool_calls": [call("{}") | {"id": "another"}]}),
        chunk({"tool_calls": [{"function": {"arguments": " "}}]}),
        chunk(details(thought("x", novel=1))),
        chunk({"audio": {"data": "AA=="}}),
        '{"usage": {"cost": 0.12345678901234567890123}}',
        '{"usage": {"cost": 1e-999}}',
        "[DONE]",
    ],
)
def test_a_stream_with_something_that_has_no_place_is_declined(event):
    rest = chat_stream({"tool_calls": [call("{}")], "audio": {"data": "AAAA"}})
    assert to_plain(rest) is not None
    assert to_plain(sse(event) + rest) is None


@pytest.mark.parametrize(
    "body",
    [
        chat_plain({"content": "x", "novel": 1}),
        chat_plain({"content": [text("x")]}),
        chat_plain({"content": "x"}, None),
        chat_plain({"content": "x"}, novel=1),
        chat_plain({"tool_calls": [call("{}"), call("{}")]}),
        chat_plain({"content": "x"} | details(thought("one"), thought("two"))),
    ],
)
def test_a_plain_answer_that_a_stream_would_change_is_declined(body):
    assert to_stream(body) is None


words = st.text(max_size=8)
CITATION = {
    "type": "url_citation",
    "url_citation": {"url": "u", "title": "t", "start_index": 0, "end_index": 1},
}
LOGPROB = {"token": "a", "logprob": -1.25e-07, "bytes": [97], "top_logprobs": []}
chat_messages = st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": st.none() | words},
    optional={
        "refusal": st.none() | words,
        "reasoning": st.none() | words,
        "reasoning_details": st.lists(words, max_size=3).map(
            lambda texts: [thought(index=n, text=t, signature="sig") for n, t in enumerate(texts)]
        ),
        "tool_calls": st.lists(words, max_size=3).map(
            lambda texts: [call(json.dumps({"a": t}), n) for n, t in enumerate(texts)]
        ),
        "annotations": st.lists(st.just(CITATION), max_size=2),
        "images": st.just([{"image_url": {"url": "data:image/png;base64,AA=="}}]),
        "audio": st.just({"id": "a", "data": "AA==", "transcript": "Hi", "expires_at": 2}),
    },
)
chat_choices = st.fixed_dictionaries(
    {
        "message": chat_messages,
        "finish_reason": st.sampled_from(["stop", "length", "tool_calls"]),
        "logprobs": st.sampled_from([None, {"content": [LOGPROB], "refusal": None}]),
    },
    optional={"native_finish_reason": st.none() | words},
)
chat_answers = st.fixed_dictionaries(
    {
        "choices": st.lists(chat_choices, min_size=1, max_size=3).map(
            lambda choices: [choice | {"index": n} for n, choice in enumerate(choices)]
        ),
        "system_fingerprint": st.none() | words,
        "usage": st.just(USAGE),
    },
    optional={"provider": words, "citations": st.lists(words, max_size=2)},
).map(lambda answer: HEAD | {"object": "chat.completion"} | answer)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(chat_answers)
def test_a_round_trip_loses_nothing_and_the_sdks_take_both_forms(answer):
    stream = to_stream(plain(answer))
    again = json.loads(to_plain(stream))
    assert again == answer
    assert read(CHAT, STREAM, [stream]) == read(CHAT, PLAIN, [plain(answer)])
    for whole, piece in (ChatCompletion, ChatCompletionChunk), (ChatResult, ChatStreamChunk):
        whole.model_validate(again)
        assert all(piece.model_validate(event).choices for event in payloads(stream))


def test_tool_calls_get_the_index_that_a_stream_needs():
    calls = [{"id": name, "type": "function", "function": {"name": name}} for name in "ab"]
    delta = payloads(to_stream(chat_plain({"tool_calls": calls})))[0]["choices"][0]["delta"]
    assert delta["tool_calls"] == [calls[0] | {"index": 0}, calls[1] | {"index": 1}]


def told(words):
    return {"type": "response.output_text.delta", "output_index": 0, "delta": words}


def test_a_responses_stream_gives_its_last_response_byte_for_byte():
    whole = response(said("😀")) | {"seed": 10**30}
    body = sse(told("\ud83d"), told("\ude00"), {"type": "response.completed", "response": whole}, "[DONE]")
    assert to_plain(body, "responses") == plain(whole)


@pytest.mark.parametrize(
    ("earlier", "more"),
    [
        ([{"type": "response.debug", "debug": {}}], {}),
        ([told("Something else")], {}),
        ([{"type": "response.output_item.done", "output_index": n, "item": {}} for n in (0, 1)], {}),
        ([], {"novel": 1}),
        ([], {"response": response()}),
    ],
)
def test_a_responses_stream_that_holds_more_than_its_last_response_is_declined(earlier, more):
    ending = {"type": "response.completed", "response": response(said("Hi"))} | more
    assert to_plain(sse(*earlier, ending), "responses") is None


def test_a_stream_without_usage_gives_a_plain_answer_only_if_a_loss_is_allowed():
    stream = sse(chunk({"content": "Hi"}, finish_reason="stop"), "[DONE]")
    assert DIALECTS[CHAT].convert(stream, STREAM, to_stream=False) is None
    lossy = DIALECTS[CHAT].convert(stream, STREAM, to_stream=False, lossy=True)
    assert json.loads(lossy)["choices"][0]["message"]["content"] == "Hi"


def test_a_stream_converts_without_its_done_and_under_a_wrong_label():
    stream = chat_stream({"content": "Hi"})
    converted = DIALECTS[CHAT].convert(stream.removesuffix(sse("[DONE]")), PLAIN, to_stream=False)
    assert converted == DIALECTS[CHAT].convert(stream, STREAM, to_stream=False) is not None
