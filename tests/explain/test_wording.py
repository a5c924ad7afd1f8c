import random

import pytest

from proxy import limits
from proxy.explain.differences import Difference
from proxy.explain.wording import format_sides
from tests.client import question
from tests.explain.filling import asking, holding, refusal

FILLER = " ".join(f"word{n}" for n in range(600))


async def line(stored, sent, **controls):
    return await refusal(await holding(*stored), sent, **controls)


async def test_a_short_edit():
    nearest = asking(question()).signature[:12]
    assert await line([question()], question("Ho?", seed=None)) == (
        f'The nearest entry, {nearest}, differs in /messages/0/content: stored "Hi?", sent "Ho?"; '
        "/seed: stored absent, sent null."
    )


@pytest.mark.parametrize(
    "text", ["{} " + FILLER, FILLER + " {} " + FILLER, FILLER + " {}", FILLER * 50 + " {}"]
)
async def test_a_long_text_is_cut_down_to_its_edit(text):
    said = await line([question(text.format("in France"))], question(text.format("in Finland")))
    assert "in France" in said and "in Finland" in said and "…" in said
    assert len(said) < 280


async def test_edits_far_apart_are_each_shown():
    text = "{} " + FILLER + " {} " + FILLER.upper() + " {}"
    said = await line(
        [question(text.format("red", "cat", "Monday"))], question(text.format("blue", "dog", "Friday"))
    )
    stored, sent = said.split(", sent ")
    assert all(word in stored for word in ("red", "cat", "Monday"))
    assert all(word in sent for word in ("blue", "dog", "Friday"))
    assert len(said) < 600


def test_texts_that_differ_never_look_alike():
    chance = random.Random(1)
    for _ in range(300):
        words = chance.choices([*FILLER.split()[:40], " ", "\n", "é", "\ud83d"], k=chance.randrange(1, 300))
        edited = list(words)
        for _ in range(chance.randrange(1, 6)):
            at = chance.randrange(len(edited) + 1)
            edited[at : at + chance.randrange(3)] = ["NEW"] * chance.randrange(1, 3)
        stored, sent = format_sides(Difference((), " ".join(words), " ".join(edited)))
        assert "NEW" in sent and "NEW" not in stored
        assert (stored + sent).isprintable() and len(sent) < 900


async def test_three_differences_and_then_what_else():
    said = await line([dict.fromkeys("abcde", 1)], dict.fromkeys("abcde", 2), session="ci")
    assert said.endswith('/c: stored 1, sent 2; session: stored "default", sent "ci"; and 2 more.')


async def test_same_params_and_nothing_stored():
    assert await line([question()], question(), sample=1) == (
        "An entry has the same params, but differs in sample: stored 0, sent 1."
    )
    assert await line([], question()) == 'Nothing is stored for the intent "chat/completions" in this scope.'


async def test_it_is_one_short_printable_line_whatever_was_sent():
    nasty = "\x1b[2J\n\u202e\ud83d" * 5000
    said = await line([{nasty: nasty, "b": [nasty]}], {nasty: 1, "c": {nasty: nasty}})
    assert said.isprintable() and len(said) < 2000


async def test_it_says_when_it_stopped_early(monkeypatch):
    monkeypatch.setattr(limits, "EXPLAIN_CANDIDATES", 2)
    said = await line([question(text) for text in "abc"], question())
    assert said.endswith("The search stopped early, after the newest 2 entries.")
