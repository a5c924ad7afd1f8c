"""Takes the reply to a batch of embeddings apart into vectors, and puts replies together from them.

A vector is kept as a whole reply to its one input. Its numbers stay the text that the upstream sent.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from proxy.dialects.jsontext import Json, as_object, as_objects, dumps, index_of, load_exact
from storage.records import Share, Usage

_VECTOR = re.compile(rb'"embedding"\s*+:\s*+(\[[^\]]*+\]|"[^"]*+")')
_MODEL = re.compile(rb'"model":"([^"]*)"')
_DATA = b'"data":[{'
_END = b"}]}"
_SEAM = b"\n"
"""Stands between a vector's envelope and its item. No other line feed is in a kept vector."""


def open_object(members: Json) -> bytes:
    """Write an object's members, ready for one more to follow."""
    return dumps(members)[1:-1] + b"," * bool(members)


def split_reply(reply: bytes, inputs: int) -> list[bytes] | None:
    """Return each input's vector, in order. Return None unless it is certain whose each one is."""
    texts: list[bytes] = []

    def set_aside(match: re.Match[bytes]) -> bytes:
        texts.append(match[1].translate(None, b" \t\r\n"))
        return b'"embedding":%d' % (len(texts) - 1)

    try:
        envelope = as_object(load_exact(_VECTOR.sub(set_aside, reply)))
    except (ValueError, RecursionError):
        return None
    items = as_objects(envelope.pop("data", None))
    by_input = {index_of(item, place): item for place, item in enumerate(items)}
    in_place = [item.get("embedding") for item in items] == list(range(len(texts)))
    if not in_place or len(items) != inputs or by_input.keys() != set(range(inputs)):
        return None
    opening, vectors = b"{" + open_object(envelope) + _DATA + _SEAM, []
    for place in range(inputs):
        item = by_input[place]
        item.pop("index", None)
        text = texts[item.pop("embedding")]
        vectors.append(b'%b%b"embedding":%b%b' % (opening, open_object(item), text, _END))
    return vectors


def envelope_of(vector: bytes) -> Json:
    """Return the members besides `data` of the reply that brought a vector, such as its model."""
    envelope: Json = load_exact(vector[: vector.index(_SEAM)] + _END)
    del envelope["data"]
    return envelope


def model_and_size(vector: bytes) -> tuple[bytes, int]:
    """Return what must be equal for vectors to be comparable: their model, and their size."""
    seam = vector.index(_SEAM)
    model, start = _MODEL.search(vector, 0, seam), vector.rindex(b'"embedding":')
    is_list = vector.endswith(b"]" + _END)
    size = vector.count(b",", start) if is_list else len(vector) - start - vector.count(b"\\", start)
    return model[1] if model else b"", size


def build_reply(envelope: Json, vectors: Sequence[bytes]) -> bytes:
    pieces: list[bytes | memoryview] = [b"{" + open_object(envelope) + b'"data":[']
    for index, vector in enumerate(vectors):
        item = memoryview(vector)[vector.index(_SEAM) + 1 : -len(_END)]
        pieces += (b'%b{"index":%d,' % (b"," * bool(index), index), item, b"}")
    return b"".join([*pieces, b"]}"])


def sum_usage(first: Any, second: Any) -> Any:
    """Add up the reported usage of two calls."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {name: sum_usage(first.get(name), second.get(name)) for name in first | second}
    if type(first) in (int, float) and type(second) in (int, float):
        return first + second
    return second if first is None else first


def input_length(item: object) -> int:
    """Count one input's characters or tokens."""
    return len(item) if isinstance(item, str | list) else len(dumps(item))


def apportion(usage: Usage, lengths: Sequence[int]) -> list[Share]:
    """Share a call's usage among its inputs by their length, in whole units that add up to it."""
    return list(map(Share, _divide(usage.tokens, lengths), _divide(usage.cost_nano_usd, lengths)))


def _divide(total: int, lengths: Sequence[int]) -> list[int]:
    weights = lengths if any(lengths) else [1] * len(lengths)
    whole = sum(weights)
    marks = [total * reached // whole for reached in accumulate(weights, initial=0)]
    return [end - start for start, end in pairwise(marks)]
