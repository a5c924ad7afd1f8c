import json
import random

import pytest

from proxy.dialects.jsontext import MAX_MEMBER_BYTES, MAX_STEPS, Skimmer
from proxy.dialects.request_body import FormSkimmer, boundary_of

NAMES = ("id", "usage")
AWKWARD = ("id", "usage", "idea", '"usage":', "}", "],{", "\\", '\\"', "é😀", "")


def value(rng, depth):
    kind = rng.randrange(4 if depth else 2)
    if kind < 2:
        return rng.choice([AWKWARD, (1, 2.5, None, True)][kind])
    items = [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 2 else {rng.choice(AWKWARD): item for item in items}


def feed_in_pieces(skimmer, text, rng):
    while text:
        size = rng.choice([1, 2, 3, 50])
        skimmer.feed(text[:size])
        text = text[size:]


def test_it_finds_what_a_parser_finds_wherever_the_text_is_cut():
    rng = random.Random(13)
    for _ in range(500):
        body = {rng.choice(AWKWARD): value(rng, rng.choice([3, 3, 9])) for _ in range(rng.randrange(8))}
        text = json.dumps(body, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5).encode()
        skimmer = Skimmer(*NAMES)
        feed_in_pieces(skimmer, rng.choice([b"", b" \n", b"\xef\xbb\xbf"]) + text[:-1], rng)
        assert not skimmer.ended
        skimmer.feed(b"}")
        assert (skimmer.ended, skimmer.members) == (
            True,
            {name: body[name] for name in NAMES if name in body},
        )


@pytest.mark.parametrize(
    "text", [b'[{"id":1}]', b'data: {"id":1}', b'{"id":12', b'{"id":"%b"}' % (b"x" * MAX_MEMBER_BYTES)]
)
def test_it_finds_nothing_that_is_not_a_whole_small_member(text):
    skimmer = Skimmer(*NAMES)
    skimmer.feed(text)
    assert skimmer.members == {}


@pytest.mark.parametrize(
    ("filler", "found"),
    [
        (b'"a":[%b0],' % (b'[],{"b":["]"]},' * MAX_STEPS), {"id": 1, "usage": 2}),
        (b'"a":0,' * MAX_STEPS, {"id": 1}),
    ],
    ids=["nested", "at the top"],
)
def test_tiny_values_are_skipped_together_or_else_given_up_on(filler, found):
    skimmer = Skimmer(*NAMES)
    skimmer.feed(b'{"id":1,%b"usage":2}' % filler)
    assert skimmer.members == found


def test_a_forms_fields_are_found_after_a_file_and_before_a_fault():
    part = b'--a b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    form = (
        part % (b"file", b'name="model"\r\n\r\nwrong') + part % (b"model", b"acme/ears") + b"--a b\r\n?\r\n?"
    )
    skimmer = FormSkimmer(boundary_of('multipart/form-data; Boundary="a b"'), "model")
    feed_in_pieces(skimmer, form, random.Random(13))
    assert skimmer.members == {"model": "acme/ears"}
