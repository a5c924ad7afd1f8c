"""Tells whether a request makes something happen upstream, which a stored answer would leave undone."""

from proxy.dialects.jsontext import Json, as_text

_SERVER_TOOLS = ("files", "shell", "bash", "mcp", "memory", "browser_use", "code_interpreter", "text_editor")
SIDE_EFFECT_TOOL_TYPES = frozenset(
    {"mcp", "code_interpreter", "shell", "local_shell"}
    | {f"openrouter:{tool}" for tool in (*_SERVER_TOOLS, "datetime")}
)
_SIDE_EFFECT_PREFIX = "code_execution"

_STATE_FIELDS = ("mcp_servers", "conversation", "container")
_OFFER_FIELDS = ("tools", "additional_tools", "deferred_tools", "plugins")
SIDE_EFFECT_FIELDS = frozenset({"background", *_STATE_FIELDS, *_OFFER_FIELDS})

_CALLERS_OWN_TYPES = ("function", "custom", "object", "json_schema")
"""The caller's own tools, and schemas: what is inside them describes data, and offers nothing."""
_SCHEMA_KEYS = frozenset(
    {"function", "input_schema", "output_schema", "schema", "properties", "input_examples", "metadata"}
)


def has_side_effects(body: Json) -> bool:
    return (
        body.get("background") is True
        or any(map(body.get, _STATE_FIELDS))
        or any(_offers_acting_tool(body[field]) for field in _OFFER_FIELDS if field in body)
    )


def items_offer_side_effects(items: object) -> bool:
    """Tell whether a conversation's items, such as `additional_tools`, bring in a tool that acts."""
    return isinstance(items, list) and any(
        _offers_acting_tool(item["tools"]) for item in items if isinstance(item, dict) and "tools" in item
    )


def _offers_acting_tool(tools: object) -> bool:
    """Look for an acting tool at any depth. A `type` counts only on a value that stands where tools do."""
    pending = [(tools, True)]
    while pending:
        value, offered = pending.pop()
        if isinstance(value, list):
            pending += [(item, offered) for item in value]
        elif isinstance(value, dict):
            kind = as_text(value.get("type")).lower()
            if offered and (kind in SIDE_EFFECT_TOOL_TYPES or kind.startswith(_SIDE_EFFECT_PREFIX)):
                return True
            if kind not in _CALLERS_OWN_TYPES:
                pending += [
                    (item, key.endswith(("tools", "tool")))
                    for key, item in value.items()
                    if isinstance(item, dict | list) and key not in _SCHEMA_KEYS
                ]
    return False
