"""Strict schemas, forced tools, and the order of properties."""

import json
import socket

import pytest

from proxy.dialects import DIALECTS
from proxy.dialects.schemas import breaks_schema
from storage.records import Outcome
from tests.dialects.answers import (
    CHAT,
    PLAIN,
    call,
    chat,
    forms,
    judge,
    messages,
    plain,
    responses,
    said,
    text,
)

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
ARGUMENTS = [('{"age": 7}', True), ("{}", False), ('{"age": "7"}', False)]


def outcomes(answer, request):
    return {judge(*form, request=request | {"stream": form[1] != PLAIN}).outcome for form in forms(answer)}


def formatted(words, schema, **strict):
    spec = {"name": "n", "schema": schema} | strict
    return [
        (chat({"content": words}), {"response_format": {"type": "json_schema", "json_schema": spec}}),
        (responses(said(words)), {"text": {"format": {"type": "json_schema"} | spec}}),
        (messages(text(words)), {"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
    ]


def forced(arguments, schema, *, name="look", strict=True):
    tool = {"name": name, "parameters": schema, "strict": strict}
    return [
        (
            chat({"tool_calls": [call(arguments)]}, "tool_calls"),
            {"tools": [{"function": tool}], "tool_choice": {"type": "function", "function": {"name": name}}},
        ),
        (
            responses({"type": "function_call", "name": "look", "arguments": arguments}),
            {"tools": [tool], "tool_choice": {"type": "function", "name": name}},
        ),
        (
            messages({"type": "tool_use", "name": "look", "input": json.loads(arguments)}, stop="tool_use"),
            {
                "tools": [{"name": name, "input_schema": schema, "strict": strict}],
                "tool_choice": {"type": "tool", "name": name},
            },
        ),
    ]


@pytest.mark.parametrize(("words", "good"), ARGUMENTS)
def test_an_answer_must_keep_to_a_strict_schema(words, good):
    for answer, request in formatted(words, AGE, strict=True) + forced(words, AGE):
        assert outcomes(answer, request) == {Outcome.STORED if good else Outcome.OFF_SCHEMA}, request


def test_a_schema_that_is_not_strict_binds_nothing():
    for answer, request in formatted("{}", AGE)[:2] + forced("{}", AGE, strict=False):
        assert outcomes(answer, request) == {Outcome.STORED}


def test_a_forced_tool_must_be_called():
    for answer, request in forced("{}", {}, name="other", strict=False):
        assert outcomes(answer, request) == {Outcome.OFF_SCHEMA}
    assert outcomes(chat({"content": "No."}), forced("{}", {})[0][1]) == {Outcome.OFF_SCHEMA}


def test_a_required_call_keeps_to_its_tools_schema_and_a_free_one_need_not():
    answer, request = forced("{}", AGE)[0]
    assert outcomes(answer, request | {"tool_choice": "required"}) == {Outcome.OFF_SCHEMA}
    assert outcomes(answer, request | {"tool_choice": "auto"}) == {Outcome.STORED}


def test_a_refusal_or_a_tool_call_is_not_held_to_the_output_schema():
    request = formatted("", AGE, strict=True)[0][1]
    for message in {"refusal": "No"}, {"content": "Let me look.", "tool_calls": [call("{}")]}:
        assert outcomes(chat(message), request) == {Outcome.STORED}
    assert outcomes(chat({"content": '{"age'}), request) == {Outcome.BROKEN_JSON}


DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": False}


@pytest.mark.parametrize(
    ("schema", "value", "broken"),
    [
        ({"pattern": "^(a+)+$"}, "a" * 100 + "!", True),
        ({"$schema": DRAFT_7, "items": {"$ref": "#"}, "pattern": "^(a+)+$"}, ["a" * 100 + "!"], True),
        ({"pattern": "^(?!x)"}, "y", False),
        ({"patternProperties": {"^(a+)+$": False}}, {"a" * 100 + "!": 1}, False),
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, "x" * 10**6, False),
        ({"$ref": "#"}, 1, False),
        ({"$ref": "#/definitions/age", "definitions": {"age": AGE}}, {}, True),
        ({"multipleOf": 0.01}, 0.07, False),
        ({"multipleOf": 0.01}, 0.075, True),
        ({"uniqueItems": True}, [{"n": n % 30_000} for n in range(30_001)], True),
        ({"type": "STRING", "nullable": True}, None, False),
        ({"type": "STRING", "nullable": True}, 1, True),
        ({"type": "nonsense"}, 1, False),
    ],
    ids=range(13),
)
def test_awkward_schemas_are_checked_in_bounded_work_or_not_at_all(schema, value, broken):
    assert breaks_schema(value, plain(schema)) is broken


def test_no_reference_is_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert not breaks_schema({}, plain({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema"}))
        with pytest.raises(BlockingIOError):
            server.accept()


def ordered(*names):
    return {"type": "object", "properties": {name: {} for name in names}}


def test_the_order_of_properties_is_noted_and_an_answer_is_held_to_it():
    words = '{"why": "x", "score": 1}'
    for names in ("why", "score"), ("score", "why"):
        for answer, request in formatted(words, ordered(*names)) + forced(words, ordered(*names)):
            for route, kind, body in forms(answer):
                traits = DIALECTS[route].traits(request)
                assert traits.structure.property_order == (names,)
                assert DIALECTS[route].follows_order(body, kind, traits) is (names[0] == "why")


def test_no_other_order_is_noted():
    def order(request):
        return DIALECTS[CHAT].traits(request).structure.property_order

    assert order(forced("{}", ordered("a", "b"))[0][1] | {"tool_choice": "auto"}) == ()
    assert order(formatted("", {"properties": {"properties": {"type": "string", "title": "t"}}})[0][1]) == ()
    parts = {"x": ordered("a", "b"), "y": ordered("c", "d")}
    one, other = (formatted("", {"$defs": defs})[0][1] for defs in (parts, dict(reversed(parts.items()))))
    assert order(one) == order(other)
