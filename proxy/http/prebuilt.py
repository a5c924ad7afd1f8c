"""Writes a hit's reply from bytes that were laid out when its entry was read.

aiohttp's own response copies, checks and encodes every header each time, which costs more than the look-up.
"""

from aiohttp import HttpVersion11, web

from proxy.http import headers
from proxy.http.internals import SentReply, http_date
from proxy.limits import KIB
from proxy.util.units import format_usd
from storage.records import Entry

PIECE_BYTES = 256 * KIB
"""The most that is written to a caller at once."""


_OPENING = "".join(f"{name}: {value}\r\n" for name, value in (headers.CORS | {headers.CACHE: "hit"}).items())
_LAYOUT = f"HTTP/1.1 200 OK\r\n{_OPENING}%bDate: %b\r\nAge: %d\r\n{headers.STALE}: %b\r\n%b\r\n%b".encode()


def entry_headers(entry: Entry, content_type: str, length: int, renamed: bool, masked: bool) -> bytes:
    """Lay out the headers that are the same on every hit of an entry."""
    lines = (
        f"Content-Type: {headers.clean_value(content_type)}\r\n"
        f"Content-Length: {length}\r\n"
        f"{headers.SIGNATURE}: {entry.signature}\r\n"
        f"{headers.TOKENS_SAVED}: {entry.usage.tokens}\r\n"
        f"{headers.COST_SAVED}: {format_usd(entry.usage.cost_nano_usd)}\r\n"
    )
    if entry.generation_id:
        lines += f"{headers.GENERATION_ID}: {headers.clean_value(entry.generation_id)}\r\n"
    if renamed:
        lines += f"{headers.RENAMED}: true\r\n"
    if masked:
        lines += f"{headers.MASKED}: true\r\n"
    return lines.encode()


_KEEP, _CLOSE = SentReply(keep_alive=True), SentReply(keep_alive=False)


async def write_hit(request: web.BaseRequest, head: bytes, body: bytes, age_s: int, stale: bool) -> SentReply:
    """Write a hit. A large body goes at the caller's pace, so the transport never holds a second copy."""
    stays = request.keep_alive and request.version == HttpVersion11
    write = request.writer.write
    flag, closing = b"true" if stale else b"false", b"" if stays else b"Connection: close\r\n"
    await write(_LAYOUT % (head, http_date().encode(), age_s, flag, closing, body[:PIECE_BYTES]))
    for start in range(PIECE_BYTES, len(body), PIECE_BYTES):
        await write(body[start : start + PIECE_BYTES])
    if request.protocol.writing_paused:
        await request.writer.drain()
    return _KEEP if stays else _CLOSE
