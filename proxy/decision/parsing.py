"""Reads a caller's JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proxy.decision.signature import TooDeepError
from proxy.errors import RefusalError

JsonObject = dict[str, Any]

_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


@contextmanager
def refusing_bad_json(what: str) -> Iterator[None]:
    """Turns what `parse_object` and `canonical` raise into a 400."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        metadata = {}
        if isinstance(error, json.JSONDecodeError):
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            metadata["position"] = error.pos
            cause += f" (position {error.pos})"
        elif isinstance(error, UnicodeDecodeError):
            cause = f"it is not UTF-8 at position {error.start}"
            metadata["position"] = error.start
        else:
            cause = str(TooDeepError() if isinstance(error, RecursionError) else error).partition(";")[0]
        raise RefusalError(400, f"{what} must be a JSON object: {cause}.", metadata=metadata) from None


def parse_object(text: bytes) -> JsonObject:
    """Not with orjson, which rounds long integers and refuses half an emoji."""
    value = json.loads(text.decode(errors="surrogatepass").removeprefix("\ufeff"))
    if not isinstance(value, dict):
        raise ValueError(f"found {_KINDS.get(type(value), 'a number')} at position 0")
    return value
