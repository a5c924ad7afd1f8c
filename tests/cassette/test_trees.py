"""A request that is written as its difference from another is read back exactly."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.cassette.trees import Trees, encode, text_of
from proxy.decision.signature import canonical

KEYS = st.sampled_from(["a", "b", "10", "2", "$same", "$$same", "$lines", "$ref", "\ud83d"])
LEAVES = st.sampled_from(
    [None, True, 1, 1.5, 2**70, "", "\n", "a\r\nb", "\ud83d\n", "x" * 70, "x" * 70 + "\ny\nz\nw", "\\n"]
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner), max_leaves=5
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(VALUES, max_size=4), st.lists(VALUES, max_size=4), st.lists(VALUES, max_size=4))
def test_any_request_against_any_other(shared, old, new):
    before, after = {"a": shared + old, "b": shared}, {"a": new + shared + new, "b": shared}
    writing, reading = Trees(), Trees()
    written = json.dumps(encode(writing.of(after), writing.of(before)))
    assert text_of(reading.decode(json.loads(written), reading.of(before))) == canonical(after)


def test_a_growing_text_repeats_no_line():
    trees, lines = Trees(), [f"Thought {n}" for n in range(50)]
    base, tree = (trees.of({"prompt": "\n".join(lines[:count])}) for count in (49, 50))
    assert encode(tree, base) == {"prompt": {"$lines": [{"$same": [0, 49]}, "Thought 49"]}}


@pytest.mark.parametrize(
    "written", [{"b": {"$same": True}}, {"a": [{"$same": [0, 2]}]}, {"a": {"$lines": [1]}}, {"$lines": 1}]
)
def test_a_mark_that_leads_nowhere_is_refused(written):
    trees = Trees()
    with pytest.raises(ValueError, match=r"\$"):
        trees.decode(written, trees.of({"a": [1]}))
