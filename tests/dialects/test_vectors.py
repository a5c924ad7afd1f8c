"""Taking an embeddings reply apart, and putting one together."""

import json
import random

import pytest

from proxy.dialects import vectors
from storage.records import Usage


def reply(*items):
    return json.dumps({"model": "m", "data": list(items), "usage": {"total_tokens": 3}}, indent=1).encode()


def test_numbers_stay_as_the_upstream_wrote_them():
    text = (
        b'\n {"data":[{"embedding": [1.10, 1E-7,\n-0.123456789012345678901],"index":0,"x":"a\\nb"}],"id":"g"}'
    )
    (vector,) = vectors.split_reply(text, 1)
    assert json.loads(vector)["id"] == "g"
    assert vectors.build_reply(vectors.envelope_of(vector), [vector]) == (
        b'{"id":"g","data":[{"index":0,"x":"a\\nb","embedding":[1.10,1E-7,-0.123456789012345678901]}]}'
    )


@pytest.mark.parametrize(
    ("indexes", "expected"), [((0, 1, 2), "abc"), ((2, 0, 1), "bca"), ((None,) * 3, "abc")]
)
def test_each_vector_goes_to_its_input(indexes, expected):
    items = [
        {"embedding": text} | ({} if n is None else {"index": n})
        for text, n in zip("abc", indexes, strict=True)
    ]
    parts = vectors.split_reply(reply(*items), 3)
    data = json.loads(vectors.build_reply({}, parts))["data"]
    assert [(item["index"], item["embedding"]) for item in data] == list(enumerate(expected))


@pytest.mark.parametrize(
    "items",
    [
        [{"embedding": [1]}],
        [{"embedding": [1]}] * 3,
        [{"embedding": [1], "index": 0}] * 2,
        [{"embedding": [1], "index": 1}, {"embedding": [2], "index": 2}],
        [{"embedding": [1], "index": 1}, {"embedding": [2]}],
        [{"embedding": [1]}, {"embedding": None}],
        [{"embedding": [1]}, {"embedding": [[1], [2]]}],
        [{"embedding": [1], "extra": {"embedding": [3]}}, {"embedding": [2]}],
    ],
)
def test_a_reply_in_doubt_is_not_taken_apart(items):
    assert vectors.split_reply(reply(*items), 2) is None


def test_shares_are_whole_follow_the_lengths_and_add_up():
    chance = random.Random(1)
    for _ in range(300):
        lengths = [chance.choice([0, 1, chance.randrange(10_000)]) for _ in range(chance.randint(1, 30))]
        usage = Usage(chance.randrange(10**6), chance.randrange(10**13))
        shares = vectors.apportion(usage, lengths)
        assert tuple(map(sum, zip(*shares, strict=True))) == usage[:2]
        if total := sum(lengths):
            assert all(
                abs(s.tokens * total - usage.tokens * n) < total for s, n in zip(shares, lengths, strict=True)
            )
