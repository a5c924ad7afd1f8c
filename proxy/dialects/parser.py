"""Collects what an answer holds, in terms that all the APIs share, and judges its outcome."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import ClassVar, NamedTuple

from msgspec import Struct

from proxy.dialects.jsontext import Json, as_object, as_text, load, parses
from proxy.dialects.schemas import Structure, breaks_schema
from proxy.dialects.usage import read_any_usage, read_usage
from proxy.limits import MAX_NAME_BYTES
from storage.records import Outcome, Usage

_JSON_WHITESPACE = " \t\r\n"
_JSON_STARTS = frozenset('{["-0123456789tfn')
_GENERATION_ID = re.compile(rf"[!-~]{{1,{MAX_NAME_BYTES}}}")
TOKEN_LIMIT_REASONS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
)
_PROPER_REASONS = TOKEN_LIMIT_REASONS | {
    *("stop", "stop_sequence", "stop_word", "eos", "eos_token", "end", "end_turn", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "pause_turn", "compaction"),
}
"""How servers say that a model ended its answer, or a limit did. Any other reason may be a failure."""


class RequestTraits(Struct, frozen=True):
    """What a request says about how its answer is to be judged."""

    side_effects: bool = False
    structure: Structure = Structure()
    stream: bool | None = None
    """Whether it asked for events. None if either form will do."""
    inputs: int | None = None
    """How many vectors it asked for."""
    chunks: int | None = None
    """How many chunks its inputs have, if they are documents that get a vector for each."""
    float32: bool = True
    """Whether a vector in base64 is made of 32-bit floats."""
    wants_raw: bool = False
    """It asked for a transcript as bare text."""
    deterministic: bool = False
    """It has a temperature of 0 or a seed, so its repeats ask for one answer."""

    @property
    def has_schema(self) -> bool:
        """Whether judging the answer runs a validator, which must not hold up the event loop."""
        return bool(self.structure.schema or self.structure.tool_schemas)


class Verdict(NamedTuple):
    """The outcome, usage and id of a whole answer."""

    outcome: Outcome
    usage: Usage
    generation_id: str | None


class UsageReport(Struct, frozen=True):
    """An answer's usage as the upstream gave it, with what else its list price depends on."""

    fields: Json
    model: str
    service_tier: str


def as_id(value: object) -> str | None:
    """Return the value if it is an id that is fit for a header and the ledger."""
    return value if isinstance(value, str) and _GENERATION_ID.fullmatch(value) else None


class OutputText:
    """A text that comes in pieces. It is kept only if it starts as JSON does, so prose takes no memory."""

    __slots__ = ("_kept", "blank")

    def __init__(self) -> None:
        self.blank = True
        self._kept: bytearray | None = bytearray()

    def add(self, piece: object) -> None:
        if not isinstance(piece, str):
            return
        if self.blank:
            piece = piece.lstrip(_JSON_WHITESPACE)
            self.blank = not piece.strip()
            if piece and piece[0] not in _JSON_STARTS:
                self._kept = None
        if self._kept is not None:
            # Half a surrogate pair becomes "?", which is valid in just the same places.
            self._kept += piece.encode(errors="replace")

    @property
    def broken(self) -> bool:
        """Whether there is text that is not JSON."""
        return not self.blank and (self._kept is None or not parses(self._kept))

    def value(self) -> object:
        """Parse a text that is neither blank nor broken."""
        return load(self._kept or b"")


class ToolCall:
    __slots__ = ("arguments", "given", "name")

    def __init__(self) -> None:
        self.name = ""
        self.arguments = OutputText()
        self.given: object = None
        """The arguments, if they came as an object."""

    def value(self) -> object:
        return self.given or {} if self.arguments.blank else self.arguments.value()


class Output:
    """One alternative that an answer offers: a choice or a candidate."""

    __slots__ = ("calls", "other", "text")

    def __init__(self) -> None:
        self.text = OutputText()
        self.calls: defaultdict[Hashable, ToolCall] = defaultdict(ToolCall)
        self.other = False  # A tool call, compaction, refusal, image, audio, vector or ranking.

    def add_call(self, key: Hashable, name: object, arguments: object) -> None:
        """Add a tool call, or a streamed piece of the one with this key."""
        call, self.other = self.calls[key], True
        if name != call.name:  # Some servers repeat the name in every piece.
            call.name += as_text(name)
        if isinstance(arguments, dict):
            call.given = arguments
        call.arguments.add(arguments)

    @property
    def empty(self) -> bool:
        return self.text.blank and not self.other

    def has_broken_json(self, asked: Structure) -> bool:
        if any(call.arguments.broken for call in self.calls.values()):
            return True
        return asked.wants_json and not self.other and self.text.broken

    def is_off_schema(self, asked: Structure) -> bool:
        calls, schemas = self.calls.values(), dict(asked.tool_schemas)
        if asked.forced_tool and all(call.name != asked.forced_tool for call in calls):
            return True
        if any(breaks_schema(call.value(), schemas[call.name]) for call in calls if call.name in schemas):
            return True
        has_text = not (self.other or self.text.blank)
        return has_text and bool(asked.schema) and breaks_schema(self.text.value(), asked.schema)

    def json_values(self) -> list[object]:
        """Parse the text and the tool arguments that are JSON."""
        values = [call.value() for call in self.calls.values() if not call.arguments.broken]
        return values if self.text.blank or self.text.broken else [*values, self.text.value()]


class ResponseParser:
    """Gathers the facts about one answer. Each API's subclass says what its bodies and events mean."""

    token_fields: ClassVar[tuple[str, ...]] = ("total_tokens",)
    """The counts to sum. If empty, the usage object itself shows which."""
    terminal_types: ClassVar[frozenset[str]] = frozenset()
    """The events that end a stream, as `[DONE]` does for every API."""
    ends_at_close: ClassVar[bool] = False
    """Whether a stream has no terminal event, so that any that leaves it finished may be its last."""
    id_field: ClassVar[str] = "id"
    usage_field: ClassVar[str] = "usage"
    model_field: ClassVar[str] = "model"
    filter_reasons: ClassVar[tuple[str, ...]] = ("content_filter",)
    reads_raw: ClassVar[bool] = False
    """Whether an answer can be other than JSON and events."""

    def __init__(self) -> None:
        self.outputs: defaultdict[Hashable, Output] = defaultdict(Output)
        self.error = False
        self.unreadable = False
        self.finished = False
        """A stream's output has finished, whatever is still to come about it."""
        self.ended = False
        """A stream's terminal event has been seen."""
        self.complete = False
        self.filtered = False
        self.cut = False
        self.usage: Json = {}
        self.usage_final = False
        self.generation_id: str | None = None
        self.model = self.service_tier = ""

    def read_body(self, body: Json) -> None:
        """Read a plain answer."""

    def read_event(self, kind: str, event: Json) -> None:
        """Read one of a stream's events, up to and with the terminal one."""

    def read_done(self) -> None:
        """Note that the stream ended with `[DONE]`."""

    def read_close(self) -> None:
        """Note that the stream was closed without a terminal event."""

    def read_raw(self, head: bytes, content_type: str, asked: RequestTraits) -> None:
        """Read the first bytes of an answer that is neither JSON nor events."""

    def is_whole(self, asked: RequestTraits) -> bool:
        """Tell whether the answer has all that was asked for."""
        return True

    def read_usage(self) -> Usage:
        if not self.token_fields:
            return read_any_usage(self.usage, final=self.usage_final)
        return read_usage(self.usage, self.token_fields, final=self.usage_final)

    def usage_report(self) -> UsageReport:
        return UsageReport(self.usage, self.model, self.service_tier)

    def forget(self) -> None:
        """Drop all that grows with the answer, which can then no longer be judged."""
        self.outputs.clear()
        self.unreadable = True

    def note_error(self, holder: Json, kind: str = "") -> None:
        error = holder.get("error")
        if error or error == {} or kind in ("error", "response.error", "response.failed"):
            self.error = True

    def note_id(self, holder: Json) -> None:
        if self.generation_id is None:
            self.generation_id = as_id(holder.get(self.id_field))

    def note_reason(self, given: object) -> bool:
        """Note a finish reason, and return whether there was one."""
        reason = given.strip().lower() if isinstance(given, str) else given
        if reason is None or reason == "":
            return False
        if reason in self.filter_reasons:
            self.filtered = True
        elif as_text(reason) in _PROPER_REASONS:
            self.cut |= reason in TOKEN_LIMIT_REASONS
        else:
            self.error = True
        return True

    def note_usage(self, holder: Json, *, final: bool) -> None:
        if usage := as_object(holder.get(self.usage_field)):
            self.usage, self.usage_final = usage, final
            self.note_model(holder)

    def note_model(self, holder: Json) -> None:
        """Note the model and the tier that answered, on which the list price depends."""
        self.model = as_text(holder.get(self.model_field)) or self.model
        self.service_tier = as_text(holder.get("service_tier")) or self.service_tier

    def verdict(self, asked: RequestTraits, limit_in_signature: bool, *, streamed: bool) -> Verdict:
        self.complete &= asked.stream in (None, streamed) and self.is_whole(asked)
        return Verdict(self._outcome(asked, limit_in_signature), self.read_usage(), self.generation_id)

    def _outcome(self, asked: RequestTraits, limit_in_signature: bool) -> Outcome:
        if self.error:
            return Outcome.ERROR
        if self.unreadable or not self.complete:
            return Outcome.INCOMPLETE
        if self.filtered:
            return Outcome.FILTERED
        if all(output.empty for output in self.outputs.values()):
            return Outcome.EMPTY
        if any(output.has_broken_json(asked.structure) for output in self.outputs.values()):
            return Outcome.BROKEN_JSON
        if any(output.is_off_schema(asked.structure) for output in self.outputs.values()):
            return Outcome.OFF_SCHEMA
        if self.cut and not limit_in_signature:
            return Outcome.TRUNCATED
        return Outcome.STORED
