"""Reads one field of a line. The ledger cannot take anything back, so each is checked, or a ValueError."""

import base64
from decimal import Decimal
from typing import Any, TypeVar

from proxy import limits
from proxy.decision.controls import check_name
from proxy.dialects.jsontext import Json
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Share, Usage

LAST_MOMENT_MS = 253_402_300_799_999
"""The end of the year 9999."""
_KINDS = {str: "text", int: "a whole number", bool: "true or false", dict: "an object", list: "a list"}

T = TypeVar("T")


def required(fields: Json, name: str, kind: type[T]) -> T:
    value = fields.get(name)
    if type(value) is not kind:
        raise ValueError(f"{name} must be {_KINDS[kind]}")
    if isinstance(value, str):
        value.encode()  # Half a surrogate pair is no text that a store can keep.
    return value


def optional(fields: Json, name: str, kind: type[T]) -> T | None:
    return None if fields.get(name) is None else required(fields, name, kind)


def whole(fields: Json, name: str, most: int, least: int = 0) -> int:
    if not least <= (value := required(fields, name, int)) <= most:
        raise ValueError(f"{name} must be from {least} to {most}")
    return value


def label(fields: Json, name: str) -> str:
    text = required(fields, name, str)
    try:
        return check_name(text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def optional_label(fields: Json, name: str) -> str | None:
    return None if fields.get(name) is None else label(fields, name)


def header_value(fields: Json, name: str) -> str:
    value = optional(fields, name, str) or ""
    if not value.replace("\t", " ").isprintable():
        raise ValueError(f"{name} holds a character that no header can carry")
    return value


def body(fields: Json) -> bytes:
    encoded = optional(fields, "bodyBase64", str)
    content = (
        required(fields, "body", str).encode()
        if encoded is None
        else base64.b64decode(encoded, validate=True)
    )
    if len(content) > limits.MAX_ENTRY_BYTES:
        raise ValueError(f"the body is past the limit of {limits.MAX_ENTRY_BYTES // limits.MIB} MiB")
    return content


def amount(fields: Json) -> Share:
    cost: Any = fields.get("costUsd")
    if type(cost) not in (int, float) or not 0 <= cost <= MAX_COST_NANO_USD // NANO_PER_USD:
        raise ValueError(f"costUsd must be a number from 0 to {MAX_COST_NANO_USD // NANO_PER_USD}")
    return Share(whole(fields, "tokensSpent", MAX_TOKENS), round(Decimal(repr(cost)) * NANO_PER_USD))


def usage(fields: Json) -> Usage:
    return Usage(*amount(fields), required(fields, "usageKnown", bool), required(fields, "costKnown", bool))


def event_id(fields: Json) -> bytes:
    id_ = required(fields, "id", str)
    if len(id_) != 32 or id_.lower().strip("0123456789abcdef"):
        raise ValueError("an id must be 32 hex digits")
    return bytes.fromhex(id_)


def is_keyword(fields: Json, name: str, word: str, usual: str) -> bool:
    """Whether a field that has two values has the unusual one."""
    value = (optional(fields, name, str) or usual).strip().lower()
    if value not in (word, usual):
        raise ValueError(f"{name} must be {usual} or {word}")
    return value == word
