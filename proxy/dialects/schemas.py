"""Finds the JSON Schemas that a request sets for its answer, and checks an answer against them."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import re2
from msgspec import Struct

from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, dumps, load_exact

MAX_STEPS = 200_000
"""How much work one check may take. References and alternatives can multiply it without bound."""
_CHARACTERS_PER_STEP = 1000
_QUIET = re2.Options()
_QUIET.log_errors = False


class Schema(NamedTuple):
    value: object
    strict: bool


class Structure(Struct, frozen=True):
    """What a request demands of its answer's structure."""

    wants_json: bool = False
    schema: bytes = b""
    """The strict schema of the output, as JSON."""
    forced_tool: str = ""
    """The tool that the request names as the one to call."""
    tool_schemas: tuple[tuple[str, bytes], ...] = ()
    """The name and strict schema of each tool among which a call is forced."""
    property_order: tuple[tuple[str, ...], ...] = ()
    """The keys of each `properties` in those schemas, strict or not. A model writes them in this order."""

    @classmethod
    def of(cls, wants_json: bool, output: Schema, tools: dict[str, Schema], named: str) -> "Structure":
        """`tools` is empty unless a call is forced, and `named` unless one tool is."""
        tools = {name: schema for name, schema in tools.items() if named in ("", name)}
        return cls(
            wants_json,
            _dump_if_strict(output),
            named,
            tuple((name, text) for name, schema in tools.items() if (text := _dump_if_strict(schema))),
            tuple(_find_property_orders([output.value, *(schema.value for schema in tools.values())])),
        )

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        keys = sum(len(key) + 60 for keys in self.property_order for key in keys)
        return keys + len(self.schema) + len(self.forced_tool) + sum(len(s) for _, s in self.tool_schemas)


def structure_of(body: Json, formats: Sequence[Json]) -> Structure:
    """Read a request to one of OpenAI's or Anthropic's APIs, given the output formats that it names."""
    given = next((each for each in formats if each.get("type") in ("json_object", "json_schema")), {})
    spec = as_object(given.get("json_schema")) or given
    # Anthropic's formats have no switch, and are always strict.
    strict = spec.get("strict", "output_config" in body or "output_format" in body) is True

    choice = body.get("tool_choice") or body.get("function_call")
    kind = choice.get("mode") or choice.get("type", "function") if isinstance(choice, dict) else choice
    named = (
        as_text(_tool_definition(as_object(choice)).get("name"))
        if kind in ("function", "custom", "tool")
        else ""
    )
    offered = body.get("tools") or body.get("functions") if named or kind in ("required", "any") else None
    tools = {
        as_text(tool.get("name")): Schema(
            tool.get("parameters") or tool.get("input_schema"), tool.get("strict") is True
        )
        for tool in map(_tool_definition, as_objects(offered))
    }
    return Structure.of(bool(given), Schema(spec.get("schema"), strict), tools, named)


def _tool_definition(tool: Json) -> Json:
    return as_object(tool.get("function") or tool.get("custom")) or tool


def _dump_if_strict(schema: Schema) -> bytes:
    return dumps(schema.value) if schema.strict and isinstance(schema.value, dict) else b""


def _find_property_orders(value: object) -> Iterator[tuple[str, ...]]:
    """Walk in sorted order, so that the order of no other keys makes a difference."""
    if isinstance(value, list):
        for item in value:
            yield from _find_property_orders(item)
    elif isinstance(value, dict):
        for key, item in sorted(value.items()):
            if key == "properties" and isinstance(item, dict):
                if len(item) > 1:
                    yield tuple(item)
                item = list(item.values())
            yield from _find_property_orders(item)


def follows_order(value: object, property_order: Sequence[Sequence[str]]) -> bool:
    """Tell whether each object in an answer has its keys in the order of a schema that lists them all."""
    if isinstance(value, dict):
        orders = [[key for key in keys if key in value] for keys in property_order]
        fitting = [order for order in orders if len(order) == len(value)]
        return (not fitting or list(value) in fitting) and follows_order([*value.values()], property_order)
    return not isinstance(value, list) or all(follows_order(item, property_order) for item in value)


def breaks_schema(value: object, schema: bytes) -> bool:
    """Tell whether a value is known to break a schema. One that cannot be checked in bounded work is not.

    The first call imports the validator, so call it off the event loop.
    """
    if b'"patternProperties"' in schema:
        return False  # The library matches these with `re`, which a pattern can keep busy for ever.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    steps = itertools.count()
    keywords = {**Draft202012Validator.VALIDATORS, **_OWN_KEYWORDS}
    bounded = {name: _limit_steps(check, steps) for name, check in keywords.items()}
    extend: Any = validators.extend
    try:
        # An empty registry fetches no `$ref`.
        validator = extend(Draft202012Validator, bounded)(
            load_exact(schema, object_hook=_standardise), registry=Registry()
        )
        return not validator.is_valid(value)
    except Exception:  # The schema is the caller's, so it can be wrong in any way.
        return False


_Keyword = Callable[[Any, Any, Any, Json], Any]


def _limit_steps(check: _Keyword, steps: Iterator[int]) -> _Keyword:
    def spend(count: int) -> None:
        if max(itertools.islice(steps, count)) > MAX_STEPS:
            raise TimeoutError

    def bounded(validator: Any, rule: Any, value: Any, schema: Json) -> Iterator[Any]:
        spend(1 + (len(value) // _CHARACTERS_PER_STEP if isinstance(value, str | list | dict) else 0))
        if value is not None or schema.get("nullable") is not True:
            for error in check(validator, rule, value, schema) or ():
                spend(1 + len(error.message) // _CHARACTERS_PER_STEP)
                yield error

    return bounded


def _standardise(schema: Json) -> Json:
    """Lower the case of Gemini's types, and drop `$schema`, which would bring in a stock validator."""
    if isinstance(schema.get("$schema"), str):
        del schema["$schema"]
    if schema.get("type") in ("OBJECT", "ARRAY", "STRING", "INTEGER", "NUMBER", "BOOLEAN", "NULL"):
        schema["type"] = schema["type"].lower()
    return schema


def _make_keyword(kind: str, holds: Callable[[Any, Any], bool]) -> _Keyword:
    def check(validator: Any, rule: Any, value: Any, schema: Json) -> Any:
        return (
            validator.descend(None, False)
            if validator.is_type(value, kind) and not holds(value, rule)
            else ()
        )

    return check


def _matches_pattern(text: str, pattern: str) -> bool:
    with contextlib.suppress(re2.error, UnicodeError):  # Such as a lookahead, which RE2 lacks.
        return re2.search(pattern, text, _QUIET) is not None
    return True


_OWN_KEYWORDS = {
    "pattern": _make_keyword("string", _matches_pattern),
    "uniqueItems": _make_keyword(
        "array", lambda items, on: not on or len(set(map(repr, items))) == len(items)
    ),
    "multipleOf": _make_keyword(
        "number", lambda number, unit: not Fraction(str(number)) % Fraction(str(unit))
    ),
}
"""In place of the library's, which can backtrack, take quadratic time, and deny that 0.01 divides 0.07."""
