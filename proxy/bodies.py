"""Reads a request's body within the limits."""

import asyncio
import gzip
import io
import zlib

import zstandard
from aiohttp import web

from proxy import limits
from proxy.errors import RefusalError
from proxy.load import Load
from proxy.offload import HUGE_BYTES, sized


def _too_large() -> RefusalError:
    limit = limits.MAX_BODY_BYTES // limits.MIB
    return RefusalError(
        413, f"The request body is larger than Runic's limit of {limit} MiB. Send less at once."
    )


def invite_body(request: web.BaseRequest) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def read_body(request: web.BaseRequest, load: Load) -> bytes:
    """The body, decompressed."""
    content = request.content
    body = content.read_nowait() if content.is_eof() else await _read_rest(request, load)
    encoding = request.headers.get("Content-Encoding")
    if encoding is not None and (encoding := encoding.strip().lower()) not in ("", "identity"):
        load.buffered_bytes += len(body)
        try:
            # A small body can unpack to a huge one, so its own size says nothing of the work.
            return await sized(HUGE_BYTES + 1, _decompress, body, encoding)
        finally:
            load.buffered_bytes -= len(body)
    return body


async def _read_rest(request: web.BaseRequest, load: Load) -> bytes:
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise _too_large()
    invite_body(request)
    content, chunks, size = request.content, [], 0
    try:
        while not content.at_eof():
            async with asyncio.timeout(limits.CALLER_SILENCE_S):
                chunk = await content.readany()
            chunks.append(chunk)
            size += len(chunk)
            load.buffered_bytes += len(chunk)
            if size > limits.MAX_BODY_BYTES:
                raise _too_large()
            load.check_bytes()
        return b"".join(chunks)
    except TimeoutError:
        raise RefusalError(408, "The request body stopped arriving. Send it again.") from None
    except web.RequestPayloadError:
        raise RefusalError(400, "The request body's chunks are malformed.") from None
    finally:
        load.buffered_bytes -= size


def _decompress(body: bytes, encoding: str) -> bytes:
    most = limits.MAX_BODY_BYTES + 1
    try:
        match encoding:
            case "gzip" | "x-gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
            case "deflate":
                plain = zlib.decompressobj().decompress(body, most)
            case "zstd":
                plain = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most)
            case _:
                raise RefusalError(
                    415, f"Content-Encoding {encoding} is not understood. Use gzip, deflate or zstd."
                )
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise RefusalError(400, f"The request body is not valid {encoding}: {error}.") from None
    if len(plain) == most:
        raise _too_large()
    return plain
