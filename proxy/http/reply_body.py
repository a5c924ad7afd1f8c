"""The body of an upstream's reply."""

import asyncio
import zlib
from typing import Any

import aiohttp

from proxy.http.upstream import BREAKS
from proxy.limits import KIB

INFLATED_PIECE_BYTES = 256 * KIB
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class ReplyBody:
    """A body, decompressed as it arrives. aiohttp would take gzip that is cut short for a whole body."""

    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self.release = reply.release
        """Give the connection back, or close it if the body was not read to its end."""
        self._content = reply.content
        self._peeked = b""
        self._peek_error: Exception | None = None
        self._packed = reply.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity")
        self._inflater: Any = None
        self._rest = b""

    async def peek(self, most: int) -> bytes:
        """Return the start of the body, which `read` will still give. A break is left for `read` too."""
        start = b""
        try:
            while len(start) < most and (chunk := await self.read()):
                start += chunk
        except BREAKS as error:
            self._peek_error = error
        self._peeked = start
        return start

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end. A break raises one of `BREAKS`."""
        if self._peeked:
            data, self._peeked = self._peeked, b""
            return data
        if self._peek_error:
            raise self._peek_error
        while not self._packed and not self._content.at_eof():
            if data := await self._content.readany():
                return data
        while self._packed:
            if data := self._inflate():
                await asyncio.sleep(0)  # A few bytes can unpack to a great many.
                return data
            if not self._rest:
                if self._content.at_eof():
                    break
                self._rest = await self._content.readany()
        if self._inflater is not None:
            raise aiohttp.ClientPayloadError("the compressed reply is cut short")
        return b""

    def _inflate(self) -> bytes:
        if self._inflater is None and not self._rest:
            return b""
        inflater = self._inflater or zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            data = inflater.decompress(self._rest, INFLATED_PIECE_BYTES)
        except zlib.error as error:
            raise aiohttp.ClientPayloadError("the reply is not valid gzip") from error
        self._inflater = None if inflater.eof else inflater
        self._rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        return data
