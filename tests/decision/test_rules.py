"""Masks, renames and a preset's ignores, case by case."""

import gc
import json

import pytest
from msgspec.structs import astuple, replace

from proxy.decision.aliases import HiddenPart, hidden_parts, rules_of
from proxy.decision.controls import read_controls
from proxy.decision.decision import Decision, decide
from proxy.decision.params import Recipe, label_hidden_parts, shape_request
from proxy.decision.rules import finder, shaping
from proxy.decision.rules.reading import rules_from_json
from proxy.decision.scope import Caller
from proxy.errors import RefusalError
from proxy.util.rules import FOLDER, Rules
from tests.decision.test_decision import BODY, EXPLICIT, TARGET, decided, raw

TOOK = r"took (\d+)ms"
IN = r"in (/\S+)"


def saying(*texts, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]} | fields


class Ruled(Decision):
    @property
    def shared(self):
        """What requests have in common if they are equal under the rules."""
        return self.alias or self.key


def with_params(body, rules, folders=(), headers=None):
    body = saying(body) if isinstance(body, str) else body
    controls = read_controls(raw(headers or {}), recipe=Recipe(None, rules, folders))
    decision, params = decide(json.dumps(body).encode(), TARGET, controls, Caller("s"))
    return Ruled(*astuple(replace(decision, recipe=Recipe()))), params


def kept(body, rules):
    decision, params = with_params(body, rules)
    return decision.entry("", b"", 0, params)


def under(body, folders=(), headers=None, **rules):
    return with_params(body, Rules(**rules), folders, headers)[0]


def calling(arguments, said):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {
        "model": "m",
        "messages": [*saying(said)["messages"], {"role": "assistant", "tool_calls": [call]}],
    }


@pytest.mark.parametrize(
    ("mask", "one", "other", "same"),
    [
        (TOOK, "it took 5ms.", "it took 1234ms.", True),
        (TOOK, "é😀 took 5ms é", "é😀 took 66ms é", True),
        (TOOK, "\ud83d took 5ms", "\ud83d took 66ms", True),
        (TOOK, "it took 5ms: pass", "it took 5ms: fail", False),
        (TOOK, "it took 5ms", "it took ms", False),
        (TOOK, "it took 5ms", "it took \0m0\0ms", False),
        (TOOK, "it took 5ms", "it took ‹masked›ms", False),
        (r"\d+", "a 1 b 22", "a 333 b 4", True),
        (r"\d+", "a 1 b 22", "a  b 22", False),
        (r"\d", "1", "22", False),
        (r"(\d+) of (\d+)", "1 of 5", "2 of 5", True),
        (r"(\d+) of (\d+)", "1 of 5", "1 of 6", False),
        (r"id=(\d*);", "id=1;", "id=;", False),
        (r"a{1,2}b", "xab", "xaab", True),
        (r"^\d+", "1 x\n2", "7 x\n2", True),
        (r"^\d+", "1 x\n2", "1 x\n3", False),
        (r"(?m)^\d+$", "x\n2\ny", "x\n3\ny", True),
        (r"\A\d+\z", "12", "345", True),
        (r"(?i)ID \w+", "id a", "Id b", True),
        (r"(?s)<.*>", "<a\nb>", "<c>", True),
        (r"\Q1+1\E=\d", "1+1=2", "1+1=3", True),
    ],
)
def test_a_mask_hides_its_text_and_nothing_else(mask, one, other, same):
    assert (under(one, mask=[mask]).shared == under(other, mask=[mask]).shared) is same


def test_a_match_never_spans_two_strings():
    assert under(saying("<a", "b>"), mask=["(?s)<.*>"]) == under(saying("<a", "b>"))


def test_a_mask_reaches_every_string_value_and_no_key_or_number():
    def key(value="v1", name="k1", number=1):
        return under(saying("hi", tools=[{name: [value], "n": number}]), mask=[r"\d"]).shared

    assert key() == key(value="v2")
    assert len({key(), key(name="k2"), key(number=2)}) == 3


def test_text_under_one_mask_does_not_match_text_under_another():
    masks = [r"\d+s", r"0x\w+"]
    assert under("5s 0xa", mask=masks).shared != under("0xa 5s", mask=masks).shared


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("in /a/one see /a/one/x", "in /b/second see /b/second/x", True),
        ("see /a/one/x in /a/one", "see /b/two/x in /b/two", True),
        ("in /a/one see /a/one/x", "in /b/two see /a/one/x", False),
        ("in /a/one see /b/two", "in /b/two see /b/two", False),
        ("in /a/one see /a/one-x /a/ones", "in /b/two see /a/one-x /a/ones", True),
        ("in /a/one see /a/one_x", "in /b/two see /b/two_x", False),
        ("in /a/one see é/a/one", "in /b/two see é/b/two", False),
        ("in /aaa in /bbb /aaa", "in /bbb in /aaa /bbb", True),
        ("in /aaa in /bbb /aaa", "in /bbb in /aaa /aaa", False),
        ("in /aaa in /bbb", "in /ccc in /ccc", False),
        ("in /aaa in /aaa/b /aaa/b/c", "in /xxx in /yyy /yyy/c", True),
        ("in /a then /a", "in /b then /a", True),
        ("in /a then /a", "in /b then /b", False),
    ],
)
def test_requests_match_after_a_one_to_one_renaming(one, other, same):
    assert (under(one, rename=[IN]).shared == under(other, rename=[IN]).shared) is same


def test_names_are_listed_so_that_those_of_two_requests_correspond():
    assert under("/zzz in /aaa in /zzz", rename=[IN]).hidden.names == ("/zzz", "/aaa")


@pytest.mark.parametrize("name", ['/a"b', "/a\\b", "/é😀/x", "/a/b"])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_name_is_found_in_tool_arguments_however_it_is_escaped(name, ensure_ascii):
    def decision(folder):
        arguments = json.dumps({"command": f"cd\n{folder}/x"}, ensure_ascii=ensure_ascii)
        return under(calling(arguments, f"in {folder}"), rename=[IN])

    assert (decision(name).shared, decision(name).hidden.names) == (decision("/plain").shared, (name,))


def test_a_name_found_in_tool_arguments_ends_with_its_string():
    assert under(calling('{"a":"in /one","b":1}', "hi"), rename=[IN]).hidden.names == ("/one",)


def test_a_name_is_renamed_in_a_key():
    one, other = (under(saying(f"in {name}", files={name: 1}), rename=[IN]) for name in ("/one", "/two"))
    assert one.shared == other.shared


def test_a_group_inside_a_word_is_renamed_with_that_word():
    one, other = (under(f"job-{name} and job-{name}", rename=[r"job-(\w+)"]) for name in ("1234", "abcde"))
    assert (one.shared, one.hidden.names) == (other.shared, ("job-1234", "1234"))


def test_the_starting_folder_is_a_name_wherever_it_stands():
    one, other = (under(f"open {name}/x", [name], rename=[FOLDER]) for name in ("/a (1)", "/b/two"))
    assert (one.shared, one.hidden.names) == (other.shared, ("/a (1)",))
    assert under("open /else/x", ["/b/two"], rename=[FOLDER]) == under("open /else/x")
    assert under("in /b/two", ["/b/two"], rename=[FOLDER, IN]) == under("in /b/two", rename=[IN])


@pytest.mark.parametrize(
    "turn",
    [
        lambda text: {"role": "assistant", "reasoning": text},
        lambda text: {"role": "assistant", "reasoning_details": [{"type": "reasoning.text", "text": text}]},
        lambda text: {"role": "assistant", "content": [{"type": "thinking", "thinking": text}]},
        lambda text: {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},
    ],
)
def test_reasoning_is_neither_searched_nor_renamed(turn):
    def key(folder, thought):
        body = {"messages": [{"role": "user", "content": f"in {folder}"}, turn(thought)]}
        return under(body, mask=[TOOK], rename=[IN]).shared

    assert key("/one", "in /one") == key("/two", "in /one")
    assert key("/one", "in /one") != key("/two", "in /two")
    assert key("/one", "took 1ms") != key("/one", "took 2ms")


def test_a_tools_input_is_searched_whatever_its_keys_are_called():
    def key(text):
        block = {"type": "tool_use", "input": {"reasoning": text}}
        return under({"messages": [{"role": "assistant", "content": [block]}]}, mask=[TOOK]).shared

    assert key("took 1ms") == key("took 2ms")


def test_a_rule_that_matches_nothing_changes_nothing():
    idle = {"mask": ["never"], "rename": ["nor this"], "preset_ignore": ["/user", "/messages/*/id"]}
    assert astuple(under(BODY, **idle)) == astuple(decided())
    assert under("took 1ms", **idle | {"mask": [TOOK, "never"]}) == under("took 1ms", mask=[TOOK])


def test_each_way_of_applying_rules_has_its_own_alias_and_the_same_key():
    ways = [
        {},
        {"mask": [TOOK]},
        {"mask": [r"\d+"]},
        {"rename": [TOOK]},
        {"rename": [r"\d+ms"]},
        {"preset_ignore": ["/user"]},
    ]
    decisions = [under(saying("took 1234ms", user="u"), **way) for way in ways]
    assert (len({each.shared for each in decisions}), len({each.key for each in decisions})) == (len(ways), 1)


def test_a_presets_ignore_that_reaches_something_is_an_ignore():
    assert under(BODY | {"user": "a"}, preset_ignore=["/user"]).alias == under(BODY, ignore=["/user"]).alias


def test_headers_add_to_flags():
    whole = under("in /one took 1ms", mask=[TOOK], rename=[IN])
    assert under("in /one took 1ms", headers={"X-Runic-Mask": TOOK}, rename=[IN]) == whole
    assert under("in /one took 1ms", headers={"x-runic-rename": IN}, mask=[TOOK]) == whole


def test_rules_do_not_reach_explicit_params():
    assert (
        under("took 1ms", headers=EXPLICIT, mask=[r"\w+"], rename=["took"]).shared
        == decided(headers=EXPLICIT).key
    )


def test_the_model_is_never_hidden():
    assert under(saying(model="m1"), mask=[r"\d"]).shared != under(saying(model="m2"), mask=[r"\d"]).shared


@pytest.mark.parametrize("values", [{"preset": ("p1", "p2")}, {"fallbacks": (["f1"], ["f2"])}])
@pytest.mark.parametrize(
    "headers", [EXPLICIT, {"X-Runic-Ignore": "/preset, /fallbacks/*"}, {"X-Runic-Mask": r"\d"}]
)
def test_what_chooses_a_model_counts_when_params_leave_it_out(values, headers):
    ((field, choices),) = values.items()
    one, other = (decided(BODY | {field: choice}, headers) for choice in choices)
    assert (one.signature == other.signature, (one.alias or one.key) == (other.alias or other.key)) == (
        True,
        False,
    )
    assert field not in decided(BODY | {field: choices[0]}).context


@pytest.mark.parametrize("header", ["X-Runic-Mask", "X-Runic-Rename"])
@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(open", "not an RE2 pattern"),
        (r"(a)\1", "not an RE2 pattern"),
        ("a(?=b)", "not an RE2 pattern"),
        ("", "empty string"),
        (r"\d*", "empty string"),
        ("a|", "empty string"),
        (r"\b", "empty string"),
        ("(?m)^", "empty string"),
        (r"a\C", "split a character"),
        ("é" * 501, "1,002 bytes"),
    ],
)
def test_a_bad_pattern_is_refused_by_name(header, pattern, cause):
    with pytest.raises(RefusalError, match=f"Bad {header}: .*{cause}") as refusal:
        decided(headers={header: pattern})
    assert f"'{pattern[:80]}" in str(refusal.value)


def test_a_hundred_patterns_of_a_thousand_bytes_are_the_most():
    lines = [(b"X-Runic-Mask", b"%01000d" % n) for n in range(101)]
    assert len(read_controls(lines[:100]).recipe.rules.mask) == 100
    with pytest.raises(RefusalError, match="at most 100 patterns"):
        read_controls(lines)


@pytest.mark.parametrize(("limit", "rules"), [("MAX_MATCHES", "mask"), ("MAX_NAMES", "rename")])
def test_a_request_with_too_many_matches_is_refused(monkeypatch, limit, rules):
    monkeypatch.setattr(shaping, limit, 2)
    assert under("1111 2222", **{rules: [r"\d+"]}).shared == under("3333 4444", **{rules: [r"\d+"]}).shared
    with pytest.raises(RefusalError, match="more than 2 ") as refusal:
        under("1111 2222 3333", **{rules: [r"\d+"]})
    assert refusal.value.status == 413


def test_a_pattern_that_would_take_quadratic_time_is_stopped_and_named(monkeypatch):
    monkeypatch.setattr(finder, "_SPARE_S", 0)
    with pytest.raises(RefusalError, match=r"'a\.\*b\|a' reads too far"):
        under("a" * 190_000, mask=["a.*b|a"])


def test_a_stored_entry_tells_what_was_masked_and_renamed():
    body = saying("😀 in /one took 12ms", "see /one/x")
    entry = kept(body, Rules(mask=[TOOK, "never"], rename=[IN]))
    assert (json.loads(entry.params_text), rules_of(entry)) == (body, Rules(mask=[TOOK], rename=[IN]))
    assert hidden_parts(entry) == [
        HiddenPart("/messages/0/content", 5, 9, "rename", IN),
        HiddenPart("/messages/0/content", 15, 17, "mask", TOOK),
        HiddenPart("/messages/1/content", 4, 8, "rename", IN),
    ]
    shown = label_hidden_parts(body, shape_request(body, rules_of(entry)))
    assert shown == saying("😀 in ‹name 1› took ‹masked›ms", "see ‹name 1›/x")


def test_rules_survive_json():
    rules = Rules(("/a",), ("/b",), (TOOK,), (IN, FOLDER))
    assert rules_from_json(json.loads(json.dumps(rules.json()))) == rules


@pytest.mark.parametrize("value", [[], {"masks": []}, {"mask": "a"}, {"mask": ["("]}, {"ignore": ["a"]}])
def test_rules_that_are_not_well_formed_are_refused(value):
    with pytest.raises(ValueError, match=r"must be|unknown|is not"):
        rules_from_json(value)


def test_a_requests_texts_are_freed_at_once_and_do_not_wait_for_the_collector():
    under("in /zero took 0ms", mask=[TOOK], rename=[IN])
    gc.collect()
    gc.disable()
    try:
        under("in /one took 12ms", mask=[TOOK], rename=[IN])
        assert gc.collect() == 0
    finally:
        gc.enable()
