"""Makes event ids: 16 bytes that no two processes or stores share."""

import itertools
import secrets

_serials = itertools.count(secrets.randbits(79))


def new_id(timestamp_ms: int) -> bytes:
    """Make an id. The time comes first, so that new ids land together in an index."""
    return (timestamp_ms << 80 | next(_serials)).to_bytes(16)
