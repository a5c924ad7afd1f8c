"""What chat and completions share: an answer that is a list of choices, each with a finish reason."""

from collections.abc import Hashable

from proxy.dialects.jsontext import Json, as_objects, as_text, index_of
from proxy.dialects.tally import TOKEN_LIMIT_REASONS, Output, Tally


class ChoicesTally(Tally):
    def __init__(self) -> None:
        super().__init__()
        self._reasons: dict[Hashable, str] = {}
        self._finishing = False

    def read_choice(self, choice: Json, output: Output, *, streamed: bool) -> None:
        raise NotImplementedError

    def read_body(self, body: Json) -> None:
        self.complete = isinstance(body.get("choices"), list)
        for position, choice in enumerate(as_objects(body.get("choices"))):
            self.read_choice(choice, self.outputs[position], streamed=False)
            self._read_ending(choice, position)

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        choices = as_objects(event.get("choices"))
        for position, choice in enumerate(choices):
            index = index_of(choice, position)
            self.read_choice(choice, self.outputs[index], streamed=True)
            self._read_ending(choice, index)
        if "usage" in event:
            # Some servers put a running count on every chunk.
            self.note_usage(event, final=self._finishing or self.error or not choices)

    def read_done(self) -> None:
        self.usage_final = True
        # A blank finish reason is how OpenRouter ends an answer that has no output.
        self.complete = bool(self.outputs) and all(
            self._reasons.get(index) or (index in self._reasons and output.empty)
            for index, output in self.outputs.items()
        )

    def forget(self) -> None:
        super().forget()
        self._reasons.clear()

    def _read_ending(self, choice: Json, index: Hashable) -> None:
        self.note_error(choice)
        reason = choice.get("finish_reason")
        if isinstance(reason, str):
            self._reasons[index] = reason or self._reasons.get(index, "")
            self._finishing |= bool(reason)
            self.error |= reason == "error"
            self.filtered |= reason == "content_filter"
            self.cut |= reason in TOKEN_LIMIT_REASONS
        # A tool call that was cut off ends in "tool_calls", and only the provider's own reason tells.
        if native := choice.get("native_finish_reason"):
            self.cut |= as_text(native).lower() in TOKEN_LIMIT_REASONS
