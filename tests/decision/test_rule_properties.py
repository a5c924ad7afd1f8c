"""Whatever the texts and the rules, requests share an entry only if the rules make them the same."""

import itertools
import json
import random
import re

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

from proxy.decision.aliases import alias_of, hidden_parts, rules_of
from proxy.decision.rules.finder import ExcessError, SearchBudget, finder
from proxy.decision.signature import canonical
from proxy.util.rules import Rules
from tests.decision.test_fuzz import objects, seeded
from tests.decision.test_rules import calling, kept, saying, under, with_params

NAMED = "<([^<>]+)>"
NAMES = ["aaaa", "aaaa/b", "bbbb", 'q"uo', "b\\ck", "é😀é😀"]
WORDS = [*NAMES, *(f"<{name}>" for name in NAMES), "1", "22", "x", "-", "\0n0\0", "\0m0\0"]
PATTERNS = [
    NAMED,
    r"\d+",
    r"^a+",
    r"b$",
    r"(?m)^\w",
    r"\bb+\b",
    r"(?s)a.*1",
    r"\s+",
    r"(é)|x",
    r"\A.",
    r"[^a]\z",
]
texts = st.lists(st.sampled_from([*WORDS, " ", " ", "\n", "/"]), max_size=8).map("".join)
patterns = st.lists(st.sampled_from(PATTERNS), max_size=4, unique=True)


def meaning(text):
    """An independent reading of the mask `\\d+` and the rename `NAMED`."""
    names = sorted(set(re.findall(NAMED, text)), key=len, reverse=True)
    named = "|".join(map(re.escape, names)) or "(?!)"
    numbers = {}
    return tuple(
        numbers.setdefault(name, len(numbers)) if name else None if digits else literal
        for name, digits, literal in re.findall(rf"(?s)(?<![\w-])({named})(?![\w-])|(\d+)|(.)", text)
    )


def test_texts_share_an_entry_exactly_if_they_mean_the_same():
    choose = random.Random(1)
    words = [word for word in WORDS if "\0" not in word]
    sample = {"".join(choose.choices([*words, *" " * 6], k=choose.randint(1, 4))) for _ in range(3000)}
    pairs = [(under(text, mask=[r"\d+"], rename=[NAMED]).shared, meaning(text)) for text in sample]
    keys, meanings = map(set, zip(*pairs, strict=True))
    assert len(keys) == len(meanings) == len(set(pairs)) < len(sample)


@seeded
@given(st.permutations(NAMES), st.lists(st.integers(0, 2), max_size=5), st.booleans())
def test_any_one_to_one_renaming_matches_and_no_other(others, uses, ensure_ascii):
    def decision(names):
        arguments = json.dumps({"paths": [f"\n{names[n]}/x" for n in uses]}, ensure_ascii=ensure_ascii)
        return under(calling(arguments, " ".join(f"<{name}>" for name in names)), rename=[NAMED])

    stored = decision(NAMES[:3])
    assert (decision(others[:3]).shared, decision(others[:3]).hidden.names[:3]) == (
        stored.shared,
        tuple(others[:3]),
    )
    assert decision([others[0], others[1], others[0]]).shared != stored.shared


@seeded
@given(st.lists(texts, max_size=4), patterns, st.sampled_from([0, 4000, 60_000]))
def test_one_pass_over_all_strings_finds_what_each_pattern_finds_in_each(strings, chosen, padding):
    strings = [text + "~" * padding + text for text in strings] if padding else strings
    expected = {
        (index, *span, pattern)
        for (index, text), pattern in itertools.product(enumerate(strings), chosen or PATTERNS)
        for match in re2.finditer(pattern, text)
        if (span := match.span(min(1, match.re.groups)))[0] < span[1]
    }
    found = finder(tuple(chosen or PATTERNS)).find(strings, SearchBudget(len(expected)))
    assert {(index, *match[:3]) for index in found for match in found[index]} == expected
    if expected:
        with pytest.raises(ExcessError):
            finder(tuple(chosen or PATTERNS)).find(strings, SearchBudget(len(expected) - 1))


@seeded
@given(st.lists(texts, max_size=3), patterns, patterns)
def test_the_rules_that_an_entry_names_give_its_decision_again(strings, masks, renames):
    entry = kept(saying(*strings), Rules(mask=masks, rename=renames))
    assert json.loads(entry.params_text) == saying(*strings)
    assert kept(saying(*strings), rules_of(entry)) == entry
    assert alias_of(kept(saying(*strings), Rules()), Rules(mask=masks, rename=renames)) == entry.alias
    assert bool(hidden_parts(entry)) == bool(entry.alias)


@seeded
@given(st.lists(texts, min_size=1, max_size=3), patterns, patterns, st.data())
def test_a_change_outside_every_match_is_a_miss(strings, masks, renames, data):
    index = data.draw(st.integers(0, len(strings) - 1))
    at = data.draw(st.integers(0, len(strings[index])))
    changed = [f"{text[:at]}§{text[at:]}" if n == index else text for n, text in enumerate(strings)]
    decision, params = with_params(saying(*changed), Rules(mask=masks, rename=renames))
    hidden = any(
        mark.pointer == f"/messages/{index}/content" and mark.start <= at < mark.end
        for mark in hidden_parts(decision.entry("", b"", 0, params))
    )
    assert hidden or decision.shared != under(saying(*strings), mask=masks, rename=renames).shared


@seeded
@given(objects)
def test_params_are_the_same_with_rules_as_without(body):
    whole = {name: value for name, value in body.items() if name not in ("stream", "stream_options", "usage")}
    assert with_params(body, Rules(mask=["^.."], rename=[r"\w+$"]))[1] == canonical(whole)
