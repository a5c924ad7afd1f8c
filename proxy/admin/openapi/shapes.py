"""Short ways to write JSON Schema."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]


def _typed(kind: str, description: str, **rules: object) -> Schema:
    return {"type": kind, **rules} | ({"description": description} if description else {})


def text(description: str = "", **rules: object) -> Schema:
    return _typed("string", description, **rules)


def choice(values: Iterable[str], description: str = "") -> Schema:
    return text(description, enum=[str(value) for value in values])


def whole(description: str = "", minimum: int = 0, **rules: object) -> Schema:
    return _typed("integer", description, minimum=minimum, **rules)


def number(description: str = "", **rules: object) -> Schema:
    return _typed("number", description, minimum=0, **rules)


def flag(description: str = "") -> Schema:
    return _typed("boolean", description)


def anything(description: str) -> Schema:
    return {"description": description}


def list_of(items: Schema, description: str = "") -> Schema:
    return _typed("array", description, items=items)


def or_null(schema: Schema) -> Schema:
    values = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | values


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def record(required: dict[str, Schema], **optional: Schema) -> Schema:
    """Closed, so that a field which is sent but not described fails the tests."""
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


SIGNATURE = text("The SHA-256 of the decision, in hex.", pattern="^[0-9a-f]{64}$")
