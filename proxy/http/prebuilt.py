"""A hit's reply, written from bytes that were laid out when its entry became hot.

aiohttp's own response copies, checks and encodes every header each time, which costs more than the look-up.
"""

from aiohttp import HttpVersion11, web

from proxy.http import headers
from proxy.http.internals import Sent, http_date
from proxy.limits import KIB
from proxy.util.units import format_usd
from storage.records import Entry

PIECE_BYTES = 256 * KIB
"""The most that is written to a caller at once."""


def _lines(fields: dict[str, str]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in fields.items()])


_OPENING = ("HTTP/1.1 200 OK\r\n" + _lines(headers.CORS | {headers.CACHE: "hit"})).encode()
_LAYOUT = f"%b%bDate: %b\r\nAge: %d\r\n{headers.STALE}: %b\r\n%b\r\n%b".encode()


def entry_headers(entry: Entry, content_type: str, length: int, renamed: bool, masked: bool) -> bytes:
    fields = {
        "Content-Type": headers.writable(content_type),
        "Content-Length": str(length),
        headers.SIGNATURE: entry.signature,
        headers.TOKENS_SAVED: str(entry.usage.tokens),
        headers.COST_SAVED: format_usd(entry.usage.cost_nano_usd),
    }
    if entry.generation_id:
        fields[headers.GENERATION_ID] = headers.writable(entry.generation_id)
    if renamed:
        fields[headers.RENAMED] = "true"
    if masked:
        fields[headers.MASKED] = "true"
    return _lines(fields).encode()


_KEEP, _CLOSE = Sent(keep_alive=True), Sent(keep_alive=False)


async def write_hit(request: web.BaseRequest, head: bytes, body: bytes, age_s: int, stale: bool) -> Sent:
    """Write a hit. A large body goes at the caller's pace, so the transport never holds a second copy."""
    stays = request.keep_alive and request.version == HttpVersion11
    write = request.writer.write
    await write(
        _LAYOUT
        % (
            _OPENING,
            head,
            http_date().encode(),
            age_s,
            b"true" if stale else b"false",
            b"" if stays else b"Connection: close\r\n",
            body[:PIECE_BYTES],
        )
    )
    for start in range(PIECE_BYTES, len(body), PIECE_BYTES):
        await write(body[start : start + PIECE_BYTES])
    if request.protocol.writing_paused:
        await request.writer.drain()
    return _KEEP if stays else _CLOSE
