"""The chat completions API and the legacy completions API, whose answers are lists of choices."""

from collections.abc import Hashable

from proxy.dialects.apis.chat_conversion import to_plain, to_stream
from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.parser import TOKEN_LIMIT_REASONS, Output, ResponseParser
from proxy.dialects.renaming.passages import call_index, choice_places

_MEDIA_PARTS = ("image_url", "image", "audio", "output_audio")
_REMEMBERED_CHOICES = 128


class CompletionsParser(ResponseParser):
    def __init__(self) -> None:
        super().__init__()
        self._open: set[Hashable] = set()
        """The choices that have no finish reason."""
        self._blank: set[Hashable] = set()

    def read_choice(self, choice: Json, output: Output, *, streamed: bool) -> None:
        output.text.add(choice.get("text"))

    def read_body(self, body: Json) -> None:
        for position, choice in enumerate(as_objects(body.get("choices"))):
            self._read_choice(choice, position, streamed=False)
        self.complete = isinstance(body.get("choices"), list) and (bool(self.usage) or self._all_ended())

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        choices = as_objects(event.get("choices"))
        for position, choice in enumerate(choices):
            self._read_choice(choice, index_of(choice, position), streamed=True)
        if choices:
            self.finished = not self._open
            # Some servers put a running count on every chunk.
            self.usage_final &= self.finished
        if "usage" in event:
            self.note_usage(event, final=self.finished or self.error or not choices)

    def read_done(self) -> None:
        self.usage_final = True
        self.complete = self._all_ended()

    def read_close(self) -> None:
        self.complete = self.usage_final and self._all_ended()

    def forget(self) -> None:
        # An ended choice is remembered, since its index comes again on the usage chunk.
        ended = [index for index in self.outputs if index not in self._open][:_REMEMBERED_CHOICES]
        super().forget()
        self.outputs.update((index, Output()) for index in ended)
        self._open.clear()
        self._blank.clear()

    def _all_ended(self) -> bool:
        # A blank finish reason is how OpenRouter ends an answer that has no output.
        return bool(self.outputs) and all(
            index in self._blank and self.outputs[index].empty for index in self._open
        )

    def _read_choice(self, choice: Json, index: Hashable, *, streamed: bool) -> None:
        if index not in self.outputs:
            self._open.add(index)
        self.read_choice(choice, self.outputs[index], streamed=streamed)
        self.note_error(choice)
        if (reason := choice.get("finish_reason")) is not None:
            if self.note_reason(reason):
                self._open.discard(index)
            else:
                self._blank.add(index)
        # A tool call that was cut off ends in "tool_calls", and only the provider's own reason tells.
        if native := choice.get("native_finish_reason"):
            self.cut |= as_text(native).lower() in TOKEN_LIMIT_REASONS


class ChatParser(CompletionsParser):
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
            output.add_call("function_call", function.get("name"), function.get("arguments"))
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
    key = call_index(call, len(output.calls)) if streamed else position
    # A custom tool has an `input` of free text in place of arguments.
    tool = as_object(call.get("function") or call.get("custom"))
    output.add_call(key, tool.get("name"), tool.get("arguments"))


CHAT = Dialect(
    "chat/completions",
    ChatParser,
    limit_fields=("max_tokens", "max_completion_tokens"),
    format_paths=(("response_format",),),
    to_plain=to_plain,
    to_stream=to_stream,
    places=choice_places,
)
COMPLETIONS = Dialect(
    "completions",
    CompletionsParser,
    limit_fields=("max_tokens",),
    format_paths=(("response_format",),),
    places=choice_places,
)
