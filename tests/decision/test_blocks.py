"""However a request is split into blocks, and whatever is remembered, the rules make the same of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from proxy.decision.params import shape_request
from proxy.decision.rules import blocks, finder, shaping, strings
from proxy.errors import RefusalError
from proxy.util.lru import Lru
from proxy.util.rules import Rules
from tests.decision.test_fuzz import objects, seeded
from tests.decision.test_rule_properties import patterns, texts
from tests.decision.test_rules import IN, TOOK, saying, under

FILLER = " " + "~" * strings._BLOCK_BYTES
"""Enough to end a block."""
THRICE = ("new", "seen before", "remembered")

turns = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "assistant", "tool"]),
        "content": texts | texts.map(lambda text: json.dumps([text])) | st.dictionaries(texts, texts),
    }
)
places = st.sampled_from(["", "(?at=follow-up)", "(?at=tool-result,/messages/2)"])


def shaped(params, rules):
    request = shape_request(params, rules)
    return replace(request, spans=request.spans())


@seeded
@given(st.lists(turns, max_size=5), objects, patterns, patterns, places)
def test_a_growing_conversation_in_blocks_is_shaped_as_it_is_whole(messages, fields, masks, renames, at):
    rules = Rules(mask=[at + each for each in masks], rename=[at + each for each in renames])
    for length in range(len(messages) + 1):
        params = fields | {"messages": messages[:length]}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(strings, "_BLOCK_BYTES", 1)
            in_blocks = shaped(params, rules)
            patch.setattr(shaping, "split_params", strings.one_block)
            assert in_blocks == shaped(params, rules)


def test_the_turns_of_a_conversation_are_not_searched_again(monkeypatch):
    history = [f"turn {n} in /one took {n}ms{FILLER}" for n in range(3)]
    for last in THRICE:
        under(saying(*history, last), mask=[TOOK], rename=[IN])
    searched, find = [], finder.Finder.find
    monkeypatch.setattr(finder.Finder, "find", lambda *args: searched.extend(args[1]) or find(*args))
    hidden = under(saying(*history, "took 9ms"), mask=[TOOK], rename=[IN]).hidden
    assert (hidden.masked, hidden.names, searched) == (("0", "1", "2", "9"), ("/one",), ["took 9ms", "user"])


def test_a_new_name_is_renamed_in_the_turns_that_are_remembered():
    def visible(last):
        return under(saying(f"see /one and /two{FILLER}", last), rename=[IN]).hidden.visible

    for _ in THRICE:
        assert b"/two" in visible("in /one")
    assert (b"/one" in visible("in /two"), b"/two" in visible("in /two")) == (True, False)


def test_a_remembered_turn_is_a_follow_up_only_after_the_model_has_spoken():
    def masked(role):
        messages = [{"role": role, "content": FILLER}, {"role": "user", "content": "took 1ms"}]
        return under({"messages": messages}, mask=[f"(?at=follow-up){TOOK}"]).hidden.masked

    assert [masked(role) for role in ["assistant"] * 3 + ["system"]] == [("1",)] * 3 + [()]


def test_a_remembered_value_does_not_stand_for_one_that_python_or_a_json_writer_takes_as_equal():
    for value in [1] * 3 + [True, None] * 3:
        text = shape_request({"seed": [value]}, Rules(mask=[TOOK])).text
        assert text == b'{"seed":[%b]}' % json.dumps(value).encode()
    with pytest.raises(ValueError, match="NaN"):
        shape_request({"seed": [float("nan")]}, Rules(mask=[TOOK]))


def test_of_two_groups_in_one_word_the_same_counts_wherever_a_block_ends():
    def visible(filler):
        messages = [{"role": "user", "content": f"job-1234{filler}"}, {"role": "tool", "content": "job-1234"}]
        renames = [r"(?at=user)job-(\w+)", r"(?at=tool-result)job-1(\w+)"]
        return under({"messages": messages}, rename=renames).hidden.visible

    assert visible(FILLER).replace(FILLER.encode(), b"") == visible("")


@pytest.mark.parametrize("kind", ["mask", "rename"])
def test_the_matches_of_all_blocks_count_together_also_if_remembered(monkeypatch, kind):
    monkeypatch.setattr(shaping, "MAX_MATCHES", 2)
    history = [f"1111{FILLER}", f"2222{FILLER}"]
    for _ in THRICE:
        under(saying(*history, "no more"), **{kind: [r"\d+"]})
    with pytest.raises(RefusalError, match="more than 2 places"):
        under(saying(*history, "3333"), **{kind: [r"\d+"]})


def test_all_blocks_share_the_time_for_searching(monkeypatch):
    monkeypatch.setattr(finder, "_SPARE_S", 0.2)
    monkeypatch.setattr(finder, "_MATCH_S", 0)
    with pytest.raises(RefusalError, match="reads too far"):
        under(saying(*["a" * 4000] * 200), mask=["a.*b|a"])


def test_what_is_remembered_is_bounded_and_changes_no_key(monkeypatch):
    monkeypatch.setattr(blocks, "_known", known := Lru(100_000))
    keys = {under(f"took {n}ms", mask=[TOOK]).shared for n in range(100) for _ in THRICE}
    assert len(keys) == 1
    assert 1 < len(known.values()) < 30
