"""Refuses a caller's unreadable JSON or form with a message that names the cause."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from proxy.decision.signature import TooDeepError
from proxy.dialects.request_body import BadFormError, TooManyValuesError
from proxy.errors import RefusalError


@contextmanager
def refusing_bad_json(what: str) -> Iterator[None]:
    """Turn what the parsers and `canonical` raise into a 400, or a 413."""
    try:
        yield
    except TooManyValuesError as error:
        raise RefusalError(413, f"{what} is too large: {error}. Send it as smaller requests.") from None
    except BadFormError as error:
        raise RefusalError(
            400,
            f"{what} cannot be read as multipart/form-data: {error}. "
            "Let the client write the Content-Type header, so that it names the form's boundary.",
        ) from None
    except (ValueError, RecursionError) as error:
        metadata = {}
        if isinstance(error, json.JSONDecodeError):
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            metadata["position"] = error.pos
            cause += f" (position {error.pos})"
        elif isinstance(error, UnicodeDecodeError):
            cause = f"it is not UTF-8 at position {error.start}"
            metadata["position"] = error.start
        else:
            cause = str(TooDeepError() if isinstance(error, RecursionError) else error).partition(";")[0]
        raise RefusalError(400, f"{what} must be a JSON object: {cause}.", metadata=metadata) from None
