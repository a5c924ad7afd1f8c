"""How params and answers are compressed. Part of the stored format."""

import threading
from collections.abc import Iterable

import zstandard

MOST_BYTES = 2**30
"""Far above any text that is stored. It keeps a damaged length from being believed."""


class _Codec(threading.local):
    """Making one costs more than a usual prompt does, and one cannot be shared by threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def pack(text: bytes | memoryview) -> bytes:
    return _codec.compress(text)


def unpack(packed: bytes) -> bytes:
    return _codec.decompress(packed)


def unpack_if_whole(packed: object) -> bytes | None:
    try:
        if isinstance(packed, bytes) and zstandard.frame_content_size(packed) <= MOST_BYTES:
            return unpack(packed)
    except zstandard.ZstdError:
        pass
    return None


def unpacked_size(values: Iterable[object]) -> int:
    """A guess, to pace the work by."""
    return 3 * sum([len(value) for value in values if isinstance(value, bytes)])
