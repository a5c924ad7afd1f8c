"""The private names of aiohttp that the proxy leans on."""

import ast
import asyncio
import inspect
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.client_proto import ResponseHandler

import proxy
from proxy.http import internals


async def owners():
    server = web.Server(lambda request: None)
    async with aiohttp.TCPConnector() as connector:
        return {
            "_loop": server,
            "_kwargs": server,
            "_make_request": server,
            "_messages": server(),
            "_current_request": server(),
            "_keep_alive": web.StreamResponse(),
            "_eof_sent": web.StreamResponse(),
            "_payload": ResponseHandler(asyncio.get_running_loop()),
            "_factory": connector,
            "_get": connector,
        }


def private_attributes(source):
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return [node for node in nodes if node.attr.startswith("_") and not node.attr.endswith("__")]


async def test_aiohttp_still_has_every_private_name_that_is_used():
    used, known = {node.attr for node in private_attributes(inspect.getsource(internals))}, await owners()
    assert used - {"_replace"} | {"_make_request"} == known.keys()  # That one is overridden.
    gone = [name for name, owner in known.items() if not hasattr(owner, name)]
    assert not gone, f"aiohttp {aiohttp.__version__} has dropped {gone}; mend proxy/http/internals.py"


@pytest.mark.parametrize("keep_alive", [True, False])
def test_aiohttp_takes_a_reply_that_was_written_by_hand_for_sent(keep_alive):
    sent = internals.SentReply(keep_alive=keep_alive)
    assert (sent.prepared, sent.keep_alive) == (True, keep_alive)


def test_only_one_other_function_reaches_into_another_object():
    reaches = [
        f"{path.name}: {node.attr}"
        for path in Path(proxy.__file__).parent.rglob("*.py")
        if path.name != "internals.py"
        for node in private_attributes(path.read_text("utf-8"))
        if ast.unparse(node.value) not in ("self", "cls", "super()")
        and node.attr not in ("_replace", "_asdict", "_fields")
    ]
    assert sorted(reaches) == ["patterns.py: _re2", "patterns.py: _regexp"]  # In `compile_search`.
