"""The limit on a body's values, and multipart forms."""

import hashlib
import json
import random
import tracemalloc

import pytest

from proxy.dialects import DIALECTS, jsontext
from proxy.dialects.request_body import BadFormError, TooManyValuesError
from proxy.limits import MAX_JSON_VALUES, MIB
from tests.client import CHAT

SCALARS = [0, None, "", ",", "[{", '"', "\\", '\\",[', "[]"]


def grown(rng, depth):
    """A value, and how many values it is made of."""
    if not depth or rng.random() < 0.3:
        return rng.choice(SCALARS), 1
    parts = [grown(rng, depth - 1) for _ in range(rng.randrange(4))]
    items = [item for item, _ in parts]
    value = rng.choice([items, {f"{rng.choice(SCALARS)}{n}": item for n, item in enumerate(items)}])
    return value, 1 + sum(count for _, count in parts)


def test_values_are_counted_exactly_wherever_the_pieces_end(monkeypatch):
    rng = random.Random(0)
    for _ in range(1000):
        monkeypatch.setattr(jsontext, "PIECE_BYTES", rng.randint(1, 20))
        value, count = grown(rng, 4)
        text = json.dumps([value], indent=rng.choice([None, 1]), separators=(",", ":")).encode()
        assert jsontext.has_more_values(text, count), text
        assert not jsontext.has_more_values(text, count + 1), text


def too_many(item):
    return b'{"input":[' + b",".join([item] * (MAX_JSON_VALUES - 1)) + b"]}"


@pytest.mark.parametrize("item", [b"[]", b"{}", b"0", b'""'])
def test_too_many_values_are_refused_before_they_are_built(item):
    body = too_many(item)
    tracemalloc.start()
    try:
        with pytest.raises(TooManyValuesError):
            DIALECTS["embeddings"].parse(body, "")
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()


def test_commas_in_a_string_are_no_values():
    words = "[]," * MAX_JSON_VALUES
    assert DIALECTS["embeddings"].parse(json.dumps({"input": words}).encode(), "") == {"input": words}


async def test_too_many_values_get_413(proxy, upstream):
    reply = await proxy.send("POST", CHAT, too_many(b"0"))
    assert (reply.status, "4,000,000 JSON values" in reply.message, upstream.calls) == (413, True, [])


def form(boundary):
    fields = [
        ("model", "acme/ear"),
        ("stream", "True"),
        ("tag", "a"),
        ("tag", "é"),
        ('file"; filename="a', "RIFF"),
    ]
    parts = (f'--{boundary}\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in fields)
    return f"{''.join(parts)}--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"


@pytest.mark.parametrize("boundary", ["one", "another"])
def test_a_form_is_its_fields_with_a_file_as_its_hash(boundary):
    assert DIALECTS["audio/transcriptions"].parse(*form(boundary)) == {
        "model": "acme/ear",
        "stream": True,
        "tag": ["a", "é"],
        "file": {"sha256": hashlib.sha256(b"RIFF").hexdigest()},
    }


def test_a_form_that_is_cut_or_has_no_boundary_is_refused():
    body, kind = form("one")
    for given in (body[:-12], kind), (body, "multipart/form-data"), (body, form("another")[1]):
        with pytest.raises(BadFormError):
            DIALECTS["audio/transcriptions"].parse(*given)
