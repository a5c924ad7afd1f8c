import json
from dataclasses import replace

import pytest
from msgspec import structs

from proxy.decision.aliases import original_alias
from proxy.decision.controls import read_controls
from proxy.decision.decision import Target, can_convert, decide
from proxy.decision.rules.pointers import parse_pointers, remove_values
from proxy.decision.scope import ANONYMOUS, Caller, credentials_of, key_scope
from proxy.dialects import DIALECTS
from proxy.errors import RefusalError

TARGET = Target("https://example.test/v1", DIALECTS["chat/completions"], "")
BODY = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
EXPLICIT = {"X-Runic-Intent": "i", "X-Runic-Params": '{"pr": 1}'}


def raw(headers):
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def decided(body=BODY, headers=None, target=TARGET, scope="s"):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return decide(text, target, read_controls(raw(headers or {})), Caller(scope))[0]


def test_a_released_key_never_changes():
    decision = decided(headers={"Anthropic-Version": "1"})
    assert decision.context == (
        '{"headers":{"anthropic-version":"1"},"model":"m","route":"chat/completions",'
        '"upstream":"https://example.test/v1"}'
    )
    assert decision.key.hex() == "b16c5b24155de72ec202a0f0f5ba2056ef6ab2b840dcd9a4491e84d03d316219"

    # Format 2 listed the rules in the context.
    old = replace(
        decision.entry("", b"", 0, None),
        context=decision.context.replace('"model"', '"ignore":["/user"],"model"'),
    )
    assert old.key.hex() == "1299a9362ca93a39005ebdd5a41e034ccce5aae6176ee53a183d3514880fd6d1"
    assert (
        original_alias(old).key
        == decided(headers={"Anthropic-Version": "1", "X-Runic-Ignore": "/user"}).alias
    )
    assert key_scope((b"sk-1",)) == "key:760dbcfc2192489f944cd461e5659000"


def test_transport_fields_are_no_part_of_the_signature():
    streamed = decided(BODY | {"stream": True, "stream_options": {"include_usage": True}, "usage": {}})
    assert streamed.key == decided().key
    assert streamed.form == 'stream{"include_usage":true}'
    assert decided(BODY | {"stream": False, "stream_options": {"x": 1}}).form == "plain"


def test_a_form_stays_short_enough_to_index():
    forms = {decided(BODY | {"stream": True, "stream_options": {"x": letter * 9999}}).form for letter in "ab"}
    assert [len(form) for form in forms] == [71, 71]


def test_everything_that_can_change_an_answer_has_its_own_key():
    headers = ["anthropic-beta", "x-anthropic-beta", "anthropic-version", "X-OpenRouter-Metadata"]
    headers += [
        "X-OpenRouter-Experimental-Metadata",
        "X-Provider-API-Keys",
        "X-Runic-Session",
        "X-Runic-Sample",
    ]
    variants = [
        decided(),
        decided(BODY | {"never_heard_of": 1}),
        decided(scope="other"),
        decided(target=structs.replace(TARGET, upstream="https://example.test/v2")),
        decided(target=structs.replace(TARGET, query="beta=true")),
        decided(
            headers={"X-Runic-Intent": "chat/completions"}, target=Target(None, DIALECTS["messages"], "")
        ),
        decided(headers={"X-Runic-Intent": "chat/completions", "X-Runic-Params": json.dumps(BODY)}),
        decided(headers=EXPLICIT),
        decided(BODY | {"model": "n"}, EXPLICIT),
        decided(BODY | {"models": ["n"]}, EXPLICIT),
        *(decided(headers={name: value}) for name in headers for value in "12"),
    ]
    assert len({variant.key for variant in variants}) == len(variants)


def test_provider_keys_are_kept_only_as_a_hash():
    assert "sk-secret" not in decided(headers={"X-Provider-API-Keys": "sk-secret"}).context


@pytest.mark.parametrize(
    ("extra", "headers", "covered"),
    [
        ({"max_tokens": 5}, {}, True),
        ({}, {}, True),
        ({"max_tokens": 5}, {"X-Runic-Ignore": "/max_tokens"}, False),
        ({"max_tokens": 5}, {"X-Runic-Ignore": "/*"}, False),
        ({"max_tokens": 5}, {"X-Runic-Ignore": "/user, /max_completion_tokens"}, True),
        ({}, {"X-Runic-Ignore": "/max_tokens"}, False),
        ({"max_tokens": 5}, EXPLICIT, False),
        ({}, EXPLICIT, False),
        ({"max_tokens": 5}, EXPLICIT | {"X-Runic-Params": '{"max_tokens": 5}'}, True),
    ],
)
def test_whether_the_token_limit_is_in_the_signature(extra, headers, covered):
    assert decided(BODY | extra, headers).limit_in_signature is covered


@pytest.mark.parametrize("headers", [{}, EXPLICIT])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "position 0"),
        (b'{"a": 1,\n "b"}', "line 2, column 5"),
        (b"[]", "an array"),
        (b'{"a": "\xff"}', "not UTF-8 at position 7"),
        (b'{"a": NaN}', "NaN"),
        (b'{"usage": 1e999}', "too large"),
        (b'{"a": %b}' % (b"9" * 5000), "digits"),
        (b'{"a":%b%b}' % (b"[" * 200, b"]" * 200), "more than 200 levels"),
        (b"[" * 100_000, "more than 200 levels"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(body, cause, headers):
    with pytest.raises(RefusalError, match=cause) as refusal:
        decided(body, headers)
    assert refusal.value.status == 400


def test_nesting_up_to_the_limit_is_ordinary():
    assert decided(b'{"model":%b%b}' % (b"[" * 199, b"]" * 199)).labels.model is None


def test_ignored_paths():
    value = {"a/b": 1, "keep": 2, "list": [{"id": 1, "x": 2}, "text", {"id": 3}], "pair": [1, 2]}
    pointers = parse_pointers([" /a~1b ,/list/*/id,", "/pair/0, /keep/deeper, /absent"])
    assert remove_values(value, pointers) == {"keep": 2, "list": [{"x": 2}, "text", {}], "pair": [None, 2]}
    assert value["list"][0] == {"id": 1, "x": 2}


def test_only_ordinary_forms_convert():
    assert can_convert("plain", "stream") and can_convert('stream{"include_usage":true}', "plain")
    assert not can_convert("plain", 'stream{"x":1}')
    assert not can_convert("stream", 'stream{"include_usage":true}')


def test_scopes():
    def scope(**headers):
        return key_scope(credentials_of(raw({name.replace("_", "-"): v for name, v in headers.items()})))

    one = scope(Authorization="Bearer k")
    assert (
        one
        == scope(authorization="bearer  k")
        == scope(X_Api_Key="k")
        == scope(Authorization="Bearer k", x_api_key="k")
    )
    assert one == scope(Authorization="Bearer k", x_api_key="")
    assert scope() == scope(Authorization="Bearer") == ANONYMOUS
    others = [
        scope(Authorization="Bearer K"),
        scope(Authorization="Basic k"),
        scope(Authorization="Bearer k", x_api_key="j"),
    ]
    assert len({one, scope(Authorization="Bearer j", x_api_key="k"), *others}) == 5
