import random

import pytest

from proxy.explain import differences as module
from proxy.explain.differences import find_changes
from proxy.explain.wording import changes_in_context

FILLER = "Keep to the policy, and answer in full sentences. " * 22


def marked(old, new):
    return [(old[slice(*change.stored)], new[slice(*change.sent)]) for change in find_changes(old, new)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Today is {}. " + FILLER + "It is {}.", [("Thursday", "Friday"), ("14:03", "15:20")]),
        ("Today is {}.\n" + FILLER.replace(". ", ".\n") * 300 + "{}", [("Monday", "Sunday"), ("a", "b")]),
        ("現在の時刻は{}です。要約してください。", [("14時03分", "14時05分")]),
        ("请总结这份报告的{}点和风险", [("要", "重")]),
        ("The caf{} is open", [("", "")]),
        ("one {}two", [("", "and ")]),
        ("end{}", [("", "\n")]),
        ("a 😀 {} b", [("🎉", "🎈")]),
    ],
)
def test_only_what_changed_is_marked(template, expected):
    old, new = (template.format(*side) for side in zip(*expected, strict=True))
    assert marked(old, new) == [pair for pair in expected if any(pair)]


def test_a_word_is_marked_whole_and_shown_in_its_place():
    old, new = (f"{FILLER}Answer in {language}, please." for language in ("French", "Frisian"))
    assert list(changes_in_context(old, new, list(find_changes(old, new)))) == [
        {"before": f"…{FILLER[-20:]}Answer in ", "stored": "French", "sent": "Frisian", "after": ", please."}
    ]


@pytest.mark.parametrize("cells", [module.MOST_CELLS, 200])
def test_the_changes_turn_one_text_into_the_other(monkeypatch, cells):
    monkeypatch.setattr(module, "MOST_CELLS", cells)
    chance, bits = random.Random(2), ["ab", "a", "7", " ", "\n", "\r\n", "時", "é", "\ud83d", ".", "x" * 70]
    for _ in range(1000):
        old = chance.choices(bits, k=chance.randrange(40))
        old, new = "".join(old), "".join(chance.choice([bit] * 6 + ["", *bits[:2]]) for bit in old)
        rebuilt = old
        for change in reversed(list(find_changes(old, new))):
            rebuilt = rebuilt[: change.stored[0]] + new[slice(*change.sent)] + rebuilt[change.stored[1] :]
        assert rebuilt == new


def test_a_size_before_a_date_is_no_part_of_it():
    assert marked("root 12 Dec 28 22:19 a.py", "root 14 Jan  1 07:56 a.py") == [
        ("12", "14"),
        ("Dec 28 22:19", "Jan  1 07:56"),
    ]


def test_equal_texts_have_no_change_to_show():
    assert list(changes_in_context("Yes.", "Yes.", list(find_changes("Yes.", "Yes.")))) == []
