import json

import pytest

from proxy.dialects import DIALECTS, dialect_for
from storage.records import Outcome, Usage
from tests.dialects.answers import PLAIN, STREAM, judge, plain, read

ROUTE = "generateContent"
GEMINI = DIALECTS[ROUTE]
CALL = {"functionCall": {"name": "look", "args": {"path": "/tmp/old-1/a"}}, "thoughtSignature": "c2ln"}


def event(*parts, tokens=12, **candidate):
    candidates = [{"content": {"role": "model", "parts": list(parts)}} | candidate]
    return {"candidates": candidates, "usageMetadata": {"totalTokenCount": tokens}, "responseId": "r-1"}


def sse(*events):
    return b"".join(b"data: %b\r\n\r\n" % plain(each) for each in events)


def forms(*parts, reason="STOP"):
    events = [*(event(part, tokens=5) for part in parts), event({"text": ""}, finishReason=reason)]
    return [
        (PLAIN, plain(event(*parts, finishReason=reason))),
        (STREAM, sse(*events)),
        (PLAIN, plain(events)),
    ]


@pytest.mark.parametrize(
    ("parts", "reason", "outcome"),
    [
        ([{"text": "Hi"}], "STOP", Outcome.STORED),
        ([CALL], 1, Outcome.STORED),
        ([{"inlineData": {"data": "AAAA"}}], "STOP", Outcome.STORED),
        ([{"text": "Hi"}], 2, Outcome.TRUNCATED),
        ([{"text": "Hm", "thought": True}], "MAX_TOKENS", Outcome.EMPTY),
        ([{"text": "Hi"}], "RECITATION", Outcome.FILTERED),
        ([{"text": "Hi"}], 3, Outcome.FILTERED),
        ([CALL], "MALFORMED_FUNCTION_CALL", Outcome.ERROR),
        ([{"text": "Hi"}], ["STOP"], Outcome.ERROR),
    ],
)
def test_outcomes_in_all_three_forms(parts, reason, outcome):
    for kind, body in forms(*parts, reason=reason):
        assert judge(ROUTE, kind, body) == (outcome, Usage(12, 0, True, False), "r-1")


def test_a_blocked_prompt_is_filtered():
    assert (
        judge(ROUTE, PLAIN, plain({"promptFeedback": {"blockReason": "SAFETY"}})).outcome is Outcome.FILTERED
    )


def test_a_stream_that_stops_early_or_fails_is_not_stored():
    begun, stop = event({"text": "Hi"}), event({"text": "."}, finishReason="STOP")
    for body in sse(begun), sse(stop, begun):
        assert judge(ROUTE, STREAM, body)[:2] == (Outcome.INCOMPLETE, Usage(12))
    assert judge(ROUTE, PLAIN, plain([begun, stop])[:-1]).outcome is Outcome.INCOMPLETE
    failure = {"error": {"code": 503}}
    assert judge(ROUTE, STREAM, sse(stop) + json.dumps(failure, indent=2).encode()).outcome is Outcome.ERROR
    assert judge(ROUTE, PLAIN, plain([stop, failure])).outcome is Outcome.ERROR


def test_the_end_is_held_until_more_comes():
    begun, stop = sse(event({"text": "Hi"})), sse(event({"text": "."}, finishReason="STOP"))
    reader = GEMINI.reader(STREAM)
    assert reader.feed(begun + stop) == len(begun)
    assert (reader.finished, reader.ended) == (True, False)
    assert reader.feed(stop) == len(begun + stop)
    array = plain([event({"text": "Hi"})])
    assert GEMINI.reader(PLAIN).feed(array) == len(array) - 1


@pytest.mark.parametrize(
    ("tool", "acts"),
    [
        ({"codeExecution": {}}, True),
        ({"code_execution": {}}, True),
        ({"mcpServers": [{"name": "files"}]}, True),
        ({"codeExecution": None, "functionDeclarations": [{"name": "codeExecution"}]}, False),
        ({"googleSearch": {}}, False),
    ],
)
def test_side_effects(tool, acts):
    assert (
        GEMINI.traits({"tools": [tool]}).side_effects is GEMINI.traits({"tools": tool}).side_effects is acts
    )


def test_schemas_and_forced_functions():
    def outcome(part, request):
        return read(ROUTE, PLAIN, [forms(part)[0][1]], request=request).outcome

    schema = {"type": "OBJECT", "properties": {"age": {"type": "INTEGER"}}, "required": ["age"]}
    typed = {"generation_config": {"response_mime_type": "application/json", "response_schema": schema}}
    found = [outcome({"text": words}, typed) for words in ('{"age": 1}', "{}", "{")]
    assert found == [Outcome.STORED, Outcome.OFF_SCHEMA, Outcome.BROKEN_JSON]
    forced = {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["look"]}}}
    assert [outcome(part, forced) for part in (CALL, {"text": "No"})] == [Outcome.STORED, Outcome.OFF_SCHEMA]


def test_usage_is_zeroed_in_all_three_forms():
    for kind, body in forms({"text": "12"}):
        zeroed = body.replace(b'Count": 12', b'Count": 0').replace(b'Count": 5', b'Count": 0')
        assert GEMINI.zero_usage(body, kind) == zeroed != body


def test_the_path_has_the_model_and_the_form():
    path = "v1beta/models/gemini-2.5-flash:streamGenerateContent"
    assert dialect_for(path).path_fields(path) == {"model": "gemini-2.5-flash", "stream": True}
    assert dialect_for("v1/models/e:batchEmbedContents").route == "batchEmbedContents"
    assert dialect_for("v1/models/e:countTokens") is None


@pytest.mark.parametrize(
    ("vectors", "outcome"),
    [([[1, 0], [1]], Outcome.STORED), ([[1, 0]], Outcome.INCOMPLETE), ([[1], [0]], Outcome.INCOMPLETE)],
)
def test_each_request_of_a_batch_needs_its_vector(vectors, outcome):
    body = {"embeddings": [{"values": v} for v in vectors], "usageMetadata": {"promptTokenCount": 4}}
    verdict = judge("batchEmbedContents", PLAIN, plain(body), request={"requests": [{}, {}]})
    assert verdict[:2] == (outcome, Usage(4, 0, True))
