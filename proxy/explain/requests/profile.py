"""What reports need to know of each request, from one parsing."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from proxy.dialects import DIALECTS
from proxy.dialects.apis.embeddings import inputs_of
from proxy.dialects.jsontext import Json
from proxy.explain.requests.conversation import stems_of, thread_of
from proxy.explain.requests.outline import Outline, outline
from proxy.explain.requests.request import Request

EMBEDDINGS = "embeddings"


class Profile(NamedTuple):
    outline: Outline
    thread: Sequence[int] = ()
    stems: Sequence[int] = ()
    inputs: Sequence[int] = ()
    """Of embeddings: a hash of each input together with the other fields."""


def outline_of(request: Request, view: Json) -> Outline:
    """With its token limit ignored, an answer that was cut short would not have been stored."""
    dialect = DIALECTS.get(request.entry.labels.route)
    return outline(view, dialect.limit_fields if dialect else ())


def _profile(request: Request) -> Profile:
    view = request.view()
    if request.entry.labels.route != EMBEDDINGS:
        return Profile(outline_of(request, view), array("q", thread_of(view)), stems_of(view))
    body = request.body()
    others = repr(body | {"input": None})
    inputs = array("q", [hash((others, repr(item))) for item in inputs_of(body) or ()])
    return Profile(outline_of(request, view), inputs=inputs)


def profile_of(request: Request) -> Profile:
    return request.noted(_profile)
