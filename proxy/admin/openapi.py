"""Writes the OpenAPI description from the declarations of the routes."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

from proxy.admin.access import Shows
from proxy.admin.router import OwnRoute, all_routes
from proxy.admin.schemas import SCHEMAS
from proxy.limits import MAX_SAMPLE
from proxy.reports.json_schema import Schema, integer, ref, text

JSON = "application/json"
_ABOUT = (
    "Runic's own routes. Those under /api/v1 are the upstream's, and are not described here. "
    "A query parameter that is unknown, empty or repeated gets a 400. A later release may add fields."
)
_CREDENTIAL = (
    "An API key or an access token sees its own scope, and the admin token sees all. "
    "The routes that show no prompt or answer need none on loopback, unless --admin-token is set or the "
    "request was forwarded."
)
_KEYS: list[Schema] = [{"bearer": []}, {"apiKey": []}]
_SECURITY = {Shows.NOTHING: [], Shows.FIGURES: [*_KEYS, {}], Shows.TEXT: _KEYS}
_HEADERS = {
    "X-Runic-Session": text("Keeps entries apart, and labels events.", default="default"),
    "X-Runic-Sample": integer("The n-th independent artifact.", maximum=MAX_SAMPLE, default=0),
    "X-Runic-Max-Age": integer("Seconds. An older artifact is not a hit."),
}


def _content(schemas: dict[str, Schema]) -> dict[str, Any]:
    return {"content": {media_type: {"schema": schema} for media_type, schema in schemas.items()}}


def _describe_parameter(name: str, place: str, described: Schema) -> dict[str, Any]:
    schema = dict(described)
    about = schema.pop("description")
    return {"name": name, "in": place, "required": place == "path", "description": about, "schema": schema}


def _describe_responses(route: OwnRoute) -> dict[str, Any]:
    errors = (
        ("400", True, "A parameter, a header or the body is wrong."),
        ("401", route.shows is not Shows.NOTHING, "A credential is needed, or is no longer in force."),
        ("403", route.path != "/healthz", "Not with this credential, Host or Origin."),
        ("404", route.path_parameters, "There is no such thing that this credential may see."),
        ("413", route.takes, "The body is too large."),
        ("429", route.takes, "Too much is under way. See Retry-After."),
        ("503", True, "The store cannot be used, or Runic is stopping."),
    )
    replies = {JSON: ref(route.returns)} if route.returns else {}
    replies |= {media_type: text(about) for media_type, about in route.files.items()}
    responses = {"200": {"description": "Done.", **_content(replies)}}
    for status, applies, meaning in errors:
        if applies:
            responses[status] = {"description": meaning, **_content({JSON: ref("Error")})}
    if route.path == "/healthz":
        responses["503"] |= _content({JSON: {"oneOf": [ref("Health"), ref("Error")]}})
    return responses


def _describe_route(route: OwnRoute) -> dict[str, Any]:
    parameters = [
        *(_describe_parameter(name, "path", one.schema) for name, one in route.path_parameters.items()),
        *(_describe_parameter(name, "query", one.schema) for name, one in route.parameters.items()),
        *(_describe_parameter(name, "header", _HEADERS[name]) for name in route.headers),
    ]
    return {
        "operationId": re.sub("_(.)", lambda found: found[1].upper(), route.handler.__name__),
        "summary": route.handler.__doc__ or "",
        "security": _SECURITY[route.shows],
        "parameters": parameters,
        "responses": _describe_responses(route),
    } | ({"requestBody": {"required": True, **_content({JSON: ref(route.takes)})}} if route.takes else {})


@cache
def describe_api() -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in all_routes():
        paths.setdefault(route.path, {})[route.method.lower()] = _describe_route(route)
    credentials = {
        "bearer": {"type": "http", "scheme": "bearer", "description": _CREDENTIAL},
        "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key", "description": _CREDENTIAL},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runic", "version": version("runic-proxy"), "description": _ABOUT},
        "servers": [{"url": ".", "description": "Where this description is served, under any path prefix."}],
        "paths": paths,
        "components": {"schemas": SCHEMAS, "securitySchemes": credentials},
    }
