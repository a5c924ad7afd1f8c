"""The Anthropic Messages API."""

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.tally import TOKEN_LIMIT_REASONS, Tally

_COST_FIELDS = ("cost", "is_byok", "cost_details")
_OUTPUT_BLOCKS = ("tool_use", "image", "audio")
"""Not thinking, and not the searches and the like that the server ran on the way to an answer."""


class MessagesTally(Tally):
    token_fields = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    terminal_types = frozenset({"message_stop"})

    def __init__(self) -> None:
        super().__init__()
        self._stopped = False
        self._output_counted = False

    def read_body(self, body: Json) -> None:
        self.complete = isinstance(body.get("content"), list)
        self._read_message(body)

    def read_event(self, kind: str, event: Json) -> None:
        if kind == "content_block_delta":
            delta = as_object(event.get("delta"))
            self.outputs[0].text.add(delta.get("text"))
            if "partial_json" in delta:
                self.outputs[0].arguments[index_of(event, 0)].add(delta["partial_json"])
        elif kind == "content_block_start":
            self._read_block(as_object(event.get("content_block")))
        elif kind == "message_start":
            message = as_object(event.get("message"))
            self.note_id(message)
            self.note_error(message)
            self._update_usage(message)
            self._read_message(message)
        elif kind in ("message_delta", "message_stop"):
            self._read_stop_reason(as_object(event.get("delta")))
            self._update_usage(event)
            # The counts in message_start are a first guess, and may all be zero.
            self._output_counted |= as_object(event.get("usage")).get("output_tokens") is not None
            self.complete = kind == "message_stop"
            self.usage_final = self._output_counted and (self._stopped or self.complete)

    def _update_usage(self, holder: Json) -> None:
        """Counts are running totals, and an event may leave out those that have not changed."""
        usage = as_object(holder.get("usage"))
        for field in self.token_fields + _COST_FIELDS:
            if usage.get(field) is not None:
                self.usage[field] = usage[field]

    def _read_message(self, message: Json) -> None:
        for block in as_objects(message.get("content")):
            self._read_block(block)
        self._read_stop_reason(message)

    def _read_block(self, block: Json) -> None:
        if block.get("type") == "text":
            self.outputs[0].text.add(block.get("text"))
        elif block.get("type") in _OUTPUT_BLOCKS:
            self.outputs[0].other = True
            # Arguments are an object, unless a gateway could not parse what the model wrote.
            if isinstance(block.get("input"), str):
                arguments = self.outputs[0].arguments
                arguments["whole", len(arguments)].add(block["input"])

    def _read_stop_reason(self, holder: Json) -> None:
        reason = as_text(holder.get("stop_reason"))
        self._stopped |= bool(reason)
        self.error |= reason == "error"
        # "refusal" is the safety filter stepping in, which chat reports as "content_filter".
        self.filtered |= reason in ("refusal", "content_filter")
        self.cut |= reason in TOKEN_LIMIT_REASONS or reason == "model_context_window_exceeded"


MESSAGES = Dialect(
    "messages",
    MessagesTally,
    limit_fields=("max_tokens",),
    format_paths=(("output_config", "format"), ("output_format",)),
    event_usage_paths=frozenset({(b"usage",), (b"message", b"usage")}),
)
