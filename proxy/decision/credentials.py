"""Keeps a request's credentials out of all that is stored or shown."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from proxy.decision.scope import credentials_of, public_query
from proxy.dialects.jsontext import Json, as_objects, load_object
from proxy.dialects.sse import blank_framing, is_event_stream, split_blocks, with_data

SHORTEST_SECRET = 8
"""A shorter value is a dummy, such as "none", that ordinary text may hold."""
WITHHELD = "[redacted]"

_DUMMY = re.compile(rb"[A-Za-z_-]{0,19}")
_MCP_SECRET_FIELDS = ("authorization_token", "authorization", "headers")

Replacement = tuple[int, int, str]
"""The start and end of a secret in a text, and what takes its place."""


def public_context(context: str) -> Json:
    """Parse an entry's context for showing it. Formats 1 and 2 kept a key that came in the query."""
    fields: Json = json.loads(context)
    query = public_query(str(fields.pop("query", "")))
    return fields | {"query": query} if query else fields


def credentials_in(text: bytes, credentials: Sequence[bytes]) -> tuple[bytes, ...]:
    """Pick the credentials that a text holds. Dummies such as "not-needed" are ordinary text."""
    held = [secret for secret in credentials if len(secret) >= SHORTEST_SECRET and secret in text]
    return tuple(secret for secret in held if not _DUMMY.fullmatch(secret)) if held else ()


def _placeholder(number: int) -> bytes:
    return b"[runic-credential-%d]" % number


def withhold_secrets(body: bytes, content_type: str, secrets: Sequence[bytes]) -> bytes:
    """Put a numbered placeholder in the place of each secret, also where a stream has it in pieces."""
    names = {secret: _placeholder(n) for n, secret in enumerate(secrets, 1) if len(secret) >= SHORTEST_SECRET}
    if not names:
        return body
    pattern = b"|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    body = re.sub(pattern, lambda found: names[found[0]], body)
    if not is_event_stream(content_type):
        return body

    def find(text: str) -> Iterator[Replacement]:
        for found in re.finditer(pattern.decode("latin-1"), text):
            yield *found.span(), names[found[0].encode("latin-1")].decode()

    return replace_across_events(body, find)


def restore(body: bytes, secrets: Sequence[bytes]) -> bytes:
    """Undo `withhold_secrets` with the secrets of the request that is being answered."""
    for number, secret in enumerate(secrets, 1):
        body = body.replace(_placeholder(number), secret)
    return body


def take_mcp_secrets(body: Json) -> tuple[bytes, ...]:
    """Replace the tokens and headers of a request's MCP servers, in place, and return them."""
    secrets = []
    for server in _mcp_servers(body):
        for field in _MCP_SECRET_FIELDS:
            for _, holder, key in list(_walk_strings({field: server.get(field)})):
                secrets.append(holder[key].rpartition(" ")[2].encode(errors="replace"))
                (server if key == field else holder)[key] = WITHHELD
        if isinstance(url := server.get("url", server.get("server_url")), str) and "?" in url:
            base, _, query = url.partition("?")
            secrets += credentials_of((), query)
            server["url" if "url" in server else "server_url"] = f"{base}?{public_query(query)}".rstrip("?")
    return tuple(secret for secret in secrets if not _DUMMY.fullmatch(secret))


def _mcp_servers(body: Json) -> Iterator[Json]:
    """Yield each object that says how to reach an MCP server, in the layout of any API."""
    yield from as_objects(body.get("mcp_servers"))
    tools = [*as_objects(body.get("tools")), *as_objects(body.get("additional_tools"))]
    tools += [tool for item in as_objects(body.get("input")) for tool in as_objects(item.get("tools"))]
    for tool in tools:
        if tool.get("type") in ("mcp", "openrouter:mcp"):
            yield from as_objects([tool, *tool.values()])
        for server in as_objects(tool.get("mcpServers") or tool.get("mcp_servers")):
            yield from as_objects([server, *server.values()])


def _walk_strings(value: object, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """Yield each string's path, its container and its key there."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, str):
                yield (*path, key), value, key
            else:
                # Choices and tool calls take turns in a stream, each under its own index.
                index = item.get("index") if isinstance(item, dict) else None
                yield from _walk_strings(item, (*path, index if isinstance(index, int) else key))


def replace_across_events(stream: bytes, find: Callable[[str], Iterable[Replacement]]) -> bytes:
    """Replace text that a model streamed a few characters at a time. Only the events that hold it change."""
    parts = list(split_blocks(stream))
    events = [load_object(blank_framing(block)) for block in parts]
    fields = defaultdict(list)
    for n, event in enumerate(events):
        for path, container, key in _walk_strings(event):
            fields[path].append((n, container, key))
    for pieces in fields.values():
        joined = "".join(container[key] for _, container, key in pieces)
        characters = list(joined)
        for start, end, new in find(joined):
            characters[start:end] = [new] + [""] * (end - start - 1)
        end = 0
        for n, container, key in pieces:
            start, end = end, end + len(container[key])
            if (text := "".join(characters[start:end])) != container[key]:
                container[key] = text
                parts[n] = with_data(parts[n], json.dumps(events[n], separators=(",", ":")).encode())
    return b"".join(parts)
