"""Old names, until their users have moved."""

from proxy.dialects.parser import TOKEN_LIMIT_REASONS, as_id
from proxy.dialects.parser import ResponseParser as Tally

__all__ = ["TOKEN_LIMIT_REASONS", "Tally", "as_id"]
