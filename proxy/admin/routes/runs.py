"""The routes below /runs."""

from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import unquote

from aiohttp import web

from proxy.admin.request import AdminRequest, Route, parse_whole
from proxy.errors import RefusalError
from proxy.explain import run_calls
from proxy.explain.run_diff import diff_json
from proxy.http.bodies import read_body
from proxy.http.replies import json_reply
from proxy.limits import MIB
from proxy.util.units import now_ms
from storage.records import Run, scoped_run_id


async def _named_run(request: AdminRequest, quoted_name: str) -> Run:
    name = unquote(quoted_name)
    if run := await run_calls.find_run(request.context.store, name, request.readable()):
        return run
    raise RefusalError(404, f"You have no run {name[:64]!r}. GET /runs lists them.")


async def list_runs(request: AdminRequest) -> web.Response:
    store, where = request.context.store, request.readable()
    return json_reply(
        await run_calls.runs_page_json(store, where, request.limit(), request.position("after"))
    )


async def show_run(request: AdminRequest) -> web.Response:
    run = await _named_run(request, request.tail)
    return json_reply(await run_calls.run_with_calls_json(request.context.store, run, request.readable()))


async def show_step(request: AdminRequest) -> web.Response:
    name, step_text = request.tail.split("/")
    run = await _named_run(request, name)
    try:
        number = parse_whole(step_text, 1, 2**31 - 1)
    except ValueError as error:
        raise RefusalError(400, f"Bad step: {error}.") from None
    if step := await run_calls.read_step(request.context.store, run, number, request.readable()):
        return json_reply(run_calls.step_json(step))
    raise RefusalError(404, f"This run has no step {number}.")


async def diff_runs(request: AdminRequest) -> web.Response:
    a, b = [await _named_run(request, name) for name in request.tail.split("/")]
    return json_reply(await diff_json(request.context.store, a, b, request.readable(), request.limit()))


async def end_run(request: AdminRequest) -> web.Response:
    """Complete a run that the caller's own requests made, as `runic run --server` does at its end."""
    import msgspec

    class Ending(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
        command: tuple[str, ...]
        exit_status: Annotated[int, msgspec.Meta(ge=-255, le=255)]
        options: dict[str, Any] = {}

    body = await read_body(request.http, request.context.admission)
    try:
        if len(body) > MIB:
            raise msgspec.DecodeError("it is over 1 MiB")
        ending = msgspec.json.decode(body, type=Ending)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RefusalError(400, f"Bad body: {error}.") from None
    run = await _named_run(request, scoped_run_id(request.viewer.own.scope, unquote(request.tail)))
    options = msgspec.json.encode(ending.options).decode()
    run = replace(
        run, command=ending.command, options=options, exit_status=ending.exit_status, ended_ms=now_ms()
    )
    await request.context.store.runs.save(run)
    return json_reply(run_calls.run_json(run))


ROUTES = [
    Route("GET", "/runs", list_runs, ("limit", "after")),
    Route("GET", "/runs/{name}", show_run),
    Route("PUT", "/runs/{name}", end_run),
    Route("GET", "/runs/{name}/steps/{step}", show_step),
    Route("GET", "/runs/{a}/diff/{b}", diff_runs, ("limit",)),
]
