"""What chat and completions share: an answer that is a list of choices, each with a finish reason."""

from collections.abc import Hashable

from proxy.dialects.jsontext import Json, as_objects, as_text, index_of
from proxy.dialects.tally import TOKEN_LIMIT_REASONS, Output, Tally

_REMEMBERED_CHOICES = 128


class ChoicesTally(Tally):
    def __init__(self) -> None:
        super().__init__()
        self._open: set[Hashable] = set()
        """The choices that have no finish reason."""
        self._blank: set[Hashable] = set()

    def read_choice(self, choice: Json, output: Output, *, streamed: bool) -> None:
        raise NotImplementedError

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
