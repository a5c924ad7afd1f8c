"""The yardsticks: the least that an ordinary aiohttp + uvloop program can do with a request.

`bare PORT plain` and `bare PORT stream` answer at once. `bare PORT URL` relays to that upstream.
"""

import sys
from collections.abc import AsyncIterator

import aiohttp
import uvloop
from aiohttp import web

from benchmarks.throughput.traffic import PATH, plain_answer, stream_events


def answering(answer: bytes, content_type: str) -> web.Application:
    async def handle(request: web.Request) -> web.Response:
        await request.read()
        return web.Response(body=answer, content_type=content_type)

    app = web.Application()
    app.router.add_post(PATH, handle)
    return app


def relaying(upstream: str) -> web.Application:
    async def connect(app: web.Application) -> AsyncIterator[None]:
        async def handle(request: web.Request) -> web.Response:
            headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
            async with session.post(upstream + PATH, data=await request.read(), headers=headers) as reply:
                body = await reply.read()
            return web.Response(status=reply.status, body=body, content_type=reply.content_type)

        app.router.add_post(PATH, handle)
        async with aiohttp.ClientSession() as session:
            yield

    app = web.Application()
    app.cleanup_ctx.append(connect)
    return app


def main(port: str, role: str) -> None:
    if role == "plain":
        app = answering(plain_answer(), "application/json")
    elif role == "stream":
        app = answering(b"".join(stream_events()), "text/event-stream")
    else:
        app = relaying(role)
    web.run_app(app, host="127.0.0.1", port=int(port), access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main(*sys.argv[1:])
