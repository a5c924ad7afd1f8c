"""Reads a request's body. Each parser raises ValueError, with a cause that is fit to show."""

import json

from proxy.dialects.jsontext import Json

_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def parse_object(text: bytes) -> Json:
    """A JSON object. Not read with orjson, which rounds long integers and refuses half an emoji."""
    value = json.loads(text.decode(errors="surrogatepass").removeprefix("\ufeff"))
    if not isinstance(value, dict):
        raise ValueError(f"found {_KINDS.get(type(value), 'a number')} at position 0")
    return value


def parse_json(body: bytes, content_type: str) -> Json:
    """A body that is JSON, whatever its Content-Type says."""
    return parse_object(body)
