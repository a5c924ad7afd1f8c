"""How an entry's params are compressed. Part of the stored format."""

import threading

import zstandard


class _Compressors(threading.local):
    """Making a compressor costs more than a usual prompt does, and one cannot be shared by threads."""

    def __init__(self) -> None:
        self.own = zstandard.ZstdCompressor(level=1)


_compressors = _Compressors()


def pack(text: bytes) -> bytes:
    return _compressors.own.compress(text)


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)
