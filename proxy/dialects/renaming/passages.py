"""Lists where each API's answers hold text and tool arguments, which is where names are rewritten."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec import Struct

from proxy.dialects.jsontext import Json, Location, as_object, as_text, index_of


class Place(Struct, frozen=True):
    """A value in one of an answer's objects. There may be none there."""

    document: int
    location: Location
    passage: Hashable = None
    """What the pieces of one streamed text have in common. None for a text that is whole."""
    arguments: bool = False
    """The text is JSON."""
    echo: bool = False
    """The server copied it from the request; the model did not write it."""


Places = Callable[[Sequence[Json]], Iterator[Place]]

_TEXT_PARTS = ("text", "output_text", "refusal")
_RESPONSE_TEXTS = {
    "response.output_text": "text",
    "response.refusal": "refusal",
    "response.function_call_arguments": "arguments",
    "response.custom_tool_call_input": "input",
}
"""The events that come as `.delta` and `.done`, and the field that has the whole text in the second."""
_ECHOES = (
    "instructions",
    "tools",
    "text",
    "prompt",
    "metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
)
"""What a response repeats of its request."""


def no_places(values: Sequence[Json]) -> Iterator[Place]:
    return iter(())


def _objects(holder: Json, key: str) -> Iterator[tuple[int, Json]]:
    if isinstance(items := holder.get(key), list):
        yield from ((n, item) for n, item in enumerate(items) if isinstance(item, dict))


def _in_content(n: int, at: Location, holder: Json, passage: Hashable = None) -> Iterator[Place]:
    if isinstance(holder.get("content"), str):
        yield Place(n, (*at, "content"), passage)
    for position, part in _objects(holder, "content"):
        yield from _in_part(n, (*at, "content", position), part, passage)


def _in_part(n: int, at: Location, part: Json, passage: Hashable = None) -> Iterator[Place]:
    if part.get("type", "text") in _TEXT_PARTS:
        yield Place(n, (*at, "refusal" if part.get("type") == "refusal" else "text"), passage)


def choice_places(values: Sequence[Json]) -> Iterator[Place]:
    """List the places of a chat or completions answer."""
    calls: dict[float, set[float]] = {}
    for n, value in enumerate(values):
        for position, choice in _objects(value, "choices"):
            index = index_of(choice, position)
            yield Place(n, ("choices", position, "text"), (index, "text"))
            if message := as_object(choice.get("message")):
                yield from _in_message(n, ("choices", position, "message"), message, None, set())
            if delta := as_object(choice.get("delta")):
                begun = calls.setdefault(index, set())
                yield from _in_message(n, ("choices", position, "delta"), delta, index, begun)


def _in_message(
    n: int, at: Location, message: Json, choice: float | None, begun: set[float]
) -> Iterator[Place]:
    """List the places of a message, or of a delta of `choice`. `begun` has its calls' indexes so far."""

    def passage(*field: Hashable) -> Hashable:
        return None if choice is None else (choice, *field)

    yield from _in_content(n, at, message, passage("content"))
    if message.get("refusal"):
        yield Place(n, (*at, "refusal"), passage("refusal"))
    if message.get("function_call"):
        yield Place(n, (*at, "function_call", "arguments"), passage("function_call"), arguments=True)
    for position, call in _objects(message, "tool_calls"):
        begun.add(index := call_index(call, len(begun)))
        here = (*at, "tool_calls", position)
        yield Place(n, (*here, "function", "arguments"), passage("function", index), arguments=True)
        yield Place(n, (*here, "custom", "input"), passage("custom", index))


def call_index(call: Json, begun: int) -> float:
    """Tell which call a streamed piece belongs to. Where no index is sent, an id starts the next call."""
    return index_of(call, begun if call.get("id") else max(begun - 1, 0))


def messages_places(values: Sequence[Json]) -> Iterator[Place]:
    """List the places of a Messages answer, less the calls that the server ran with the stored names."""
    calls: set[float] = set()
    for n, value in enumerate(values):
        index = index_of(value, 0)
        blocks: list[tuple[Location, Json, Hashable]] = [
            ((*at, "content", position), block, position if at else None)
            for at, holder in (((), value), (("message",), as_object(value.get("message"))))
            for position, block in _objects(holder, "content")
        ]
        if block := as_object(value.get("content_block")):
            blocks.append((("content_block",), block, index))
        for at, block, passage in blocks:
            yield from _in_part(n, at, block, passage)
            if block.get("type") == "tool_use":
                calls.add(index)
                yield Place(n, (*at, "input"), arguments=True)
        if "delta" in value:
            yield Place(n, ("delta", "text"), index)
            if index in calls:
                yield Place(n, ("delta", "partial_json"), ("input", index), arguments=True)


def responses_places(values: Sequence[Json]) -> Iterator[Place]:
    """List the places of a Responses answer. A stream repeats each text, and each copy is rewritten alike."""
    for n, value in enumerate(values):
        kind, _, stage = as_text(value.get("type")).rpartition(".")
        if field := _RESPONSE_TEXTS.get(kind):
            item = (
                index_of(value, 0, "output_index") if "output_index" in value else str(value.get("item_id"))
            )
            passage = (kind, item, index_of(value, 0, "content_index"))
            location = ("delta",) if stage == "delta" else (field,)
            yield Place(n, location, passage if stage == "delta" else None, field == "arguments")
        elif "response" in value:
            yield from _in_response(n, ("response",), as_object(value["response"]))
        elif "item" in value:
            yield from _in_item(n, ("item",), as_object(value["item"]))
        elif "part" in value:
            yield from _in_part(n, ("part",), as_object(value["part"]))
        elif "output" in value:
            yield from _in_response(n, (), value)


def _in_response(n: int, at: Location, response: Json) -> Iterator[Place]:
    yield Place(n, (*at, "output_text"))
    yield from (Place(n, (*at, field), echo=True) for field in _ECHOES)
    for position, item in _objects(response, "output"):
        yield from _in_item(n, (*at, "output", position), item)


def _in_item(n: int, at: Location, item: Json) -> Iterator[Place]:
    kind = as_text(item.get("type")) or "message"
    if kind == "message":
        yield from _in_content(n, at, item)
    elif kind in ("function_call", "custom_tool_call") or (kind.endswith("_call") and item.get("call_id")):
        yield Place(n, (*at, "arguments"), arguments=True)
        yield from (Place(n, (*at, field)) for field in ("input", "action", "operation"))


def rerank_places(values: Sequence[Json]) -> Iterator[Place]:
    """List the documents that a rerank answer repeats."""
    for n, value in enumerate(values):
        for key in ("results", "data"):
            yield from (Place(n, (key, position, "document")) for position, _ in _objects(value, key))
