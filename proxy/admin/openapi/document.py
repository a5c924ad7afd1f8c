"""Joins the router's own list of routes with what is said about each."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

from proxy.admin.access import TEXTLESS_PATHS
from proxy.admin.openapi.operations import JSON, OPERATIONS, PARAMETERS, Operation
from proxy.admin.openapi.schemas import SCHEMAS
from proxy.admin.openapi.shapes import Schema, ref
from proxy.admin.request import Route
from proxy.admin.router import all_routes

_ABOUT = (
    "Runic's own routes. Those under /api/v1 are the upstream's, and are not described here. "
    "A query parameter that is unknown, empty or repeated gets a 400. A later release may add fields."
)
_CREDENTIAL = (
    "An API key or an access token sees its own scope, and the admin token sees all. "
    "The routes that show no prompt or answer need none on loopback, unless --admin-token is set or the "
    "request was forwarded."
)


def _content(schemas: dict[str, Schema]) -> dict[str, Any]:
    return {"content": {media_type: {"schema": schema} for media_type, schema in schemas.items()}}


def _parameter(operation: Operation, name: str, place: str) -> dict[str, Any]:
    schema = dict(operation.parameters.get(name) or PARAMETERS[name])
    description = schema.pop("description")
    return {
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": schema,
    }


def _responses(route: Route, operation: Operation) -> dict[str, Any]:
    errors = (
        ("400", True, "A parameter, a header or the body is wrong."),
        ("401", route.needs_access, "A credential is needed, or the access token is not in force."),
        ("403", route.path != "/healthz", "Not with this credential, Host or Origin."),
        ("404", "{" in route.path, "There is no such thing that this credential may see."),
        ("413", operation.takes is not None, "The body is too large."),
        ("429", operation.takes is not None, "Too much is under way. See Retry-After."),
        ("503", True, "The store cannot be used, or Runic is stopping."),
    )
    responses = {"200": {"description": "Done.", **_content(operation.returns)}}
    for status, applies, meaning in errors:
        if applies:
            responses[status] = {"description": meaning, **_content({JSON: ref("Error")})}
    if route.path == "/healthz":
        responses["503"] |= _content({JSON: {"oneOf": [ref("Health"), ref("Error")]}})
    return responses


def _describe(route: Route) -> dict[str, Any]:
    operation = OPERATIONS[f"{route.method} {route.path}"]
    places = {
        "path": re.findall("{(.*?)}", route.path),
        "query": route.parameters,
        "header": operation.headers,
    }
    security: list[Schema] = [{"bearer": []}, {"apiKey": []}, *([{}] if route.path in TEXTLESS_PATHS else [])]
    described: dict[str, Any] = {
        "operationId": operation.name,
        "summary": operation.summary,
        "security": security if route.needs_access else [],
        "parameters": [
            _parameter(operation, name, place) for place, names in places.items() for name in names
        ],
        "responses": _responses(route, operation),
    }
    if operation.takes:
        described["requestBody"] = {"required": True, **_content({JSON: operation.takes})}
    return described


@cache
def document() -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in all_routes():
        paths.setdefault(route.path, {})[route.method.lower()] = _describe(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runic", "version": version("runic-proxy"), "description": _ABOUT},
        "servers": [{"url": ".", "description": "Where this description is served, under any path prefix."}],
        "paths": paths,
        "components": {
            "schemas": SCHEMAS,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer", "description": _CREDENTIAL},
                "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key", "description": _CREDENTIAL},
            },
        },
    }
