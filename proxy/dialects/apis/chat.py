"""The chat completions API."""

from proxy.dialects.apis.chat_to_plain import to_plain
from proxy.dialects.apis.chat_to_stream import to_stream
from proxy.dialects.apis.choices import ChoicesTally
from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text
from proxy.dialects.renaming.passages import call_index, in_choices
from proxy.dialects.tally import Output

_MEDIA_PARTS = ("image_url", "image", "audio", "output_audio")


class ChatTally(ChoicesTally):
    def read_choice(self, choice: Json, output: Output, *, streamed: bool) -> None:
        message = as_object(choice.get("delta" if streamed else "message"))
        content = message.get("content")
        if isinstance(content, list):
            for part in as_objects(content):
                _read_part(part, output)
        else:
            output.text.add(content)
        if calls := message.get("tool_calls"):
            for position, call in enumerate(as_objects(calls)):
                _read_call(call, position, output, streamed)
        if function := as_object(message.get("function_call")):
            output.other = True
            output.arguments["function_call"].add(function.get("arguments"))
        if message.get("images") or message.get("audio") or as_text(message.get("refusal")).strip():
            output.other = True


def _read_part(part: Json, output: Output) -> None:
    kind = part.get("type", "text")
    if kind in ("text", "output_text"):
        output.text.add(part.get("text"))
    elif kind in _MEDIA_PARTS or as_text(part.get("refusal")).strip():
        output.other = True


def _read_call(call: Json, position: int, output: Output, streamed: bool) -> None:
    if not call:
        return
    key = call_index(call, len(output.arguments)) if streamed else position
    output.other = True
    # A custom tool's input is free text, and lies under another key.
    output.arguments[key].add(as_object(call.get("function")).get("arguments"))


CHAT = Dialect(
    "chat/completions",
    ChatTally,
    limit_fields=("max_tokens", "max_completion_tokens"),
    format_paths=(("response_format",),),
    to_plain=to_plain,
    to_stream=to_stream,
    places=in_choices,
)
