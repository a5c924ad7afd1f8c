"""The Responses API."""

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.responses_to_plain import to_plain
from proxy.dialects.tally import TOKEN_LIMIT_REASONS, Output, Tally

_TERMINAL_STATUS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
_SERVER_STEPS = ("web_search_call", "file_search_call", "mcp_list_tools", "compaction")


class ResponsesTally(Tally):
    terminal_types = frozenset(_TERMINAL_STATUS)

    def read_body(self, body: Json) -> None:
        self._read_response(body, "completed")
        self.complete &= isinstance(body.get("output"), list)

    def read_event(self, kind: str, event: Json) -> None:
        if kind == "response.output_text.delta":
            self.outputs[0].text.add(event.get("delta"))
        elif kind == "response.output_item.done":
            item = as_object(event.get("item"))
            output = self.outputs["done"]
            _read_item(item, index_of(event, len(output.arguments), "output_index"), output)
        elif response := as_object(event.get("response")):
            self.note_id(response)
            self.note_error(response)
            self.note_usage(response, final=kind in _TERMINAL_STATUS)
            if kind in _TERMINAL_STATUS:
                self._read_response(response, _TERMINAL_STATUS[kind])

    def _read_response(self, response: Json, implied_status: str) -> None:
        status = response.get("status") or implied_status
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        self.error |= status == "failed"
        self.filtered = reason == "content_filter"
        self.cut = reason in TOKEN_LIMIT_REASONS
        if "incomplete" in (status, implied_status):
            self.complete = self.filtered or self.cut
        else:
            self.complete = status == "completed"
        # The output is told up to three times: as deltas, as finished items and here. The fullest counts.
        if items := as_objects(response.get("output")):
            self.outputs.clear()
            for position, item in enumerate(items):
                _read_item(item, position, self.outputs[0])
        elif not self.outputs["done"].empty:
            self.outputs.pop(0, None)


def _read_item(item: Json, position: float, output: Output) -> None:
    kind = as_text(item.get("type")) or "message"
    if kind == "message":
        output.text.add(item.get("content"))
        for part in as_objects(item.get("content")):
            if part.get("type") in ("output_text", "text"):
                output.text.add(part.get("text"))
            elif part.get("type") == "refusal":
                output.other |= bool(as_text(part.get("refusal")).strip())
            elif part.get("type") in ("output_image", "output_audio"):
                output.other = True
    elif kind == "function_call":
        output.other = True
        output.arguments[position].add(item.get("arguments"))
    elif kind.endswith("image_generation") or kind == "image_generation_call":
        output.other |= item.get("status") != "failed"
    elif kind not in _SERVER_STEPS:
        # Of the rest, known or not, a call that the caller must answer is output. Reasoning and the
        # steps that the server took on the way to an answer are not.
        output.other |= kind.endswith(("_call", "_request")) or "call_id" in item


RESPONSES = Dialect(
    "responses",
    ResponsesTally,
    limit_fields=("max_output_tokens",),
    format_paths=(("text", "format"),),
    event_usage_paths=frozenset({(b"usage",), (b"response", b"usage")}),
    to_plain=to_plain,
)
