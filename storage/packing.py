"""Compresses and decompresses params and answers. Part of the stored format."""

import sys
import threading
from collections.abc import Iterable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["ZstdError", "pack", "try_unpack", "unpack", "unpacked_size", "zstd"]

ZstdError = zstd.ZstdError

MOST_BYTES = 2**30
"""Far above any text that is stored. It keeps a damaged length from being believed."""


class _PerThread(threading.local):
    """One thread's compressors. Making one costs more than compressing a usual prompt does."""

    def __init__(self) -> None:
        option = zstd.CompressionParameter
        self.compressor = zstd.ZstdCompressor(options={option.compression_level: 1, option.checksum_flag: 1})


_per_thread = _PerThread()


def pack(text: bytes | memoryview) -> bytes:
    return _per_thread.compressor.compress(text, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    text = decompressor.decompress(packed, MOST_BYTES)
    if not decompressor.eof:
        raise ZstdError("the frame is cut short, or too large")
    return text


def try_unpack(packed: object) -> bytes | None:
    try:
        return unpack(packed) if isinstance(packed, bytes) else None
    except ZstdError:
        return None


def unpacked_size(values: Iterable[object]) -> int:
    """Guess how large these values are once unpacked, to pace the work by."""
    return 3 * sum([len(value) for value in values if isinstance(value, bytes)])
