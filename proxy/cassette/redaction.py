"""Keeps credentials out of a cassette, also where a prompt or a reply repeats one."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from aiohttp import web

from proxy.cassette.records import EntryRecord, Record
from proxy.cassette.terms import Terms
from proxy.cassette.writing import line_of
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.scope import credentials_of
from proxy.dialects.jsontext import load_object
from proxy.dialects.sse import blocks, data_in_place, is_event_stream, with_data
from storage.records import Entry

SHORTEST_SECRET = 8
"""A shorter one is a placeholder, such as "none", that ordinary text may hold."""
MASK = b"[redacted]"

Path = tuple[str | int, ...]


def secrets_of(request: web.BaseRequest) -> set[bytes]:
    provider_keys = request.headers.get(PROVIDER_KEYS, "").encode(errors="surrogateescape")
    return {*credentials_of(request.raw_headers), *re.findall(rb':\s*"([^"]+)"', provider_keys)}


def _texts(value: object, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each string's path, with its container and its key there."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, str):
                yield (*path, key), value, key
            else:
                # Choices and tool calls take turns in a stream, each under its own index.
                index = item.get("index") if isinstance(item, dict) else None
                yield from _texts(item, (*path, index if isinstance(index, int) else key))


def _masked_across_events(stream: bytes, secrets: Sequence[bytes]) -> bytes:
    """A model repeats a key a few characters at a time. Only the events that hold some of it change."""
    pattern = re.compile("|".join(re.escape(secret.decode(errors="replace")) for secret in secrets))
    parts = list(blocks(stream))
    events = [load_object(data_in_place(block)) for block in parts]
    fields = defaultdict(list)
    for n, event in enumerate(events):
        for path, container, key in _texts(event):
            fields[path].append((n, container, key))
    for pieces in fields.values():
        whole = "".join(container[key] for _, container, key in pieces)
        if not pattern.search(whole):
            continue
        characters = list(whole)
        for found in pattern.finditer(whole):
            characters[found.start() : found.end()] = [MASK.decode()] + [""] * (len(found[0]) - 1)
        end = 0
        for n, container, key in pieces:
            start, end = end, end + len(container[key])
            if (text := "".join(characters[start:end])) != container[key]:
                container[key] = text
                parts[n] = with_data(parts[n], json.dumps(events[n], separators=(",", ":")).encode())
    return b"".join(parts)


def _worth_hiding(secrets: Collection[bytes]) -> list[bytes]:
    """The longest first, since one may hold another."""
    return sorted((secret for secret in secrets if len(secret) >= SHORTEST_SECRET), key=len, reverse=True)


def without_secrets(terms: Terms, secrets: Collection[bytes]) -> Terms:
    """Less the patterns that spell one out. The lines that they shaped are left out for the same reason."""
    hidden = [secret.decode(errors="replace") for secret in _worth_hiding(secrets)]

    def safe(patterns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in patterns if not any(secret in each for secret in hidden))

    rules = terms.rules
    return replace(terms, rules=replace(rules, mask=safe(rules.mask), rename=safe(rules.rename)))


def redacted(record: Record, secrets: Collection[bytes]) -> Record | None:
    """None if a secret is in a part that finds the record, and so cannot be changed."""
    secrets = _worth_hiding(secrets)
    if not secrets:
        return record

    def masked(body: bytes, content_type: str = "") -> bytes:
        for secret in secrets:
            body = body.replace(secret, MASK)
        return _masked_across_events(body, secrets) if is_event_stream(content_type) else body

    def clean(entry: Entry) -> Entry:
        # Masked params would not match the signature, and only explanations need them.
        params = entry.params_text
        return replace(
            entry,
            body=masked(entry.body, entry.content_type),
            params_text=params if params and masked(params) == params else None,
        )

    if isinstance(record, EntryRecord):
        record = record._replace(entry=clean(record.entry))
    else:
        asked = clean(record.asked) if isinstance(record.asked, Entry) else record.asked
        body = masked(record.response.body, record.response.content_type)
        record = record._replace(asked=asked, response=record.response._replace(body=body))
    line = line_of(record)
    return record if masked(line) == line else None
