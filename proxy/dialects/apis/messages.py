"""The Anthropic Messages API."""

from collections.abc import Hashable

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.parser import ResponseParser
from proxy.dialects.renaming.passages import messages_places

_OTHER_USAGE_FIELDS = (
    *("cost", "is_byok", "cost_details", "iterations", "deferred_tools_details"),
    *("cache_creation", "server_tool_use", "speed"),
)
_OUTPUT_BLOCKS = ("tool_use", "tool_result", "image", "audio")
"""How the types end: a server's tools have such blocks as `server_tool_use` and `web_search_tool_result`."""


class MessagesParser(ResponseParser):
    token_fields = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    terminal_types = frozenset({"message_stop"})
    filter_reasons = ("refusal", "content_filter")  # The first is the safety filter stepping in too.

    def __init__(self) -> None:
        super().__init__()
        self._output_counted = False

    def read_body(self, body: Json) -> None:
        self._read_message(body)
        self.complete = isinstance(body.get("content"), list) and (self.finished or bool(self.usage))

    def read_event(self, kind: str, event: Json) -> None:
        if kind == "content_block_delta":
            delta = as_object(event.get("delta"))
            self.outputs[0].text.add(delta.get("text"))
            if delta.get("type") == "compaction_delta":
                self._read_compaction(delta)
            elif "partial_json" in delta:
                self.outputs[0].calls[index_of(event, 0)].arguments.add(delta["partial_json"])
        elif kind == "content_block_start":
            self._read_block(as_object(event.get("content_block")), index_of(event, 0))
        elif kind == "message_start":
            message = as_object(event.get("message"))
            self.note_id(message)
            self.note_model(message)
            self.note_error(message)
            self._update_usage(message)
            self._read_message(message)
        elif kind in ("message_delta", "message_stop"):
            self._read_stop_reason(as_object(event.get("delta")))
            self._update_usage(event)
            # The counts in message_start are a first guess, and may all be zero.
            self._output_counted |= as_object(event.get("usage")).get("output_tokens") is not None
            self.complete = kind == "message_stop" and self.finished
            self.usage_final = self._output_counted and (self.finished or kind == "message_stop")

    def _update_usage(self, holder: Json) -> None:
        """Merge an event's running totals. It may leave out those that have not changed."""
        usage = as_object(holder.get("usage"))
        for field in self.token_fields + _OTHER_USAGE_FIELDS:
            if usage.get(field) is not None:
                self.usage[field] = usage[field]

    def _read_message(self, message: Json) -> None:
        for position, block in enumerate(as_objects(message.get("content"))):
            self._read_block(block, ("whole", position))
        self._read_stop_reason(message)

    def _read_block(self, block: Json, key: Hashable) -> None:
        if block.get("type") == "text":
            self.outputs[0].text.add(block.get("text"))
        elif block.get("type") == "compaction":
            self._read_compaction(block)
        elif as_text(block.get("type")).endswith(_OUTPUT_BLOCKS):
            # Arguments are an object, unless a gateway could not parse what the model wrote.
            self.outputs[0].add_call(key, block.get("name"), block.get("input"))

    def _read_compaction(self, holder: Json) -> None:
        # One that failed has no content.
        self.outputs[0].other |= bool(holder.get("content") or holder.get("encrypted_content"))

    def _read_stop_reason(self, holder: Json) -> None:
        self.finished |= self.note_reason(holder.get("stop_reason"))


MESSAGES = Dialect(
    "messages",
    MessagesParser,
    places=messages_places,
    limit_fields=("max_tokens",),
    format_paths=(("output_config", "format"), ("output_format",)),
    usage_locations=(("usage",), ("message", "usage")),
)
