"""Reads a request's body within the limits."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError

from proxy import limits
from proxy.errors import RefusalError
from proxy.http.admission import Admission
from proxy.util.offload import HUGE_BYTES, offload_if_large
from storage.packing import zstd


def _too_large_error() -> RefusalError:
    limit = limits.MAX_BODY_BYTES // limits.MIB
    return RefusalError(
        413, f"The request body is larger than Runic's limit of {limit} MiB. Send less at once."
    )


async def body_pieces(request: web.BaseRequest) -> AsyncIterator[bytes]:
    """Yield a body as it arrives, and refuse one that stalls or is malformed."""
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    content = request.content
    try:
        while not content.at_eof():
            if not (chunk := content.read_nowait()):
                async with asyncio.timeout(limits.CALLER_SILENCE_S):
                    chunk = await content.readany()
            if chunk:
                yield chunk
    except TimeoutError:
        raise RefusalError(408, "The request body stopped arriving. Send it again.") from None
    except (HttpProcessingError, web.RequestPayloadError):
        raise RefusalError(400, "The request body's chunks are malformed.") from None


async def read_body(request: web.BaseRequest, admission: Admission) -> bytes:
    """Read a whole body, and decompress it."""
    content = request.content
    body = content.read_nowait() if content.is_eof() else await _read_rest(request, admission)
    encoding = request.headers.get("Content-Encoding")
    if encoding is not None and (encoding := encoding.strip().lower()) not in ("", "identity"):
        with admission.holding(len(body)):
            async with admission.unpacking:
                admission.check_bytes()
                # A small body can unpack to a huge one, so its own size says nothing of the work.
                return await offload_if_large(HUGE_BYTES + 1, _decompress, body, encoding)
    return body


async def _read_rest(request: web.BaseRequest, admission: Admission) -> bytes:
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise _too_large_error()
    chunks, size = [], 0
    try:
        async for chunk in body_pieces(request):
            chunks.append(chunk)
            size += len(chunk)
            admission.buffered_bytes += len(chunk)
            if size > limits.MAX_BODY_BYTES:
                raise _too_large_error()
            admission.check_bytes()
        return b"".join(chunks)
    finally:
        admission.buffered_bytes -= size


def _decompress(body: bytes, encoding: str) -> bytes:
    most = limits.MAX_BODY_BYTES + 1
    try:
        match encoding:
            case "gzip" | "x-gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
            case "deflate":
                plain = zlib.decompressobj().decompress(body, most)
            case "zstd":
                plain = zstd.ZstdFile(io.BytesIO(body)).read(most)
            case _:
                raise RefusalError(
                    415, f"Content-Encoding {encoding} is not understood. Use gzip, deflate or zstd."
                )
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise RefusalError(400, f"The request body is not valid {encoding}: {error}.") from None
    if len(plain) == most:
        raise _too_large_error()
    return plain
