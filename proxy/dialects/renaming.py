"""Puts a request's own names into a stored answer."""

from collections.abc import Mapping

from proxy.dialects.shape import Shape


def renamed(body: bytes, shape: Shape, mapping: Mapping[str, str]) -> bytes:
    """Raises ValueError if the answer cannot be rewritten whole."""
    raise ValueError("the answer may hold a stored name")
