"""Whatever a caller sends, the answer is a decision or a 400."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.decision.controls import CONTROL_HEADERS, Controls, read_controls
from proxy.decision.decision import Target, decide
from proxy.decision.scope import Caller
from proxy.decision.signature import canonical
from proxy.dialects import DIALECTS
from proxy.dialects.request_body import parse_object
from proxy.errors import RefusalError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
texts = st.text(st.characters(exclude_categories=()), max_size=8)
keys = texts | st.sampled_from(["model", "models", "stream", "stream_options", "tools", "max_tokens", "7"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(keys, values, max_size=5)
header_names = st.sampled_from(
    [*CONTROL_HEADERS, "Cache-Control", "X-OpenRouter-Cache", "X-Provider-API-Keys"]
)
header_values = st.binary(max_size=12) | st.sampled_from(
    [
        b"%ff",
        b"%00",
        b"/*/*",
        b"/~",
        b"9" * 5000,
        b'{"a":NaN}',
        b"{}",
        b"max-age=1",
        b"off",
        b"\xc2\xb2",
        b"7",
    ]
)


@seeded
@given(st.lists(st.tuples(header_names.map(str.encode), header_values), max_size=3), st.binary() | objects)
def test_any_request_is_decided_or_refused(headers, body):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        decision, _ = decide(
            text, Target(None, DIALECTS["messages"], ""), read_controls(headers), Caller("s")
        )
    except RefusalError as refusal:
        assert refusal.status == 400
    else:
        assert len(decision.labels.digest()) == 16


@seeded
@given(objects)
def test_layout_and_key_order_never_change_a_decision(body):
    body = json.loads(json.dumps(body))
    layouts = [json.dumps(body), json.dumps(body, sort_keys=True, indent=2)]
    target = Target(None, DIALECTS["chat/completions"], "")
    first, second = (decide(text.encode(), target, Controls(), Caller("s")) for text in layouts)
    assert first == second
    assert canonical(parse_object(first[1])) == first[1]
