"""The lines of version 1, which every later release must read."""

import io
import json

import pytest

from proxy.cassette.reading import read_records
from proxy.cassette.writing import HEADER, line_of
from proxy.decision.signature import sign
from proxy.errors import UsageError

ASKED = {
    "intent": "greet",
    "params": {"q": "Olá\u2028"},
    "signature": sign("greet", '{"q":"Olá\u2028"}'.encode()),
    "session": "default",
    "sample": 0,
    "form": "plain",
    "route": "chat/completions",
    "model": "acme/small",
    "context": {"explicit": True, "route": "chat/completions"},
}
MISS = {"id": "ab" * 16, "timestamp": 5, "tokensSpent": 30, "costUsd": 0.000123, "usageKnown": True}
MISS |= {"costKnown": True, "upstreamMs": 40, "generationId": "gen-1", "caller": None}
BODY = {"contentType": "application/json", "body": "\r\n{}"}
ENTRY = {"type": "entry", **ASKED, **BODY, "generationId": "gen-1", "createdAt": 5, "miss": MISS}
REPLY = {"type": "reply", **ASKED, "turn": 0, "status": 400, "broken": False, **BODY}
RELAYED = {"type": "relayed", "method": "GET", "path": "file", "query": "", "requestSha256": "", "turn": 1}
RELAYED |= {"status": 200, "broken": True, "contentType": "audio/mpeg", "bodyBase64": "//s="}


def line(fields):
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


FILE = b'{"format":"runic-cassette","version":1}\n' + line(ENTRY) + line(REPLY) + line(RELAYED)


def rewritten(file):
    return HEADER + b"".join(line_of(record) for _, record in read_records(io.BytesIO(file), "f", "name:a"))


@pytest.mark.parametrize(
    "saved",
    [
        FILE,
        FILE.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + FILE,
        b"\xef\xbb\xbf\r\n" + FILE.replace(b"\n", b" \n\n\t\n"),
        FILE.rstrip(),
        HEADER + b"\xef\xbb\xbf" + FILE,
    ],
    ids=["clean", "crlf", "bom", "blank lines", "no last line end", "joined"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert rewritten(saved) == FILE


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line({"format": "runic-cassette", "version": 2}), "upgrade Runic"),
        (b"<<<<<<< HEAD\n", "merge conflict"),
        (b"[1]\n", "object"),
        (line(ENTRY | {"type": "other"}), "type must be"),
        (line(ENTRY | {"params": {"q": "Edited"}}), "record it again"),
        (line(ENTRY | {"contentType": "a\r\nSet-Cookie: b"}), "contentType"),
        (line(ENTRY | {"sample": -1}), "sample"),
        (line(ENTRY | {"miss": MISS | {"tokensSpent": 10**9 + 1}}), "tokensSpent"),
        (line(ENTRY | {"miss": MISS | {"costUsd": -1}}), "costUsd"),
        (line(ENTRY | {"miss": MISS | {"tokensSpent": 31}}), "same id"),
        (line(RELAYED | {"bodyBase64": "?"}), "ase64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(bad, cause):
    with pytest.raises(UsageError, match=f"^f, line 6: .*{cause}"):
        rewritten(FILE + b"\n" + bad)


@pytest.mark.parametrize("fields", [ENTRY, REPLY, RELAYED], ids=lambda fields: fields["type"])
def test_any_value_in_any_field_is_kept_or_refused(fields):
    for name in fields:
        for value in (None, True, -1, 1.5, 2**70, "", "\ud83d", "\0", [], {}, {"headers": 1}):
            try:
                file = rewritten(HEADER + json.dumps(fields | {name: value}).encode())
            except UsageError as error:
                assert str(error).startswith("f, line 2: ")
            else:
                assert rewritten(file) == file
