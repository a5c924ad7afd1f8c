"""The lines of versions 1 and 2, which every later release must read."""

import io
import json

import pytest

from proxy.cassette.calls import MatchOptions, RecordedCall
from proxy.cassette.files import dump_line, read_lines, write_lines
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
NAMED = ENTRY | {
    "signature": "0" * 64,
    "miss": None,
    "literalSignature": ASKED["signature"],
    "names": ["Olá!"],
}
AMOUNT = {"tokensSpent": 3, "costUsd": 0.0001}
BATCH = MISS | {"reason": "new", "signature": "1" * 64, "inputsReused": 2, "apportioned": AMOUNT}
VECTOR = ENTRY | {"form": "vector", "body": '{"data":[{\n"embedding":[1]}]}', "miss": BATCH}
VECTOR |= {"share": AMOUNT, "batchInputs": 9}
TERMS = {"format": "runic-cassette", "version": 2, "rules": {"ignore": ["/user"], "mask": ["a+"]}}
TERMS |= {"repeats": "fresh", "embeddings": "per-input", "media": True}
TERMS |= {"headerPresets": {"cwd": {"rename": ["${cwd}"]}}}
HEADER = b'{"format":"runic-cassette","version":1}\n'


def line(fields):
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


FILE = HEADER + line(ENTRY) + line(REPLY) + line(RELAYED)


def rewritten(file):
    items = [item for _, item in read_lines(io.BytesIO(file), "f", "name:a")]
    options = {item for item in items if isinstance(item, MatchOptions)}
    return b"".join(
        write_lines(options, [dump_line(item) for item in items if isinstance(item, RecordedCall)])
    )


@pytest.mark.parametrize("fields", [ENTRY, REPLY, NAMED, VECTOR])
def test_an_old_line_is_written_as_version_3_with_all_that_it_said(fields):
    header, written = map(json.loads, rewritten(line(TERMS) + line(fields)).splitlines())
    assert header == TERMS | {"version": 3}
    usual = {"session": "default", "sample": 0, "form": "plain", "broken": False, "turn": 0, "miss": None}
    usual |= {"literalSignature": ASKED["signature"]}
    if "miss" in written:
        written["miss"].setdefault("caller", None)
    assert usual | written == usual | fields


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
    assert rewritten(saved) == rewritten(FILE)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line({"format": "runic-cassette", "version": 4}), "upgrade Runic"),
        (line(TERMS | {"rules": {"mask": ["("]}}), "pattern"),
        (line(TERMS | {"repeats": "often"}), "same or fresh"),
        (line(NAMED | {"params": {"q": "Edited"}}), "record it again"),
        (line(NAMED | {"names": ["twice", "twice"]}), "names"),
        (line(VECTOR | {"body": "{}"}), "not a vector"),
        (b"<<<<<<< HEAD\n", "merge conflict"),
        (b"[1]\n", "object"),
        (line(ENTRY | {"type": "other"}), "type"),
        (line(ENTRY | {"params": {"q": "Edited"}}), "record it again"),
        (line(ENTRY | {"contentType": "a\r\nSet-Cookie: b"}), "contentType"),
        (line(ENTRY | {"sample": -1}), "sample"),
        (line(ENTRY | {"miss": MISS | {"tokensSpent": 10**9 + 1}}), "tokensSpent"),
        (line(ENTRY | {"miss": MISS | {"costUsd": -1}}), "costUsd"),
        (line(RELAYED | {"bodyBase64": "?"}), "ase64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(bad, cause):
    with pytest.raises(UsageError, match=f"^f, line 6: .*{cause}"):
        rewritten(FILE + b"\n" + bad)


@pytest.mark.parametrize("fields", [ENTRY, REPLY, RELAYED, NAMED, VECTOR, TERMS])
def test_any_value_in_any_field_is_kept_or_refused(fields):
    for name in fields:
        for value in (
            None,
            True,
            -1,
            1.5,
            2**70,
            "",
            "\ud83d",
            "\0",
            [],
            ["\ud83d"],
            {},
            {"\ud83d": {}},
            {"headers": 1},
        ):
            try:
                file = rewritten(HEADER + json.dumps(fields | {name: value}).encode())
            except UsageError as error:
                assert str(error).startswith("f, line 2: ")
            else:
                assert rewritten(file) == file
