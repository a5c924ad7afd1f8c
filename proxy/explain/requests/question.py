"""Which parts of a request are the question itself."""

from typing import Any

from proxy.decision.rules.pointers import ANY

QUESTION_FIELDS = frozenset(
    {
        *("messages", "prompt", "suffix", "input", "query", "documents", "system", "instructions"),
        *("previous_response_id", "conversation", "model", "models", "preset"),
        *("tools", "tool_choice", "functions", "function_call", "plugins", "web_search_options"),
    }
)

ANSWER_SHAPE_FIELDS = frozenset(
    {
        *("response_format", "text", "output_config", "output_format", "modalities", "audio", "image_config"),
        *("n", "top_n", "logprobs", "top_logprobs", "echo", "encoding_format", "dimensions", "input_type"),
    }
)
"""An answer made for another value of these would be of no use to the caller."""

_CACHE_MARK: dict[str, Any] = {"cache_control": None}
INCIDENTAL: dict[str, Any] = {
    "messages": {
        ANY: {
            "id": None,
            "tool_call_id": None,
            "tool_calls": {ANY: {"id": None}},
            "content": {ANY: {"id": None, "tool_use_id": None, **_CACHE_MARK}},
            **_CACHE_MARK,
        }
    },
    "input": {ANY: {"id": None, "call_id": None}},
    "system": {ANY: _CACHE_MARK},
    "tools": {ANY: _CACHE_MARK},
}
"""What clients make up inside the question, as a tree with None at those places."""


def is_reference(item: dict[str, Any]) -> bool:
    """An item that is only an id stands for content that the upstream holds."""
    return "id" in item and not any(value for name, value in item.items() if name not in ("id", "type"))
