"""Describes a stored request and its answer in one line each, to tell them from others in a list."""

import re
from collections.abc import Iterator
from itertools import groupby

from proxy.dialects.jsontext import Json, as_object, as_objects, as_text, join_surrogates, load_object
from proxy.reports.texts import ARTIFACT_ROUTE, answer_objects, is_binary, json_values, leaf_values
from proxy.util.units import counted
from storage.records import Entry

PREVIEW_CHARACTERS = 200
ARGUMENT_CHARACTERS = 60

_TURN_FIELDS = ("messages", "input", "contents")
_TEXT_FIELDS = ("query", "prompt", "input", "contents")
_OPENING_TAG = re.compile(r"\s*<([\w-]{1,80})>")
_MEDIA = re.compile("image|screenshot|audio|video|document|file|pdf")
_MODEL_ITEM = re.compile("_call$|^reasoning$|^program$")
_CONTAINER_FIELDS = (
    *("choices", "message", "delta", "content", "tool_calls", "function", "custom", "function_call"),
    *("content_block", "output", "candidates", "parts", "functionCall", "audio"),
)
"""The fields that lead from an answer, in any API, to its texts and its tool calls."""
_ARGUMENT_FIELDS = ("arguments", "partial_json", "input", "args", "action", "actions", "operation", "queries")


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _one_line(text: str, most: int = PREVIEW_CHARACTERS) -> str:
    line = " ".join(text.split(maxsplit=most)[:most])
    return (line if len(line) <= most else line[: most - 1] + "…").encode(errors="replace").decode()


def _turns(params: Json) -> list[Json]:
    """List a request's messages or items. What Gemini is asked to embed counts as one each."""
    embedded = [one.get("content") for one in (*as_objects(params.get("requests"))[:1], params)]
    return as_objects([*(turn for field in _TURN_FIELDS for turn in _as_list(params.get(field))), *embedded])


def _parts(turn: Json) -> list[object]:
    return _as_list(turn.get("content", turn.get("parts")))


def _text(part: object) -> str:
    return as_text(part) or as_text(as_object(part).get("text"))


def _is_agent_note(text: str) -> bool:
    """Recognise the notes that agents add to the user's turn, each wrapped in a tag."""
    tag = _OPENING_TAG.match(text)
    return tag is not None and text.rstrip().endswith(f"</{tag[1]}>")


def _describe_part(part: Json) -> str:
    """Name a part that is not text: a tool's result with its first words, or the kind of a file."""
    kind, response = as_text(part.get("type")), part.get("functionResponse", part.get("function_response"))
    if response is not None:
        return f"Tool result: {' '.join(leaf_values(as_object(response).get('response')))}"
    if kind.endswith(("tool_result", "_output")) or part.get("role") == "tool":
        output = _as_list(part.get("output", part.get("content")))
        texts = (_text(one) or _describe_part(as_object(one)) or " ".join(leaf_values(one)) for one in output)
        return f"Tool result: {' '.join(texts) or '(empty)'}"
    blob = as_object(part.get("inlineData") or part.get("inline_data") or part.get("fileData"))
    media = _MEDIA.search(as_text(blob.get("mimeType", blob.get("mime_type"))) or kind)
    return f"({media[0]})" if media else "(file)" if blob else ""


def _questions(params: Json) -> Iterator[str]:
    """Yield what could stand for the request, the best first."""
    turns = _turns(params)[::-1]
    asked = [list(map(_text, _parts(turn))) for turn in turns if turn.get("role", "user") == "user"]
    yield from (" ".join(text for text in texts if not _is_agent_note(text)) for texts in asked)
    yield from (" ".join(texts) for texts in asked)
    values = [_as_list(params.get(field)) for field in _TEXT_FIELDS]
    yield from (as_text(item) for value in values for item in value)
    for turn in turns:
        yield _describe_part(turn) or " ".join(map(_describe_part, as_objects(_parts(turn))))
    for value in filter(None, values):
        ids = [token for item in value for token in _as_list(item)]
        if all(isinstance(token, int | float) for token in ids):
            yield f"({counted(len(ids), 'token id')})"
    if "input_audio" in params or ("file" in params and "model" in params):
        yield "(audio)"
    yield from (" ".join(map(_text, _parts(turn))) for turn in turns)
    yield as_text(params.get("instructions"))


def preview(entry: Entry) -> str | None:
    """Return one line of the latest question, or else of the params. None if they were not kept."""
    if entry.params_text is None:
        return None
    question = next(filter(str.strip, _questions(load_object(entry.params_text) or {})), None)
    return _one_line(question or entry.params_text[: 8 * PREVIEW_CHARACTERS].decode(errors="ignore"))


def _is_from_model(turn: Json) -> bool:
    return turn.get("role") in ("assistant", "model") or bool(_MODEL_ITEM.search(as_text(turn.get("type"))))


def turn_number(entry: Entry) -> int | None:
    """Count the model's turns in the request, this one included. None if it shows no whole conversation."""
    params = load_object(entry.params_text or b"") or {}
    is_conversation = entry.labels.route == "responses" or "messages" in params or "contents" in params
    if not params or not is_conversation or params.get("previous_response_id") or params.get("conversation"):
        return None
    return 1 + sum(is_model for is_model, _ in groupby(_turns(params), _is_from_model))


def previous_response_id(entry: Entry) -> str | None:
    params = load_object(entry.params_text or b"") if entry.labels.route == "responses" else None
    return as_text((params or {}).get("previous_response_id")) or None


def _answer_parts(entry: Entry) -> Iterator[Json]:
    """Yield every object on the way to the answer's texts and tool calls, in order, less its reasoning."""
    objects = list(answer_objects(entry))
    if objects and as_text(objects[0].get("type")).startswith("response."):
        # The Responses API repeats the whole output at its end, or at least each finished item.
        done = [one.get("item") for one in objects if one.get("type") == "response.output_item.done"]
        objects = as_objects(as_object(objects[-1].get("response")).get("output") or done)
    stack = objects[::-1]
    while stack:
        part = stack.pop()
        kind = as_text(part.get("type"))
        if not (part.get("thought") or kind.endswith(("reasoning", "thinking", "_result"))):
            yield part
            inner = [one for field in _CONTAINER_FIELDS for one in _as_list(part.get(field))]
            stack += as_objects(inner)[::-1]


def answer_preview(entry: Entry) -> str | None:
    """Say what an answer did: the tools that it called, as `read_file(a.py)`, or else its first words."""
    if is_binary(entry.content_type) or entry.labels.route == ARTIFACT_ROUTE:
        return None
    words: list[str] = []
    calls: list[tuple[str, list[str]]] = []
    for part in _answer_parts(entry):
        kind = as_text(part.get("type"))
        name = "" if "role" in part else as_text(part.get("name"))
        if name or kind.endswith("_call"):
            calls.append((name or kind.removesuffix("_call"), []))
        arguments = next(filter(None, map(part.get, _ARGUMENT_FIELDS)), None)
        if arguments and calls:
            calls[-1][1].append(as_text(arguments) or ", ".join(leaf_values(arguments)))
        words += [as_text(part.get(field)) for field in ("content", "text", "refusal", "transcript")]
    called = ", ".join(
        f"{name}({_one_line(', '.join(json_values(''.join(pieces))), ARGUMENT_CHARACTERS)})"
        for name, pieces in calls[:PREVIEW_CHARACTERS]
    )
    return _one_line(called or join_surrogates("".join(words))) or None
