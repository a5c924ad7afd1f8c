"""Keeps credentials out of a cassette, also where a prompt or a reply repeats one."""

import re
from collections.abc import Collection
from dataclasses import replace

from aiohttp import web

from proxy.cassette.records import Record, Stored
from proxy.cassette.writing import line_of
from proxy.decision.controls import PROVIDER_KEYS
from proxy.decision.scope import credentials_of
from storage.packing import unpack
from storage.records import Entry

SHORTEST_SECRET = 8
"""A shorter one is a placeholder, such as "none", that ordinary text may hold."""
MASK = b"[redacted]"


def secrets_of(request: web.BaseRequest) -> set[bytes]:
    provider_keys = request.headers.get(PROVIDER_KEYS, "").encode(errors="surrogateescape")
    found = (*credentials_of(request.raw_headers), *re.findall(rb':\s*"([^"]+)"', provider_keys))
    return {secret for secret in found if len(secret) >= SHORTEST_SECRET}


def redacted(record: Record, secrets: Collection[bytes]) -> Record | None:
    """None if a secret is in a part that finds the record, and so cannot be changed."""

    def masked(body: bytes) -> bytes:
        for secret in sorted(secrets, key=len, reverse=True):
            body = body.replace(secret, MASK)
        return body

    def clean(entry: Entry) -> Entry:
        # Masked params would not match the signature, and only explanations need them.
        params = entry.params and unpack(entry.params)
        return replace(
            entry,
            body=masked(entry.body),
            params=entry.params if params and masked(params) == params else None,
        )

    if isinstance(record, Stored):
        record = record._replace(entry=clean(record.entry))
    else:
        asked = clean(record.asked) if isinstance(record.asked, Entry) else record.asked
        record = record._replace(asked=asked, take=record.take._replace(body=masked(record.take.body)))
    line = line_of(record)
    return record if masked(line) == line else None
