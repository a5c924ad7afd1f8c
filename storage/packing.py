"""How an entry's params are compressed. Part of the stored format."""

import zstandard


def pack(text: bytes) -> bytes:
    return zstandard.compress(text, 1)


def unpack(packed: bytes) -> bytes:
    return zstandard.decompress(packed)
