"""Routes that list, show, compare and end runs."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec

from proxy.admin.parameters import text
from proxy.admin.request import AdminRequest
from proxy.admin.router import route
from proxy.errors import RefusalError
from proxy.explain import run_calls
from proxy.explain.run_diff import diff_json
from proxy.http.bodies import read_body
from proxy.limits import MIB
from proxy.util.units import now_ms
from storage.records import Run, scoped_run_id

_OWN_RUN = text("The `X-Runic-Run-Id` of its requests, or else their `X-Runic-Run`.")


class _RunEnding(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    command: tuple[str, ...]
    exit_status: Annotated[int, msgspec.Meta(ge=-255, le=255)] | None
    options: dict[str, Any] = {}


async def _find_run(request: AdminRequest, name: str) -> Run:
    if run := await run_calls.find_run(request.context.store, name, request.readable()):
        return run
    raise RefusalError(404, f"You have no run {name[:64]!r}. GET /runs lists them.")


@route("GET /runs", "RunPage", ("limit", "after"))
async def list_runs(request: AdminRequest) -> object:
    """List runs, newest first."""
    limit, after = request.values["limit"], request.values["after"]
    return await run_calls.runs_page_json(request.context.store, request.readable(), limit, after.position)


@route("GET /runs/{name}", "RunWithCalls")
async def get_run(request: AdminRequest) -> object:
    """Show a run with its calls."""
    run = await _find_run(request, request.values["name"])
    return await run_calls.run_with_calls_json(request.context.store, run, request.readable())


@route("GET /runs/{name}/steps/{step}", "Step")
async def get_step(request: AdminRequest) -> object:
    """Show one request of a run, and its reply."""
    run, number = await _find_run(request, request.values["name"]), request.values["step"]
    if step := await run_calls.read_step(request.context.store, run, number, request.readable()):
        return run_calls.step_json(step)
    raise RefusalError(404, f"This run has no step {number}.")


@route("GET /runs/{a}/diff/{b}", "RunDiff", ("limit",))
async def diff_runs(request: AdminRequest) -> object:
    """Find where each conversation of run b parted from run a."""
    a, b = [await _find_run(request, request.values[name]) for name in "ab"]
    return await diff_json(request.context.store, a, b, request.readable(), request.values["limit"])


@route("PUT /runs/{name}", "Run", own={"name": _OWN_RUN}, takes="RunEnding")
async def end_run(request: AdminRequest) -> object:
    """Give one of your own runs its command line and exit status, which is null while it goes on."""
    body = await read_body(request.http, request.context.admission)
    try:
        if len(body) > MIB:
            raise msgspec.DecodeError("it is over 1 MiB")
        ending = msgspec.json.decode(body, type=_RunEnding)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RefusalError(400, f"Bad body: {error}.") from None
    run = await _find_run(request, scoped_run_id(request.viewer.own.scope, request.values["name"]))
    options = msgspec.json.encode(ending.options).decode()
    ended_ms = None if ending.exit_status is None else now_ms()
    run = replace(
        run, command=ending.command, options=options, exit_status=ending.exit_status, ended_ms=ended_ms
    )
    await request.context.store.runs.save(run)
    return run_calls.run_json(run)
