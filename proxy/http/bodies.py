"""Reads a request's body within the limits."""

import asyncio
import contextlib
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

_BAD_CHUNKS = (HttpProcessingError, web.RequestPayloadError)


def _too_large() -> RefusalError:
    limit = limits.MAX_BODY_BYTES // limits.MIB
    return RefusalError(
        413, f"The request body is larger than Runic's limit of {limit} MiB. Send less at once."
    )


def _stopped() -> RefusalError:
    return RefusalError(408, "The request body stopped arriving. Send it again.")


def _malformed() -> RefusalError:
    return RefusalError(400, "The request body's chunks are malformed.")


class Upload:
    """A body that is relayed as it arrives. Neither side may stall it for ever."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._content = request.content
        self._deadline: asyncio.Timeout | None = None
        self.refusal: RefusalError | None = None
        """Set if the caller is why it failed."""

    @contextlib.asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Raises TimeoutError if the upstream stops reading."""
        try:
            async with asyncio.timeout(None) as self._deadline:
                yield
        finally:
            self._deadline = None

    def _allow(self, seconds: float | None) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(seconds and asyncio.get_running_loop().time() + seconds)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            self._allow(None)
            try:
                async with asyncio.timeout(limits.CALLER_SILENCE_S):
                    chunk = await self._content.readany()
            except (TimeoutError, *_BAD_CHUNKS) as error:
                self.refusal = _stopped() if isinstance(error, TimeoutError) else _malformed()
                raise self.refusal from None
            self._allow(limits.UPSTREAM_SILENCE_S)
            if chunk:
                yield chunk
            elif self._content.at_eof():
                return


def invite_body(request: web.BaseRequest) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def read_body(request: web.BaseRequest, admission: Admission) -> bytes:
    """The body, decompressed."""
    content = request.content
    body = content.read_nowait() if content.is_eof() else await _read_rest(request, admission)
    encoding = request.headers.get("Content-Encoding")
    if encoding is not None and (encoding := encoding.strip().lower()) not in ("", "identity"):
        admission.buffered_bytes += len(body)
        try:
            async with admission.unpacking:
                admission.check_bytes()
                # A small body can unpack to a huge one, so its own size says nothing of the work.
                return await offload_if_large(HUGE_BYTES + 1, _decompress, body, encoding)
        finally:
            admission.buffered_bytes -= len(body)
    return body


async def _read_rest(request: web.BaseRequest, admission: Admission) -> bytes:
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise _too_large()
    invite_body(request)
    content, chunks, size = request.content, [], 0
    try:
        while not content.at_eof():
            if not (chunk := content.read_nowait()):
                async with asyncio.timeout(limits.CALLER_SILENCE_S):
                    chunk = await content.readany()
            chunks.append(chunk)
            size += len(chunk)
            admission.buffered_bytes += len(chunk)
            if size > limits.MAX_BODY_BYTES:
                raise _too_large()
            admission.check_bytes()
        return b"".join(chunks)
    except TimeoutError:
        raise _stopped() from None
    except _BAD_CHUNKS:
        raise _malformed() from None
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
        raise _too_large()
    return plain
