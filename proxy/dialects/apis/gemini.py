"""Gemini's APIs. The model and the form are in the path, and a request's keys may be in snake case too."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from proxy.dialects.apis.embeddings import are_good_vectors
from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, index_of
from proxy.dialects.parser import Output, RequestTraits, ResponseParser
from proxy.dialects.renaming.passages import Place
from proxy.dialects.schemas import Schema, Structure
from proxy.dialects.usage import read_usage
from storage.records import Usage

_MODEL = r"(?:models/|(?=tunedModels/))(?P<model>(?:tunedModels/)?[^/:]+)(?::|%3[Aa])"
_REASONS: dict[object, str] = {
    **dict.fromkeys(("STOP", 1), "stop"),
    **dict.fromkeys(("MAX_TOKENS", 2), "max_tokens"),
    **dict.fromkeys(("FINISH_REASON_UNSPECIFIED", 0), ""),
    **dict.fromkeys(
        ("SAFETY", 3, "RECITATION", 4, "BLOCKLIST", 7, "PROHIBITED_CONTENT", 8), "content_filter"
    ),
    **dict.fromkeys(("SPII", 9, "IMAGE_SAFETY", 11), "content_filter"),
    **dict.fromkeys(("IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "content_filter"),
}
"""Finish reasons, by name and by number, in the other APIs' words. Any other is an error."""
_OUTPUT_PARTS = (
    "inlineData",
    "fileData",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
)


class _GeminiParser(ResponseParser):
    token_fields = ("totalTokenCount",)
    id_field, usage_field, model_field = "responseId", "usageMetadata", "modelVersion"


class GenerationParser(_GeminiParser):
    """A stream has no terminal event, and can go on after a finish reason. It ends when it is closed."""

    ends_at_close = True

    def __init__(self) -> None:
        super().__init__()
        self._open: set[Hashable] = set()
        """The candidates whose last piece had no finish reason."""

    def read_body(self, body: Json) -> None:
        self.read_event("", body)
        self.read_close()
        self.usage_final = True

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        self.filtered |= bool(as_object(event.get("promptFeedback")).get("blockReason"))
        for position, candidate in enumerate(as_objects(event.get("candidates"))):
            index, reason = index_of(candidate, position), candidate.get("finishReason")
            parts = as_objects(as_object(candidate.get("content")).get("parts"))
            if index not in self.outputs or any(
                part.get("text") or part.get("functionCall") for part in parts
            ):
                self._open.add(index)
            _read_parts(parts, self.outputs[index])
            if self.note_reason(_REASONS.get(reason, "error") if isinstance(reason, str | int) else reason):
                self._open.discard(index)
        self.finished = not self._open and (self.filtered or bool(self.outputs))
        self.note_usage(event, final=self.finished)  # Every event has a running count.

    def read_close(self) -> None:
        self.complete = self.finished

    def forget(self) -> None:
        super().forget()
        self._open.clear()


def _read_parts(parts: list[Json], output: Output) -> None:
    for part in parts:
        if part.get("thought") is not True:
            output.text.add(part.get("text"))
            output.other |= any(map(part.get, _OUTPUT_PARTS))
        if call := as_object(part.get("functionCall")):
            output.add_call(len(output.calls), call.get("name"), call.get("args"))


class EmbeddingParser(_GeminiParser):
    def __init__(self) -> None:
        super().__init__()
        self._vectors: list[object] = []

    def read_body(self, body: Json) -> None:
        items = [body["embedding"]] if "embedding" in body else body.get("embeddings")
        if isinstance(items, list):
            self._vectors = [as_object(item).get("values") for item in items]
            self.complete, self.outputs[0].other = True, bool(items)

    def is_whole(self, asked: RequestTraits) -> bool:
        # Each request of a batch sets its own size.
        good = all(are_good_vectors([vector], float32=True) for vector in self._vectors)
        return good and asked.inputs in (None, len(self._vectors))

    def read_usage(self) -> Usage:
        field = "totalTokenCount" if "totalTokenCount" in self.usage else "promptTokenCount"
        return read_usage(self.usage, (field,), final=self.usage_final)


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def _field(holder: object, name: str) -> Any:
    value = as_object(holder).get(name)
    return as_object(holder).get(_snake_case(name)) if value is None else value


def _as_list(value: object) -> list[Json]:
    """Gemini takes one object in place of a list of one."""
    return [value] if isinstance(value, dict) else as_objects(value)


def _generation_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    config, tools = _field(body, "generationConfig"), _as_list(body.get("tools"))
    acts = any(_field(tool, "codeExecution") is not None or _field(tool, "mcpServers") for tool in tools)
    calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
    forced = _field(calling, "mode") in ("ANY", "any", 2)
    allowed = _field(calling, "allowedFunctionNames")
    named = as_text(allowed[0]) if forced and isinstance(allowed, list) and len(allowed) == 1 else ""
    functions = {
        as_text(function.get("name")): Schema(
            _field(function, "parametersJsonSchema") or function.get("parameters"), strict=True
        )
        for tool in (tools if forced else ())
        for function in _as_list(_field(tool, "functionDeclarations"))
    }
    wants_json = _field(config, "responseMimeType") == "application/json"
    output = Schema(_field(config, "responseJsonSchema") or _field(config, "responseSchema"), wants_json)
    return replace(traits, side_effects=acts, structure=Structure.of(wants_json, output, functions, named))


def _batch_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    return replace(traits, inputs=len(_as_list(body.get("requests"))))


def _find_places(values: Sequence[Json]) -> Iterator[Place]:
    for n, value in enumerate(values):
        for position, candidate in enumerate(as_objects(value.get("candidates"))):
            for number, part in enumerate(as_objects(as_object(candidate.get("content")).get("parts"))):
                at = ("candidates", position, "content", "parts", number)
                if part.get("thought") is not True:
                    yield Place(n, (*at, "text"), index_of(candidate, position))
                yield Place(n, (*at, "functionCall", "args"), arguments=True)


_USAGE = (("usageMetadata",),)
GENERATE_CONTENT = Dialect(
    "generateContent",
    GenerationParser,
    path_pattern=_MODEL + "(?:generateContent|(?P<stream>streamGenerateContent))",
    limit_fields=("generationConfig", "generation_config"),
    usage_locations=_USAGE,
    own_traits=_generation_traits,
    places=_find_places,
)
EMBED_CONTENT = Dialect(
    "embedContent",
    EmbeddingParser,
    path_pattern=_MODEL + "embedContent",
    usage_locations=_USAGE,
    own_traits=lambda _, traits: replace(traits, inputs=1),
)
BATCH_EMBED_CONTENTS = Dialect(
    "batchEmbedContents",
    EmbeddingParser,
    path_pattern=_MODEL + "batchEmbedContents",
    usage_locations=_USAGE,
    own_traits=_batch_traits,
)
