"""Builds JSON Schemas, for the fields of reports and the OpenAPI description."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]


def anything(description: str = "", **rules: object) -> Schema:
    return rules | ({"description": description} if description else {})


def text(description: str = "", **rules: object) -> Schema:
    return anything(description, type="string", **rules)


def choice(values: Iterable[str], description: str = "") -> Schema:
    return text(description, enum=[str(value) for value in values])


def integer(description: str = "", minimum: int = 0, **rules: object) -> Schema:
    return anything(description, type="integer", minimum=minimum, **rules)


def number(description: str = "", **rules: object) -> Schema:
    return anything(description, type="number", minimum=0, **rules)


def flag(description: str = "") -> Schema:
    return anything(description, type="boolean")


def list_of(items: Schema, description: str = "") -> Schema:
    return anything(description, type="array", items=items)


def or_null(schema: Schema) -> Schema:
    values = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | values


def ref(name: str, description: str = "") -> Schema:
    return anything(description) | {"$ref": f"#/components/schemas/{name}"}


def record(*, optional: dict[str, Schema] | None = None, **required: Schema) -> Schema:
    """Describe an object. It is closed, so that a field which is sent but not described fails the tests."""
    properties = required | (optional or {})
    return anything(type="object", properties=properties, required=[*required], additionalProperties=False)
